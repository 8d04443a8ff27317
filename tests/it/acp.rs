//! `agent acp`, spoken to as an editor would.

use serde_json::{Value, json};

use crate::support::{Dialogue, Project, Reply, assert_has};

struct Editor {
    agent: Dialogue,
    updates: Vec<Value>,
}

impl Editor {
    fn open(project: &Project) -> Self {
        let mut editor = Self { agent: project.line_mode(&["acp"]), updates: Vec::new() };
        let hello = editor.call("initialize", json!({"protocolVersion": 1}));
        assert_eq!(hello["result"]["agentCapabilities"]["loadSession"], true);
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.agent.say(&message.to_string());
    }

    /// The next message that is no update.
    fn receive(&mut self) -> Value {
        loop {
            match self.agent.json() {
                note if note["method"] == "session/update" => {
                    self.updates.push(note["params"]["update"].clone())
                }
                other => return other,
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": 1, "method": method, "params": params}));
        self.receive()
    }

    fn prompt(&mut self, session: &Value, text: &str) -> Value {
        self.call(
            "session/prompt",
            json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}),
        )
    }

    fn last(&self, kind: &str) -> &Value {
        self.updates.iter().rfind(|update| update["sessionUpdate"] == kind).unwrap()
    }
}

#[test]
fn an_edit_is_approved_and_the_session_loads_again() {
    let edit = json!({"path": "a.txt", "old_text": "old", "new_text": "new"});
    let todo = Reply::call("todo", json!({"items": [{"text": "Edit", "status": "in_progress"}]}));
    let project = Project::new([todo, Reply::call("edit", edit)]).file("a.txt", "old\n");
    let place = json!({"cwd": project.path(""), "mcpServers": []});
    let mut editor = Editor::open(&project);
    let session = editor.call("session/new", place.clone())["result"]["sessionId"].clone();

    let asking = editor.prompt(&session, "Change it");
    let diff = json!({"type": "diff", "path": project.path("a.txt"), "oldText": "old\n", "newText": "new\n"});
    assert_eq!(asking["params"]["toolCall"]["content"][0], diff);
    assert_eq!(
        asking["params"]["toolCall"]["locations"][0],
        json!({"path": diff["path"], "line": 1})
    );
    editor.send(json!({"id": asking["id"], "result": {"outcome": {"outcome": "selected", "optionId": "yes"}}}));
    assert_eq!(editor.receive()["result"]["stopReason"], "end_turn");
    assert_eq!(project.read("a.txt"), "new\n");
    assert_eq!(editor.last("tool_call_update")["status"], "completed");
    assert_eq!(editor.last("plan")["entries"][0]["status"], "in_progress");
    assert_has(&editor.last("available_commands_update").to_string(), r#""name":"status""#);

    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "plan"}));
    editor.prompt(&session, "/max_iterations 3");
    assert_eq!(editor.last("current_mode_update")["currentModeId"], "plan");
    assert_has(&editor.last("agent_message_chunk").to_string(), "Steps in a run: 3");
    editor.agent.finish();

    let mut editor = Editor::open(&project);
    let mut load = place;
    load["sessionId"] = session;
    assert_eq!(editor.call("session/load", load)["result"]["modes"]["currentModeId"], "ask");
    assert_eq!(editor.last("user_message_chunk")["content"]["text"], "Change it");
    assert_eq!(editor.last("tool_call_update")["content"][0], diff);
    assert_eq!(editor.last("agent_message_chunk")["content"]["text"], "Done.");
}

#[test]
fn a_cancel_a_failure_and_a_wrong_session_are_each_reported() {
    let project = Project::new([Reply::bash("touch x"), Reply::error(400, "no such model")]);
    let mut editor = Editor::open(&project);
    let place = json!({"cwd": project.path(""), "mcpServers": []});
    let session = editor.call("session/new", place)["result"]["sessionId"].clone();
    assert_eq!(editor.prompt(&session, "Go")["method"], "session/request_permission");
    editor.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
    assert_eq!(editor.receive()["result"]["stopReason"], "cancelled");
    assert!(!project.path("x").exists());
    assert_has(&editor.prompt(&session, "Again")["error"].to_string(), "no such model");
    assert_has(&editor.prompt(&json!("nope"), "Hi")["error"].to_string(), "not open");
}

#[test]
fn the_editors_mcp_server_supplies_tools() {
    let project = Project::new([Reply::call("mcp__s__look", json!({}))]);
    let project = project.file("server.sh", include_str!("fixtures/mcp_server.sh"));
    let server =
        json!({"name": "s", "command": "sh", "args": ["server.sh", "2025-06-18"], "env": []});
    let mut editor = Editor::open(&project);
    let place = json!({"cwd": project.path(""), "mcpServers": [server]});
    let session = editor.call("session/new", place)["result"]["sessionId"].clone();
    assert_eq!(editor.prompt(&session, "Look")["result"]["stopReason"], "end_turn");
    assert_eq!(project.server.sent("tool"), ["I looked"]);
}

fn new_session(project: &Project) -> (Editor, Value) {
    let mut editor = Editor::open(project);
    let place = json!({"cwd": project.path(""), "mcpServers": []});
    let session = editor.call("session/new", place)["result"]["sessionId"].clone();
    (editor, session)
}

#[test]
fn the_editors_id_follows_the_conversation_from_before_its_first_word() {
    let project = Project::new([]);
    let (editor, session) = new_session(&project);
    editor.agent.finish();
    let load = || {
        let mut editor = Editor::open(&project);
        let place = json!({"sessionId": session, "cwd": project.path(""), "mcpServers": []});
        assert!(editor.call("session/load", place)["result"].is_object());
        editor
    };
    let mut editor = load();
    for text in ["BEFORE", "/clear", "AFTER"] {
        editor.prompt(&session, text);
    }
    editor.agent.finish();
    let replayed = json!(load().updates).to_string();
    assert!(replayed.contains("AFTER") && !replayed.contains("BEFORE"), "{replayed}");
}

#[test]
fn a_cancelled_dialog_and_a_filter_end_the_turn_with_their_reasons() {
    let filtered = Reply::stream([json!({"content": ""})], Some("content_filter"));
    let project = Project::new([Reply::bash("touch x"), filtered]);
    let (mut editor, session) = new_session(&project);
    let asking = editor.prompt(&session, "Go");
    editor.send(json!({"id": asking["id"], "result": {"outcome": {"outcome": "cancelled"}}}));
    assert_eq!(editor.receive()["result"]["stopReason"], "cancelled");
    assert_eq!(editor.prompt(&session, "Again")["result"]["stopReason"], "refusal");
}

#[test]
fn selections_keep_their_lines_and_a_large_file_is_cut() {
    let project = Project::new([]).file("a.txt", "one\ntwo\nthree\nfour\n");
    let (mut editor, session) = new_session(&project);
    let uri = |end: &str| format!("file://{}{end}", project.path("a.txt").display());
    let prompt = json!([
        {"type": "resource_link", "name": "a", "uri": uri("#L2-L3")},
        {"type": "resource", "resource": {"uri": uri("#L70:70"), "blob": "aGVsbG8="}},
        {"type": "resource", "resource": {"uri": uri(""), "text": "row\n".repeat(200_000)}},
    ]);
    editor.call("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    let sent = project.server.sent("user").concat();
    for part in [":2-3\">\ntwo\nthree\n<", ":70-70\">\nhello\n<", "of 200000]"] {
        assert_has(&sent, part);
    }
    assert!(sent.len() < 110_000);
}

#[test]
fn live_output_adds_up_and_a_reload_sends_the_new_commands() {
    let wait = |name| format!("echo {name}; until [ -e {name} ]; do sleep 0.01; done");
    let project = Project::new([Reply::bash(&format!("{}; {}", wait("one"), wait("two")))]);
    let (mut editor, session) = new_session(&project);
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "full"}));
    let params = json!({"sessionId": session, "prompt": [{"type": "text", "text": "Go"}]});
    editor.send(json!({"id": 1, "method": "session/prompt", "params": params}));
    for (shown, name) in [(r"`\none\n`", "one"), (r"`\none\ntwo\n`", "two")] {
        editor.agent.expect(shown);
        project.sh(&format!("touch {name}"));
    }
    editor.agent.expect("end_turn");
    editor.agent.expect("\n");
    let _project = project.file(".agents/commands/late.md", "---\nargument-hint: WHO\n---\nHi");
    editor.prompt(&session, "/reload");
    editor.agent.expect(r#""hint":"WHO""#);
}
