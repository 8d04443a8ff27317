//! The library, and the examples that show it.

use std::path::Path;
use std::process::Command;

use agent::{Agent, Answer, Builder, Event, Model, Termination};
use serde_json::json;

use crate::support::{Finished, Project, Reply, assert_has, is_running, wait_until};

fn builder(project: &Project) -> Builder {
    let model = Model::at(&project.server.url(), "m").with_key("sk-test");
    Agent::builder(model, "Be brief.").cwd(project.path(""))
}

#[tokio::test]
async fn a_bare_agent_has_only_what_it_was_given() {
    let write = || Reply::call("write", json!({"path": "a", "content": "x"}));
    let project = Project::new([write()]).file("AGENTS.md", "Never read.");
    let unattended = builder(&project).built_in_tools("write").build().await.unwrap();
    assert_eq!(unattended.prompt("Write").await.termination, Termination::Blocked);
    assert_eq!(project.server.sent("system"), ["Be brief."]);
    assert_eq!(project.server.requests()[0]["tools"].as_array().unwrap().len(), 1);
    assert_eq!(project.server.received().pop().unwrap().headers["authorization"], "Bearer sk-test");

    project.server.add([write()]);
    let approving = builder(&project).built_in_tools("core").on_approval(async |_| Answer::Yes);
    assert_eq!(approving.build().await.unwrap().prompt("Write").await.changed_files, ["a"]);
}

#[tokio::test]
async fn a_run_is_watched_steered_and_cancelled_from_another_task() {
    let project = Project::new([Reply::stream([json!({"content": "Half"})], None).then_hang()]);
    let agent = builder(&project).build().await.unwrap();
    let mut events = agent.subscribe();
    let remote = agent.clone();
    let watcher = async {
        while !matches!(events.next().await, Some(Event::Text { .. })) {}
        remote.steer("Too late");
        remote.cancel();
    };
    let (report, ()) = tokio::join!(agent.prompt("Go"), watcher);
    assert_eq!((report.termination, report.text.as_str()), (Termination::Aborted, "Half"));
    assert_eq!(agent.command("/max_iterations 2").await.text, "Steps in a run: 2");
    agent.shutdown().await;
    assert_eq!(remote.prompt("More").await.error.unwrap(), "the agent has shut down");
}

#[tokio::test]
async fn a_wrong_choice_is_named() {
    let project = Project::new([]);
    let error = async |builder: Builder| format!("{:#}", builder.build().await.unwrap_err());
    assert_has(&error(builder(&project).setting("bash.timeout", 1)).await, "`bash.timeout`");
    assert_has(&error(builder(&project).built_in_tools("raed")).await, "Did you mean `read`?");
}

/// `cargo test` builds the examples beside the program.
fn example(project: &Project, name: &str, args: &[&str]) -> Finished {
    let path = Path::new(env!("CARGO_BIN_EXE_agent")).with_file_name("examples").join(name);
    let agent = project.command(&[]);
    let environment = agent.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut command = Command::new(path);
    command.args(args).current_dir(project.path("")).env_clear().envs(environment);
    command.output().expect("run `cargo build --examples` first").into()
}

#[test]
fn the_examples_do_what_they_say() {
    let project = Project::new([Reply::call("write", json!({"path": "a", "content": "x"}))]);
    let rpc = example(&project, "rpc_client", &[env!("CARGO_BIN_EXE_agent"), "Write"]);
    assert_eq!(rpc.stdout, "Done.\nended with \"stop\", changing [\"a\"]\n");
    let one_task = example(&project, "one_task", &[&project.server.url(), "m", "Hi"]);
    assert_eq!(one_task.stdout, "Done.\n(1 turns)\n");
    assert_has(
        &example(&project, "embed", &["Hi", "/max_iterations"]).stdout,
        "Done.\nSteps in a run: 30\n",
    );
    assert_eq!(project.session_files().len(), 2);
}

#[test]
fn the_mcp_example_calls_a_servers_tool() {
    let project = Project::new([Reply::call("mcp__files__grow", json!({}))]);
    let project = project.file("server.sh", include_str!("fixtures/mcp_server.sh"));
    let args = [&project.server.url(), "m", "Grow", "sh", "server.sh", "2025-06-18"];
    let printed = example(&project, "mcp_server", &args).stdout;
    assert_eq!(printed, "allowing mcp__files__grow {}\nDone.\n");
    assert_eq!(project.server.sent("tool"), ["Grown"]);
}

#[test]
fn dropping_the_agent_ends_its_jobs_even_if_the_runtime_is_never_polled_again() {
    // Agents in other tests would keep the process-wide clean-up from happening.
    if std::env::var_os("IS_ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone.arg("library::dropping_the_agent").env("IS_ALONE", "1");
        return assert!(alone.output().unwrap().status.success());
    }
    let job = json!({"command": "echo $$ > pid; exec sleep 600", "background": true});
    let wait = Reply::bash("until [ -s pid ]; do sleep 0.01; done");
    let project = Project::new([Reply::call("bash", job), wait]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let building = builder(&project).built_in_tools("bash").mode(agent::Mode::Full).build();
    let agent = runtime.block_on(building).unwrap();
    runtime.block_on(agent.prompt("Go"));
    let pid = project.read("pid");
    assert!(is_running(&pid));
    drop(agent);
    wait_until("the job ends", || !is_running(&pid));
}
