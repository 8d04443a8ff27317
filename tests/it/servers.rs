//! Servers as they are: their addresses, demands and failures, and models without tools.

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

const READ: &str = r#"<tool_call>{"name": "read", "arguments": {"path": "a.txt"}}</tool_call>"#;

fn answer(project: &Project, more: &[&str]) -> String {
    let finished = project.run(&[&["-p", "Colour?", "--read-only"], more].concat());
    assert_eq!(finished.status, 0, "{finished:?}");
    finished.stdout.trim().into()
}

#[test]
fn a_refused_parameter_is_dropped_and_stays_dropped() {
    let project = Project::new([Reply::error(400, "Unknown parameter: 'stream_options'.")]);
    answer(&project, &[]);
    answer(&project, &[]);
    let sent: Vec<_> =
        project.server.requests().iter().map(|body| body.get("stream_options").is_some()).collect();
    assert_eq!(sent, [true, false, false]);
}

#[test]
fn the_output_limit_is_renamed_or_lowered_on_request() {
    let renamed = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    let project = Project::new([
        Reply::error(400, renamed),
        Reply::error(400, "max_completion_tokens: 9000 > 4096"),
    ]);
    let profile = json!({"base_url": project.server.url(), "model": "m", "max_tokens": 9000});
    let project =
        project.file("../.agent/models.json", json!({"profiles": {"p": profile}}).to_string());
    answer(&project, &["--profile", "p"]);
    let body = project.server.requests().pop().unwrap();
    assert_eq!(json!([body["max_tokens"], body["max_completion_tokens"]]), json!([null, 4096]));
}

#[test]
fn reasoning_goes_back_unless_the_server_refuses_it() {
    let call = json!({"tool_calls": [{"id": "1", "function": {"name": "ls", "arguments": ""}}]});
    let thinks = Reply::stream([json!({"reasoning_content": "hm"}), call], Some("stop"));
    let project =
        Project::new([thinks, Reply::error(400, "property 'reasoning_content' is unsupported")]);
    answer(&project, &[]);
    let sent: Vec<_> = project.server.requests()[1..]
        .iter()
        .map(|body| body["messages"][2]["reasoning_content"].clone())
        .collect();
    assert_eq!(sent, [json!("hm"), json!(null)]);
}

#[test]
fn what_cannot_pass_is_not_tried_again() {
    let later = Reply::error(429, "Slow down").header("Retry-After", "86400");
    let elsewhere = Reply::raw(307, "").header("Location", "/elsewhere");
    for (reply, said) in [
        (
            Reply::error(401, "Bad key secret-123456"),
            "Bad key [hidden]. The key is from $AGENT_API_KEY",
        ),
        (Reply::error(429, "insufficient_quota"), "plan and balance"),
        (Reply::error(400, "No good"), "400: No good"),
        (Reply::raw(200, "<html>Sign in</html>"), "web page"),
        (later, "1440 minutes"),
        (elsewhere, "redirects to /elsewhere"),
    ] {
        let project = Project::new([reply]).env("AGENT_API_KEY", "secret-123456");
        let finished = project.run(&["-p", "Hi"]);
        assert_eq!((finished.status, project.server.requests().len()), (1, 1), "{finished:?}");
        assert_has(&finished.stderr, said);
    }
}

#[test]
fn silence_is_retried_and_the_partial_reply_dropped() {
    let project = Project::new([Reply::stream([json!({"content": "Half"})], None).then_hang()]);
    assert_eq!(answer(&project.env("AGENT_REQUEST_TIMEOUT", "1"), &[]), "Done.");
}

#[test]
fn a_base_url_may_be_written_loosely() {
    for (end, path) in
        [("", "/v1"), ("/v1/", "/v1"), ("/v1/chat/completions", "/v1"), ("/gate", "/gate/v1")]
    {
        let project = Project::new([]);
        project.server.route("/gate/chat/completions", Reply::error(404, "Not found"));
        answer(&project, &["--base-url", &format!("{}{end}", project.server.origin())]);
        assert_eq!(
            project.server.received().pop().unwrap().path,
            format!("{path}/chat/completions")
        );
    }
}

#[test]
fn a_proxy_is_used_for_all_but_this_computer() {
    let project = Project::new([]);
    let proxy = project.server.origin();
    let project = project.env("HTTP_PROXY", &proxy);
    for (url, path) in [("http://model.invalid", "http://model.invalid/v1"), (&proxy, "/v1")] {
        answer(&project, &["--base-url", url]);
        assert_eq!(
            project.server.received().pop().unwrap().path,
            format!("{path}/chat/completions")
        );
    }
}

#[test]
fn refused_tools_fall_back_to_the_text_protocol() {
    let reply = Reply::text("Well. [RESPONSE]Green.[/RESPONSE][EOT]");
    // It comes as a server error, which counts only if it repeats.
    let refusal = Reply::recorded("llama-chat-tools-unsupported");
    let project =
        Project::new([refusal.clone(), refusal, Reply::text(READ), reply]).file("a.txt", "green");
    assert_eq!(answer(&project, &[]), "Green.");
    assert!(project.server.requests()[2..].iter().all(|body| body.get("tools").is_none()));
    assert_has(&project.server.sent("system")[0], "- read {path: string}: View a file.");
    assert_has(&project.server.sent("user")[1], "<tool_result name=\"read\">\n     1\tgreen");
}

#[test]
fn after_a_malformed_call_the_reply_is_held_to_a_schema() {
    let bare = Reply::text(r#"{"name": "read", "arguments": {"path": "a.txt"}}"#);
    let project =
        Project::new([Reply::text("<tool_call>{name: read, path: a.txt}</tool_call>"), bare]);
    let project = project.file("a.txt", "green").env("AGENT_EXECUTION_STRATEGY", "universal");
    answer(&project, &[]);
    let name = "/response_format/json_schema/schema/properties/name/enum/0";
    let held: Vec<_> =
        project.server.requests().iter().map(|body| body.pointer(name).cloned()).collect();
    assert_eq!(held, [None, Some(json!("read")), None]);
    assert_has(&project.server.sent("user")[2], "green");
}

#[test]
fn a_call_rescued_from_text_still_needs_approval() {
    let project = Project::new([Reply::text(
        r#"{"name": "write", "arguments": {"path": "b", "content": "x"}}"#,
    )]);
    assert_eq!(project.run(&["-p", "Hi", "--json"]).json()["termination"], "blocked");
    assert!(!project.path("b").exists());
}

#[test]
fn llama_cpp_tells_its_window_and_that_it_would_drop_tools() {
    let project = Project::new([]);
    project.server.route("/v1/models", Reply::recorded("llama-v1-models"));
    project.server.route("/props", Reply::recorded("llama-props-no-tools"));
    let output = project.chat(&[], &["/image a.png", "/status", "/prompt"]);
    for part in ["m cannot see images", "of 256 tokens", "<tool_call>"] {
        assert_has(&output, part);
    }
}

#[test]
fn ollama_is_recognised_and_never_left_to_truncate() {
    let project =
        Project::new([Reply::recorded("ollama-native-reasoning")]).env("AGENT_MODEL", "smol");
    project.server.route("/v1/models", Reply::recorded("ollama-v1-models"));
    project.server.route("/api/show", Reply::recorded("ollama-show"));
    assert_eq!(project.run(&["-p", "Hi", "--json", "--read-only"]).json()["usage"]["cost"], 0.0);
    let body = project.server.requests().pop().unwrap();
    assert_eq!(
        json!([body["options"], body["truncate"], body["shift"]]),
        json!([{"num_ctx": 8192}, false, false])
    );
    assert_eq!(body["tools"].as_array().unwrap().len(), 4, "a small window gets the core tools");
}

#[test]
fn native_openai_waits_for_the_probe_which_is_remembered() {
    let project = Project::new([Reply::call("echo", json!({"word": "ready"}))])
        .env("AGENT_EXECUTION_STRATEGY", "native_openai");
    assert_has(&project.run(&["-p", "Hi"]).stderr, "native tools are not verified");
    assert!(project.server.requests().is_empty());
    assert_has(&project.run(&["doctor"]).stdout, "native tools yes");
    assert_eq!(answer(&project, &[]), "Done.");
}

#[test]
fn a_failed_probe_chooses_the_text_protocol_unless_overridden() {
    let call = Reply::call("echo", json!({"word": "ready"}));
    let slipped = Project::new([Reply::text("ready"), call]);
    assert_has(&slipped.run(&["doctor"]).stdout, "native tools yes");

    let project = Project::new([Reply::text("ready"), Reply::text("ready")]);
    assert_has(&project.run(&["doctor"]).stdout, "through the text protocol");
    answer(&project, &[]);
    let project =
        project.env("AGENT_NATIVE_TOOLS", "true").env("AGENT_PARALLEL_TOOL_CALLS", "false");
    let project = project.env("AGENT_REASONING_CHANNEL", "false");
    answer(&project, &["--thinking", "high"]);
    let fields = |body: &serde_json::Value| {
        json!([body["tools"].is_array(), body["parallel_tool_calls"], body["reasoning_effort"]])
    };
    let sent: Vec<_> = project.server.requests()[2..].iter().map(fields).collect();
    assert_eq!(sent, [json!([false, null, null]), json!([true, false, null])]);
}

#[test]
fn traffic_is_recorded_without_the_key() {
    let project =
        Project::new([Reply::text("Yours is secret-123456")]).env("AGENT_API_KEY", "secret-123456");
    let project = project.env("AGENT_RECORD", "tape");
    answer(&project, &[]);
    let files = std::fs::read_dir(project.path("tape")).unwrap();
    let all: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    for part in [
        "HTTP/1.1 200 OK\nContent-Type: text/event-stream\n\ndata: ",
        "Yours is [hidden]",
        "Colour?",
    ] {
        assert_has(&all, part);
    }
    assert!(!all.contains("secret-123456"));
}

#[test]
fn a_server_that_is_still_loading_is_waited_for() {
    let project = Project::new([]).env("AGENT_CONTEXT_WINDOW", "8000");
    project.server.route("/v1/models", Reply::error(503, "Loading model"));
    project.server.route("/props", Reply::recorded("llama-props-no-tools"));
    let mut chat = project.line_mode(&[]);
    chat.say("Hi");
    wait_until("it has asked twice", || project.server.received().len() > 1);
    project.server.route("/v1/models", Reply::recorded("llama-v1-models"));
    chat.expect("Done.");
    assert!(project.server.requests().iter().all(|body| body.get("tools").is_none()));
}

#[test]
fn leaving_does_not_wait_for_a_server_that_is_loading() {
    let project = Project::new([]);
    project.server.route("/v1/models", Reply::error(503, "Loading model"));
    let dialogue = project.line_mode(&[]);
    wait_until("it has asked", || !project.server.received().is_empty());
    assert!(!dialogue.finish().contains("error"));
}

#[test]
fn a_server_that_had_no_list_of_models_is_not_waited_for_and_is_asked_again() {
    let project = Project::new([]);
    answer(&project, &[]);
    // Waiting would outlast the test: this server is loading for good.
    project.server.route("/v1/models", Reply::error(503, "Loading model"));
    let mut chat = project.line_mode(&[]);
    chat.say("Hi");
    chat.expect("Done.");
    project.server.route("/v1/models", Reply::recorded("llama-v1-models"));
    project.server.route("/props", Reply::recorded("llama-props-no-tools"));
    wait_until("the server's account is taken in", || {
        chat.say("/prompt");
        chat.say("/max_iterations");
        chat.expect("Steps in a run").contains("<tool_call>")
    });
}
