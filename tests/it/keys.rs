//! Keys from commands, bearer tokens, and the clouds' addresses.

use serde_json::json;

use crate::support::{Project, Reply, Server, assert_has};

const CONFIG: &str = "../.agent/config.toml";
const KEY: &str = "key-0123456789abcdef";

fn unconfigured() -> Project {
    Project::new([]).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "").env("AGENT_RETRIES", "0")
}

/// The path of the latest request, and the headers that have a key in them.
fn last_sent(server: &Server) -> String {
    let sent = server.received().into_iter().rfind(|sent| !sent.body.is_empty()).unwrap();
    let keys = sent.headers.iter().filter(|(_, value)| value.contains(KEY));
    keys.fold(sent.path.clone(), |all, (name, value)| format!("{all} {name}: {value}"))
}

#[test]
fn a_command_runs_once_and_again_when_its_key_is_refused() {
    let project = Project::new([Reply::bash("cat ../key"), Reply::error(401, "Expired.")]);
    let command =
        format!("echo >>../runs; echo {KEY}-$(grep -c '' ../runs) | tee ../key; echo notes");
    let project = project.env("AGENT_API_KEY_COMMAND", &command).env("AGENT_API_KEY", "unused");
    assert_eq!(project.results(), ["[hidden: API key]\n[exit code 0]"]);
    assert_eq!(
        last_sent(&project.server),
        format!("/v1/chat/completions authorization: Bearer {KEY}-2")
    );
    assert_eq!(project.read("../runs"), "\n\n");
}

#[test]
fn a_command_that_gives_no_good_key_is_named_as_the_cause() {
    for (command, said) in [
        ("echo locked >&2; exit 3", "api_key_command: it ended with status 3 (locked)"),
        ("true", "api_key_command: it printed no key"),
        ("echo the-same-key", "The key is from api_key_command"),
    ] {
        let project =
            Project::new([Reply::error(401, "No.")]).env("AGENT_API_KEY_COMMAND", command);
        let finished = project.run(&["-p", "Hi"]);
        assert_eq!(finished.status, 1);
        assert_has(&finished.stderr, said);
    }
}

#[test]
fn a_command_needs_trust_and_stays_with_its_server() {
    let project = unconfigured();
    let endpoint = format!("base_url = '{}'\nmodel = 'm'\n", project.server.url());
    let command = format!("api_key_command = 'touch ../ran; echo {KEY}'");
    let project = project.file(CONFIG, &endpoint).file(".agents/config.toml", endpoint + &command);
    let other = Server::start([]);
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    assert_eq!(project.run(&["-p", "Hi", "--trust", "--base-url", &other.url()]).status, 0);
    assert!(!project.path("../ran").exists());
    project.run(&["-p", "Hi", "--trust"]);
    assert_has(&last_sent(&project.server), KEY);
}

#[test]
fn anthropics_auth_token_goes_as_a_bearer_token() {
    let project = unconfigured();
    let origin = project.server.origin();
    let project = project.env("ANTHROPIC_BASE_URL", &origin).env("ANTHROPIC_AUTH_TOKEN", KEY);
    project.run(&["-p", "Hi"]);
    assert_eq!(last_sent(&project.server), format!("/v1/messages authorization: Bearer {KEY}"));
}

#[test]
fn azure_needs_only_its_two_variables_and_displaces_no_other_key() {
    let project = unconfigured().env("AZURE_OPENAI_API_KEY", KEY);
    assert_has(&project.run(&["-p", "Hi", "-m", "azure/x"]).stderr, "Set AZURE_OPENAI_ENDPOINT");
    let endpoint = format!("{}/", project.server.origin());
    let project = project.env("AZURE_OPENAI_ENDPOINT", &endpoint);
    project.run(&["-p", "Hi", "-m", "my-deployment"]);
    assert_eq!(last_sent(&project.server), format!("/openai/v1/responses api-key: {KEY}"));

    let project =
        project.file(CONFIG, format!("[providers.azure]\napi_key_command = 'echo eyJ{KEY}'"));
    project.run(&["-p", "Hi"]);
    assert_has(&last_sent(&project.server), "authorization: Bearer eyJ");

    let groq = format!("[providers.groq]\nbase_url = '{}'", project.server.url());
    let project = project.file(CONFIG, groq).env("GROQ_API_KEY", "other");
    project.run(&["-p", "Hi"]);
    assert_eq!(last_sent(&project.server), "/v1/chat/completions");
}

#[test]
fn bedrock_serves_each_family_at_its_own_path() {
    let project =
        unconfigured().env("AWS_BEARER_TOKEN_BEDROCK", KEY).env("AWS_REGION", "eu-west-1");
    let profiles = json!({"profiles": {"aws": {"provider": "bedrock"}}});
    let project = project.file("../.agent/models.json", profiles.to_string());
    let listed = project.run(&["-p", "/profiles", "--base-url", &project.server.url(), "-m", "m"]);
    assert_has(&listed.stdout, "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1");

    let settings = format!("[providers.bedrock]\nbase_url = '{}'", project.server.origin());
    let project = project.file(CONFIG, settings);
    for (model, path) in [
        ("anthropic.claude-next", "/anthropic/v1/messages"),
        ("openai.gpt-6-sol", "/openai/v1/responses"),
        ("openai.gpt-oss-20b", "/v1/chat/completions"),
        ("qwen.qwen3-32b", "/v1/chat/completions"),
    ] {
        project.run(&["-p", "Hi", "-m", &format!("bedrock/{model}")]);
        assert_eq!(last_sent(&project.server), format!("{path} authorization: Bearer {KEY}"));
    }
}
