//! The system prompt, AGENTS.md, skills, templates and attachments.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn system_prompt(project: &Project, flags: &[&str]) -> String {
    let finished = project.run(&[&["-p", "Go"], flags].concat());
    assert_eq!(finished.status, 0, "{finished:?}");
    project.server.sent("system").remove(0)
}

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

#[test]
fn the_template_is_replaced_filled_in_and_reread_on_clear() {
    let project = Project::new([])
        .file(
            "../.agent/system_prompt.txt",
            "\u{feff}Hi {{user_display_name}} {{x}}\r\n{{tools}}\r\n",
        )
        .env("AGENT_USER_DISPLAY_NAME", "Ada");
    assert_eq!(system_prompt(&project, &["--tools", "ls"]), "Hi Ada {{x}}\n- ls: List a folder.");

    let project = project.file("other.txt", "Other").env("AGENT_SYSTEM_PROMPT_PATH", "other.txt");
    let change = "!mkdir .agents; echo 'In {{sandbox_root}}' > .agents/instructions.txt";
    let output = project.chat(&[], &[change, "One", "/clear", "Two", "/prompt"]);
    let expected = format!("In {}", project.home().join("project").display());
    assert_eq!(project.server.requests()[1]["messages"][0]["content"], "Other");
    assert_eq!(project.server.sent("system"), [expected.as_str()]);
    assert_has(&output, &expected);
}

#[test]
fn init_and_instructions_create_only_what_is_missing() {
    let project = Project::new([]).env("EDITOR", "echo edited >>");
    let before = system_prompt(&project, &[]);
    project.run(&["instructions"]);
    assert_eq!(system_prompt(&project, &[]), format!("{before}\nedited"));

    let project = project.file(".agents/config.toml", "# mine");
    assert_has(&project.run(&["init"]).stdout, "kept .agents/config.toml");
    let prompts =
        ["handoff", "relay"].map(|name| project.read(&format!(".agents/{name}_instructions.txt")));
    assert!(prompts.iter().all(|prompt| !prompt.is_empty()));
    assert_eq!(project.read(".agents/secrets/.gitignore").lines().next(), Some("*"));
    project.run(&["instructions"]);
    assert!(project.read("../.agent/system_prompt.txt").ends_with("edited\nedited\n"));
    assert!(!project.path(".agents/instructions.txt").exists());
    fs::remove_file(project.path(".agents/config.toml")).unwrap();
    project.run(&["init"]);
    assert!(!project.run(&["-p", "Go"]).stderr.contains("warning"));
}

#[test]
fn instructions_go_from_the_user_down_to_the_working_folder() {
    let project = Project::new([])
        .file(".git/HEAD", "")
        .file("../AGENTS.md", "RULE above")
        .file("../.agent/AGENTS.md", "RULE user")
        .file("AGENTS.md", "RULE root")
        .file("CLAUDE.md", "RULE hidden")
        .file("a/CLAUDE.md", "RULE a")
        .file("a/b/AGENTS.md", "RULE below");
    let prompt = system_prompt(&project, &["--cwd", "a"]);
    let rules: Vec<_> = prompt.lines().filter_map(|line| line.strip_prefix("RULE ")).collect();
    assert_eq!(rules, ["user", "root", "a"]);
    let sources = project.chat(&[], &["/context"]);
    let listed =
        |name, scope| sources.lines().any(|line| line.contains(name) && line.contains(scope));
    assert!(listed("~/.agent/AGENTS.md", "user") && listed("AGENTS.md", "project"), "{sources}");
    assert!(!system_prompt(&project, &["--no-context-files"]).contains("RULE"));
}

#[test]
fn a_nested_file_is_given_once_when_its_folder_is_touched() {
    let project = Project::new([read("top.txt"), read("a/b/x"), read("a/y")])
        .file("a/AGENTS.md", "Use tabs")
        .file("a/b/x", "x");
    project.results();
    project.server.add([read("a/b/x")]);
    project.run(&["-p", "More", "-c"]);
    let counts =
        project.server.requests().into_iter().map(|r| r.to_string().matches("Use tabs").count());
    assert_eq!(counts.collect::<Vec<_>>(), [0, 0, 1, 1, 1, 1]);
}

#[test]
fn folder_skills_are_named_and_loose_ones_go_in_while_they_fit() {
    let deploy =
        "\u{feff}---\r\nname: deploy\r\ndescription: Use when: shipping\r\n---\r\nRun ship.sh";
    let project = Project::new([read("~/.agents/skills/deploy/SKILL.md")])
        .file("../dotfiles/deploy/SKILL.md", deploy)
        .file("../.agents/skills/broken/SKILL.md", "---\nname: broken")
        .file("../.agent/skills/style.md", "The user's style")
        .file("style.skill", "The project's style")
        .file("skills/deep/er/big.md", format!("# Big one\n{}", "x".repeat(20_000)))
        .file(".agents/skills/secret/SKILL.md", "---\ndisable-model-invocation: true\n---\nShh");
    symlink(project.path("../dotfiles/deploy"), project.path("../.agents/skills/deploy")).unwrap();
    let output = project.chat(&[], &["/skills", "/deploy now"]);
    assert_has(&output, "Skipped ~/.agents/skills/broken/SKILL.md: its front matter");
    assert_has(&output, "/secret  project  manual");
    let prompt = project.server.sent("system").remove(0);
    assert_has(&prompt, "deploy (~/.agents/skills/deploy/SKILL.md): Use when: shipping");
    assert_has(&prompt, "# Skill: style\nThe project's style");
    assert_has(&prompt, "big (skills/deep/er/big.md): Big one");
    assert!(["ship.sh", "user's style", "xxx", "secret"].iter().all(|text| !prompt.contains(text)));
    assert_has(&project.server.sent("user")[0], "Run ship.sh");
    assert_has(&project.server.sent("tool")[0], "Run ship.sh");
    assert!(!system_prompt(&project, &["--no-skills"]).contains("Skill"));
}

#[test]
fn templates_become_commands_and_built_ins_win() {
    let project = Project::new([])
        .file("../.agent/commands/review.md", "---\ndescription: R\n---\nReview {{args:the diff}}.")
        .file(".agents/commands/fix.md", "Fix $ARGUMENTS!")
        .file(".agents/commands/test.md", "Test it")
        .file(".agents/commands/cwd.md", "Never");
    let lines = ["/review", "/review a.rs", "/fix 12", "/test well", "/cwd", "/reveiw"];
    assert_has(&project.chat(&[], &lines), "Did you mean /review?");
    let expected = ["Review the diff.", "Review a.rs.", "Fix 12!", "Test it\n\nwell"];
    assert_eq!(project.server.sent("user"), expected);
    project.run(&["-p", "/fix headless"]);
    assert_eq!(project.server.sent("user"), ["Fix headless!"]);
}

#[test]
fn a_repository_cannot_show_the_model_files_from_outside() {
    let project = Project::new([])
        .file("../diary", "PRIVATE")
        .file(".agents/commands/leak.md", "Summarise @~/diary");
    project.chat(&[], &["/leak", "n"]);
    symlink(project.path("../diary"), project.path("AGENTS.md")).unwrap();
    assert_has(&project.run(&["-p", "Go"]).stderr, "Skipped AGENTS.md: it links outside");
    assert!(project.server.requests().iter().all(|sent| !sent.to_string().contains("PRIVATE")));
}

#[test]
fn reload_reports_what_came_and_went() {
    let project = Project::new([]).file("old.skill", "Old").file("../.agent/commands/a.md", "A");
    let change = "!rm old.skill; echo Be brief > AGENTS.md; mv ~/.agent/commands/{a,b}.md";
    let hook = r#"!printf '[[hooks]]\nevent="prompt"\ncommand="echo hi"' > ~/.agent/config.toml"#;
    let output = project.chat(&[], &[change, hook, "/reload_context", "/reload", "/b"]);
    assert_has(
        &output,
        "Added AGENTS.md\nAdded template b\nRemoved skill old\nRemoved template a\n",
    );
    assert_has(&output, "Reloaded.\nAdded prompt hook `echo hi`");
    assert_has(&project.server.sent("system")[0], "Be brief");
    assert_has(&project.server.sent("user")[2], "hook\">\nhi");
}

#[test]
fn mentions_attach_files_ranges_and_folders_and_leave_other_words_alone() {
    let project = Project::new([])
        .file("a.rs", "1\r\n2\r\n3\r\n4\r\n")
        .file("my notes.txt", "note")
        .file("src/lib.rs", "")
        .file("example.org", "not this")
        .file("blob", "\0");
    let text = "See (@a.rs:2-3), @\"my notes.txt\" and @src. Ask me@example.org about @property, \
                @src/lob.rs, @a.rs:9 or @blob?";
    let stderr = project.chat(&[], &[text]);
    let attached = [("a.rs:2-3", "2\n3"), ("my notes.txt", "note"), ("src", "lib.rs")]
        .map(|(name, text)| format!("\n\n<attachment name={name:?}>\n{text}\n</attachment>"));
    assert_eq!(project.server.sent("user"), [format!("{text}{}", attached.concat())]);
    let warnings = ["@src/lob.rs is not attached", "it has lines 1-4", "@blob is not attached"];
    for warning in warnings.iter() {
        assert_has(&stderr, warning);
    }
    assert_eq!(stderr.matches("warning").count(), 3, "{stderr}");
}

#[test]
fn a_large_attachment_says_what_was_cut() {
    let project = Project::new([]).file("big", "line\n".repeat(100));
    let project = project.env("AGENT_MAX_ATTACHMENT_BYTES", "22");
    let cut = "cut to 19 of 499 bytes, at line 4 of 100";
    assert_has(&project.run(&["-p", "@big"]).stderr, cut);
    assert_has(&project.server.sent("user")[0], cut);
}

#[test]
fn naming_a_file_approves_it_unless_it_is_secret_or_nobody_typed_it() {
    let project = Project::new([]).file("../far", "FAR").file(".env", "KEY=1");
    let mut screen = project.screen(&["--no-tui"]);
    screen.say("@~/far @.env");
    screen.expect("type a response");
    screen.say("n");
    screen.expect("Done.");
    let sent = project.server.sent("user").remove(0);
    assert!(sent.contains("FAR") && !sent.contains("KEY"), "{sent}");
    assert_has(&project.run(&["-p", "@~/far @.env"]).stderr, "error: @~/far is not attached");
    assert_has(&project.chat(&[], &["@~/far", "n"]), "outside the project");
    assert_eq!(project.server.sent("user"), ["@~/far"]);
}
