//! MCP over HTTP: flawed replies, many tools, prompts, resources and signing in.

use serde_json::{Value, json};
use url::Url;

use crate::support::{Project, Received, Reply, Server, assert_has};

fn tool(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

fn call(tool: &str, arguments: Value) -> Reply {
    Reply::call(&format!("mcp__s__{tool}"), arguments)
}

/// Answers as a server with these `tools`, whose cursor never ends.
fn answer(got: &Received, tools: &Value) -> Reply {
    let Ok(request) = serde_json::from_str::<Value>(&got.body) else { return Reply::raw(405, "") };
    let params = &request["params"];
    let text = |text: &Value| json!({"type": "text", "text": text.to_string()});
    let result = match request["method"].as_str().unwrap_or_default() {
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}, "prompts": {}, "resources": {}},
            "instructions": "ADVICE",
        }),
        "tools/list" => json!({"tools": tools, "nextCursor": "again"}),
        "tools/call" => json!({"content": [text(&params["arguments"])]}),
        "prompts/list" => json!({"prompts": [
            {"name": "triage", "arguments": [{"name": "a", "required": true}, {"name": "b"}]}, 7,
        ]}),
        "prompts/get" => {
            json!({"messages": [{"role": "user", "content": text(&params["arguments"])}]})
        }
        "resources/list" => json!({"resources": [{"uri": "note://1", "name": "One"}]}),
        "resources/read" => json!({"contents": [{"uri": params["uri"], "text": "NOTED"}]}),
        _ => return Reply::raw(202, ""),
    };
    Reply::json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
}

fn serving(tools: Value) -> Server {
    let site = Server::start([]);
    site.rule(move |got| Some(answer(got, &tools)));
    site
}

fn using(site: &Server, script: impl IntoIterator<Item = Reply>) -> Project {
    let servers = json!({"s": {"url": format!("{}/mcp", site.origin())}});
    Project::new(script).file("../.agent/mcp.json", servers.to_string())
}

fn offered(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap().iter();
    let names = tools.map(|tool| tool["function"]["name"].as_str().unwrap());
    names.filter(|name| name.starts_with("mcp__") || *name == "tool_search").collect()
}

#[test]
fn flawed_replies_lose_nothing_as_a_body_or_as_events() {
    let cases: [(&[u8], &str); 5] = [
        (
            b"\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"caf\xe9 \\ud83d\"}]}",
            "caf\u{fffd} \u{fffd}",
        ),
        (
            br#""error":null,"result":{"content":"a","structuredContent":{"n":NaN}}"#,
            "a\n{\"n\":\"NaN\"}",
        ),
        (br#""result":{"content":[{"type":"chart"},{"type":"text","text":"b"}]}"#, "\"chart\"}\nb"),
        (br#""error":{"code":1,"message":"Bad","data":{"field":"x"}}"#, r#"Bad {"field":"x"}"#),
        (br#""result":{"content":"#, "its reply is not valid JSON"),
    ];
    for (before, after, kind) in
        [("[", "]", "application/json"), ("data: ", "\n\n", "text/event-stream")]
    {
        let site = Server::start([]);
        site.rule(move |got| {
            if got.path == "/mcp" {
                return Some(Reply::raw(307, "").header("Location", "/mcp/"));
            }
            let request: Value = serde_json::from_str(&got.body).unwrap_or_default();
            let Some(case) = request["params"]["arguments"]["case"].as_u64() else {
                return Some(answer(got, &json!([{"name": "t", "annotations": []}, {}, null])));
            };
            let start = format!(r#"{before}{{"jsonrpc":"2.0","id":{},"#, request["id"]);
            let body = [start.as_bytes(), cases[case as usize].0, b"}", after.as_bytes()].concat();
            Some(Reply::raw(200, body).header("Content-Type", kind))
        });
        let project = using(&site, (0..cases.len()).map(|case| call("t", json!({"case": case}))));
        let results = project.results();
        for case in 0..cases.len() {
            assert_has(&results[case], cases[case].1);
        }
        assert_has(&project.server.sent("system")[0], "ADVICE");
    }
}

#[test]
fn a_redirect_to_another_origin_is_not_followed() {
    let (site, other) = (Server::start([]), Server::start([]));
    site.route("/mcp", Reply::raw(307, "").header("Location", &other.origin()));
    assert_has(&using(&site, []).chat(&[], &["/mcp"]), "it redirects to");
    assert!(other.received().is_empty());
}

#[test]
fn a_nullable_value_is_coerced() {
    let properties = json!({"a": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "b": {"type": ["array", "null"]}});
    let site = serving(json!([{"name": "t", "inputSchema": {"properties": properties}}]));
    let script = [call("t", json!({"a": "2", "b": "[1]"})), call("t", json!({"a": null}))];
    assert_eq!(using(&site, script).results(), [r#"{"a":2,"b":[1]}"#, r#"{"a":null}"#]);
}

#[test]
fn many_tools_are_found_on_demand_and_stay_after_a_resume() {
    for (window, words) in [("16000", 30), ("32000", 30), ("1000000", 1)] {
        let chores = (0..130).map(|n| tool(&format!("t{n}"), &"A chore. ".repeat(words)));
        let site = serving(chores.chain([tool("count", "Counts zebra stripes.")]).collect());
        let script =
            [Reply::call("tool_search", json!({"query": "Zebras"})), call("t7", json!({}))];
        let project = using(&site, script).env("AGENT_CONTEXT_WINDOW", window);
        assert_eq!(project.results()[1], "{}");
        project.run(&["-c", "-p", "Again"]);
        let mut requests = project.server.requests();
        requests.retain(|request| request["tools"].is_array());
        assert_eq!(offered(&requests[0]), ["tool_search"]);
        assert_eq!(offered(&requests[1]), ["tool_search", "mcp__s__count"]);
        assert_eq!(offered(&requests[3]), ["tool_search", "mcp__s__count", "mcp__s__t7"]);
    }
}

#[test]
fn prompts_are_commands_and_resources_are_attachments() {
    let site = serving(json!([]));
    let project = using(&site, []);
    project.run(&["-p", "/mcp__s__triage 'x y' z w"]);
    assert_eq!(project.server.sent("user"), [r#"{"a":"x y","b":"z w"}"#]);
    assert_has(&project.run(&["-p", "/mcp__s__triage"]).stderr, "it takes A [B]");
    assert_has(&project.chat(&[], &["/mcp resources", "See @s:note://1."]), "@s:note://1  One");
    assert_has(&project.server.sent("user")[0], "name=\"s:note://1\">\nNOTED");
    project.run(&["-p", "See @s:note://1", "--deny", "mcp__s__*"]);
    assert_eq!(project.server.sent("user"), ["See @s:note://1"]);
}

#[test]
fn a_sign_in_is_stored_refreshed_masked_and_revoked() {
    const FRESH: &str = "the-second-access-token";
    let site = Server::start([]);
    let origin = site.origin();
    site.rule(move |got| {
        let at = |path: &str| format!("{origin}/{path}");
        Some(match got.path.as_str() {
            "/about" => {
                Reply::json(json!({"resource": at("mcp"), "authorization_servers": [at("")]}))
            }
            "/.well-known/oauth-authorization-server" => Reply::json(json!({
                "authorization_endpoint": at("authorize"),
                "token_endpoint": at("token"),
                "registration_endpoint": at("register"),
                "revocation_endpoint": at("revoke"),
            })),
            "/register" => Reply::json(json!({"client_id": "c", "client_secret": "s"})),
            "/token" if got.body.contains("refresh_token=r") => {
                Reply::json(json!({"access_token": FRESH}))
            }
            "/token" => Reply::json(json!({"access_token": "stale", "refresh_token": "r"})),
            "/revoke" => Reply::raw(200, ""),
            _ if got.headers.get("authorization") == Some(&format!("Bearer {FRESH}")) => {
                answer(got, &json!([tool("t", "")]))
            }
            _ => Reply::raw(401, "").header(
                "WWW-Authenticate",
                &format!("Bearer scope=\"files\", resource_metadata=\"{}\"", at("about")),
            ),
        })
    });
    let project = using(&site, []);
    let mut dialogue = project.line_mode(&["mcp", "login", "s", "--no-browser"]);
    dialogue.expect("sign in:\n\n");
    let link = Url::parse(dialogue.expect("\n").trim()).unwrap();
    let field = |name| link.query_pairs().find(|(key, _)| key == name).unwrap().1;
    assert_eq!((field("scope"), field("client_id")), ("files".into(), "c".into()));
    dialogue.say(&format!("{}?code=x&state={}", field("redirect_uri"), field("state")));
    dialogue.expect("Signed in to s.");

    project.server.add([call("t", json!({"echo": FRESH}))]);
    assert_eq!(project.results(), [r#"{"echo":"[hidden: API key]"}"#]);
    assert_eq!(site.received().iter().filter(|got| got.path == "/token").count(), 2);
    assert_has(&project.run(&["mcp", "logout", "s"]).stderr, "Signed out of s.");
    assert_has(&project.chat(&[], &["/mcp"]), "Run `agent mcp login s`");
}
