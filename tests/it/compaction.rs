//! Conversations that outgrow the window.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

const TASK: &str = "Number the zebras";

/// Step `n` marks `n` and prints about `bytes`.
fn steps(count: usize, bytes: usize) -> impl Iterator<Item = Reply> {
    (0..count).map(move |n| Reply::bash(&format!("echo {n} >> ran; printf '{n} %{bytes}s.' ''")))
}

fn cramped(window: usize, script: impl IntoIterator<Item = Reply>, summary: Reply) -> Project {
    let project = Project::new(script).env("AGENT_CONTEXT_WINDOW", &window.to_string());
    project.server.answer_without_tools(summary);
    project
}

/// Every request fits, has the task, and answers each call. Returns those that offer tools.
#[track_caller]
fn check_requests(project: &Project, window: usize) -> Vec<Value> {
    let mut requests = project.server.requests();
    for request in &requests {
        let text = request.to_string();
        assert!(text.len() / 4 <= window && text.contains(TASK), "{} bytes: {text}", text.len());
        let messages = request["messages"].as_array().unwrap();
        let calls =
            messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
        let results = messages.iter().filter(|message| message["role"] == "tool");
        assert!(calls.map(|call| &call["id"]).eq(results.map(|result| &result["tool_call_id"])));
    }
    requests.retain(|request| request["tools"].is_array() && request["tool_choice"] != "none");
    requests
}

#[test]
fn five_hundred_steps_fit_an_8k_window() {
    let todo = Reply::call("todo", json!({"items": [{"text": "Count the stripes"}]}));
    let project =
        cramped(8192, [todo].into_iter().chain(steps(500, 600)), Reply::text("Going well."));
    let finished = project.run(&["-p", TASK, "-y", "--tools", "core,todo"]);
    assert_eq!((finished.status, project.read("ran").lines().count()), (0, 500), "{finished:?}");
    let last = check_requests(&project, 8192).pop().unwrap().to_string();
    for kept in ["Going well.", "Count the stripes", r"Files changed\nran", "echo 499"] {
        assert_has(&last, kept);
    }
    let summaries = project.server.requests().len() - 502;
    assert!((1..50).contains(&summaries), "{summaries}");
}

#[test]
fn old_output_goes_first_and_needs_no_summary() {
    let project = cramped(16_000, steps(12, 6000), Reply::error(400, "no summary is needed"));
    assert_has(&project.run(&["-p", TASK, "-y"]).stderr, "Dropped old tool output");
    assert_eq!(check_requests(&project, 16_000).len(), project.server.requests().len());
    let results = project.server.sent("tool");
    assert!(results[0].contains("dropped") && results[11].len() > 6000);
}

#[test]
fn a_4k_window_works_even_if_no_summary_does() {
    let huge = Reply::call("write", json!({"path": "big", "content": "word ".repeat(9000)}));
    let script = steps(40, 3000).chain([huge]);
    let project = cramped(4096, script, Reply::error(400, "not today"));
    let finished = project.run(&["-p", TASK, "-y"]);
    assert_eq!(finished.status, 0, "{finished:?}");
    assert_has(&finished.stderr, "not today. A list of the steps stands in.");
    assert_has(&check_requests(&project, 4096).pop().unwrap().to_string(), "[write] big");
}

#[test]
fn a_context_that_is_already_too_full_is_compacted() {
    let project = cramped(128_000, steps(30, 2000), Reply::text("So far so good."));
    project.run(&["-p", TASK, "-y"]);
    let asked = project.server.requests().len();
    let project = project.env("AGENT_CONTEXT_WINDOW", "4096");
    assert_eq!(project.run(&["-c", "-p", "Go on"]).status, 0);
    for request in project.server.requests()[asked..].iter().map(Value::to_string) {
        assert!(request.len() / 4 <= 4096 && request.contains(TASK), "{request}");
    }
}

#[test]
fn an_overflow_error_compacts_and_the_turn_goes_on() {
    let overflow = json!({"error": {"code": "context_length_exceeded", "message": "Too long"}});
    let script = || steps(6, 8000).chain([Reply::raw(400, overflow.to_string())]);
    let project = cramped(128_000, script(), Reply::text("Summary."));
    assert_eq!(project.run(&["-p", TASK, "-y"]).stdout, "Done.\n");
    let sizes: Vec<_> =
        check_requests(&project, 128_000).iter().map(|r| r.to_string().len()).collect();
    assert!(sizes[7] < sizes[6] * 3 / 4, "{sizes:?}");

    let manual = cramped(128_000, script(), Reply::text("Summary."));
    assert_has(&manual.run(&["-p", TASK, "-y", "--no-auto-compact"]).stderr, "/compact");
}

#[test]
fn the_limit_on_messages_keeps_the_task_and_whole_steps() {
    let project = cramped(128_000, steps(20, 10), Reply::text("Summary."));
    let project = project.env("AGENT_MAX_HISTORY_MESSAGES", "9");
    assert_eq!(project.run(&["-p", TASK, "-y"]).status, 0);
    let counts = check_requests(&project, 128_000)
        .into_iter()
        .map(|r| r["messages"].as_array().unwrap().len());
    assert_eq!(counts.max(), Some(10), "the system prompt is not counted");
}

#[test]
fn what_cannot_be_cut_stops_with_the_cause() {
    let project = cramped(4096, [], Reply::text("Summary."));
    assert_has(&project.run(&["-p", &"word ".repeat(5000)]).stderr, "Send a shorter prompt");
    let project = project.file("../.agent/system_prompt.txt", "rule ".repeat(5000));
    assert_has(&project.run(&["-p", TASK]).stderr, "instructions and tools alone");
    assert_eq!(project.server.requests(), [Value::Null; 0]);
}

#[test]
fn compact_shows_its_summary_and_a_failed_one_changes_nothing() {
    let project = cramped(128_000, steps(3, 4000), Reply::error(400, "not today"));
    let output = project.chat(&["-y"], &[TASK, "/compact", "/context", "Again"]);
    assert_has(&output, "not today. Nothing changed.");
    assert_has(&output, "bash output");
    assert_eq!(project.server.sent("tool").len(), 3);

    project.server.answer_without_tools(Reply::text("Three are numbered."));
    assert_has(
        &project.chat(&["-c"], &["/compact the stripes"]),
        "Three are numbered.\n\nSaved 3.",
    );
    assert_has(project.server.sent("user").last().unwrap(), "keep: the stripes");
    project.run(&["-c", "-p", "After a restart"]);
    assert_has(&project.server.sent("user")[0], TASK);
    assert_eq!(project.server.sent("tool"), [""; 0]);
}

#[test]
fn a_handoff_starts_a_fresh_context_and_so_does_a_plain_chat() {
    let todo = Reply::call("todo", json!({"items": [{"text": "Count the stripes"}]}));
    let chat = r#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]},
                                {"role": "assistant", "content": "Hello"}]}"#;
    let project =
        cramped(128_000, [todo].into_iter().chain(steps(1, 10)), Reply::text("Half way."))
            .file(".agents/handoff_instructions.txt", "\u{feff}Be brief.\r\n")
            .file(".agents/relay_instructions.txt", "Pick this up.")
            .file("my chat.json", chat)
            .file("bad.json", "{}");
    let output = project.chat(&["-y"], &[TASK, "/handoff"]);
    assert_has(project.server.sent("user").last().unwrap(), "Be brief.\n");
    let command = output.split("To go on from it: ").nth(1).unwrap().lines().next().unwrap();

    assert_has(&project.chat(&[], &["Forget me", command, "/todo", "Go"]), "[ ] Count the stripes");
    let first = project.server.sent("user").remove(0);
    assert!(first.starts_with("Pick this up."), "{first}");
    for part in ["Half way.", TASK, "Count the stripes", "\nran"] {
        assert_has(&first, part);
    }

    let output = project.chat(&[], &["/handoff 'my chat.json'", "/handoff bad.json", "Go"]);
    assert_has(&output, "bad.json must be a snapshot");
    assert_eq!(project.server.sent("user"), ["Hi", "Go"]);
    assert_eq!(project.server.sent("assistant"), ["Hello"]);
}

#[test]
fn undo_says_when_a_summary_goes_with_the_turn() {
    let project = cramped(128_000, steps(3, 4000), Reply::text("Three are numbered."));
    let output = project.chat(&["-y"], &[TASK, "/compact", "/undo conversation"]);
    assert_has(&output, "The summary covered that turn");
}

#[test]
fn a_summary_extends_the_conversation_and_an_answered_paste_is_cut() {
    let project = cramped(128_000, [], Reply::text("Summary."));
    project.chat(&[], &["Hello", &"paste ".repeat(3000), "/compact", "Thanks"]);
    let [_, last, summary, next] = project.server.requests().try_into().unwrap();
    let messages = |request: &Value| request["messages"].as_array().unwrap().clone();
    assert!(messages(&summary).starts_with(&messages(&last)) && summary["tools"] == last["tools"]);
    assert!(next.to_string().matches("paste").count() < 400);
}
