//! The plain subagent, which only reads.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has, wait_until};

fn task(prompt: &str) -> (&'static str, Value) {
    ("task", json!({"prompt": prompt}))
}

#[test]
fn a_subagent_only_reads_and_its_transcript_outlasts_the_program() {
    let chunk = json!({"choices": [{"delta": {"content": "It says 42."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 700, "completion_tokens": 5}});
    let project = Project::new([
        Reply::calls([task("What is in a.txt?")]),
        Reply::calls([
            ("read", json!({"path": "a.txt"})),
            ("bash", json!({"command": "touch made"})),
            task("Go deeper"),
        ]),
        Reply::raw(200, format!("data: {chunk}\n\ndata: [DONE]\n\n")),
    ])
    .file("a.txt", "forty-two\n");
    let report = project.run(&["-p", "Secret plan", "-y", "--json"]).json();
    assert!(report["usage"]["input"].as_u64().unwrap() >= 700, "{report}");
    assert_eq!(project.server.sent("tool"), ["It says 42."]);
    let inner = project.server.requests()[2].to_string();
    assert!(inner.contains("not known to be read-only") && inner.contains("no tool `task`"));
    assert!(!inner.contains("Secret plan") && !project.path("made").exists());

    let listing = project.chat(&["-c"], &["/jobs"]);
    let id = listing.split_once("task  ").unwrap().1.split(' ').next().unwrap();
    let transcript = project.chat(&["-c"], &[&format!("/jobs open {id}")]);
    assert_has(&transcript, "[read] a.txt\n     1\tforty-two");
}

#[test]
fn subagents_run_side_by_side_and_a_cancel_reaches_them() {
    let silent = || Reply::stream([], None).then_hang();
    let project = Project::new([Reply::calls([task("One"), task("Two")]), silent(), silent()]);
    let mut agent = project.command(&["-p", "Go"]).spawn().unwrap();
    wait_until("both have asked", || project.server.requests().len() == 3);
    kill_process(Pid::from_child(&agent), Signal::INT).unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(130));
    assert_eq!(project.chat(&["-c"], &["/jobs"]).matches("cancelled").count(), 2);
}

#[test]
fn the_cost_limit_stops_a_subagent_with_what_the_run_has_left() {
    let costing_a_dollar = |name, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let delta = json!({"tool_calls": [{"index": 0, "function": function}]});
        let chunk = json!({"choices": [{"delta": delta, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 1_000_000}});
        Reply::raw(200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let looks = (1..9).map(|depth| costing_a_dollar("ls", json!({"depth": depth})));
    let script = [costing_a_dollar("task", json!({"prompt": "Look"}))].into_iter().chain(looks);
    let project = Project::new(script).with_model("price = { input = 1, output = 1 }");
    let report = project.run(&["-p", "Go", "--json", "--max-cost", "2.5"]).json();
    assert_eq!(
        (&report["termination"], &report["usage"]["cost"]),
        (&json!("max_cost"), &json!(3.0))
    );
}

#[test]
fn a_subagent_that_fails_is_an_error_result() {
    let project = Project::new([Reply::calls([task("Look")]), Reply::error(400, "no thanks")]);
    let result = project.results().remove(0);
    assert!(result.contains("did not finish") && result.contains("no thanks"), "{result}");
}

#[test]
fn a_change_of_mode_binds_a_running_subagent() {
    let reads = ["notes", ".env"].map(|path| Reply::call("read", json!({"path": path})));
    let hook = "[[hooks]]\nevent = 'after_tool'\ntool = 'read'\ncommand = 'until [ -e go ]; do sleep 0.05; done'";
    let project = Project::new([Reply::calls([task("Look")])].into_iter().chain(reads))
        .file("notes", "")
        .file(".env", "TOKEN=1")
        .file("../.agent/config.toml", hook);
    let mut rpc = project.line_mode(&["rpc", "--mode", "full"]);
    rpc.say(&json!({"type": "prompt", "id": 1, "text": "Go"}).to_string());
    rpc.expect("[read] notes");
    rpc.say(&json!({"type": "steer", "id": 2, "text": "/mode plan"}).to_string());
    rpc.expect(r#""mode":"plan""#);
    std::fs::write(project.path("go"), "").unwrap();
    rpc.expect("may hold secrets");
}
