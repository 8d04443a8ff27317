//! Taking turns back.

use std::fs;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn turn(script: &str) -> [Reply; 2] {
    [Reply::bash(script), Reply::text("Did it.")]
}

fn write(path: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": "written\n"}))
}

#[test]
fn undo_covers_the_shell_after_a_restart_and_redo_reverses_it() {
    let script = "echo 2 >> a; rm b; mv c d; mkdir e; echo e > e/f; echo x > .git/index";
    let project = Project::new([write("new/w")].into_iter().chain(turn(script)))
        .file("a", "1\n")
        .file("b", "b\n")
        .file("c", "c\n")
        .file(".git/index", "");
    let stderr = project.run(&["-p", "Change things", "-y"]).stderr;
    assert_has(&stderr, "changed: a, b, c, d, e/f\n");
    assert_has(&stderr, "6 files changed, +4 -2");
    assert_has(&project.chat(&["-c"], &["/diff"]), "@@ -1 +1,2 @@\n 1\n+2\n");

    let log = fs::read(&project.session_files()[0]).unwrap();
    let output = project.chat(&["-c"], &["/undo", ""]);
    for shown in ["restore b", "delete e/f", "ignored files", "Change things"] {
        assert_has(&output, shown);
    }
    assert_eq!(
        ["a", "b", "c", ".git/index"].map(|n| project.read(n)),
        ["1\n", "b\n", "c\n", "x\n"]
    );
    assert!(!["d", "e", "new"].iter().any(|name| project.path(name).exists()));
    assert!(fs::read(&project.session_files()[0]).unwrap().starts_with(&log));

    project.chat(&["-c"], &["/redo", "More"]);
    assert_eq!(["a", "d", "new/w"].map(|name| project.read(name)), ["1\n2\n", "c\n", "written\n"]);
    assert_eq!(project.server.sent("user"), ["Change things", "More"]);
}

#[test]
fn undo_can_be_repeated_and_a_new_prompt_ends_redo() {
    let project =
        Project::new([turn("echo 1 > f"), turn("echo 2 > f"), turn("echo 3 > f")].concat());
    let output = project.chat(&["-y"], &["A", "B", "C", "/undo", "", "/undo", "", "D", "/redo"]);
    assert_has(&output, "nothing to redo");
    assert_eq!(project.read("f"), "1\n");
    assert_eq!(project.server.sent("user"), ["A", "D"]);
}

#[test]
fn what_the_user_changed_or_unticked_is_left_alone() {
    let project = Project::new(turn("for f in a b c; do echo agent > $f; done"))
        .file("a", "old")
        .file("b", "old")
        .file("c", "old");
    let mut dialogue = project.line_mode(&["-y", "Go"]);
    dialogue.expect("3 files changed");
    fs::write(project.path("a"), "mine").unwrap();
    fs::write(project.path("unrelated"), "mine").unwrap();
    ["/undo", "/cancel", "/undo", "2"].iter().for_each(|line| dialogue.say(line));
    assert_has(&dialogue.finish(), "Left alone: a (changed since)");
    assert_eq!(
        ["a", "b", "c", "unrelated"].map(|n| project.read(n)),
        ["mine", "agent\n", "old", "mine"]
    );
}

#[test]
fn an_edit_made_while_a_command_waits_for_approval_is_not_the_commands() {
    let project = Project::new(turn("touch made")).file("mine", "old");
    let mut dialogue = project.line_mode(&["Go"]);
    dialogue.expect("type a response");
    fs::write(project.path("mine"), "new").unwrap();
    ["y", "/undo", ""].iter().for_each(|line| dialogue.say(line));
    assert_has(&dialogue.finish(), "changed: made\n");
    assert_eq!((project.read("mine").as_str(), project.path("made").exists()), ("new", false));
}

#[test]
fn files_and_conversation_can_be_undone_apart() {
    let project = Project::new([turn("touch a"), turn("touch b")].concat());
    project.chat(&["-y"], &["A", "/undo conversation", "B", "/undo files", "", "C"]);
    assert_eq!(["a", "b"].map(|name| project.path(name).exists()), [true, false]);
    let sent = project.server.sent("user").join("\n");
    assert!(sent.starts_with("B\n") && sent.contains("The user undid your changes to"), "{sent}");
}

#[test]
fn ignored_and_very_large_files_are_not_touched_and_undo_says_so() {
    let script = [write("by-tool.log")].into_iter().chain(turn("echo new > a.log; echo >> big"));
    let project =
        Project::new(script).file(".gitignore", "*.log").file("big", vec![b'x'; 11 << 20]);
    let output = project.chat(&["-y"], &["Go", "/undo", ""]);
    assert_has(&output, "Left alone: big (no snapshot)");
    assert_has(&output, "ignored files, files over 10 MB");
    let present = ["a.log", "big", "by-tool.log"].map(|name| project.path(name).exists());
    assert_eq!(present, [true, true, false]);
}

#[test]
fn in_the_home_folder_only_write_and_edit_are_covered() {
    let project = Project::new([write("w")].into_iter().chain(turn("touch c")));
    let output = project.chat(&["-y", "--cwd", ".."], &["Go", "/undo", ""]);
    assert_has(&output, "Undo covers only write and edit, not commands: this is the home folder");
    assert_eq!(["../w", "../c"].map(|name| project.path(name).exists()), [false, true]);
}

#[test]
fn what_a_hook_does_to_an_edit_is_undone_with_it() {
    let hook = "[[hooks]]\nevent = 'after_tool'\ncommand = 'echo formatted >> f'";
    let project = Project::new([write("f")]).file("f", "old").file("../.agent/config.toml", hook);
    assert_has(&project.chat(&["-y"], &["Go", "/undo", ""]), "+2 -1");
    assert_eq!(project.read("f"), "old");
}
