//! The ways in which a script gives a task, and finds its sessions again.

use std::process::Stdio;

use crate::support::{Finished, Project, Reply, assert_has};

fn shell(project: &Project, script: &str) -> String {
    let program = project.command(&[]).get_program().to_str().unwrap().to_owned();
    project.sh(&script.replace("agent", &format!("'{program}'")))
}

#[test]
fn the_prompt_may_follow_flags_start_with_a_hyphen_or_come_from_a_pipe() {
    let project = Project::new([]);
    let scripts = [
        ("agent -p --json hi there", "hi there"),
        ("agent -p --json usage", "usage"),
        ("echo hi | agent -p", "hi"),
        ("echo more | agent -yp --json hi", "hi\n\nmore"),
        ("agent -p '--json is broken'", "--json is broken"),
        ("agent -p '--force=true is broken'", "--force=true is broken"),
        ("agent -py hi", "hi"),
        ("agent -p --force", "--force"),
        ("agent --print=--json", "--json"),
    ];
    for (script, sent) in scripts {
        shell(&project, script);
        assert_eq!(project.server.sent("user"), [sent]);
    }
}

#[test]
fn a_flag_after_p_is_never_sent_to_the_model() {
    let project = Project::new([]);
    assert_has(&project.run(&["-p", "--jsno", "hi"]).stderr, "already has the prompt `--jsno`");
    assert_has(&project.run(&["-p", "--help"]).stdout, "Usage:");
    assert_eq!(project.server.requests().len(), 0);
}

#[test]
fn json_is_taken_wherever_sessions_are_listed_and_refused_where_it_means_nothing() {
    let project = Project::new([]);
    for args in [
        &["sessions", "--json"][..],
        &["--list-sessions", "--json"],
        &["--json", "sessions", "list"],
    ] {
        assert_eq!(project.run(args).stdout, "[]\n");
    }
    for args in [["models", "--json"], ["--json", "hi"]] {
        assert_has(&project.run(&args).stderr, "--json works only with -p");
    }
}

#[test]
fn a_failure_inside_a_pipeline_is_reported_on_stderr() {
    let project = Project::new([Reply::bash("(exit 3) | cat")]);
    assert_has(&project.run(&["-yp", "Go"]).stderr, "cat: exit 3 inside the pipeline");
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_pipeline_is_waited_for() {
    let project = Project::new([]);
    shell(&project, r#"printf '#!/bin/sh\n"%s" -p Explain\nexit' agent > ask; chmod +x ask"#);
    for script in [
        "(sleep 3; echo FAILED) | agent -p Explain",
        "(sleep 3; echo FAILED >&2) 2>&1 >/dev/null | ./ask",
    ] {
        shell(&project, script);
        assert_eq!(project.server.sent("user"), ["Explain\n\nFAILED"]);
    }
}

#[test]
fn an_input_that_is_only_left_open_is_ignored_with_a_hint() {
    let project = Project::new([]);
    let mut child = project.command(&["-p", "Alone"]).stdin(Stdio::piped()).spawn().unwrap();
    let _held_open = child.stdin.take();
    assert_has(&Finished::from(child.wait_with_output().unwrap()).stderr, "--stdin");
}

#[test]
fn a_mistyped_flag_never_suggests_the_dangerous_one() {
    let project = Project::new([]);
    for args in [&["--allow-all"][..], &["--alow-danger"], &["rpc", "--allow-danger"]] {
        let finished = project.run(args);
        assert!(finished.status == 2 && !finished.stderr.contains("dangerous"), "{finished:?}");
    }
    assert_has(&project.run(&["--jsno"]).stderr, "--json");
}

#[test]
fn headless_runs_are_listed_and_continued_but_stay_out_of_the_picker() {
    let project = Project::new([]);
    project.chat(&[], &["Typed"]);
    project.run(&["-p", "Scripted"]);
    let listed = project.run(&["sessions", "list", "--json"]).json();
    assert_eq!((&listed[0]["name"], &listed[0]["headless"]), (&"Scripted".into(), &true.into()));
    let picker = project.chat(&[], &["/sessions"]);
    assert!(picker.contains("Typed") && !picker.contains("Scripted"), "{picker}");
    shell(&project, r#"echo '{"type": "prompt", "id": 1, "text": "Again"}' | agent rpc -c"#);
    assert_eq!(project.server.sent("user"), ["Scripted", "Again"]);
}
