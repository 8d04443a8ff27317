//! The user's commands at each point.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

/// Each hook is its event, its command and any further lines of TOML.
fn hooked<const N: usize>(script: [Reply; N], hooks: &[(&str, &str, &str)]) -> Project {
    let table = |(event, command, more): &(&str, &str, &str)| {
        format!("[[hooks]]\nevent = '{event}'\ncommand = '''{command} '''\n{more}\n")
    };
    Project::new(script).file("../.agent/config.toml", hooks.iter().map(table).collect::<String>())
}

fn write() -> Reply {
    Reply::call("write_file", json!({"path": "a.txt", "content": "text"}))
}

#[test]
fn each_event_arrives_as_json_and_output_reaches_the_model() {
    let events = ["session_start", "prompt", "before_tool", "after_tool", "stop"];
    let project = hooked([write()], &events.map(|event| (event, "cat >> log; echo noted", "")));
    project.chat(&["-y"], &["One", "Two"]);
    let log: Vec<Value> = project.read("log").lines().map(|line| line.parse().unwrap()).collect();
    let seen: Vec<_> = log.iter().map(|event| event["event"].as_str().unwrap()).collect();
    assert_eq!(seen, [&events[..], &["prompt", "stop"]].concat());
    assert_eq!(log[1]["prompt"], "One");
    assert_eq!(log[2]["tool"], "write");
    assert_eq!(log[2]["paths"], json!([project.path("a.txt")]));
    assert_eq!(log[3]["outcome"], "ok");
    assert_eq!(log[4]["changed_files"], json!(["a.txt", "log"]));
    let said = project.server.sent("user");
    assert_has(&said[0], "<attachment name=\"session_start hook\">\nnoted");
    assert_eq!(said[1], "[hook] noted");
    assert!(project.server.sent("tool")[0].ends_with("\n[hook] noted\n[hook] noted"));
}

#[test]
fn exit_2_blocks_a_prompt_and_a_matching_call_even_a_subagents() {
    let hooks = [
        ("prompt", "! grep -q password || { echo no secrets >&2; exit 2; }", ""),
        ("before_tool", "echo hands off >&2; exit 2", "tool = 'edit|wri*|ls'"),
    ];
    let task = Reply::call("task", json!({"prompt": "Find the password"}));
    let project =
        hooked([write(), Reply::bash("true"), task, Reply::call("ls", json!({}))], &hooks);
    let blocked = project.run(&["-p", "My password is x"]);
    assert!(blocked.status == 1 && project.server.requests().is_empty());
    assert_has(&blocked.stderr, "no secrets");
    assert_has(&project.run(&["-p", "Do it", "-y"]).stderr, "the change was not made");
    let results = project.server.sent("tool");
    assert_eq!(results, ["Refused by a hook: hands off", "[exit code 0]", "Done."]);
    assert_has(&project.server.requests()[4].to_string(), "hands off");
    assert!(!project.path("a.txt").exists());
}

#[test]
fn a_guard_that_crashes_or_hangs_makes_the_call_ask() {
    for (command, more, why) in
        [("exit 9", "", "exit code 9"), ("sleep 600", "timeout = 0.1", "timed out")]
    {
        let project = hooked([write()], &[("before_tool", command, more)]);
        let unattended = project.run(&["-p", "Go", "-y"]);
        assert!(unattended.status == 1 && !project.path("a.txt").exists());
        assert_has(&unattended.stderr, why);
        project.server.add([write()]);
        assert_has(&project.chat(&["-y"], &["Go", "y"]), "needs approval: the before_tool hook");
        assert_eq!(project.read("a.txt"), "text");
    }
}

#[test]
fn a_file_is_formatted_after_an_edit() {
    let hook =
        ("after_tool", r#"echo >> "$AGENT_FILE"; echo too long >&2; exit 2"#, "tool = 'write'");
    let project = hooked([write()], &[hook]);
    assert_has(&project.results()[0], "a hook objects] too long");
    assert_eq!(project.read("a.txt"), "text\n");
}

#[test]
fn a_stop_hook_sends_the_model_back_a_bounded_number_of_times() {
    let hook = ("stop", "cat a.txt >&2 || exit 2", "");
    let project = hooked([Reply::text("Finished!"), write()], &[hook]);
    project.results();
    assert_has(&project.server.sent("user")[1], "No such file");
    assert_eq!(project.server.requests().len(), 3);

    let project = hooked([], &[hook]);
    let report = project.run(&["-p", "Go", "--json"]).json();
    assert_eq!((&report["termination"], &report["turns"]), (&json!("error"), &json!(6)));
}

#[test]
fn a_hook_blocks_a_summary_or_gives_it_a_focus() {
    let hook = ("before_compact", "[ -e ready ] && echo keep the zebras || exit 2", "");
    let project = hooked([Reply::bash("seq 5000"), Reply::text(&"word ".repeat(9000))], &[hook]);
    let mentions =
        || project.server.requests().iter().filter(|r| r.to_string().contains("zebras")).count();
    assert_has(&project.chat(&["-y"], &["One", "Two", "/compact"]), "A hook blocked the summary");
    assert_eq!((project.server.requests().len(), mentions()), (3, 0));
    project.chat(&["-c"], &["!touch ready", "/compact"]);
    assert_eq!(mentions(), 1);
}

#[test]
fn a_projects_hooks_need_trust_and_add_to_the_users() {
    let project = hooked([], &[("prompt", "echo user >> log", "")]).file(
        ".agents/config.toml",
        "[[hooks]]\nevent = 'prompt'\ncommand = 'echo project >> log'",
    );
    project.results();
    project.run(&["-p", "Go", "--trust"]);
    assert_eq!(project.read("log"), "user\nuser\nproject\n");
}
