//! The slips of a model without native tool calls.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn call(name: &str, arguments: Value) -> Reply {
    Reply::text(&format!(
        "<tool_call>{}</tool_call>",
        json!({"name": name, "arguments": arguments})
    ))
}

fn small(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).file("a.txt", "green\n").env("AGENT_EXECUTION_STRATEGY", "universal")
}

/// Runs a task, and returns the prompt and the results as the model got them.
fn told(project: &Project) -> Vec<String> {
    project.results();
    project.server.sent("user")
}

#[test]
fn the_first_prompt_comes_with_the_names_in_the_folder() {
    let project = small([]).file("src/b.txt", "").file(".gitignore", "*.log").file("c.log", "");
    project.chat(&[], &["First", "Second"]);
    let first = "The working folder holds: a.txt, src/, .gitignore\n\nFirst";
    assert_eq!(project.server.sent("user"), [first, "Second"]);
    assert!(!project.server.sent("system")[0].contains(project.home().to_str().unwrap()));
    assert!(project.run(&["sessions"]).stdout.ends_with("  First\n"));
}

#[test]
fn an_invented_folder_is_taken_off_a_read_and_an_edit() {
    let edit = json!({"path": "/no/such/a.txt", "old_text": "green", "new_text": "red"});
    let project = small([call("read", json!({"path": "/no/such/a.txt"})), call("edit", edit)]);
    assert_has(&told(&project)[1], "green");
    assert_has(&project.server.sent("assistant")[0], r#"{"path":"a.txt"}"#);
    assert_eq!(project.read("a.txt"), "red\n");

    let project = small([call("read", json!({"path": "/no/such/notes/zebra"}))]);
    assert_has(&told(&project.file("notes/b.txt", ""))[1], "notes holds: b.txt");
}

#[test]
fn a_file_is_not_replaced_unread() {
    let write = || call("write", json!({"path": "a.txt", "content": "red\n"}));
    let project = small([write()]);
    assert_has(&told(&project)[1], "this would erase what is in a.txt");
    assert_eq!(project.read("a.txt"), "green\n");
    project.server.add([call("read", json!({"path": "a.txt"})), write()]);
    project.results();
    assert_eq!(project.read("a.txt"), "red\n");
}

#[test]
fn a_broken_call_without_a_name_is_called_broken() {
    let project = small([Reply::text("<tool_call>{\"path\": </tool_call>")]);
    assert_has(&told(&project)[1], "not a JSON object");
}

#[test]
fn a_call_that_keeps_failing_is_not_shown_again() {
    let project = small(std::iter::repeat_n(call("read", json!({"path": "b.txt"})), 3));
    assert_eq!(told(&project).concat().matches("<tool_result").count(), 1);
    assert_eq!(project.server.sent("assistant"), [""; 0]);

    let project = small(std::iter::repeat_n(call("bash", json!({"command": "cat b.txt"})), 2));
    assert_eq!(told(&project).concat().matches("<tool_result").count(), 2);
}
