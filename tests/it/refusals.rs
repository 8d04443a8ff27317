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
