//! What the user believes to be protected is, or they are told that it is not.

use std::fs;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

const KEY: &str = "sk-0123456789abcdefghij";

#[test]
fn a_stored_key_in_a_file_is_neither_passed_on_nor_overwritten() {
    let write =
        Reply::call("write", json!({"path": "env", "content": "KEY=[hidden: API key]\nB=1\n"}));
    let project = Project::new([Reply::call("read", json!({"path": "env"})), write])
        .file("../.agent/keys/other.key", KEY)
        .file("env", format!("KEY={KEY}\n"));
    let output = project.chat(&["-y"], &["!cat env", "Add B to @env"]);
    assert_has(&project.server.sent("tool")[0], "KEY=[hidden: API key]");
    assert_eq!(project.read("env"), format!("KEY={KEY}\nB=1\n"));
    let log = fs::read_to_string(&project.session_files()[0]).unwrap();
    let sent = project.server.received().pop().unwrap().body;
    assert!(![output, log, sent].concat().contains(KEY));
}

#[test]
fn reload_takes_in_a_new_rule_and_asks_for_trust() {
    let project = Project::new([Reply::call("write", json!({"path": "a", "content": "x"}))]);
    let mut dialogue = project.line_mode(&["-y"]);
    dialogue.say("/cwd");
    dialogue.expect("project");
    let settings =
        "[tools]\ndeny = ['write(a)']\n[[hooks]]\nevent = 'stop'\ncommand = 'touch hooked'";
    let project = project.file(".agents/config.toml", settings);
    for line in ["/reload", "yes", "Write"] {
        dialogue.say(line);
    }
    assert_has(&dialogue.finish(), "Added deny rule write(a)");
    assert_eq!(["a", "hooked"].map(|name| project.path(name).exists()), [false, true]);
}

#[test]
fn undo_says_that_it_missed_a_crash() {
    let project = Project::new([Reply::bash("touch begun; sleep 1")]);
    let killed = project.line_mode(&["-y", "Again"]);
    wait_until("the command runs", || project.path("begun").exists());
    drop(killed);
    let output = project.chat(&["-c"], &["/undo"]);
    assert_has(&output, "[bash] touch begun; sleep 1: interrupted");
    assert_has(&output, "unwatched");
}

#[test]
fn a_stored_key_is_not_in_the_news_of_a_job() {
    let job = Reply::call(
        "bash",
        json!({"command": "until [ -e go ]; do sleep 0.01; done; cat env", "background": true}),
    );
    let project = Project::new([job]).file("../.agent/keys/other.key", KEY).file("env", KEY);
    let mut dialogue = project.line_mode(&["-y"]);
    wait_until("the model is told of the job", || {
        dialogue.say("Go");
        dialogue.expect("Done.");
        std::fs::write(project.path("go"), "").unwrap();
        project.server.sent("user").concat().contains("ended: exit code 0")
    });
    assert_has(&project.server.sent("user").concat(), "\n[hidden: ");
}
