//! Subagents that files define.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has, wait_until};

fn with_scout(fields: &str, script: impl IntoIterator<Item = Reply>) -> Project {
    let task = Reply::call("task", json!({"prompt": "Look", "subagent_type": "scout"}));
    let definition =
        format!("---\nname: scout\ndescription: Finds things\n{fields}\n---\nSCOUTING");
    Project::new([task].into_iter().chain(script)).file(".claude/agents/any.md", definition)
}

fn tools(request: &Value) -> Vec<&str> {
    let tools = request["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

fn chats(project: &Project) -> Vec<Value> {
    project.server.requests().into_iter().filter(|body| body["messages"].is_array()).collect()
}

#[test]
fn a_definition_gives_the_prompt_the_tools_and_the_model() {
    let script = [Reply::bash("git log --oneline"), Reply::bash("touch made")];
    let project = with_scout("tools: Read, WebFetch, Bash(git:*)\nmodel: other", script)
        .file("AGENTS.md", "HOUSE RULES")
        .git();
    project.results();
    let requests = chats(&project);
    assert_has(&requests[0].to_string(), "scout: Finds things");
    let child = &requests[3];
    assert_eq!((tools(child), &child["model"]), (vec!["bash", "read", "fetch"], &json!("other")));
    for part in ["SCOUTING", "HOUSE RULES", " first", "Refused: that is not known to be read-only"]
    {
        assert_has(&child.to_string(), part);
    }
    assert!(!project.path("made").exists());
    assert_has(&project.chat(&[], &["/agents"]), "scout (.claude/agents/any.md, read-only)");
}

#[test]
fn without_definitions_nothing_is_said_of_them() {
    let project = Project::new([Reply::call("task", json!({"prompt": "Look", "agent": "x"}))]);
    assert_has(&project.results()[0], "there is no subagent `x`");
    let first = chats(&project)[0].to_string();
    assert!(!first.contains("`agent`") && !first.contains("\"agent\""));
}

#[test]
fn a_writer_obeys_the_rules_and_its_changes_belong_to_the_turn() {
    let write = |path| Reply::call("write", json!({"path": path, "content": "x"}));
    let project = with_scout("tools: [Write]", [write("a"), write("b"), Reply::bash("touch c")]);
    let report =
        project.run(&["-p", "Go", "--mode", "full", "--deny", "write(b)", "--json"]).json();
    assert_eq!(report["changed_files"], json!(["a"]));
    assert!(
        project.path("a").exists() && !project.path("b").exists() && !project.path("c").exists()
    );
    project.run(&["-c", "-p", "/undo"]);
    assert!(!project.path("a").exists());
}

#[test]
fn what_a_stopped_writer_did_can_be_undone() {
    let project = with_scout("tools: Bash", [Reply::bash("trap '' TERM; touch a; sleep 60")]);
    let mut agent = project.command(&["-p", "Go", "--mode", "full"]).spawn().unwrap();
    wait_until("it has written", || project.path("a").exists());
    kill_process(Pid::from_child(&agent), Signal::INT).unwrap();
    agent.wait().unwrap();
    project.run(&["-c", "-p", "/undo"]);
    assert!(!project.path("a").exists());
}

#[test]
fn writers_run_one_at_a_time() {
    let task = |prompt| ("task", json!({"prompt": prompt, "agent": "w"}));
    let script = [Reply::calls([task("ONE"), task("TWO")]), Reply::bash("touch a")];
    let project = Project::new(script).file(".agents/agents/w.md", "---\ntools: Bash\n---\nWork");
    project.results();
    let prompts =
        chats(&project).into_iter().map(|body| body["messages"][1]["content"].to_string());
    let order: Vec<_> = prompts.map(|text| text.contains("TWO")).collect();
    assert_eq!(order, [false, false, false, true, false]);
}
