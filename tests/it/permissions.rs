//! Modes, approvals and trust, as a user meets them.

use std::fs;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "new\n"}))
}

#[test]
fn headless_names_the_least_flag_that_would_allow_a_call() {
    for (path, flag) in
        [("inside", "--allow 'write(./**)' or --mode auto"), ("../outside", "/outside)' allows it")]
    {
        let project = Project::new([Reply::bash("ls | wc -l"), write(path)]);
        let finished = project.run(&["-p", "Go", "--json"]);
        assert_eq!((finished.status, &finished.json()["termination"]), (1, &json!("blocked")));
        assert_has(&finished.stderr, flag);
        assert_has(&project.server.sent("tool")[0], "[exit code 0]");
        assert!(!project.path(path).exists());
    }
}

#[test]
fn always_lasts_for_the_session_and_save_for_the_project() {
    let mkdir = |name| Reply::bash(&format!("mkdir {name}"));
    let project = Project::new([mkdir("a"), mkdir("b")]);
    let output = project.chat(&[], &["Go", "a"]);
    assert_eq!(output.matches("allow bash(mkdir *)").count(), 1, "{output}");
    assert!(project.path("b").exists());

    project.server.add([mkdir("c")]);
    assert_has(&project.chat(&[], &["Go", "s"]), "needs approval");
    project.server.add([mkdir("d")]);
    assert_eq!(project.run(&["-p", "Go"]).status, 0);
    assert!(project.path("d").exists());
}

#[test]
fn a_file_that_changes_during_the_question_is_asked_about_again() {
    let edit = Reply::call("edit", json!({"path": "f", "old_text": "one", "new_text": "1"}));
    let project = Project::new([edit]).file("f", "one\n");
    let mut dialogue = project.line_mode(&["Go"]);
    dialogue.expect("type a response");
    fs::write(project.path("f"), "one\nmine\n").unwrap();
    dialogue.say("y");
    assert_has(&dialogue.expect("type a response"), "mine");
    dialogue.say("y");
    dialogue.finish();
    assert_eq!(project.read("f"), "1\nmine\n");
}

#[test]
fn the_mode_changes_without_losing_the_conversation() {
    let project = Project::new([write("a"), Reply::text("No."), write("b")]);
    let output = project.chat(&["--read-only"], &["One", "/mode ful", "/mode full", "Two"]);
    assert_has(&output, "Did you mean `full`?");
    assert_has(&project.server.sent("tool")[0], "plan mode only reads");
    assert_eq!(["a", "b"].map(|name| project.path(name).exists()), [false, true]);
}

#[test]
fn a_project_adds_deny_rules_untrusted_and_never_removes_any() {
    let project = Project::new([write("a.lock"), write("b.gen"), write("c")])
        .file("../.agent/config.toml", "[tools]\ndeny = ['write(*.lock)', 'deploy']")
        .file(".agents/config.toml", "\u{feff}[tools]\r\ndeny = ['write_file(*.gen)']\r\n");
    let stderr = project.run(&["-p", "Go", "-y"]).stderr;
    assert_has(&stderr, "`deploy` is ignored: it names no tool");
    assert!(!stderr.contains("trust"), "{stderr}");
    assert_eq!(["a.lock", "b.gen", "c"].map(|n| project.path(n).exists()), [false, false, true]);
}

#[test]
fn searches_skip_secrets_outside_full() {
    let grep = || Reply::call("grep", json!({"pattern": "TOKEN"}));
    let project = Project::new([grep()]).file("id.pem", "TOKEN=1").file("app", "TOKEN=2");
    project.run(&["-p", "Go"]);
    let found = project.server.sent("tool").remove(0);
    assert!(found.contains("TOKEN=2") && !found.contains("TOKEN=1"), "{found}");
}

#[test]
fn project_settings_wait_for_trust_and_again_when_they_change() {
    let project = Project::new([]).file(".agents/config.toml", "mode = 'full'\ntheme = 'mono'");
    let writes = |args: &[&str]| {
        project.server.add([write("f")]);
        let stderr = project.run(&[&["-p", "Go"], args].concat()).stderr;
        let written = fs::remove_file(project.path("f")).is_ok();
        assert_eq!(stderr.contains("agent trust"), !written, "{stderr}");
        written
    };
    assert!(!writes(&[]) && writes(&["--trust"]) && !writes(&[]));
    assert_has(&project.run(&["trust"]).stdout, "mode = \"full\"");
    assert!(writes(&[]));

    fs::write(project.path(".agents/config.toml"), "# Ours\nmode = 'full'").unwrap();
    assert!(writes(&[]), "cosmetic changes keep the trust");
    fs::write(project.path(".agents/sandbox_allowlist.txt"), "curl").unwrap();
    assert!(!writes(&[]));
    project.run(&["trust"]);
    assert!(writes(&[]));
    project.run(&["trust", "--revoke"]);
    assert!(!writes(&[]));
}

#[test]
fn a_terminal_is_asked_for_trust_before_the_conversation_opens() {
    for (answer, trusted) in [("\r", false), ("y\r", true)] {
        let project = Project::new([]).file(".agents/config.toml", "max_iterations = 77");
        let mut screen = project.screen(&["/max_iterations"]);
        screen.expect("max_iterations = 77");
        screen.expect("[y/N]");
        screen.press(answer);
        screen.expect(if trusted { "Steps in a run: 77" } else { "Steps in a run: unlimited" });
    }
}

#[test]
fn a_small_fix_takes_three_approvals() {
    let commit = "git commit -am \"$(cat <<'EOF'\nFix it (at last)\n\nIt's done.\nEOF\n)\"";
    let script =
        [write("a"), write("tests/b"), write("c"), Reply::bash("sh t"), Reply::bash(commit)];
    let project = Project::new(script).file("t", "").file("c", "").git();
    let output = project.chat(&[], &["Go", "a", "a", "a"]);
    assert_eq!(output.matches("This needs approval").count(), 3, "{output}");
    assert_has(&output, "allow all edits in the project for this session");
    assert_has(&output, "allow bash(git commit *)");
    assert_has(&project.sh("git log"), "It's done.");
}

#[test]
fn permissions_lists_each_source_and_removes_a_grant() {
    let project = Project::new([Reply::bash("mkdir a"), Reply::bash("touch b"), Reply::text("Ok")])
        .file("../.agent/config.toml", "tools.deny = ['read(x)']");
    project.server.add([Reply::bash("mkdir c"), Reply::bash("touch d")]);
    let lines = ["Go", "a", "s", "/permissions", "/permissions remove bash(mkdir *)"];
    let more = ["/permissions remove bash(touch *)", "/permissions remove x", "Again", "n", "n"];
    let output = project.chat(&["--allow", "net(a.test)"], &[&lines[..], &more].concat());
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "~/.agent/config.toml: deny read(x) --allow: allow net(a.test)");
    assert_has(
        &words,
        "this session: allow bash(mkdir *) saved for this project: allow bash(touch *)",
    );
    assert_has(&output, "No grant is `x`");
    assert!(!project.path("c").exists() && !project.path("d").exists());
}

#[test]
fn a_projects_hook_does_not_run_once_it_has_changed() {
    let hook = "[[hooks]]\nevent = 'prompt'\ncommand = 'sh .agents/hooks/h'";
    let project =
        Project::new([]).file(".agents/config.toml", hook).file(".agents/hooks/h", "touch a");
    project.run(&["trust"]);
    let mut dialogue = project.line_mode(&["One"]);
    dialogue.expect("Done.");
    fs::write(project.path(".agents/hooks/h"), "touch b").unwrap();
    dialogue.say("Two");
    assert_has(&dialogue.finish(), "the project has changed since you trusted it");
    assert_eq!(["a", "b"].map(|name| project.path(name).exists()), [true, false]);
}

#[test]
fn a_repository_in_the_home_folder_is_not_the_project_but_its_sessions_are_found() {
    let project = Project::new([]).file("../.gitignore", "*\n").file("app.py", "");
    project.sh("git init -q ..");
    // This stores a session where version 0.1 stored those of any folder under the repository.
    project.run(&["-p", "Remember this", "--cwd", ".."]);
    let log = project.session_files().remove(0);
    let home = format!("\"cwd\":\"{}", project.home().display());
    fs::write(&log, fs::read_to_string(&log).unwrap().replace(&home, &format!("{home}/project")))
        .unwrap();

    project.server.add([Reply::call("glob", json!({"pattern": "*.py"})), write("../.bashrc")]);
    project.run(&["-p", "Go", "-c", "--mode", "auto"]);
    assert_eq!(project.server.sent("user"), ["Remember this", "Go"]);
    assert_eq!(project.server.sent("tool")[0], "app.py");
    assert!(!project.path("../.bashrc").exists());
}

#[test]
fn a_bad_value_stops_only_those_who_trust_the_project() {
    let settings = "mode = 'turbo'\ntools.deny = ['write(a)']";
    let project = Project::new([write("a")]).file(".agents/config.toml", settings);
    let finished = project.run(&["-p", "Go", "-y"]);
    assert_eq!((finished.status, project.path("a").exists()), (1, false));
    assert_has(&finished.stderr, "config.toml:1: `mode`: unknown value `turbo`");
    assert_eq!(project.run(&["-p", "Go", "--trust"]).status, 2);
    assert_eq!(project.file(".agents/config.toml", "mode = [").run(&["-p", "Go"]).status, 0);
}

#[test]
fn a_deny_rule_that_cannot_be_used_stops_the_start() {
    for (settings, why) in [
        ("[tools]\ndeny = ['bash(git push *']", "closing"),
        ("deny = ['bash(git push *)']", "under [tools]"),
        ("[permissions]\ndeny = ['bash']", "under [tools]"),
    ] {
        let project = Project::new([]).file("../.agent/config.toml", settings);
        let finished = project.run(&["-p", "Go"]);
        assert_eq!((finished.status, project.server.requests().len()), (2, 0), "{finished:?}");
        assert_has(&finished.stderr, why);
    }
}

#[test]
fn the_deny_rules_of_claude_code_hold_without_trust() {
    let deny = json!({"permissions": {"deny": ["Edit(/a/**)", "Edit(b.txt)", "Bash(touch:*)"]}});
    let project =
        Project::new([write("a/x"), write("sub/b.txt"), Reply::bash("touch c"), write("d")])
            .file(".claude/settings.json", format!("\u{feff}{deny}"));
    project.run(&["-p", "Go", "-y"]);
    let made = ["a/x", "sub/b.txt", "c", "d"].map(|name| project.path(name).exists());
    assert_eq!(made, [false, false, false, true]);
}

#[test]
fn the_hooks_in_force_are_guarded_wherever_they_lie() {
    let project = Project::new([write("ci/hooks/pre-commit"), write("ci/push.sh"), write("ci/a")])
        .file("ci/push.sh", "")
        .git();
    project.sh(
        "mkdir ci/hooks; ln -s ../push.sh ci/hooks/pre-push; git config core.hooksPath ci/hooks",
    );
    project.run(&["-p", "Go", "--mode", "auto"]);
    assert!(!project.path("ci/hooks/pre-commit").exists());
    assert_eq!([project.read("ci/push.sh"), project.read("ci/a")], ["", "new\n"]);
}

#[test]
fn a_small_fix_takes_one_answer_for_each_kind_of_call() {
    let commands = [
        ".venv/bin/pytest -q tests/a.py",
        "timeout 60 .venv/bin/pytest -x tests/b.py -k one",
        "CI=1 .venv/bin/pytest 2>&1 | tail -5",
        "git add a",
        "git add -A && git commit -m 'Fix a'",
        "git commit -qam 'Fix b'",
    ];
    let project =
        Project::new([write("a"), write("b")].into_iter().chain(commands.map(Reply::bash))).git();
    let output = project.chat(&[], &["Go", "a", "a", "a", "a"]);
    assert_eq!(output.matches("This needs approval").count(), 4, "{output}");
    assert_eq!(project.server.sent("tool").len(), 8);
}

#[test]
fn an_approval_offers_auto_and_can_remember_it() {
    let Some(outside) = crate::sandbox::outside() else { return };
    let script = format!("touch a; echo 'touch {}/b' | sh", outside.path().display());
    let project = Project::new([Reply::bash(&script)]);
    let output = project.chat(&[], &["Go", "p"]);
    if !output.contains("b: go on in auto") {
        return eprintln!("skipped: the sandbox is not whole here");
    }
    assert!(project.path("a").exists() && !outside.path().join("b").exists(), "{output}");
    assert_has(&project.run(&["-p", "/permissions"]).stdout, "The mode is auto");
    project.run(&["-p", "/permissions remove auto"]);
    assert_has(&project.run(&["-p", "/permissions"]).stdout, "The mode is ask");
}
