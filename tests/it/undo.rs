//! Taking turns back.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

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
    for shown in ["restore b", "delete e/f", "Change things"] {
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
    for line in ["/undo", "/cancel", "/undo", "2"] {
        dialogue.say(line);
    }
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
    for line in ["y", "/undo", ""] {
        dialogue.say(line);
    }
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
fn build_output_and_very_large_files_are_not_touched_and_the_run_says_so() {
    let script = "echo new > a.o; echo new > a.log; echo >> big; rm -r target";
    let project = Project::new([write("by-tool.o")].into_iter().chain(turn(script)))
        .file(".gitignore", "*.log\n*.o\ntarget")
        .file("target/a", "")
        .huge_file("big");
    let output = project.chat(&["-y"], &["Go", "/undo", ""]);
    assert_has(&output, "not covered by undo: big, target");
    assert_has(&output, "Left alone: big (no snapshot)");
    let present = ["a.o", "big", "by-tool.o", "a.log"].map(|name| project.path(name).exists());
    assert_eq!(present, [true, true, false, false]);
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

#[test]
fn what_a_stop_hook_changes_is_part_of_the_turn() {
    let hook = "[[hooks]]\nevent = 'stop'\ncommand = 'touch report'";
    let project = Project::new([write("f")]).file("../.agent/config.toml", hook);
    assert_has(&project.chat(&["-y"], &["Go"]), "2 files changed");
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!(["f", "report"].map(|name| project.path(name).exists()), [false, false]);
}

#[test]
fn content_from_elsewhere_goes_back_there() {
    let scripts = [
        "mv ../in/a.txt logo",
        "cp ../in/a.txt new && rm ../in/a.txt && echo more >> new",
        "cd ../in && mv *.txt ../project",
        "D=../in; mv $D/a.txt new",
        "sh move.sh",
    ];
    for script in scripts {
        let project = Project::new(turn(script))
            .file("../in/a.txt", "only copy")
            .file("logo", "old")
            .file("move.sh", "cat ../in/a.txt > new; rm ../in/a.txt");
        project.results();
        assert!(!project.path("../in/a.txt").exists(), "{script}");
        project.run(&["-c", "-p", "/undo"]);
        assert_eq!(["../in/a.txt", "logo"].map(|name| project.read(name)), ["only copy", "old"]);
        assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 2, "{script}");
    }
}

#[test]
fn what_may_be_packed_from_a_file_with_no_snapshot_stays() {
    let project = Project::new(turn("gzip -1 big")).huge_file("big");
    project.results();
    assert_has(&project.run(&["-c", "-p", "/undo"]).stdout, "big.gz (it may be the only copy");
    assert!(project.path("big.gz").exists());
}

#[test]
fn a_look_does_not_end_redo_and_recover_outlasts_a_prompt() {
    let project = Project::new([write("w")]);
    project.chat(&["-y"], &["A", "/undo", "", "!echo look", "/redo", "B"]);
    assert_eq!(project.read("w"), "written\n");
    let sent = project.server.sent("user").join("\n");
    assert!(sent.starts_with("A\n") && sent.contains("look"), "{sent}");

    project.chat(&["-c"], &["/undo 2", "", "C"]);
    assert_eq!(project.server.sent("user"), ["C"]);
    assert!(!project.path("w").exists());
    assert_has(&project.chat(&["-c"], &["/recover", "/recover w"]), "w@");
    assert_eq!(project.read("w"), "written\n");
}

#[test]
fn rewind_lists_the_turns_and_goes_back_in_a_named_fork() {
    let project = Project::new([turn("touch a"), turn("touch b"), turn("touch c")].concat());
    let lines = ["A", "B", "C", "/rewind", "/undo 9", "/rewind 2 conversation fork Other way", "D"];
    let output = project.chat(&["-y"], &lines);
    for shown in ["1  C · c", "3  A · a", "Only 3 turns", "Undid \"B\" and 1 later turn"] {
        assert_has(&output, shown);
    }
    assert_eq!(project.server.sent("user"), ["A", "D"]);
    assert!(project.path("c").exists());
    assert_has(&project.run(&["sessions", "list"]).stdout, "Other way");
    project.run(&["--resume", "A", "-p", "E"]);
    assert_eq!(project.server.sent("user"), ["A", "B", "C", "E"]);
}

#[test]
fn in_a_copy_of_the_project_undo_acts_on_the_copy() {
    let project = Project::new(turn("echo new > a")).file("a", "old").file("../copy/a", "new\n");
    project.results();
    let log = project.session_files()[0].display().to_string();
    let in_copy = |command| project.run(&["--cwd", "../copy", "--resume", &log, "-p", command]);
    in_copy("/undo");
    assert_eq!(["a", "../copy/a"].map(|name| project.read(name)), ["new\n", "old"]);
    in_copy("/redo");
    project.run(&["--resume", &log, "-p", "/undo"]);
    assert_eq!(["a", "../copy/a"].map(|name| project.read(name)), ["old", "new\n"]);
}

fn shell(project: &Project, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(project.path("")).env("HOME", project.home());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn with_git(project: Project) -> Project {
    let project = project.file("../.gitconfig", "[user]\nname = a\nemail = a@a\n");
    shell(&project, "git init -q; git add .; git commit -qm First; git pack-refs --all");
    project
}

#[test]
fn the_command_that_undo_gives_moves_head_back() {
    for script in ["git commit -qam Second", "git checkout -qb other && git commit -qam Second"] {
        let project = with_git(Project::new(turn(&format!("echo 2 > a; {script}"))).file("a", "1"));
        let state = || shell(&project, "git status -sb; git rev-parse HEAD");
        let before = state();
        project.results();
        let output = project.run(&["-c", "-p", "/undo"]).stdout;
        let (_, rest) = output.split_once("To move it back: ").unwrap();
        shell(&project, rest.lines().next().unwrap());
        assert_eq!(state(), before);
    }
}

#[test]
fn a_review_reverts_a_hunk_takes_that_back_and_comments() {
    let text = |first, last| format!("{first}\r\n{}{last}\r\n", "same\r\n".repeat(9));
    let project = Project::new(turn("cp ../new f")).file("f", text("a", "z"));
    let project = project.file("../new", text("FIRST", "LAST"));
    let mut screen = project.screen(&["-y"]);
    screen.expect("/help");
    screen.say("Go");
    screen.expect("1 file changed");
    screen.say("/diff turn");
    screen.expect("Review of the last turn · 1 file");
    let mut step = |keys, shown| {
        screen.press(keys);
        screen.expect(shown);
    };
    step("n", "hunk 1 of 2");
    step("r", "hunk 1 of 1");
    assert_eq!(project.read("f"), text("a", "LAST"));
    step("u", "hunk 1 of 2");
    assert_eq!(project.read("f"), text("FIRST", "LAST"));
    step("n", "hunk 2 of 2");
    step("r", "hunk 1 of 1");
    step("c", "add to the draft");
    step("Why?", "Why?");
    step("\r", "revert hunk");
    step("q", "Enter sends");
    step("\r", "Done.");
    assert_eq!(project.read("f"), text("FIRST", "z"));
    let sent = project.server.sent("user").join("\n");
    for part in ["undid their revert", "line 11 of f was rejected and reverted", "+FIRST\n", "Why?"]
    {
        assert_has(&sent, part);
    }
}

#[test]
fn files_that_braces_or_globs_moved_in_go_back() {
    let script = Reply::bash("mv ../{p,q}.txt ../dl/*/*.txt . && sed -i s/1/2/ *.txt");
    let names = ["../p.txt", "../q.txt", "../dl/a/r.txt"];
    let project =
        names.iter().fold(Project::new([script]), |project, name| project.file(name, "1"));
    project.results();
    project.run(&["-p", "/undo", "-c"]);
    assert_eq!(names.map(|name| project.read(name)), ["1"; 3]);
}

#[test]
fn a_folder_with_tracked_files_is_not_build_output() {
    let project = Project::new([Reply::bash("find . -name '*.sh' | xargs rm")])
        .file("bin/run.sh", "1")
        .file("src/out/a.sh", "2")
        .git()
        .file(".gitignore", "/bin\n/out")
        .file("out/made.sh", "3");
    project.results();
    project.run(&["-p", "/undo", "-c"]);
    assert_eq!(
        ["bin/run.sh", "out/made.sh"].map(|name| project.path(name).exists()),
        [true, false]
    );
}

#[test]
fn what_git_tracks_is_no_build_output_in_any_format() {
    for setup in ["true", "git update-index --index-version 4", "git update-index --split-index"] {
        let names = ["scripts/build", "build/a.txt", "node_modules/own/a.js", "lib/bin/run"];
        let project =
            Project::new([Reply::bash("find . -name .git -prune -o -type f -exec rm {} +")]);
        let project = names.iter().fold(project, |project, name| project.file(name, "mine"));
        project.sh("cd lib; git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm one");
        let project = project.git().file(".gitignore", "build\nbin\n");
        project.sh(setup);
        project.results();
        project.run(&["-p", "/undo", "-c"]);
        assert_eq!(names.map(|name| project.read(name)), ["mine"; 4], "{setup}");
    }
}

#[test]
fn undo_brings_back_what_git_discarded_and_redo_discards_it_again() {
    let state = "git for-each-ref; git stash list; git status -s; git diff --cached; cat a";
    for script in [
        "git stash drop stash@{1}",
        "git stash clear",
        "git branch -D wip",
        "git tag -d v1",
        "git reset --hard HEAD~",
        "git commit --amend -qm other",
        "git add a",
    ] {
        let project = Project::new(turn(script)).file("a", "1\n").git();
        project.sh("git switch -qc wip; git commit -q --allow-empty -m wip; git switch -q main; git tag v1");
        project.sh("echo 2 >> a; git commit -qam second; for n in 1 2 3; do echo $n >> a; git stash -qm $n; done");
        project.sh("echo staged >> a; git add a; echo unstaged >> a");
        let before = project.sh(state);
        project.results();
        let after = project.sh(state);
        assert_ne!(before, after, "{script}");
        assert_has(&project.run(&["-c", "-p", "/undo"]).stdout, "Put back in git");
        assert_eq!(project.sh(state), before, "{script}");
        project.run(&["-c", "-p", "/redo"]);
        assert_eq!(project.sh(state), after, "{script}");
    }
}

#[test]
fn an_undo_that_failed_is_tried_again_before_the_turn_before_it() {
    let project = Project::new([turn("touch earlier"), turn("rm d/f; touch new")].concat())
        .file("d/f", "mine");
    project.chat(&["-y"], &["A", "B"]);
    // The file `new` cannot be saved while the place of its copy is blocked.
    let store = project.session_files()[0].ancestors().nth(2).unwrap().join("checkpoints");
    let empty = blake3::hash(b"").to_hex();
    let (shard, name) = empty.split_at(2);
    let copy = store.join("objects").join(shard).join(name);
    fs::remove_file(&copy).unwrap();
    fs::create_dir(&copy).unwrap();
    assert_has(&project.run(&["-c", "-p", "/undo"]).stdout, "/undo does the rest");
    fs::remove_dir(&copy).unwrap();
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!(
        ["earlier", "new", "d/f"].map(|name| project.path(name).exists()),
        [true, false, true]
    );
}

#[test]
fn a_write_through_one_name_is_undone_under_the_others() {
    let project = Project::new([
        Reply::bash("ln a b"),
        Reply::call("read", json!({"path": "b"})),
        write("b"),
    ])
    .file("a", "mine");
    project.results();
    assert_eq!(project.read("a"), "written\n");
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!((project.read("a").as_str(), project.path("b").exists()), ("mine", false));
}

#[test]
fn an_edit_is_undone_after_a_kill_during_its_hook() {
    let hook = "[[hooks]]\nevent = 'after_tool'\ncommand = 'touch ../started; while kill -0 $PPID; do sleep 0.1; done'";
    let project = Project::new([write("f")]).file("../.agent/config.toml", hook);
    let mut agent = project.command(&["-p", "Go", "-y"]).spawn().unwrap();
    wait_until("the hook starts", || project.path("../started").exists());
    agent.kill().unwrap();
    agent.wait().unwrap();
    project.run(&["-c", "-p", "/undo"]);
    assert!(!project.path("f").exists());
}

#[test]
fn reverting_a_file_keeps_the_users_edit_between_two_turns() {
    let project = Project::new([turn("sed -i s/a/A/ f"), turn("sed -i s/c/C/ f")].concat())
        .file("f", "a\n\nb\n\nc\n");
    project.results();
    project.sh("sed -i s/b/mine/ f");
    project.run(&["-c", "-p", "More", "-y"]);
    let mut screen = project.screen(&["-c"]);
    screen.expect("More");
    screen.say("/diff");
    screen.expect("revert");
    screen.press("R");
    wait_until("the file is reverted", || project.read("f") == "a\n\nmine\n\nc\n");
}

#[test]
fn an_old_stash_that_was_dropped_outlasts_gits_housekeeping() {
    let project = Project::new(turn("git stash drop")).file("a", "1").git();
    project.sh("echo 2 > a; git stash -q; find .git/objects -exec touch -t 202001010000 {} +");
    project.results();
    project.sh("git gc -q");
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!(project.sh("git stash pop -q; cat a"), "2\n");
}
