//! What each protocol sends and understands. The shapes are those of the makers' SDK types.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

const MODEL: &str = r#"[{ id = "m", context_window = 100000, tools = true, reasoning = true, price = { input = 1, output = 10, cache_read = 0.1, cache_write = 2 } }]"#;

/// A project with a provider for each protocol, all at the scripted server.
fn project(script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
    let adapters = [
        ("chat", "openai-completions"),
        ("responses", "openai-responses"),
        ("claude", "anthropic-messages"),
        ("gem", "google-generative-ai"),
        ("native", "ollama"),
    ];
    let url = project.server.origin();
    let section = |(name, adapter)| {
        format!(
            "[providers.custom.{name}]\nbase_url = '{url}'\nadapter = '{adapter}'\napi_key_env = 'KEY'\nmodels = {MODEL}\n"
        )
    };
    project
        .file("../.agent/config.toml", adapters.map(section).concat())
        .file("a.txt", "green")
        .env("KEY", "k-12345678")
}

fn run(project: &Project, model: &str, more: &[&str]) -> Value {
    let finished = project.run(&[&["-p", "Colour?", "--json", "-m", model], more].concat());
    assert_eq!(finished.status, 0, "{finished:?}");
    finished.json()
}

fn claude_thinks_and_reads() -> Reply {
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200});
    Reply::events([
        json!({"type": "message_start", "message": {"usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "musing"})),
        delta(0, json!({"type": "signature_delta", "signature": "SIGNED"})),
        start(1, json!({"type": "redacted_thinking", "data": "REDACTED"})),
        start(2, json!({"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}})),
        delta(2, json!({"type": "input_json_delta", "partial_json": "{\"path\": \"a.txt\"}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 10}}),
        json!({"type": "message_stop"}),
    ])
}

fn claude_says(text: &str) -> Reply {
    let content = json!([{"type": "text", "text": text}]);
    Reply::json(
        json!({"type": "message", "content": content, "stop_reason": "end_turn", "usage": {"output_tokens": 10}}),
    )
}

fn gemini_says(parts: Value) -> Reply {
    let usage = json!({"promptTokenCount": 50, "cachedContentTokenCount": 20, "candidatesTokenCount": 3, "thoughtsTokenCount": 4});
    Reply::events([
        json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}], "usageMetadata": usage}),
    ])
}

#[test]
fn anthropic_gets_its_thinking_back_with_cache_marks_and_is_priced() {
    let project = project([claude_thinks_and_reads(), claude_says("Green.")]);
    let report = run(&project, "claude/m", &["--thinking", "high"]);
    let usage = &report["usage"];
    assert_eq!(
        json!([report["text"], usage["input"], usage["cache_read"], usage["cache_write"]]),
        json!(["Green.", 100, 1000, 200])
    );
    assert!((usage["cost"].as_f64().unwrap() - 0.0008).abs() < 1e-12, "{usage}");

    let sent = project.server.received().pop().unwrap();
    let body = project.server.requests().pop().unwrap();
    assert_eq!((&*sent.path, &*sent.headers["x-api-key"]), ("/v1/messages", "k-12345678"));
    assert_eq!(
        json!([body["thinking"]["type"], body["output_config"]]),
        json!(["adaptive", {"effort": "high"}])
    );
    let blocks = json!([
        {"type": "thinking", "thinking": "musing", "signature": "SIGNED"},
        {"type": "redacted_thinking", "data": "REDACTED"},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a.txt"}},
    ]);
    assert_eq!(body["messages"][1]["content"], blocks);
    for marked in
        [&body["system"][0], &body["messages"][0]["content"][0], &body["messages"][2]["content"][0]]
    {
        assert_eq!(marked["cache_control"]["type"], "ephemeral");
    }
}

#[test]
fn signed_reasoning_goes_to_no_other_model_or_protocol() {
    let project = project([claude_thinks_and_reads(), claude_says("Green.")]);
    run(&project, "claude/m", &[]);
    for (model, reply, has_own) in [
        ("claude/other", claude_says("One."), false),
        ("gem/m", gemini_says(json!([{"text": "Two."}])), false),
        ("chat/m", Reply::text("Three."), false),
        ("responses/m", Reply::recorded("llama-responses-reasoning"), false),
        ("native/m", Reply::recorded("ollama-native-reasoning"), false),
        ("claude/m", claude_says("Six."), true),
    ] {
        project.server.add([reply]);
        run(&project, model, &["--continue"]);
        let body = project.server.received().pop().unwrap().body;
        assert_has(&body, "green");
        assert_eq!(
            ["SIGNED", "REDACTED", "musing"].map(|word| body.contains(word)),
            [has_own; 3],
            "{model}"
        );
        assert!(!body.contains("I add 3 and 4"), "{model}");
    }
}

#[test]
fn gemini_gets_its_signature_back_on_the_call() {
    let call = json!({"functionCall": {"name": "read", "args": {"path": "a.txt"}}, "thoughtSignature": "SIGNED"});
    let thought = json!({"text": "musing", "thought": true});
    let project =
        project([gemini_says(json!([thought, call])), gemini_says(json!([{"text": "Green."}]))]);
    let report = run(&project, "gem/m", &["--thinking", "low"]);
    let usage = &report["usage"];
    assert_eq!(
        json!([report["text"], usage["input"], usage["cache_read"], usage["output"]]),
        json!(["Green.", 60, 40, 14])
    );

    let sent = project.server.received().pop().unwrap();
    let body = project.server.requests().pop().unwrap();
    assert_eq!(sent.path, "/v1beta/models/m:streamGenerateContent?alt=sse");
    assert_eq!(sent.headers["x-goog-api-key"], "k-12345678");
    assert_eq!(body["contents"][1], json!({"role": "model", "parts": [call]}));
    let result = json!({"name": "read", "response": {"output": "     1\tgreen"}});
    assert_eq!(body["contents"][2]["parts"], json!([{"functionResponse": result}]));
    assert_eq!(body["generationConfig"]["thinkingConfig"]["thinkingLevel"], "LOW");
}

#[test]
fn responses_gets_its_encrypted_reasoning_and_phase_back() {
    let output = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}),
        json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}], "phase": "commentary"}),
        json!({"type": "function_call", "call_id": "call_1", "name": "read", "arguments": "{\"path\":\"a.txt\"}"}),
    ];
    let done = output.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let end = json!({"type": "response.completed", "response": {"status": "completed"}});
    let project =
        project([Reply::events(done.chain([end])), Reply::recorded("ollama-responses-reasoning")]);
    assert_eq!(run(&project, "responses/m", &[])["text"], "It is 7.");
    let body = project.server.requests().pop().unwrap();
    assert_eq!(body["input"].as_array().unwrap()[1..4], output);
    assert_eq!(body["input"][4]["call_id"], "call_1");
    assert_eq!(
        json!([body["store"], body["include"]]),
        json!([false, ["reasoning.encrypted_content"]])
    );
}

#[test]
fn each_protocol_sends_an_image_its_own_way() {
    for (model, reply, place) in [
        ("chat/m", Reply::text("A dot."), "/messages/1/content/1/image_url/url"),
        (
            "responses/m",
            Reply::recorded("llama-responses-reasoning"),
            "/input/0/content/1/image_url",
        ),
        ("claude/m", claude_says("A dot."), "/messages/0/content/0/source/data"),
        ("gem/m", gemini_says(json!([{"text": "A dot."}])), "/contents/0/parts/0/inlineData/data"),
        ("native/m", Reply::recorded("ollama-native-reasoning"), "/messages/1/images/0"),
    ] {
        let project = project([reply]);
        image::DynamicImage::new_rgb8(1, 1).save(project.path("dot.png")).unwrap();
        run(&project, model, &["--image", "dot.png"]);
        assert_has(
            project.server.requests()[0].pointer(place).unwrap().as_str().unwrap(),
            "iVBORw0KGgo",
        );
    }
}

#[test]
fn an_error_or_a_cut_in_any_stream_is_a_failure() {
    let failed = json!({"type": "response.failed", "response": {"status": "failed", "error": {"message": "boom"}}});
    for (model, event, said) in [
        ("chat/m", json!({"error": {"message": "boom"}}), "boom"),
        (
            "chat/m",
            json!({"choices": [{"delta": {}, "finish_reason": "content_filter"}]}),
            "content_filter",
        ),
        ("responses/m", failed, "boom"),
        (
            "claude/m",
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "boom"}}),
            "boom",
        ),
        ("gem/m", json!({"promptFeedback": {"blockReason": "SAFETY"}}), "SAFETY"),
        ("native/m", json!({"error": "boom"}), "boom"),
        ("native/m", json!({"message": {"content": "Half"}, "done": false}), "ended before"),
        (
            "gem/m",
            json!({"candidates": [{"content": {"parts": [{"text": "Half"}]}}]}),
            "ended before",
        ),
    ] {
        let finished =
            project([Reply::events([event])]).run(&["-p", "Hi", "-m", model, "--retries", "0"]);
        assert_eq!((finished.status, &*finished.stdout), (1, ""), "{finished:?}");
        assert_has(&finished.stderr, said);
    }
}

#[test]
fn deepseek_and_zai_are_told_to_think_in_their_dialects() {
    for (provider, variable, thinking) in [
        ("deepseek", "DEEPSEEK_API_KEY", json!({"type": "enabled"})),
        ("zai", "ZAI_API_KEY", json!({"type": "enabled", "clear_thinking": false})),
    ] {
        let project = project([]).env(variable, "k");
        let settings = format!("[providers.{provider}]\nbase_url = '{}'", project.server.url());
        let project = project.file("../.agent/config.toml", settings);
        assert_eq!(project.run(&["-p", "Hi", "--thinking", "high"]).status, 0);
        let body = &project.server.requests()[0];
        assert_eq!(json!([body["thinking"], body["reasoning_effort"]]), json!([thinking, "high"]));
    }
}

#[test]
fn the_cost_limit_stops_a_run_or_says_that_it_cannot() {
    let project = project([claude_thinks_and_reads()]);
    let finished = project.run(&["-p", "Hi", "--json", "-m", "claude/m", "--max-cost", "0.0001"]);
    assert_eq!((finished.status, &finished.json()["termination"]), (1, &json!("max_cost")));
    let unpriced = project.run(&["-p", "Hi", "--json", "-m", "chat/other", "--max-cost", "1"]);
    assert_eq!(unpriced.status, 2);
    assert_has(&unpriced.stderr, "models = [{ id = \"other\", price = {");
}
