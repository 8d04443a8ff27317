//! A real model makes a native call and uses its result. These are opt-in: docs/architecture.md says how.

use serde_json::{Value, json};

use crate::support::{Project, assert_has};

fn reads_a_file(url_variable: &str, adapter: &str) {
    let variable = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name}"));
    let profile = json!({"base_url": variable(url_variable), "model": variable("REAL_MODEL"), "adapter": adapter});
    let project = Project::new([])
        .env("AGENT_EXECUTION_STRATEGY", "native_openai")
        .file("../.agent/models.json", json!({"profiles": {"real": profile}}).to_string())
        .file("../.agent/system_prompt.txt", "You are an expert in calling functions.")
        .file("notes.txt", "The door code is 7294.\n");
    let task = r#"Use the read tool with the path "notes.txt". What is the door code in it?"#;
    let finished =
        project.run(&["-p", task, "--profile", "real", "--tools", "read", "--max-turns", "6"]);
    assert_eq!(finished.status, 0, "{finished:?}");
    assert_has(&finished.stdout, "7294");
    let log = std::fs::read_to_string(&project.session_files()[0]).unwrap();
    let mut entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert!(
        entries.any(|entry| entry["calls"].is_array() && entry["raw"].is_null()),
        "no call was native:\n{log}"
    );
}

#[test]
#[ignore = "needs REAL_OLLAMA and REAL_MODEL"]
fn ollama_native() {
    reads_a_file("REAL_OLLAMA", "ollama");
}

#[test]
#[ignore = "needs REAL_OLLAMA and REAL_MODEL"]
fn ollama_chat_completions() {
    reads_a_file("REAL_OLLAMA", "openai-completions");
}

#[test]
#[ignore = "needs REAL_OLLAMA and REAL_MODEL"]
fn ollama_messages() {
    reads_a_file("REAL_OLLAMA", "anthropic-messages");
}

#[test]
#[ignore = "needs REAL_OLLAMA and REAL_MODEL"]
fn ollama_responses() {
    reads_a_file("REAL_OLLAMA", "openai-responses");
}

#[test]
#[ignore = "needs REAL_LLAMA and REAL_MODEL"]
fn llama_chat_completions() {
    reads_a_file("REAL_LLAMA", "openai-completions");
}

#[test]
#[ignore = "needs REAL_LLAMA and REAL_MODEL"]
fn llama_messages() {
    reads_a_file("REAL_LLAMA", "anthropic-messages");
}

#[test]
#[ignore = "needs REAL_LLAMA and REAL_MODEL"]
fn llama_responses() {
    reads_a_file("REAL_LLAMA", "openai-responses");
}
