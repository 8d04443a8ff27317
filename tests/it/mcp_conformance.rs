//! The client scenarios of the official conformance suite. The suite starts a server and then a
//! command, which here only hands the server's address to the test and waits for it.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Finished, Project, Reply, wait_until};

/// These are extensions for programs that sign in with no user.
const NOT_APPLICABLE: [&str; 3] = [
    "auth/client-credentials-jwt",
    "auth/client-credentials-basic",
    "auth/cross-app-access-complete-flow",
];
/// The suite would listen on every interface.
const ON_LOOPBACK: &str = "data:text/javascript,import net from 'net';\
    const listen = net.Server.prototype.listen;\
    net.Server.prototype.listen = function (port, then) {\
        return listen.call(this, net._createServerHandle('127.0.0.1', port, 4), then) }";
const HAND_OVER: &str = r#"printf %s "$MCP_CONFORMANCE_CONTEXT" >context; printf %s "$1" >next
mv next url; until [ -e done ]; do sleep 0.05; done"#;

fn suite(arguments: &[&str]) -> Command {
    let folder = std::env::var("MCP_SERVERS").expect("set MCP_SERVERS");
    let program = format!("{folder}/node_modules/@modelcontextprotocol/conformance/dist/index.js");
    let mut node = Command::new("node");
    node.args(["--import", ON_LOOPBACK, &program]).args(arguments);
    node.stdout(Stdio::piped()).stderr(Stdio::piped());
    node
}

/// Has the model call the server's tool, and takes the first option of every question.
fn use_tool(project: &Project, scenario: &str) {
    let (tool, arguments) = match scenario {
        "tools_call" => ("add_numbers", json!({"a": 2, "b": 3})),
        "sse-retry" => ("test_reconnection", json!({})),
        "elicitation-sep1034-client-defaults" => ("test_client_elicitation_defaults", json!({})),
        _ => ("test-tool", json!({})),
    };
    project.server.add([Reply::call(&format!("mcp__s__{tool}"), arguments)]);
    let mut agent = project.line_mode(&["-y", "rpc"]);
    agent.say(&json!({"type": "prompt", "id": 1, "text": "Go"}).to_string());
    loop {
        let message = agent.json();
        let event = &message["event"];
        if let Some(questions) = event["questions"].as_array() {
            let choices: Value = questions.iter().map(|one| json!([one["options"][0]])).collect();
            let answer =
                json!({"type": "answer", "to": event["id"], "answer": {"choices": choices}});
            agent.say(&answer.to_string());
        } else if message["id"] == 1 && event.is_null() {
            break;
        }
    }
    agent.finish();
}

fn play(scenario: &str) -> Finished {
    let project = Project::new([])
        .file("hand_over.sh", HAND_OVER)
        .env("BROWSER", "node -e 'fetch(process.argv[1])'");
    let arguments = ["client", "--scenario", scenario, "--command", "sh hand_over.sh"];
    let running = suite(&arguments).current_dir(project.path("")).spawn().unwrap();
    wait_until("the server is up", || project.path("url").exists());
    let mut context: Value = serde_json::from_str(&project.read("context")).unwrap_or(json!({}));
    if scenario == "auth/basic-cimd" {
        context["client_id"] = "https://conformance-test.local/client-metadata.json".into();
    }
    let oauth = json!({"clientId": context["client_id"], "clientSecret": context["client_secret"]});
    let servers = json!({"s": {"url": project.read("url"), "oauth": oauth}});
    let project = project.file("../.agent/mcp.json", servers.to_string());
    let rounds = if scenario == "auth/scope-step-up" { 2 } else { 1 };
    for _ in 0..rounds {
        if scenario.starts_with("auth/") {
            eprint!("{}", project.run(&["mcp", "login", "s"]).stderr.lines().last().unwrap());
        }
        use_tool(&project, scenario);
    }
    eprintln!(" {scenario}: {:?}", project.server.sent("tool"));
    project.sh("touch done");
    running.wait_with_output().unwrap().into()
}

#[test]
#[ignore = "needs node 22 and MCP_SERVERS"]
fn every_client_scenario_that_applies_passes() {
    let listed = Finished::from(suite(&["list", "--client"]).output().unwrap());
    let scenarios =
        listed.stdout.lines().filter_map(|line| line.strip_prefix("  - ")?.split(' ').next());
    let scenarios: Vec<_> = scenarios.filter(|name| !NOT_APPLICABLE.contains(name)).collect();
    assert!(!scenarios.is_empty(), "{listed:?}");
    let mut failed = Vec::new();
    for scenario in &scenarios {
        let finished = play(scenario);
        if finished.status != 0 || !finished.stderr.contains("0 failed, 0 warnings") {
            eprintln!("{}{}", finished.stdout, finished.stderr);
            failed.push(scenario);
        }
    }
    eprintln!("{} of {} passed", scenarios.len() - failed.len(), scenarios.len());
    assert!(failed.is_empty(), "{failed:?}");
}
