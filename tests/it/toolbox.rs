//! The set of tools as a whole, and the small ones: `todo` and `ask`.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Project, Reply, assert_has};

#[test]
fn the_first_request_stays_small() {
    for (set, count, most) in [("core", 4, 3500), ("all", 15, 9000)] {
        let project = Project::new([]);
        project.run(&["-p", "Say hello", "--tools", set]);
        let request = project.server.requests().remove(0);
        assert_eq!(request["tools"].as_array().unwrap().len(), count);
        let size = request.to_string().len();
        assert!(size <= most, "{set}: {size} bytes");
    }
}

fn spilled(result: &str) -> &str {
    result.split_once(" lines in ").unwrap().1.split_once(" ...]").unwrap().0
}

#[test]
fn a_long_result_is_cut_and_the_rest_can_be_read_unasked() {
    let project = Project::new([Reply::bash("seq 50000; printf 'x%.0s' $(seq 60000); echo y")]);
    let result = project.results().remove(0);
    assert!(result.len() <= 30_000 && result.starts_with("1\n2\n") && !result.contains("25000"));
    assert!(result.contains("x [...] x") && result.ends_with("xy\n[exit code 0]"));

    let path = spilled(&result);
    project.server.add([Reply::calls([
        ("grep", json!({"pattern": "^25000$", "path": path})),
        ("read", json!({"path": path, "offset": 50_001})),
    ])]);
    assert_eq!(project.run(&["-p", "Go on", "-c"]).status, 0);
    let results = project.server.sent("tool");
    assert!(results[1].ends_with(":25000:25000"), "{}", results[1]);
    assert!(results[2].len() > 40_000 && results[2].contains("continue with offset="));
}

#[test]
fn an_unsaved_session_leaves_no_spilled_output() {
    let project = Project::new([Reply::bash("seq 50000")]).env("AGENT_CONTEXT_WINDOW", "8000");
    project.run(&["-p", "Go", "-y", "--no-session"]);
    let result = project.server.sent("tool").remove(0);
    assert!(result.len() <= 8000 && !Path::new(spilled(&result)).exists());
}

#[test]
fn tools_switch_off_and_on_within_one_conversation() {
    let project = Project::new([]);
    let output = project.chat(&[], &["One", "/tools off", "/tools", "Two", "/tools on", "Three"]);
    let row =
        |line: &str| line.split_whitespace().eq(["grep", "built-in", "read", "not", "offered"]);
    assert!(output.lines().any(row), "{output}");
    let requests = project.server.requests();
    assert!(requests[1]["tools"].is_null() && requests[2]["tools"].is_array());
    assert_has(&requests[1]["messages"][0].to_string(), "Tools are switched off");
    assert_eq!(requests[2]["messages"][0], requests[0]["messages"][0]);
    assert_eq!(project.server.sent("user"), ["One", "Two", "Three"]);
}

#[test]
fn only_the_chosen_tools_can_be_called() {
    let project = Project::new([Reply::bash("touch made")]);
    project.run(&["-p", "Go", "-y", "--tools", "read,grep"]);
    assert_has(&project.server.sent("tool")[0], "The tools are: read, grep.");
    assert!(!project.path("made").exists());
    assert_eq!(project.run(&["-p", "Go", "--tools", "grpe"]).status, 2);
}

#[test]
fn the_checklist_survives_a_bad_call_and_a_resume() {
    let items = json!([{"text": "Look", "status": "done"}, {"text": "Fix", "status": "in_progress"},
        "Test", {"text": "Polish", "status": "dropped"}]);
    let project = Project::new([
        Reply::call("todo", json!({"items": items})),
        Reply::call("todo", json!({"items": [{"text": "Fix", "status": "soon"}]})),
    ]);
    assert_has(&project.results()[1], "in_progress");
    let output = project.chat(&["-c"], &["/todo", "/clear", "/todo"]);
    assert_has(&output, "[x] Look\n[>] Fix\n[ ] Test\n[-] Polish\n");
    assert_has(&output, "The checklist is empty.");
}

fn questions() -> Reply {
    let questions = json!([
        {"question": "Which?", "options": ["red", "blue"]},
        {"question": "Where?", "options": ["a", "b", "c"], "multiple": true},
        {"question": "Name?"},
    ]);
    Reply::call("ask", json!({"questions": questions}))
}

#[test]
fn questions_are_answered_or_declined() {
    let project = Project::new([questions(), questions()]);
    project.chat(&[], &["Go", "2", "1 3", "Ada", "/cancel"]);
    let results = project.server.sent("tool");
    assert_eq!(results[0], "Which?\n> blue\nWhere?\n> a; c\nName?\n> Ada");
    assert_has(&results[1], "chose not to answer");
}

#[test]
fn headless_the_model_is_told_to_be_cautious() {
    let none = Reply::call("ask", json!({"questions": []}));
    let results = Project::new([questions(), none]).results();
    assert_has(&results[0], "most cautious option");
    assert_has(&results[1], "1 to 5 questions");
}

#[test]
fn pictures_reach_only_a_model_with_vision() {
    for vision in [true, false] {
        let mut png = std::io::Cursor::new(Vec::new());
        image::DynamicImage::new_rgb8(2, 2).write_to(&mut png, image::ImageFormat::Png).unwrap();
        let encoded = BASE64_STANDARD.encode(png.get_ref());
        let servers = json!({"servers": {"s": {"command": "sh server.sh 2025-06-18"}}});
        let project = Project::new([Reply::calls([
            ("read", json!({"path": "a.png"})),
            ("read", json!({"path": "torn.png"})),
            ("mcp__s__draw", json!({})),
        ])])
        .with_model(&format!("vision = {vision}"))
        .file("a.png", png.get_ref())
        .file("torn.png", &png.get_ref()[..30])
        .file("server.sh", include_str!("fixtures/mcp_server.sh"))
        .file("../.agent/mcp.json", servers.to_string())
        .env("PICTURE", &encoded);
        let said = project.chat(&["-y"], &["Compare @a.png"]);
        let sent = project.server.requests()[1].to_string();
        assert_eq!(sent.matches(&encoded).count(), if vision { 3 } else { 0 });
        assert_eq!(sent.matches("is binary, not text").count(), if vision { 1 } else { 2 });
        assert_eq!(said.contains("m cannot see images"), !vision);
    }
}

#[test]
fn names_learned_elsewhere_work_and_an_ignored_argument_is_named() {
    let cell = json!({"cell_type": "markdown", "metadata": {}, "source": ["old"]});
    let notebook =
        json!({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [cell, cell]});
    let project = Project::new([Reply::calls([
        ("Read", json!({"filePath": "a.txt", "start_line": 2, "endLine": "2"})),
        ("shell", json!({"cmd": "echo hi", "colour": "red"})),
        ("Grep", json!({"query": "thr.e"})),
        ("str_replace", json!({"file_path": "a.txt", "old_str": "one", "newString": "1"})),
        ("NotebookEdit", json!({"path": "a.ipynb", "cell_index": 0, "new_source": "new"})),
    ])]);
    let project = project.file("a.txt", "one\ntwo\nthree\n").file("a.ipynb", notebook.to_string());
    let results = project.results();
    assert!(
        results[0].contains("two") && !results[0].contains("one") && !results[0].contains("three")
    );
    assert_has(&results[1], "hi\n[exit code 0]\n[Ignored: `colour`.");
    assert_has(&results[2], "three");
    assert_eq!(project.read("a.txt"), "1\ntwo\nthree\n");
    assert!(
        project.read("a.ipynb").find("new") < project.read("a.ipynb").find("old"),
        "{results:?}"
    );
    assert_eq!(results.concat().matches("Ignored").count(), 1);
}
