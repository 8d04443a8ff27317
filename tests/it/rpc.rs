//! `agent rpc`.

use serde_json::{Value, json};

use crate::support::{Dialogue, Project, Reply, assert_has};

/// Skips to the next reply that is no event, or to the next event of the type `wanted`.
fn next(dialogue: &mut Dialogue, wanted: &str) -> Value {
    let mut replies = std::iter::repeat_with(|| dialogue.json());
    replies.find(|reply| reply["type"] != "event" || reply["event"]["type"] == wanted).unwrap()
}

fn ask(dialogue: &mut Dialogue, request: Value) -> Value {
    dialogue.say(&request.to_string());
    next(dialogue, "approval")
}

#[test]
fn a_prompt_is_steered_approved_and_reported() {
    let write = Reply::call("write", json!({"path": "a", "content": "x"}));
    let project = Project::new([write, Reply::text("Kept: \u{9b}\u{2028}")]);
    let mut rpc = project.line_mode(&["rpc"]);
    let asking = ask(&mut rpc, json!({"type": "prompt", "id": 1, "text": "Write"}));
    assert_eq!(ask(&mut rpc, json!({"type": "steer", "id": 2, "text": "Be brief"}))["id"], 2);
    assert_eq!(ask(&mut rpc, json!({"type": "status", "id": 3}))["status"]["mode"], "ask");
    let answer = json!({"type": "answer", "id": 4, "to": asking["event"]["id"], "answer": "yes"});
    assert_eq!(ask(&mut rpc, answer)["ok"], true);
    let result = next(&mut rpc, "none");
    let told =
        json!([result["id"], result["termination"], result["text"], result["changed_files"]]);
    assert_eq!(told, json!([1, "stop", "Kept: \u{9b}\u{2028}", ["a"]]));
    assert_eq!(project.server.sent("user"), ["Write", "Be brief"]);
    assert_eq!(ask(&mut rpc, json!({"type": "shutdown", "id": 5}))["id"], 5);
    rpc.finish();
}

#[test]
fn cancel_ends_the_run_and_the_prompts_that_wait() {
    let project = Project::new([Reply::stream([json!({"content": "Half"})], None).then_hang()]);
    let mut rpc = project.line_mode(&["rpc"]);
    for id in ["first", "second"] {
        rpc.say(&json!({"type": "prompt", "id": id, "text": id}).to_string());
    }
    next(&mut rpc, "text");
    rpc.say(r#"{"type": "cancel", "id": "c"}"#);
    let results =
        [(); 3].map(|()| next(&mut rpc, "none")).map(|r| json!([r["id"], r["termination"]]));
    assert_eq!(json!(results), json!([["c", "stop"], ["second", "aborted"], ["first", "aborted"]]));
}

#[test]
fn bad_lines_get_errors_and_the_server_goes_on() {
    let project = Project::new([]);
    let mut rpc = project.line_mode(&["rpc"]);
    let lines = [
        ("{oops".to_owned(), "not JSON"),
        ("[".repeat(100_000), "recursion limit"),
        ("x".repeat(32_000_001), "over 32 MB"),
        (r#"{"type": "promt", "id": 1}"#.into(), "expected one of `prompt`"),
        (r#"{"type": "prompt", "id": 1}"#.into(), "missing field `text`"),
        (r#"{"type": "answer", "to": 9, "answer": "yes"}"#.into(), "nothing waits"),
    ];
    for (line, complaint) in lines {
        rpc.say(&line);
        assert_has(next(&mut rpc, "none")["message"].as_str().unwrap(), complaint);
    }
    rpc.say(r#"{"type": "prompt", "id": 2, "text": "Hi"}"#);
    assert_has(&rpc.finish(), r#"{"type":"result","id":2,"ok":true,"text":"Done.""#);
}

#[test]
fn commands_take_effect_during_a_run() {
    let thinking = Reply::stream([json!({"content": "Hm"})], None).then_hang();
    let project = Project::new([Reply::bash("echo NEW > a"), thinking]);
    let mut rpc = project.line_mode(&["rpc", "--mode", "full"]);
    rpc.say(&json!({"type": "prompt", "id": 1, "text": "Go"}).to_string());
    next(&mut rpc, "text");
    let diff = ask(&mut rpc, json!({"type": "prompt", "id": 2, "text": "/diff"}));
    assert_has(diff["text"].as_str().unwrap(), "+NEW");
    assert_eq!(ask(&mut rpc, json!({"type": "prompt", "id": 3, "text": "/mode plan"}))["id"], 3);
    assert_eq!(ask(&mut rpc, json!({"type": "status", "id": 4}))["status"]["mode"], "plan");
}

#[test]
fn the_status_is_known_from_the_first_request() {
    let project = Project::new([]);
    let mut rpc = project.line_mode(&["rpc"]);
    assert_eq!(ask(&mut rpc, json!({"type": "status", "id": 1}))["status"]["model"], "m");
}
