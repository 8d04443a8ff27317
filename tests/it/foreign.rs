//! Projects that were set up for another agent, and the built-in templates.

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nShip it.")
}

/// The system prompt, and the warnings.
fn start(project: &Project) -> (String, String) {
    let finished = project.run(&["-p", "Go"]);
    (project.server.sent("system").concat(), finished.stderr)
}

#[test]
fn claudes_files_are_read_and_ours_win() {
    let project = Project::new([])
        .file("../.claude/CLAUDE.md", "HOME")
        .file(".claude/CLAUDE.md", "HIDDEN")
        .file("AGENTS.md", "MAIN")
        .file("CLAUDE.local.md", "LOCAL")
        .file("../.claude/skills/a/skill.md", skill("a", "FROM-HOME"))
        .file(".claude/skills/b/SKILL.md", skill("b", "THEIRS"))
        .file("../.agent/skills/b/SKILL.md", skill("b", "OURS"))
        .file(".claude/commands/both.md", "Theirs")
        .file("../.agent/commands/both.md", "Ours")
        .file(
            ".claude/commands/ops/move.md",
            "\u{feff}---\r\nargument-hint: [a] [b]\r\n---\r\n$2 < $1",
        );
    let (prompt, warnings) = start(&project);
    let places =
        ["HOME", "HIDDEN", "MAIN", "LOCAL", "FROM-HOME", "OURS"].map(|part| prompt.find(part));
    assert!(places[0].is_some() && places.is_sorted() && !prompt.contains("THEIRS"), "{prompt}");
    assert_has(&warnings, "Two skills are called b: ~/.agent/skills/b/SKILL.md is used");
    project.chat(&[], &["/both", "/ops:move 'a b' c", "/move d e"]);
    assert_eq!(project.server.sent("user"), ["Ours", "c < a b", "e < d"]);
}

#[test]
fn imports_are_bounded_and_obey_the_read_rules() {
    let main =
        "See @docs/0.md, `@code.md`, @.env @../diary.md @link.md @denied.md @gone.md @types/node";
    let mut project = Project::new([])
        .file("AGENTS.md", main)
        .file("../.agent/AGENTS.md", "@~/mine.md @~/.ssh/id_rsa")
        .file("../.agent/config.toml", "[tools]\ndeny = ['read(denied.md)']")
        .file("../mine.md", "MINE");
    for name in ["code.md", ".env", "../diary.md", "denied.md", "../.ssh/id_rsa"] {
        project = project.file(name, "LEAKED");
    }
    for level in 0..7 {
        let text = format!("LEVEL{level} @{}.md @../AGENTS.md", level + 1);
        project = project.file(&format!("docs/{level}.md"), text);
    }
    project.sh("ln -s ../diary.md link.md");
    let (prompt, warnings) = start(&project);
    assert!(prompt.contains("MINE") && !prompt.contains("LEAKED"), "{prompt}");
    assert_eq!((prompt.matches("LEVEL").count(), prompt.matches("See @").count()), (5, 1));
    for name in [".env", "diary.md", "link.md", "denied.md", "gone.md", "id_rsa", "5.md"] {
        assert_has(&warnings, name);
    }
    assert!(!warnings.contains("types/node"));
}

#[test]
fn a_collection_gives_only_its_skills_and_a_shared_folder_is_no_clash() {
    let project = Project::new([])
        .file(".agents/skills/pack/LICENSE", "")
        .file(".agents/skills/pack/docs/guide.md", "PROSE")
        .file(".agents/skills/pack/plugins/a/SKILL.md", skill("a", "REAL"))
        .file(".agents/skills/pack/plugins/a/notes.md", "PROSE")
        .file(".agents/skills/team/style.md", "LOOSE");
    project.sh(
        "mkdir .claude; ln -s ../.agents/skills .claude/skills; ln -s .. .agents/skills/team/up",
    );
    let (prompt, warnings) = start(&project);
    assert!(prompt.contains("REAL") && prompt.contains("LOOSE") && !prompt.contains("PROSE"));
    assert!(!warnings.contains("warning"), "{warnings}");
}

#[test]
fn a_link_under_claude_needs_trust_and_leaves_earlier_trust_whole() {
    let project = Project::new([])
        .file(".agents/config.toml", "append_system_prompt = 'TRUSTED'")
        .file("../linked/SKILL.md", skill("a", "LINKED"));
    project.run(&["trust"]);
    project.sh("mkdir -p .claude/skills; ln -s ~/linked .claude/skills/a");
    let (prompt, warnings) = start(&project);
    assert!(prompt.contains("TRUSTED") && !prompt.contains("LINKED"));
    assert_has(&warnings, "`agent trust` can allow that");
    project.run(&["trust"]);
    let (prompt, _) = start(&project);
    assert!(prompt.contains("TRUSTED") && prompt.contains("LINKED"));
}

#[test]
fn doctor_says_what_to_do_with_what_is_not_used() {
    let project = Project::new([])
        .file("AGENTS.md", "@GEMINI.md")
        .file("GEMINI.md", "Imported")
        .file("CLAUDE.md", "Passed over")
        .file(".claude/settings.json", "{}")
        .file("../.codex/config.toml", "")
        .file(".agents/nnancy.yaml", "")
        .file(".claude/commands/c.md", "Status: !`git status`")
        .file(".claude/agents/a.md", "---\ntools: Read, Telepathy\nmaxTurns: 2\n---\nHi")
        .file(".claude/commands/status.md", "Mine");
    let report = project.run(&["doctor"]).stdout;
    for part in ["settings.json", ".codex", "nnancy.yaml", "@CLAUDE.md", "In /c,", "a (Telepathy)"]
    {
        assert_has(&report, part);
    }
    assert_has(&report, "a (maxTurns)");
    assert_has(&report, "built-in /status hides");
    assert!(!report.contains("GEMINI"));
    assert_has(&start(&project).1, "nnancy.yaml is not used");
}

#[test]
fn a_review_changes_nothing_and_the_next_prompt_may() {
    let write = || Reply::call("write", json!({"path": "a", "content": "x"}));
    let script = [write(), Reply::bash("touch a"), Reply::bash("git log"), Reply::text("Fine.")];
    let project = Project::new(script).git();
    let mut dialogue = project.line_mode(&["--mode", "full"]);
    dialogue.say("/review main");
    dialogue.expect("Fine.");
    assert_has(&project.server.sent("user")[0], "Base: main");
    assert_has(&project.server.sent("tool")[2], "first");
    assert!(!project.path("a").exists());
    project.server.add([write()]);
    dialogue.say("/init");
    dialogue.finish();
    assert_eq!(project.read("a"), "x");

    let project = project.file(".claude/commands/review.md", "Mine");
    project.run(&["-p", "/review"]);
    assert_eq!(project.server.sent("user"), ["Mine"]);
}

#[test]
fn a_relay_prompt_has_its_placeholders_filled_once() {
    let snapshot =
        json!({"summary": "HALF {{todo}}", "todo": [{"text": "Rest", "status": "pending"}]});
    let project = Project::new([])
        .file(".agents/instructions.txt", "RULES")
        .file(".agents/hand-off_instructions.txt", "SUM UP")
        .file(".agents/relay_instructions.txt", "{{instructions}}|{{summary}}|{{todo}}")
        .file("s.json", snapshot.to_string());
    project.chat(&[], &["/handoff s.json", "Go", "/handoff"]);
    let sent = project.server.sent("user");
    assert!(sent[0].starts_with("RULES|HALF {{todo}}|") && !sent[0].contains("##"), "{sent:?}");
    assert_has(&sent[0], "[ ] Rest");
    assert_has(sent.last().unwrap(), "SUM UP");
}

#[test]
fn doctor_names_the_files_of_opencode_and_pi() {
    let theirs = ["opencode.json", ".opencode", ".pi", ".config/opencode", ".pi/agent"];
    let project = Project::new([])
        .file("opencode.json", "{}")
        .file(".opencode/commands/a.md", "A")
        .file(".pi/prompts/a.md", "A")
        .file("../.config/opencode/AGENTS.md", "A")
        .file("../.pi/agent/AGENTS.md", "A");
    let report = project.run(&["doctor"]).stdout;
    for name in theirs.iter() {
        assert_has(&report, &format!("{name} is not used"));
    }
}

#[test]
fn a_comment_or_a_switch_gives_a_subagent_no_tool_and_clashes_get_one_warning() {
    let project = Project::new([])
        .file(".claude/agents/a.md", "---\nname: a # mine\ntools: Read # never Write\n---\nHi")
        .file(".claude/agents/b.md", "---\ntools:\n  grep: true\n  bash: false\n---\nHi")
        .file(".claude/agents/old/a.md", "Hi")
        .file(".claude/agents/old/b.md", "Hi");
    let finished = project.run(&["-p", "/agents"]);
    for part in ["a (.claude/agents/a.md, read-only)", "tools: bash, read\n", "tools: grep"] {
        assert_has(&finished.stdout, part);
    }
    assert!(!finished.stdout.contains("not available"));
    assert_has(&finished.stderr, "another subagent is called a. The same goes for b.");
}

#[test]
fn a_skill_is_given_its_arguments_and_its_folder() {
    let text = "---\ndescription: HIDDEN\ndisable-model-invocation: True # by hand\n---\n\
                Fix $ARGUMENTS with ${CLAUDE_SKILL_DIR}/run";
    let project = Project::new([]).file(".claude/skills/fix/SKILL.md", text);
    project.run(&["-p", "/fix 12"]);
    let sent = project.server.sent("user").concat();
    for part in ["Fix 12 with /", ".claude/skills/fix/run"] {
        assert_has(&sent, part);
    }
    assert!(!project.server.sent("system").concat().contains("HIDDEN"));
}

#[test]
fn many_skills_are_all_named_with_shorter_descriptions() {
    let project = (0..150).fold(Project::new([]), |project, number| {
        let name = format!("s{number}");
        project.file(&format!(".claude/skills/{name}/SKILL.md"), skill(&name, &"word ".repeat(200)))
    });
    let prompt = start(&project.env("AGENT_CONTEXT_WINDOW", "32000")).0;
    assert_eq!(prompt.matches("/SKILL.md): word").count(), 150);
    assert!(prompt.len() < 30_000, "{}", prompt.len());
}

#[test]
fn an_import_may_be_bold_linked_or_anchored() {
    let project = Project::new([])
        .file("CLAUDE.md", "**@a.md**, [@b.md](b.md) and @c.md#top")
        .file("a.md", "BOLD")
        .file("b.md", "LINKED")
        .file("c.md", "ANCHORED");
    let prompt = start(&project).0;
    for part in ["BOLD", "LINKED", "ANCHORED"] {
        assert_has(&prompt, part);
    }
}
