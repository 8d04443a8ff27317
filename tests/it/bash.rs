//! Commands that fail, flood, hang or linger.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Project, Reply, assert_has, is_running, wait_until};

#[test]
fn output_is_merged_and_ends_with_the_exit_code() {
    let results = Project::new([Reply::bash("echo out; echo err >&2; cat; exit 3")]).results();
    assert_eq!(results, ["out\nerr\n[exit code 3]"]);
}

#[test]
fn the_model_is_told_of_a_failure_in_any_pipeline_and_the_script_runs_as_written() {
    let note = "[A command failed inside a pipeline. Exit codes: 7 | 0]\n";
    for (script, printed, told) in [
        ("(exit 7) | cat", "", note),
        ("(exit 7) | cat; echo ok", "ok\n", note),
        ("(cd / && (exit 7) | cat) > /dev/null", "", note),
        ("set -eu; exec > /dev/null; for n in 1 2; do (exit 7) | cat; done", "", note),
        ("(exit 7) | cat; echo $? ${PIPESTATUS[*]}; : a; echo $_", "0 7 0\na\n", note),
        ("yes | head -1; echo $(false | wc -l)", "y\n0\n", ""),
    ] {
        let results = Project::new([Reply::bash(script)]).results();
        assert_eq!(results, [format!("{printed}{told}[exit code 0]")], "{script}");
    }
}

#[test]
fn a_flood_keeps_its_head_and_tail() {
    let result = Project::new([Reply::bash("seq 500000")]).results().remove(0);
    assert!(result.len() <= 30_000 && result.starts_with("1\n2\n"));
    assert!(result.ends_with("499999\n500000\n[exit code 0]"));
}

#[test]
fn the_key_is_hidden_from_commands_unless_kept() {
    let project = || Project::new([Reply::bash("echo [${AGENT_API_KEY:+set}]")]);
    assert_has(&project().env("AGENT_API_KEY", "secret").results()[0], "[]");
    let kept = project().env("AGENT_API_KEY", "secret").env("AGENT_BASH_KEEP_ENV", "AGENT_API_KEY");
    assert_has(&kept.results()[0], "[set]");
}

#[test]
fn nothing_outlives_a_timeout_or_the_agent() {
    let project = Project::new([
        Reply::call("bash", json!({"command": "sleep 600 & echo $! > a; wait", "timeout": 1})),
        Reply::bash("sleep 600 & echo $! > b"),
    ]);
    assert_has(&project.results()[0], "killed after 1s");
    wait_until("both have ended", || !["a", "b"].iter().any(|f| is_running(&project.read(f))));
}

#[test]
fn an_interrupt_ends_the_command_and_answers_every_call() {
    let project = Project::new([Reply::calls([
        ("bash", json!({"command": "echo begun; sleep 600 & echo $! > p; mv p pid; wait"})),
        ("bash", json!({"command": "touch never"})),
    ])]);
    let mut agent = project.command(&["-p", "Go", "-y"]).spawn().unwrap();
    wait_until("it runs", || project.path("pid").exists());
    kill_process(Pid::from_child(&agent), Signal::INT).unwrap();
    assert_eq!(agent.wait().unwrap().code(), Some(130));
    wait_until("it has ended", || !is_running(&project.read("pid")));

    project.run(&["-p", "Go on", "-c"]);
    let expected = ["begun\n[stopped by the user]", "Not run: the user stopped the task."];
    assert_eq!(project.server.sent("tool"), expected);
}

/// Each starts a process that leaves the command's group, and notes its id in the file `pid`.
#[cfg(target_os = "linux")]
const ESCAPES: [&str; 4] = [
    "timeout 600 sh -c 'echo $$ > p; mv p pid; exec sleep 600' | tail",
    "setsid sh -c 'echo $$ > p; mv p pid; exec sleep 600' & sleep 600",
    "set -m; sleep 600 & echo $! > p; mv p pid; wait",
    "(setsid sh -c 'echo $$ > p; mv p pid; exec sleep 600' &); sleep 600",
];

#[test]
#[cfg(target_os = "linux")]
fn a_cancel_ends_every_descendant() {
    for (script, mode) in ESCAPES.iter().flat_map(|script| [(script, "auto"), (script, "full")]) {
        let project = Project::new([Reply::bash(script)]);
        let mut screen = project.screen(&["--mode", mode, "Go"]);
        wait_until("it runs", || {
            project.path("pid").exists() || screen.text().contains("no sandbox")
        });
        screen.press("\x03");
        let pid = std::fs::read_to_string(project.path("pid")).unwrap_or_default();
        wait_until(script, || !is_running(&pid));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_timeout_ends_every_descendant_and_our_exit_every_sandboxed_one() {
    let project = Project::new([Reply::call("bash", json!({"command": ESCAPES[3], "timeout": 2}))]);
    let mut dialogue = project.line_mode(&["-y", "Go"]);
    dialogue.expect("Done.");
    wait_until("it has ended", || !is_running(&project.read("pid")));

    if crate::sandbox::outside().is_some() {
        let stray =
            ESCAPES[3].replace("&); sleep 600", "&); until [ -e pid ]; do sleep 0.01; done");
        let project = Project::new([Reply::bash(&stray)]);
        project.run(&["-p", "Go", "--mode", "auto"]);
        wait_until("it has ended", || !is_running(&project.read("pid")));
    }
}

#[test]
fn the_model_is_told_the_default_timeout_and_that_cd_does_not_last() {
    let project = Project::new([]).env("AGENT_BASH_TIMEOUT_DEFAULT", "45");
    project.results();
    let bash = project.server.requests()[0]["tools"][0].to_string();
    assert_has(&bash, "Seconds; default 45\"");
    assert_has(&bash, "Variables and cd do not last");
}
