//! `apply_patch`, as a tool and as a command.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

const UPDATE: &str = "*** Update File: a.txt\n@@\n one\n-two\n+2\n";

fn text(body: &str) -> String {
    format!("*** Begin Patch\n{body}*** End Patch\n")
}

fn patch(body: &str) -> Reply {
    Reply::call("apply_patch", json!({"input": text(body)}))
}

fn project(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).file("a.txt", "one\r\ntwo").file("b.txt", "b\n").file("run.sh", "old\n")
}

#[test]
fn a_patch_adds_changes_moves_and_deletes_and_is_undone_whole() {
    let rest = "*** Add File: new/c.txt\n+c\n*** Delete File: b.txt\n\
                *** Update File: run.sh\n*** Move to: bin/run\n-old\n+new\n\
                *** Update File: a.txt\n-one\n+1\n";
    let project = project([patch(&format!("{UPDATE}{rest}"))]);
    project.sh("chmod 750 run.sh");
    let before = project.sh("ls -R; cat *");
    assert_has(&project.results()[0], "a.txt, new/c.txt, b.txt (deleted), run.sh → bin/run");
    assert_eq!(
        ["a.txt", "new/c.txt", "bin/run"].map(|it| project.read(it)),
        ["1\r\n2", "c\n", "new\n"]
    );
    assert_eq!(project.sh("ls"), "a.txt\nbin\nnew\n");
    assert_eq!(fs::metadata(project.path("bin/run")).unwrap().permissions().mode() & 0o777, 0o750);
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!(project.sh("ls -R; cat *"), before);
}

#[test]
fn a_part_that_cannot_be_applied_leaves_every_file_alone() {
    for (part, rule, said) in [
        ("*** Update File: b.txt\n-absent\n+x\n", "fetch", "b.txt: hunk 1 failed"),
        ("*** Delete File: absent.txt\n", "fetch", "does not exist"),
        ("*** Update File: b.txt\n*** Move to: run.sh\n", "fetch", "exists already"),
        ("*** Delete File: link\n", "fetch", "is a link"),
        ("*** Update File: b.txt\n+x\n*** Update File: link\n+y\n", "fetch", "are one file"),
        // This fails only when it is written, after three other files have been.
        (
            "*** Add File: d/e/f\n+x\n*** Add File: g\n+x\n*** Add File: g/h\n+x\n",
            "fetch",
            "cannot write g/h",
        ),
        ("*** Update File: b.txt\n+x\n", "edit(b.txt)", "Refused"),
        ("*** Update File: b.txt\n*** Move to: c.txt\n", "write(c.txt)", "Refused"),
        ("*** Update File: b.txt\n*** Move to: c.txt\n", "read(b.txt)", "Refused"),
        ("*** Add File: c.txt\n+x\n", "write", "Refused"),
    ] {
        let project = project([patch(&format!("{UPDATE}{part}"))]);
        project.sh("ln -s b.txt link");
        let before = project.sh("ls; cat *");
        project.run(&["-p", "Go", "--mode", "full", "--deny", rule]);
        assert_has(&project.server.sent("tool")[0], said);
        assert_eq!(project.sh("ls; cat *"), before, "{part}");
    }
}

#[test]
fn one_question_shows_every_file_and_each_may_have_its_own_rule() {
    let both = || patch(&format!("{UPDATE}*** Delete File: b.txt\n"));
    let project = project([both()]);
    let shown = project.chat(&["--allow", "edit(a.txt)"], &["Go", "n"]);
    for part in ["+++ b/a.txt", "+2", "+++ b/b.txt", "-b"] {
        assert_has(&shown, part);
    }
    assert_eq!(project.read("b.txt"), "b\n");
    project.server.add([both()]);
    project.run(&["-p", "Go", "--allow", "edit(a.txt)", "--allow", "apply_patch(b.txt)"]);
    assert!(!project.path("b.txt").exists());
}

#[test]
fn a_hook_on_edit_runs_for_each_file() {
    let hook = "[[hooks]]\nevent = 'before_tool'\ntool = 'edit'\n\
                command = 'case $AGENT_FILE in *b.txt) echo Not b; exit 2;; esac'";
    let project = project([patch(&format!("{UPDATE}*** Delete File: b.txt\n"))]);
    let project = project.file("../.agent/config.toml", hook);
    project.run(&["-p", "Go", "--mode", "full"]);
    assert_has(&project.server.sent("tool")[0], "Not b");
    assert_eq!(project.read("a.txt"), "one\r\ntwo");
}

#[test]
fn the_command_is_a_patch_and_never_reaches_a_shell() {
    let add = |name: &str| text(&format!("*** Add File: {name}\n+$HOME `x` \\n\n"));
    let project = project([
        Reply::bash(&format!("apply_patch <<'EOF'\n{}EOF", add("1"))),
        Reply::bash(&format!("cd sub && apply_patch <<\"PATCH\"\n{}PATCH\n", add("2"))),
        Reply::bash(&format!("cat <<'EOF' | apply_patch\n{}EOF", add("3"))),
        Reply::call(
            "bash",
            json!({"command": format!("apply_patch '{}'", add("4")), "workdir": "sub"}),
        ),
        Reply::bash(&format!("apply_patch <<'EOF'\n{}EOF\ntouch 6", add("5"))),
    ]);
    let project = project.file("sub/x", "");
    project.run(&["-p", "Go", "--allow", "edit"]);
    let results = project.server.sent("tool");
    for name in ["1", "sub/2", "3", "sub/4"] {
        assert!(project.path(name).exists(), "{results:?}");
        assert_eq!(project.read(name), "$HOME `x` \\n\n");
    }
    assert_has(&results[4], "Send `apply_patch` alone");
    assert!(!project.path("5").exists() && !project.path("6").exists());
}

#[test]
fn a_masked_secret_keeps_its_value() {
    let project =
        Project::new([patch("*** Update File: a\n-k=[hidden: API key]\n+key=[hidden: API key]\n")]);
    let project = project
        .env("AGENT_API_KEY", "sk-0123456789abcdefXYZ")
        .file("a", "k=sk-0123456789abcdefXYZ\n");
    let results = project.results();
    assert_eq!(project.read("a"), "key=sk-0123456789abcdefXYZ\n", "{results:?}");
}

#[test]
fn gpt_is_offered_it_in_place_of_edit_and_can_still_edit() {
    let edit = Reply::call("edit", json!({"path": "b.txt", "old_text": "b", "new_text": "c"}));
    let project = project([edit]).env("AGENT_MODEL", "openai/gpt-6.2-sol");
    project.results();
    let body = project.server.received().pop().unwrap().body;
    assert_has(&body, r#""name":"apply_patch""#);
    assert_has(&body, "Change files with `apply_patch`");
    assert!(!body.contains(r#""name":"edit","description""#));
    assert_eq!(project.read("b.txt"), "c\n");
}
