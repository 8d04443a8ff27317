//! What the program knows reaches the report, and is not guessed from words.

use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

#[test]
fn a_repeated_refusal_keeps_its_reason() {
    let project = Project::new(vec![write("a", "1"); 3]);
    let report = project.run(&["-p", "Go", "--mode", "plan", "--json"]).json();
    assert_eq!(report["refused"][2]["reason"], "Refused: plan mode only reads. Do not retry it.");
}

#[test]
fn a_call_that_was_refused_to_a_subagent_is_listed() {
    let task = Reply::call("task", json!({"prompt": "Look"}));
    let project = Project::new([task, Reply::bash("touch a"), Reply::text("Seen.")]);
    let report = project.run(&["-p", "Go", "-y", "--json"]).json();
    assert_eq!(report["refused"][0]["subject"], "touch a");
}

#[test]
fn a_command_that_only_reads_is_no_test() {
    for (command, is_untested) in [("ls; cat a.py", true), ("sh -c true", false)] {
        let project = Project::new([write("a.py", "x = 1\n"), Reply::bash(command)]);
        assert_eq!(project.run(&["-p", "Go", "-y", "--json"]).json()["untested"], is_untested);
    }
}

#[test]
fn a_server_error_is_a_refusal_only_if_it_repeats() {
    for (errors, is_dropped) in [(1, false), (2, true)] {
        let project = Project::new(vec![Reply::error(500, "Unexpected stream_options"); errors]);
        let finished = project.run(&["-p", "Go"]);
        let has_field = || project.server.requests().pop().unwrap()["stream_options"].is_object();
        assert_eq!(has_field(), !is_dropped);
        assert_eq!(finished.stderr.contains("refuses `stream_options`"), is_dropped);
        project.run(&["-p", "Go"]);
        assert!(has_field(), "the lesson outlasted its session");
    }
}

#[test]
fn the_provider_is_always_told_not_to_store_the_conversation() {
    let project = Project::new(vec![Reply::error(400, "Unknown parameter: store"); 3])
        .with_model("adapter = 'openai-responses'");
    assert_eq!(project.run(&["-p", "Go"]).status, 1);
    assert!(project.server.requests().iter().all(|request| request["store"] == false));
}

#[test]
fn a_hook_does_not_time_out_while_the_agent_is_suspended() {
    let hook = "[[hooks]]\nevent = 'prompt'\ntimeout = 2\n\
                command = 'touch started; until [ -e go ]; do sleep 0.05; done; echo FINISHED'";
    let project = Project::new([]).file("../.agent/config.toml", hook);
    let mut agent = project.command(&["-p", "Go"]).spawn().unwrap();
    let signal =
        |name: &str| Command::new("kill").args([name, &agent.id().to_string()]).status().unwrap();
    wait_until("the hook has started", || project.path("started").exists());
    signal("-STOP");
    project.sh("sleep 2.5");
    signal("-CONT");
    project.sh("touch go");
    agent.wait().unwrap();
    assert_has(&project.server.sent("user")[0], "FINISHED");
}

#[test]
fn a_run_goes_on_while_nobody_reads_its_events() {
    let long = "x".repeat(100_000);
    let project = Project::new([write("long", &long), write("later", "")]);
    let agent = project.command(&["-p", "Go", "-y", "--stream-json"]).spawn().unwrap();
    wait_until("the run has gone on", || project.path("later").exists());
    assert!(agent.wait_with_output().unwrap().stdout.len() > long.len());
}
