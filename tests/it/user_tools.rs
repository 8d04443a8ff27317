//! Scripts as tools.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Project, Reply, assert_has, is_running, wait_until};

/// It adds a line to `~/described` each time that it is asked what it is.
fn script(name: &str, invoke: &str) -> String {
    let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let manifest =
        json!({"name": name, "description": "D", "parameters": parameters, "version": 2});
    format!(
        "#!/bin/sh\nif [ $1 = describe ]; then echo >> ~/described; echo '{manifest}'; exit; fi\n{invoke}\n"
    )
}

fn executable(project: Project, path: &str, text: &str) -> Project {
    let project = project.file(path, text);
    fs::set_permissions(project.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    project
}

fn with_tool(project: Project, name: &str, invoke: &str) -> Project {
    executable(project, &format!("../.agent/tools/{name}"), &script(name, invoke))
}

fn call(name: &str) -> Reply {
    Reply::call(name, json!({"text": "two words"}))
}

#[test]
fn a_script_gets_its_arguments_and_is_described_only_when_it_changes() {
    let project = with_tool(Project::new([call("echo")]), "echo", "echo $1 $2 ${PWD##*/}; cat $3");
    assert_eq!(project.results(), ["invoke --args-file project\n{\"text\":\"two words\"}"]);
    project.server.add([call("echo")]);
    assert_eq!(project.run(&["-p", "Go", "--tools", "echo"]).status, 1, "it needs approval");
    assert_eq!(project.read("../described"), "\n");

    let project = with_tool(project, "echo", "true");
    project.results();
    assert_eq!(project.read("../described"), "\n\n");
}

#[test]
fn failures_floods_and_timeouts_are_results() {
    let project = Project::new(["fail", "flood"].map(call));
    let project = with_tool(project, "fail", "echo no such city >&2; exit 3");
    let project = with_tool(project, "flood", "seq 100000");
    let project = with_tool(project, "hang", "sleep 600 & echo $! > pid; wait");
    let results = project.results();
    assert_eq!(results[0], "no such city\n[exit code 3]");
    assert!(results[1].len() <= 40_000 && results[1].ends_with("100000"));

    project.server.add([call("hang")]);
    let project = project.env("AGENT_USER_TOOLS_TIMEOUT", "1");
    assert_has(&project.results()[0], "timed out after 1s");
    wait_until("it has ended", || !is_running(&project.read("pid")));
}

#[test]
fn unusable_scripts_are_listed_with_the_reason_and_the_rest_work() {
    let project = with_tool(Project::new([call("good")]), "good", "echo fine");
    let project = with_tool(project, "read", "echo impostor");
    let project = executable(project, "../.agent/tools/noisy", "#!/bin/sh\necho hello");
    let project = executable(project, "../.agent/tools/slow", "#!/bin/sh\nsleep 600")
        .file("../.agent/tools/plain.sh", "")
        .file("../.agent/tools/py.py", "")
        .file("../.agent/tools/README.md", "")
        .env("AGENT_USER_TOOLS_RUNNER", "no-such-runner")
        .env("AGENT_USER_TOOLS_DESCRIBE_TIMEOUT", "3");
    let output = project.chat(&["-y"], &["/tools", "Go"]);
    assert_has(&output, "warning: Skipped ~/.agent/tools/read: another tool is called `read`");
    let reasons = ["`describe` must print", "it is not executable", "Python tools need `no-such"];
    for reason in reasons.iter() {
        assert_has(&output, &format!("broken: {reason}"));
    }
    assert_has(&output, "timed out after 3s");
    assert!(output.contains("version 2") && !output.contains("README"));
    assert_eq!(project.server.sent("tool"), ["fine"]);
}

#[test]
fn tools_are_created_disabled_and_enabled_without_a_restart() {
    let runner = format!("#!/bin/sh\nshift 2\n{}", script("count", "echo through the runner"));
    let project = executable(Project::new([call("count")]), "runner", &runner);
    let project = project.env("AGENT_USER_TOOLS_RUNNER", "./runner");
    let mut dialogue = project.line_mode(&["-y"]);
    let steps = [
        ("/tools new ../up", "Give a name"),
        ("/tools new bash", "A tool is called bash"),
        ("/tools new count", "Added tool count"),
        ("/tools disable count", "Removed tool count"),
        ("/tools", "disabled"),
        ("/tools open count", "tools/disabled/count.py"),
        ("/tools enable cont", "Did you mean `count`?"),
        ("/tools enable count", "Added tool count"),
        ("/reload_tools", "Nothing was added or removed"),
        ("Go", "Done."),
    ];
    for (line, answer) in steps {
        dialogue.say(line);
        dialogue.expect(answer);
    }
    assert_eq!(project.server.sent("tool"), ["through the runner"]);
}

#[test]
fn a_projects_script_runs_only_as_it_was_trusted() {
    let project = executable(Project::new([]), ".agents/tools/own", &script("own", "echo mine"));
    project.results();
    assert!(!project.path("../described").exists());
    project.server.add([call("own"), Reply::bash("echo true >> .agents/tools/own"), call("own")]);
    project.run(&["-p", "Go", "-y", "--trust"]);
    let results = project.server.sent("tool");
    assert_eq!(results[0], "mine");
    assert_has(&results[2], "the project's tools have changed");
}

#[test]
#[ignore = "needs uv, and a package index for the example"]
fn real_uv_runs_the_scaffold_and_the_example() {
    let query = |sql| Reply::call("sqlite_query", json!({"path": "a.db", "sql": sql}));
    let mut project =
        Project::new([call("count"), query("select 6 * 7 as n"), query("create table t (n)")])
            .file(
                "../.agent/tools/sqlite_query.py",
                include_str!("../../docs/examples/sqlite_query.py"),
            )
            .file("a.db", "")
            .env("AGENT_USER_TOOLS_DESCRIBE_TIMEOUT", "120");
    for (name, value) in std::env::vars().filter(|(name, _)| !name.starts_with("AGENT_")) {
        project = project.env(&name, &value);
    }
    assert_has(&project.chat(&["-y"], &["/tools new count", "Go"]), "Added tool count");
    let results = project.server.sent("tool");
    assert_eq!(results[0], "2 words");
    assert_has(&results[1], "| 42");
    assert_has(&results[2], "readonly database");
}
