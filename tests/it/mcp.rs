//! MCP servers that are old, new, slow, noisy or broken.

use std::fs;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Project, Reply, Server, assert_has, is_running, wait_until};

const SERVER: &str = include_str!("fixtures/mcp_server.sh");

fn call(tool: &str) -> Reply {
    Reply::call(&format!("mcp__s__{tool}"), json!({}))
}

fn with_entry(script: impl IntoIterator<Item = Reply>, entry: Value) -> Project {
    let servers = json!({"servers": {"s": entry}}).to_string();
    Project::new(script).file("server.sh", SERVER).file("../.agent/mcp.json", servers)
}

fn with_server(script: impl IntoIterator<Item = Reply>) -> Project {
    with_entry(script, json!({"command": ["sh", "server.sh", "2025-06-18"]}))
}

/// The MCP tools of the latest request.
fn offered(project: &Project) -> Vec<String> {
    let request = project.server.requests().pop().unwrap();
    let names = request["tools"].as_array().unwrap().iter().map(|t| &t["function"]["name"]);
    names.filter_map(|name| name.as_str()?.strip_prefix("mcp__s__")).map(String::from).collect()
}

fn received(project: &Project) -> String {
    fs::read_to_string(project.path("received")).unwrap_or_default()
}

#[test]
fn every_page_of_tools_is_offered_and_changes_are_followed_in_each_protocol() {
    for version in ["2024-11-05", "2025-11-25", "2026-07-28"] {
        let entry = json!({"command": "sh", "args": ["server.sh", version]});
        let project = with_entry([call("look"), call("grow")], entry);
        let mut dialogue = project.line_mode(&["-y"]);
        dialogue.say("/mcp");
        dialogue.expect(&format!("s: ready, 7 tools, protocol {version}"));
        dialogue.expect("set aside: odd: its arguments are not an object");
        dialogue.say("Go");
        wait_until("the new tool is listed", || {
            dialogue.say("/mcp");
            dialogue.expect("set aside").contains("fresh")
        });
        dialogue.say("Again");
        dialogue.finish();
        assert_eq!(project.server.sent("tool"), ["I looked", "Grown"]);
        assert!(offered(&project).contains(&"fresh".into()));
    }
}

#[test]
fn only_a_read_only_tool_runs_in_plan_mode_and_an_odd_name_is_mended() {
    let project = with_server([call("look"), call("grow")]);
    project.run(&["-p", "Go", "--mode", "plan"]);
    assert_eq!(
        project.server.sent("tool"),
        ["I looked", "Refused: plan mode only reads. Do not retry it."]
    );

    let mended = offered(&project).into_iter().find(|name| name.starts_with("do_it")).unwrap();
    project.server.add([call(&mended)]);
    let finished = project.env("AGENT_TOOLS_ALLOW", "mcp__s__*").run(&["-p", "Go"]);
    assert_has(&finished.stderr, "{}: It went wrong");
}

#[test]
fn a_flood_and_a_crash_harm_nothing_and_the_next_prompt_reconnects() {
    let script = [call("flood"), call("crash"), Reply::text("Oh."), call("look")];
    let project = with_server(script);
    let mut dialogue = project.line_mode(&["-y"]);
    dialogue.say("Go");
    dialogue.expect("MCP server s failed: it exited with code 7");
    for line in ["/mcp", "Again"] {
        dialogue.say(line);
    }
    assert_has(&dialogue.finish(), "stderr: 300000");
    let results = project.server.sent("tool");
    assert!(results[0].len() <= 40_000 && results[0].contains("truncated"));
    assert_has(&results[1], "MCP server s gave no result");
    assert_eq!(results[2], "I looked");
}

#[test]
fn a_timeout_and_a_cancel_reach_the_server() {
    let entry = json!({"command": "sh server.sh 2025-06-18", "timeout": 0.1});
    let told = Reply::bash("until grep -q notifications/cancelled received; do sleep 0.01; done");
    let results = with_entry([call("hang"), told], entry).results();
    assert_has(&results[0], "timed out after 100ms");
    assert_eq!(results[1], "[exit code 0]");

    let project = with_server([call("hang")]);
    let mut agent = project.command(&["-p", "Go", "-y"]).spawn().unwrap();
    wait_until("it is called", || received(&project).contains("\"hang\""));
    kill_process(Pid::from_child(&agent), Signal::INT).unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(130));
    assert_has(&received(&project), "notifications/cancelled");
}

#[test]
fn reloading_and_quitting_leave_no_process() {
    let project = with_server([]);
    let mut dialogue = project.line_mode(&[]);
    for line in ["/mcp", "/reload"] {
        dialogue.say(line);
    }
    dialogue.expect("Reloaded");
    let pids = project.read("pids");
    let running = || pids.lines().map(is_running).collect::<Vec<_>>();
    wait_until("only the second runs", || running() == [false, false, true, true]);
    dialogue.finish();
    wait_until("none runs", || running() == [false; 4]);
}

#[test]
fn a_known_server_does_not_hold_up_the_first_request() {
    let project = with_server([]);
    project.results();
    let project = project.file("hold", "");
    project.server.add([Reply::bash("rm hold"), call("look")]);
    assert_eq!(project.results(), ["[exit code 0]", "I looked"]);
}

#[test]
fn bad_entries_are_named_and_the_rest_work() {
    let servers = "\u{feff}{\"mcpServers\": { // mine\r\n
        \"s\": {\"command\": \"sh server.sh 2025-06-18\", \"env\": {\"GREETING\": \"${WORD}!\"}},
        \"gone\": {\"command\": \"./late.sh\"}, \"unset\": {\"url\": \"${NOT_SET}\"},
        \"empty\": {}, \"off\": {\"command\": \"false\", \"disabled\": true},}}";
    let project = with_server([])
        .file("../.agent/mcp.json", servers)
        .env("WORD", "hello")
        .env("AGENT_API_KEY", "secret");
    let mut dialogue = project.line_mode(&[]);
    dialogue.say("/mcp");
    dialogue.expect("gone: failed: cannot start `./late.sh`");
    dialogue.expect("stderr: key: [], greeting: hello!");
    dialogue.expect("empty: invalid: ~/.agent/mcp.json: give either `command` or `url`");
    dialogue.expect("the variable NOT_SET is not set");
    dialogue.say("!printf '#!/bin/sh\\nexec sh server.sh 2025-06-18' > late.sh; chmod +x late.sh");
    dialogue.say("/mcp retry");
    dialogue.expect("gone: ready");
    assert!(!dialogue.finish().contains("off:"));

    let project = project.file("../.agent/mcp.json", "{\"servers\":\n oops}");
    assert_has(
        &project.chat(&[], &["/mcp"]),
        "Skipped ~/.agent/mcp.json: Unexpected token on line 2",
    );
}

#[test]
fn a_projects_servers_need_trust_and_no_mcp_starts_none() {
    let servers = r#"{"mcpServers": {"s": {"command": "sh server.sh 2025-06-18"}}}"#;
    let project = Project::new([]).file("server.sh", SERVER).file(".mcp.json", servers);
    project.results();
    project.run(&["-p", "Go", "--trust", "--no-mcp"]);
    assert!(!project.path("pids").exists());
    project.run(&["-p", "Go", "--trust"]);
    assert_eq!(offered(&project).len(), 7);
}

#[test]
fn http_servers_get_their_headers_and_a_refusal_is_shown() {
    let result = |id: u32, result: Value| {
        let body = json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
        Reply::raw(200, body).header("Content-Type", "application/json")
    };
    let about = json!({"name": "s", "version": "1"});
    let site = Server::start([
        result(
            0,
            json!({"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": about}),
        ),
        Reply::raw(202, ""),
        result(1, json!({"tools": [{"name": "look", "inputSchema": {}}]})),
        result(2, json!({"content": [], "structuredContent": {"n": 1}})),
        Reply::raw(401, "wrong token"),
        Reply::raw(401, "wrong token"),
    ]);
    let entry = json!({"url": site.origin(), "headers": {"Authorization": "Bearer ${TOKEN}"}});
    let project = with_entry([call("look")], entry).env("TOKEN", "t");
    assert_eq!(project.results(), [r#"{"n":1}"#]);
    assert!(site.received().iter().all(|got| got.headers["authorization"] == "Bearer t"));
    assert_has(&project.chat(&[], &["/mcp"]), "401");
}

/// A program from `npm install @modelcontextprotocol/server-NAME`, run in `$MCP_SERVERS`.
fn real(name: &str) -> String {
    let folder = std::env::var("MCP_SERVERS").expect("set MCP_SERVERS");
    format!("{folder}/node_modules/@modelcontextprotocol/server-{name}/dist/index.js")
}

fn try_everything(entry: Value) {
    let sum = Reply::call("mcp__s__get-sum", json!({"a": 2, "b": "3"}));
    let results = with_entry([sum, call("get-tiny-image"), call("echo")], entry).results();
    assert_has(&results[0], "is 5");
    assert_has(&results[1], "image");
    assert_has(&results[2], "validation error");
}

#[test]
#[ignore = "needs node and MCP_SERVERS"]
fn real_server_everything_on_stdio() {
    try_everything(json!({"command": ["node", real("everything")]}));
}

#[test]
#[ignore = "needs node and MCP_SERVERS"]
fn real_server_everything_over_http() {
    struct Stop(std::process::Child);
    impl Drop for Stop {
        fn drop(&mut self) {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }
    // It would listen on every interface, at a port that may be taken.
    let on_loopback = "data:text/javascript,import {Server} from 'net';\
        const listen = Server.prototype.listen;\
        Server.prototype.listen = function () {\
            return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)) }";
    let mut node = Command::new("node");
    node.args(["--import", on_loopback, &real("everything"), "streamableHttp"]);
    let mut server = Stop(node.stdout(Stdio::piped()).spawn().unwrap());
    let lines = std::io::BufRead::lines(std::io::BufReader::new(server.0.stdout.as_mut().unwrap()));
    let port =
        lines.map(Result::unwrap).find_map(|line| line.strip_prefix("port ").map(String::from));
    try_everything(json!({"url": format!("http://127.0.0.1:{}/mcp", port.unwrap())}));
}

#[test]
#[ignore = "needs node and MCP_SERVERS"]
fn real_server_filesystem() {
    let project = with_entry([], json!({"command": ["node", real("filesystem"), "."]}));
    let path = project.path("note.txt");
    let write = || Reply::call("mcp__s__write_file", json!({"path": path, "content": "hello"}));
    project.server.add([write()]);
    project.results();
    project.server.add([Reply::call("mcp__s__read_text_file", json!({"path": path})), write()]);
    project.run(&["-p", "Go", "--mode", "plan"]);
    assert_eq!(
        project.server.sent("tool"),
        ["hello", "Refused: plan mode only reads. Do not retry it."]
    );
}

#[test]
fn a_crashed_server_is_started_again_a_few_times() {
    let crashes = (0..5).map(|n| Reply::call("mcp__s__crash", json!({"n": n})));
    let project = with_server([call("crash"), call("look")].into_iter().chain(crashes));
    assert_eq!(project.results()[1], "I looked");
    assert_eq!(received(&project).matches("\"initialize\"").count(), 4);
}

#[test]
fn a_tool_that_a_call_adds_is_in_the_next_request() {
    for version in ["2025-11-25", "2026-07-28"] {
        let project = with_entry([call("grow")], json!({"command": ["sh", "server.sh", version]}));
        project.results();
        assert!(offered(&project).contains(&"fresh".into()), "{version}");
    }
}

#[test]
fn denied_and_disabled_tools_are_not_offered() {
    let entry = json!({"command": "sh server.sh 2025-06-18", "disabledTools": ["crash", "odd"]});
    let project = with_entry([call("crash"), call("draw")], entry);
    project.run(&["-p", "Go", "-y", "--deny", "mcp__s__d*"]);
    assert_eq!(offered(&project), ["flood", "grow", "hang", "look"]);
    assert!(!received(&project).contains("tools/call"));
}

#[test]
fn a_projects_file_is_read_as_people_write_it_from_any_folder() {
    for script in ["server.sh", "${CLAUDE_PROJECT_DIR}/server.sh", "${workspaceFolder}/server.sh"] {
        let servers = json!({"s": {"command": "sh", "args": [script, "2025-06-18"]}});
        let project = Project::new([])
            .file("server.sh", SERVER)
            .file(".git/HEAD", "")
            .file("sub/a", "")
            .file(".mcp.json", servers.to_string());
        project.run(&["-p", "Go", "--trust", "--cwd", "sub"]);
        assert_eq!(offered(&project).len(), 7, "{script}");
    }
}

#[test]
fn adding_and_removing_keep_the_files_form_and_comments() {
    let before = "{\n  // mine\n  \"mcpServers\": {\n    \"old\": {\"url\": \"http://a.test/?key=K\"}\n  }\n}\n";
    let project = Project::new([]).file("server.sh", SERVER).file("../.agent/mcp.json", before);
    let add = ["mcp", "add", "s", "--env", "A=b=c", "--", "sh", "server.sh", "2025-06-18"];
    assert_eq!(project.run(&add).status, 0);
    assert_has(&project.run(&add).stderr, "has a server s");
    assert_has(&project.run(&["mcp", "add", "t", "npx"]).stderr, "put `--` before it");
    let listed = project.run(&["mcp", "list"]).stdout;
    assert!(listed.contains("sh server.sh") && !listed.contains("key=K"), "{listed}");
    project.run(&["mcp", "remove", "s"]);
    assert_eq!(project.read("../.agent/mcp.json"), before);

    let added = project.run(&[&add[..3], &["--project"], &add[3..]].concat());
    assert_has(&added.stderr, "agent trust");
    project.run(&["mcp", "remove", "old"]);
    project.run(&["-p", "Go", "--trust"]);
    assert_eq!(offered(&project).len(), 7);
}

#[test]
fn a_servers_questions_and_roots_are_answered() {
    let project = with_server([call("draw")]).env("ASKS", "1");
    let mut dialogue = project.line_mode(&["-y"]);
    dialogue.say("Go");
    for (expected, answer) in [("MCP server s asks: How many?", "lots"), ("a whole number", "12")] {
        dialogue.expect(expected);
        dialogue.say(answer);
    }
    dialogue.expect("Done.");
    assert_has(&received(&project), r#"{"action":"accept","content":{"n":12}}"#);
    assert_has(
        &received(&project),
        &format!("file://{}", project.home().join("project").display()),
    );
    project.server.add([call("draw")]);
    project.results();
    assert_has(&received(&project), r#"{"action":"cancel"}"#);
}

#[test]
fn progress_extends_the_timeout() {
    let entry = json!({"command": "sh server.sh 2025-06-18", "timeout": 2});
    let script = [Reply::call("mcp__s__hang", json!({"slowly": true}))];
    assert_eq!(with_entry(script, entry).results(), ["At last"]);
}

#[test]
fn a_servers_name_alone_means_all_its_tools() {
    let project = with_server([call("grow")]);
    project.run(&["-p", "Go", "--allow", "mcp__s"]);
    assert_eq!(project.server.sent("tool"), ["Grown"]);
    project.run(&["-p", "Go", "--deny", "mcp__s"]);
    assert!(offered(&project).is_empty());
    project.run(&["-p", "Go", "--tools", "read,mcp__s"]);
    assert!(offered(&project).contains(&"look".into()));
}

#[test]
fn an_added_folder_is_announced_and_becomes_a_root() {
    let project = with_server([call("look"), Reply::text("Seen."), call("draw")]);
    let project = project.env("ASKS", "1").file("../library/a", "");
    let mut dialogue = project.line_mode(&["-y"]);
    dialogue.say("Go");
    dialogue.expect("Seen.");
    dialogue.say("/add-dir ../library");
    wait_until("the server is told", || received(&project).contains("roots/list_changed"));
    dialogue.say("Again");
    dialogue.expect("How many?");
    assert_has(&received(&project), r#""name":"library""#);
}

#[test]
fn an_entry_from_opencode_gets_its_environment() {
    let entry = json!({
        "type": "local",
        "command": ["sh", "server.sh", "2025-06-18"],
        "args": null,
        "oauth": false,
        "environment": {"GREETING": "{env:WORD} ${env:WORD}"},
    });
    let project = with_entry([], entry).env("WORD", "hi");
    let mut dialogue = project.line_mode(&[]);
    dialogue.say("Go");
    dialogue.expect("Done.");
    dialogue.say("/mcp");
    dialogue.expect("greeting: hi hi");
}
