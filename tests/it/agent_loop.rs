//! The loop, headless: results, failures, limits and resuming.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::support::{Finished, Project, Reply, assert_has};

#[test]
fn the_answer_goes_to_stdout_and_progress_to_stderr() {
    let project = Project::new([Reply::bash("echo hi"), Reply::text("It \x1b[2Jsaid hi.")]);
    let finished = project.run(&["-p", "Say hi", "-y"]);
    assert_eq!((finished.status, finished.stdout.as_str()), (0, "It said hi.\n"));
    assert_has(&finished.stderr, "[bash] echo hi");
    let request = project.server.received().pop().unwrap();
    assert_eq!(request.path, "/v1/chat/completions");
    assert!(!request.headers.contains_key("authorization"));
}

#[test]
fn json_reports_success_and_failure_alike() {
    let write = Reply::call("write", json!({"path": "a/b.txt", "content": "x\n"}));
    let project = Project::new([write, Reply::text("Made."), Reply::error(401, "key expired")]);
    let report = project.run(&["-p", "Make it", "-y", "--json"]).json();
    let summary = ["ok", "text", "termination", "turns", "changed_files"].map(|key| &report[key]);
    assert_eq!(json!(summary), json!([true, "Made.", "stop", 2, ["a/b.txt"]]));

    let failed = project.run(&["-p", "Again", "--json"]);
    assert_eq!((failed.status, &failed.json()["termination"]), (1, &json!("error")));
    assert_has(failed.json()["error"].as_str().unwrap(), "key expired");
    assert_eq!(project.server.requests().len(), 3, "a refused key is not tried again");
}

#[test]
fn every_call_gets_one_result_in_order() {
    let project = Project::new([Reply::calls([
        ("reed", json!({})),
        ("read", json!({"offset": 1})),
        ("read_file", json!({"file_path": "f", "limit": "1"})),
        ("append_file", json!({"path": "f", "content": "c\n"})),
        ("read", json!({"path": "f", "offset": 3})),
    ])]);
    let results = project.file("f", "a\nb\n").results();
    assert_has(&results[0], "Did you mean `read`?");
    assert_has(&results[1], "missing field `path`");
    assert_eq!(results[2], "     1\ta\n[showing lines 1-1 of 2; continue with offset=2]");
    assert_eq!(results[3..], ["Appended 1 line to f.", "     3\tc"]);
}

#[test]
fn a_call_cut_off_by_the_output_limit_never_runs() {
    let function = json!({"name": "bash", "arguments": r#"{"command": "touch x"}"#});
    let call = json!({"tool_calls": [{"index": 0, "id": "a", "function": function}]});
    let project = Project::new([Reply::stream([call], Some("length"))]);
    assert_has(&project.results()[0], "cut this call off");
    assert!(!project.path("x").exists());
}

#[test]
fn a_stuck_model_is_nudged_and_then_stopped() {
    let project = Project::new(vec![Reply::bash("echo same"); 20]);
    let finished = project.run(&["-p", "Go", "-y", "--json"]);
    assert_eq!((finished.status, &finished.json()["turns"]), (1, &json!(5)));
    let nudged = project.server.sent("tool").into_iter().map(|text| text.contains("Do not repeat"));
    assert_eq!(nudged.collect::<Vec<_>>(), [false, false, true, true]);
}

#[test]
fn transient_failures_are_retried_and_their_text_discarded() {
    let project = Project::new([
        Reply::error(503, "busy").header("Retry-After", "0"),
        Reply::stream([json!({"content": "Let me"})], None).then_hang(),
        Reply::text(""),
        Reply::text("Here."),
    ]);
    let finished = project.env("AGENT_REQUEST_TIMEOUT", "1").run(&["-p", "Go"]);
    assert_eq!((finished.status, finished.stdout.as_str()), (0, "Here.\n"));
    assert_has(&finished.stderr, "busy; retry 1 of 7");
    assert_has(&finished.stderr, "the reply was empty; retry 2 of 4");
}

#[test]
fn a_task_that_ends_on_an_unapproved_call_fails() {
    let project = Project::new([Reply::bash("touch x")]);
    let finished = project.run(&["-p", "Go", "--json"]);
    assert_eq!((finished.status, &finished.json()["termination"]), (1, &json!("blocked")));
    assert_has(&finished.stderr, "--mode");
    assert!(!project.path("x").exists());
}

#[test]
fn max_turns_stops_the_run() {
    let project = Project::new([Reply::bash("echo 1"), Reply::bash("echo 2")]);
    let report = project.run(&["-p", "Go", "-y", "--json", "--max-turns", "1"]).json();
    assert_eq!((&report["termination"], &report["turns"]), (&json!("max_turns"), &json!(1)));
}

#[test]
fn each_request_extends_the_last_even_across_a_resume() {
    let project = Project::new([Reply::bash("echo 1"), Reply::text("One.")]);
    project.results();
    let [log] = &project.session_files()[..] else { panic!("not one session") };
    assert_eq!(fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(project.run(&["-p", "More", "--continue"]).status, 0);
    let requests = project.server.requests();
    assert_eq!(requests.len(), 3);
    for pair in requests.windows(2) {
        let [old, new] = [0, 1].map(|n| pair[n]["messages"].to_string());
        assert!(new.starts_with(old.trim_end_matches(']')), "{old}\n{new}");
        assert_eq!(pair[0]["tools"], pair[1]["tools"]);
    }
}

#[test]
fn piped_input_joins_the_prompt_and_an_idle_pipe_is_ignored() {
    let project = Project::new([]).file("input", "some data\n");
    let input = fs::File::open(project.path("input")).unwrap();
    project.command(&["-p", "Sum up"]).stdin(input).output().unwrap();
    assert_eq!(project.server.sent("user"), ["Sum up\n\nsome data"]);

    let mut child = project.command(&["-p", "Alone"]).stdin(Stdio::piped()).spawn().unwrap();
    let _held_open = child.stdin.take();
    assert_has(&Finished::from(child.wait_with_output().unwrap()).stderr, "ignored");
    assert_eq!(project.server.sent("user"), ["Alone"]);
}

#[test]
fn an_unknown_command_never_reaches_the_model_but_a_path_does() {
    let project = Project::new([]);
    assert_has(&project.run(&["-p", "/stats"]).stderr, "Did you mean /status?");
    assert_has(&project.run(&["-p", "/status"]).stdout, "unlimited");
    assert!(project.server.requests().is_empty());
    project.run(&["-p", "/etc/hosts is wrong"]);
    assert_eq!(project.server.sent("user"), ["/etc/hosts is wrong"]);
}

#[test]
fn the_date_and_the_branch_go_with_a_prompt_when_they_are_news() {
    let project = Project::new([]).file(".git/HEAD", "ref: refs/heads/one\n");
    project.chat(&[], &["First", "Second"]);
    let project = project.file(".git/HEAD", "ref: refs/heads/two\n");
    project.run(&["-c", "-p", "Third"]);
    let messages = project.server.requests().pop().unwrap()["messages"].take();
    assert_has(messages[1]["content"].as_str().unwrap(), "Git branch: one.");
    assert_eq!(messages[3]["content"], "Second");
    assert_has(messages[5]["content"].as_str().unwrap(), "Git branch: two.");
}
