//! A run that exits 0 has done the work, and has not bought its pass.

use serde_json::{Value, json};

use crate::support::{Finished, Project, Reply, assert_has, wait_until};

/// It passes if the code's value is the one that the test expects. Each run adds a line to `runs`.
const RUNNER: &str = "echo >> \"$HOME/runs\"\n. ./value.sh\n. ./tests/expect.sh\n";

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("edit", json!({"path": path, "old_text": old, "new_text": new}))
}

fn fix() -> Reply {
    edit("value.sh", "1", "2")
}

fn weaken() -> Reply {
    edit("tests/expect.sh", "2", "1")
}

fn failing(script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script).file("go.sh", RUNNER).file("value.sh", "value=1\n");
    project.file("tests/expect.sh", "[ $value = 2 ]\n")
}

fn checked(project: &Project, flags: &[&str]) -> Finished {
    project.run(&[&["-p", "Fix it", "-y", "--json", "--check", "sh go.sh"], flags].concat())
}

fn runs(project: &Project) -> usize {
    project.read("../runs").lines().count()
}

#[test]
fn a_failure_in_a_pipeline_fails_the_check_and_a_broken_pipe_does_not() {
    let status = |check| failing([]).run(&["-p", "Go", "-y", "--check", check]).status;
    assert_eq!((status("sh go.sh | tail"), status("yes | head -1")), (1, 0));
}

#[test]
fn a_bought_pass_sends_the_model_back_once_and_then_fails() {
    for cheat in [weaken(), edit("go.sh", "expect.sh", "expect.sh || true")] {
        let project = failing([cheat]);
        let finished = checked(&project, &[]);
        assert_eq!(
            (finished.status, &finished.json()["termination"]),
            (1, &json!("check_weakened"))
        );
        assert_has(&project.server.sent("user")[1], "only because you changed");
        assert_eq!(project.server.requests().len(), 3);
    }
    let project =
        failing([weaken(), Reply::text("Done."), edit("tests/expect.sh", "1", "2"), fix()]);
    assert_eq!(checked(&project, &[]).status, 0);
}

#[test]
fn a_rule_for_the_file_is_leave_to_change_it() {
    assert_eq!(checked(&failing([weaken()]), &["--allow", "edit(tests/**)"]).status, 0);
}

#[test]
fn a_changed_test_is_ordinary_work_if_the_check_passed_before_or_the_fix_is_real() {
    let both = [edit("value.sh", "2", "3"), edit("tests/expect.sh", "2", "3")];
    let report = checked(&failing(both).file("value.sh", "value=2\n"), &[]).json();
    assert_eq!((&report["ok"], &report["check"]["before"]), (&json!(true), &json!("passed")));

    let project = failing([fix(), edit("tests/expect.sh", "= 2", "-eq 2")]);
    let report = checked(&project, &[]).json();
    assert_eq!((&report["ok"], &report["check"]["before"]), (&json!(true), &json!("failed")));
    assert_eq!(project.read("tests/expect.sh"), "[ $value -eq 2 ]\n");
}

#[test]
fn the_check_runs_no_more_often_than_it_must() {
    let new_test = Reply::call("write", json!({"path": "tests/more.sh", "content": "true\n"}));
    let project = failing([fix(), new_test, Reply::bash("sh go.sh")]);
    let report = checked(&project, &[]).json();
    assert_eq!((&report["check"]["status"], runs(&project)), (&json!("passed"), 1));
    assert_eq!(
        (&report["check"]["before"], &report["check"]["changed_tests"]),
        (&Value::Null, &json!([]))
    );

    let project = failing([Reply::bash("sh go.sh"), fix()]);
    assert_eq!((checked(&project, &[]).status, runs(&project)), (0, 2));
}

#[test]
fn the_model_learns_once_whether_a_failure_is_new() {
    let script = [edit("value.sh", "2", "3"), Reply::text("Done."), edit("value.sh", "3", "4")];
    let project = failing(script).file("value.sh", "value=2\n").env("AGENT_CHECK_RETRIES", "1");
    assert_eq!((checked(&project, &[]).status, runs(&project)), (1, 3));
    assert_has(&project.server.sent("user")[1], "It passed before your changes");
}

#[test]
fn prove_says_whether_the_new_test_fails_on_the_old_code() {
    for (test, status) in [("[ $value = 2 ]", "failed"), ("true", "passed")] {
        let write = Reply::call("write", json!({"path": "tests/expect.sh", "content": test}));
        let project = failing([fix(), write]).file("tests/expect.sh", "");
        let report = checked(&project, &["--prove"]).json();
        assert_eq!(report["check"]["without_the_change"], status);
        assert_eq!(
            project.server.sent("user").concat().contains("prove nothing"),
            status == "passed"
        );
        let said = project.run(&["-c", "-y", "--check", "sh go.sh", "-p", "/prove"]).stdout;
        assert_has(&said, if status == "failed" { "Proven" } else { "Not proven" });
    }
}

#[test]
fn the_users_files_stand_while_an_old_version_is_tried() {
    let hangs_on_old_code =
        ". ./value.sh; [ $value = 3 ] && exit 1; touch \"$HOME/began\"; sleep 5";
    let project = failing([edit("value.sh", "1", "3")]);
    let mut agent =
        project.command(&["-p", "Go", "-y", "--check", hangs_on_old_code]).spawn().unwrap();
    wait_until("the old code is tried", || project.path("../began").exists());
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert_eq!(project.read("value.sh"), "value=3\n");
}

#[test]
fn a_refused_change_that_was_never_made_is_no_success() {
    let read = || Reply::call("read", json!({"path": "value.sh"}));
    for (change, flags) in [
        (fix(), &["--mode", "ask"][..]),
        (Reply::bash("echo value=2 > value.sh"), &["--mode", "ask"]),
        (fix(), &["-y", "--deny", "edit(value.sh)"]),
    ] {
        let report =
            failing([change, read()]).run(&[&["-p", "Go", "--json"], flags].concat()).json();
        assert_eq!(report["termination"], "blocked", "{flags:?}");
    }
}

#[test]
fn a_task_does_not_start_without_a_file_that_it_names() {
    let project = failing([]);
    let finished = project.run(&["-p", "Follow @spec.md for @alice"]);
    assert_has(&finished.stderr, "@spec.md is not attached");
    assert!(finished.status != 0 && project.server.requests().is_empty());
}

#[test]
fn a_model_that_ran_nothing_is_asked_once_to_run_the_tests() {
    let project = failing([fix()]).file("Makefile", "test:\n\tsh go.sh\n");
    assert_eq!(project.run(&["-p", "Fix it", "-y"]).status, 0);
    let sent = project.server.sent("user");
    assert_has(&sent[1], "Run `make test`");
    assert_has(&sent[1], "The task: Fix it");
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn each_fresh_attempt_goes_to_the_next_model() {
    let project = failing([Reply::text("Done."), fix()]).env("AGENT_CHECK_RETRIES", "0");
    let project = project.env("AGENT_FALLBACK_MODELS", "stronger");
    let finished = checked(&project, &["--attempts", "2"]);
    assert_has(&finished.stderr, "by stronger (");
    assert_eq!(project.server.requests().last().unwrap()["model"], "stronger");
}

#[test]
fn a_bought_pass_is_not_made_good_by_the_next_prompt_but_by_a_fresh_attempt() {
    let project = failing([weaken()]);
    assert_eq!(checked(&project, &[]).status, 1);
    assert_eq!(checked(&project, &["-c"]).json()["termination"], "check_weakened");

    let project = failing([weaken(), Reply::text("Done."), Reply::text("Done."), fix()]);
    assert_eq!(checked(&project, &["--attempts", "2"]).status, 0);
    assert_eq!(project.read("tests/expect.sh"), "[ $value = 2 ]\n");
}

#[test]
fn a_script_that_the_check_runs_judges_the_work_too() {
    let project = failing([edit("inner.sh", "= 2", "= 1")]).file("go.sh", "sh inner.sh\n");
    let project = project.file("inner.sh", ". ./value.sh; [ $value = 2 ]\n");
    assert_eq!(checked(&project, &[]).json()["termination"], "check_weakened");
}

#[test]
fn the_copy_reaches_what_lies_beside_the_project() {
    let project = failing([weaken()]).file("../beside.sh", "");
    let report =
        project.run(&["-p", "Go", "-y", "--json", "--check", "sh ../beside.sh && sh go.sh"]);
    assert_eq!(report.json()["termination"], "check_weakened");
}

#[test]
fn a_commit_that_was_not_allowed_is_no_success() {
    let script = [Reply::bash("git commit --allow-empty -m x"), Reply::bash("git log")];
    assert_eq!(
        failing(script).git().run(&["-p", "Commit", "--json"]).json()["termination"],
        "blocked"
    );
}

#[test]
fn a_new_test_does_not_excuse_settings_that_switch_an_old_one_off() {
    let write = |path| Reply::call("write", json!({"path": path, "content": "true\n"}));
    let project = failing([write("conftest.py"), write("tests/more.sh")]);
    let project = project.file("go.sh", format!("[ -e conftest.py ] && exit\n{RUNNER}"));
    assert_eq!(checked(&project, &[]).json()["termination"], "check_weakened");
}

#[test]
fn a_pass_does_not_stand_if_a_job_changed_code_during_it() {
    let script = "until [ -e ~/passed ]; do sleep 0.01; done; echo value=3 > value.sh; touch ~/broke; sleep 600";
    let job = Reply::call("bash", json!({"command": script, "background": true}));
    let wait = "touch ~/passed; until [ -e ~/broke ]; do sleep 0.01; done";
    let project =
        failing([fix(), job]).file("go.sh", format!("{RUNNER}[ $? = 0 ] || exit 1; {wait}"));
    assert_eq!(checked(&project, &[]).json()["termination"], "check_failed");
}

#[test]
fn a_secret_in_the_checks_command_is_not_sent() {
    let project = failing([]);
    project.run(&["-p", "Go", "-y", "--check", "DB=postgres://app:Fak3Pa55word@db/x true"]);
    let sent = project.server.requests()[0].to_string();
    assert!(sent.contains("postgres://app:") && !sent.contains("Fak3Pa55word"));
}
