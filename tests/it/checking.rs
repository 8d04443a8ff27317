//! The user's check, and fresh attempts at passing it.

use serde_json::{Value, json};

use crate::support::{Finished, Project, Reply, assert_has};

const CHECK: &str = "grep -q right answer.txt || ! echo FAILED: $(cat answer.txt)";

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("edit", json!({"path": path, "old_text": old, "new_text": new}))
}

fn answer(old: &str, new: &str) -> Reply {
    edit("answer.txt", old, new)
}

fn project(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).file("answer.txt", "old\n")
}

fn checked(project: &Project, flags: &[&str]) -> Finished {
    project.run(&[&["-p", "Do it", "-y", "--json", "--check", CHECK], flags].concat())
}

#[test]
fn a_failing_check_sends_the_model_back_until_it_passes() {
    let project = project([answer("old", "wrong"), Reply::text("Done."), answer("wrong", "right")]);
    let finished = checked(&project, &[]);
    let check = json!({"command": CHECK, "status": "passed", "attempts": 1, "changed_tests": [], "before": "failed", "without_the_change": null});
    assert_eq!((finished.status, &finished.json()["check"]), (0, &check));
    assert_has(&project.server.sent("user")[1], "(exit code 1).\nFAILED: wrong");
    assert_has(&finished.stderr, "check passed");
}

#[test]
fn a_check_that_keeps_failing_fails_the_run() {
    let project = project([]).env("AGENT_CHECK_RETRIES", "2");
    let finished = checked(&project, &[]);
    assert_eq!((finished.status, &finished.json()["termination"]), (1, &json!("check_failed")));
    assert_eq!(project.server.requests().len(), 3);
    assert_has(&finished.stderr, "FAILED: old\ncheck failed");
}

#[test]
fn a_check_that_hangs_has_failed() {
    let project = project([]).env("AGENT_CHECK_RETRIES", "0").env("AGENT_CHECK_TIMEOUT", "0.1");
    let finished = project.run(&["-p", "Do it", "--check", "sleep 100"]);
    assert_eq!(finished.status, 1);
    assert_has(&finished.stderr, "timed out after 100ms");
}

#[test]
fn the_check_is_skipped_in_plan_in_idle_chat_and_for_an_untrusted_project() {
    let project = project([]);
    let finished = project.run(&["-p", "Look", "--read-only", "--json", "--check", "touch ran"]);
    assert_eq!((finished.status, &finished.json()["check"]["status"]), (0, &json!("not_run")));
    project.chat(&["-y"], &["/check touch ran", "Hello"]);
    let project = project.file(".agents/config.toml", "check = 'touch ran'");
    let finished = project.run(&["-p", "Do it"]);
    assert_eq!(finished.status, 2);
    assert_has(&finished.stderr, "--trust");
    assert_eq!(project.run(&["-p", "Do it", "--json", "--check", ""]).json()["check"], Value::Null);
    assert!(!project.path("ran").exists());

    project.server.add([answer("old", "new")]);
    project.chat(&["-y"], &["/check touch ran", "Change it"]);
    assert!(project.path("ran").exists());
}

#[test]
fn tests_that_were_changed_or_deleted_are_named() {
    let script =
        [Reply::bash("echo > tests/a.py; rm b_test.go; touch test_new.py"), answer("old", "right")];
    let project =
        project(script).file("tests/a.py", "a").file("b_test.go", "b").file("tests/c.py", "c");
    let finished = checked(&project, &[]);
    assert_eq!(finished.json()["check"]["changed_tests"], json!(["b_test.go", "tests/a.py"]));
    assert_has(&finished.stderr, "tests changed: b_test.go, tests/a.py");
}

#[test]
fn code_that_was_edited_and_never_run_is_pointed_out() {
    let project = project([edit("a.c", "1", "2")]).file("a.c", "1");
    assert_has(&project.run(&["-p", "Do it", "-y"]).stderr, "nothing was run after the last edit");
    project.server.add([Reply::bash("echo >> a.c")]);
    assert_eq!(project.run(&["-p", "Do it", "-y", "--json"]).json()["untested"], true);
    for script in
        [vec![edit("a.c", "2", "3"), Reply::bash("sh -c true")], vec![answer("old", "new")]]
    {
        project.server.add(script);
        assert_eq!(project.run(&["-p", "Do it", "-y", "--json"]).json()["untested"], false);
    }
}

#[test]
fn a_failed_attempt_is_put_back_and_forgotten() {
    let first =
        [answer("old", "wrong"), Reply::bash("mkdir d; touch d/litter"), Reply::text("Done.")];
    let project = project(first).env("AGENT_CHECK_RETRIES", "0");
    project.server.add([answer("old", "right")]);
    let report = checked(&project, &["--attempts", "3"]).json();
    assert_eq!((&report["ok"], &report["check"]["attempts"]), (&json!(true), &json!(2)));
    assert_eq!(report["changed_files"], json!(["answer.txt"]));
    assert!(!project.path("d").exists());
    assert_has(&project.server.sent("user")[1], "FAILED: wrong");

    project.run(&["-c", "-p", "Thanks", "--read-only"]);
    assert_eq!(project.server.sent("tool").len(), 1, "a resumed session forgets it too");
    project.run(&["-c", "-p", "/undo files"]);
    assert_eq!(project.read("answer.txt"), "old\n");
}

#[test]
fn a_stuck_model_gets_another_attempt_within_the_limit_on_turns() {
    let stuck = || std::iter::repeat_n(answer("missing", "x"), 5);
    let project = project(stuck().chain([answer("old", "right")]));
    assert_eq!(checked(&project, &["--attempts", "2"]).status, 0);

    let project = self::project(stuck().chain(stuck()));
    let report = checked(&project, &["--attempts", "9", "--max-turns", "7"]).json();
    assert_eq!((&report["termination"], &report["turns"]), (&json!("max_turns"), &json!(7)));
}

#[test]
fn attempts_need_a_check_and_a_project_that_undo_covers() {
    let project = project([]);
    assert_has(&project.run(&["-p", "Do it", "--attempts", "2"]).stderr, "Add --check");
    let finished = checked(&project, &["--attempts", "2", "--cwd", ".."]);
    assert_has(&finished.stderr, "undo does not cover");
    assert!(finished.status != 0 && project.server.requests().is_empty());
}

#[test]
fn refused_calls_are_listed_even_if_the_run_goes_on() {
    let project =
        project([Reply::bash("sh test.sh"), Reply::call("read", json!({"path": "answer.txt"}))]);
    let refused = &project.run(&["-p", "Do it", "--json"]).json()["refused"];
    assert_eq!(
        (&refused[0]["tool"], &refused[0]["subject"]),
        (&json!("bash"), &json!("sh test.sh"))
    );
    assert_has(refused[0]["reason"].as_str().unwrap(), "approve");
    assert!(refused[1].is_null());
}

#[test]
fn the_full_screen_suggests_an_obvious_test_command_once_and_never_runs_it() {
    let project = project([]).file("Makefile", "test:\n\ttouch ran\n");
    for is_first in [true, false] {
        let mut screen = project.screen(&["-y"]);
        screen.expect(if is_first { "/check make test" } else { "/help" });
        screen.say("Hi");
        screen.expect("Done.");
        assert_eq!(screen.text().contains("/check make test"), is_first);
    }
    assert!(!project.path("ran").exists());
}
