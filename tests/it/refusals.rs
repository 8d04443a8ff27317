//! What a hosted provider refuses, and what the next request looks like.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn hosted(provider: &str, script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
    let url = project.server.url();
    let settings = format!(
        "provider = '{provider}'\n[providers.{provider}]\nbase_url = '{url}'\napi_key_env = 'KEY'"
    );
    project.file("../.agent/config.toml", settings).env("KEY", "k").env("AGENT_RETRIES", "0")
}

fn last_request(project: &Project) -> Value {
    project.server.requests().pop().unwrap()
}

fn claude_thinks(signature: &str) -> Reply {
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": signature});
    let content = json!([thought, {"type": "text", "text": "Yes."}]);
    Reply::json(json!({"type": "message", "content": content, "stop_reason": "end_turn"}))
}

fn gpt_says_yes() -> Reply {
    let output = json!([{"type": "message", "content": [{"text": "Yes."}]}]);
    Reply::json(json!({"status": "completed", "output": output}))
}

#[test]
fn only_thinking_from_before_a_change_is_left_out() {
    let project = hosted("anthropic", ["OLD", "NEW", "LAST"].map(claude_thinks));
    project.run(&["-p", "One"]);
    let project = project.file("AGENTS.md", "Be brief.");
    project.run(&["-c", "-p", "Two"]);
    project.run(&["-c", "-p", "Three"]);
    let sent = last_request(&project).to_string();
    assert!(sent.contains("NEW") && !sent.contains("OLD"), "{sent}");
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn thinking_off_becomes_the_least_that_the_model_allows() {
    let refusal = Reply::error(400, "Unsupported value: 'none' (reasoning.effort).");
    let project = hosted("openai", [refusal, gpt_says_yes()]);
    assert_eq!(project.run(&["-p", "Hi", "--thinking", "off"]).status, 0);
    assert_eq!(last_request(&project)["reasoning"]["effort"], "low");
}

#[test]
fn a_refusal_that_names_responses_switches_to_it_for_good() {
    let refusal = Reply::error(400, "Function tools are not supported here; use /v1/responses.");
    let project = Project::new([refusal, gpt_says_yes(), gpt_says_yes()]);
    for _ in 0..2 {
        assert_eq!(project.run(&["-p", "Hi"]).stdout, "Yes.\n");
    }
    let posts = project.server.received().into_iter().filter(|sent| !sent.body.is_empty());
    let paths: Vec<_> = posts.map(|sent| sent.path).collect();
    assert_eq!(paths, ["/v1/chat/completions", "/v1/responses", "/v1/responses"]);
}

#[test]
fn the_cache_key_is_that_of_the_conversation() {
    let project = hosted("openai", [(); 3].map(|()| gpt_says_yes()));
    for args in [&["-p", "One"][..], &["-c", "-p", "Two"], &["-p", "Other"]] {
        project.run(args);
    }
    let requests = project.server.requests();
    let keys: Vec<_> =
        requests.iter().map(|body| body["prompt_cache_key"].as_str().unwrap()).collect();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[test]
fn too_many_bytes_cost_the_picture_and_not_the_window() {
    let project = Project::new([Reply::raw(413, "<title>Request Entity Too Large</title>")]);
    image::RgbImage::new(8, 8).save(project.path("a.png")).unwrap();
    let finished = project.run(&["-p", "Look", "--image", "a.png"]);
    assert_has(&finished.stderr, "so images are left out");
    let requests = project.server.requests();
    assert_eq!((finished.status, &requests[1]["tools"]), (0, &requests[0]["tools"]));
    assert_has(&project.server.sent("user")[0], "an image was left out");
}

#[test]
fn a_guessed_window_is_announced_and_forgotten() {
    let project = Project::new([Reply::error(400, "The prompt is too long.")]);
    let output = project.chat(&[], &["Hi", "/clear", "Again"]);
    assert_has(&output, "That is a guess, which /clear forgets.");
    assert_eq!(last_request(&project)["tools"], project.server.requests()[0]["tools"]);
}

#[test]
fn a_models_sampling_goes_before_the_general_setting() {
    let project = Project::new([]).with_model("temperature = 0.25, extra_body = { seed = 7 }");
    let project = project.env("AGENT_TEMPERATURE", "1").env("AGENT_TOP_K", "20");
    project.run(&["-p", "Hi"]);
    let body = last_request(&project);
    assert_eq!(json!([body["temperature"], body["top_k"], body["seed"]]), json!([0.25, 20, 7]));
}

#[test]
fn a_model_in_ollamas_cloud_is_never_chosen() {
    let project = hosted("ollama", []);
    let cloud = json!({"name": "coder:big", "remote_host": "https://cloud.invalid"});
    project.server.route("/api/tags", Reply::json(json!({"models": [cloud]})));
    assert_has(&project.run(&["-p", "Hi"]).stderr, "only models that run in Ollama's cloud");
    assert!(project.server.requests().is_empty());
}

fn completed(streamed: &[Value], output: &[Value]) -> Reply {
    let done =
        streamed.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let response = json!({"status": "completed", "output": output});
    Reply::events(done.chain([json!({"type": "response.completed", "response": response})]))
}

fn read_item() -> Value {
    json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read",
           "arguments": "{ \"path\": \"a\" }", "status": "completed", "namespace": "n"})
}

#[test]
fn responses_items_go_back_as_they_came_and_a_patch_is_plain_text() {
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "LATE"}),
        json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
               "content": [{"type": "output_text", "text": "So.", "annotations": []}]}),
        json!({"type": "custom_tool_call", "id": "ctc_1", "call_id": "c0", "name": "apply_patch",
               "input": "*** Begin Patch\n*** Add File: a\n+{\"x\"}\n*** End Patch", "status": "completed"}),
        read_item(),
    ];
    let streamed = [&[bare], &items[1..]].concat();
    let project = hosted("openai", [completed(&streamed, &items), gpt_says_yes(), gpt_says_yes()]);
    project.run(&["-p", "Hi", "--mode", "full"]);
    project.run(&["-c", "-p", "Again"]);
    assert_eq!(project.read("a"), "{\"x\"}\n");
    let body = last_request(&project);
    let input = body["input"].as_array().unwrap();
    assert_eq!(input[1..5], items);
    assert_eq!(
        [&input[5]["type"], &input[6]["type"]],
        ["custom_tool_call_output", "function_call_output"]
    );
    assert_eq!([&body["tools"][3]["type"], &body["tools"][3]["name"]], ["custom", "apply_patch"]);
}

#[test]
fn a_call_loses_its_id_with_its_reasoning_and_its_fields_if_they_are_refused() {
    let items = [json!({"type": "reasoning", "id": "rs_1", "summary": []}), read_item()];
    let refusal = Reply::error(400, "Unknown parameter: 'input[1].status'.");
    let project = hosted("openai", [completed(&items, &items), refusal, gpt_says_yes()]);
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    let sent = project.server.requests();
    let fields = |at: usize| json!([sent[at]["input"][1]["id"], sent[at]["input"][1]["status"]]);
    assert_eq!([fields(1), fields(2)], [json!([null, "completed"]), json!([null, null])]);
}

#[test]
fn a_server_without_plain_text_tools_gets_a_function() {
    let refusal = Reply::error(400, "Unsupported tool type: custom");
    let project = hosted("openai", [refusal, gpt_says_yes()]);
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    let tool = &last_request(&project)["tools"][3];
    assert_eq!([&tool["type"], &tool["name"]], ["function", "apply_patch"]);
}

#[test]
fn too_many_pictures_or_bytes_cost_the_oldest_pictures() {
    for (words, left) in [
        ("Too many images in request: 5 > 3", 3),
        ("Exceeded maximum number of images allowed.", 2),
        ("Request payload size exceeds the limit: 20971520 bytes.", 2),
        ("Could not process image", 0),
    ] {
        let project = Project::new([Reply::error(400, words)]);
        image::RgbImage::new(8, 8).save(project.path("a.png")).unwrap();
        let finished =
            project.run(&[&["-p", "Look"], &["--image", "a.png"].repeat(5)[..]].concat());
        let sent = last_request(&project).to_string().matches("data:image").count();
        assert_eq!((finished.status, sent), (0, left), "{words}");
    }
}

#[test]
fn claude_is_asked_to_show_the_thinking_that_it_does_anyway() {
    let shown = json!({"type": "adaptive", "display": "summarized"});
    for (model, thinking) in [
        ("claude-sonnet-5-5", &shown),
        ("claude-sonnet-7", &shown),
        ("claude-opus-4-8", &Value::Null),
        ("claude-haiku-4-5", &Value::Null),
    ] {
        let project = hosted("anthropic", [claude_thinks("S")]);
        project.run(&["-p", "Hi", "-m", model]);
        assert_eq!(&last_request(&project)["thinking"], thinking, "{model}");
    }
}

#[test]
fn anthropics_workspace_is_asked_for_and_then_sent() {
    let project = hosted("anthropic", [Reply::error(400, "anthropic-workspace-id is required")]);
    assert_has(&project.run(&["-p", "Hi"]).stderr, "ANTHROPIC_WORKSPACE_ID");
    let project = project
        .env("ANTHROPIC_WORKSPACE_ID", "w1")
        .env("ANTHROPIC_CUSTOM_HEADERS", "X-A: 1\r\nX-B: b:2");
    project.run(&["-p", "Hi"]);
    let headers = project.server.received().pop().unwrap().headers;
    assert_eq!(["anthropic-workspace-id", "x-a", "x-b"].map(|it| &headers[it]), ["w1", "1", "b:2"]);
}

#[test]
fn a_makers_id_goes_to_openrouter_only_without_the_makers_key() {
    let project = Project::new([]).env("AGENT_BASE_URL", "").env("OPENROUTER_API_KEY", "k");
    let url = project.server.url();
    let table = |name| format!("[providers.{name}]\nbase_url = '{url}'\n");
    let settings = ["openrouter", "openai", "deepseek"].map(table).concat();
    let project = project.file("../.agent/config.toml", settings).env("DEEPSEEK_API_KEY", "k");
    for (named, sent) in [
        ("openai/gpt-6.2-sol", "openai/gpt-6.2-sol"),
        ("openai/gpt-9", "openai/gpt-9"),
        ("deepseek/deepseek-v4-pro", "deepseek-v4-pro"),
    ] {
        assert_eq!(project.run(&["-p", "Hi", "-m", named]).status, 0);
        assert_eq!(last_request(&project)["model"], sent);
    }
}
