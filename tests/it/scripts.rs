//! The ways in which a script gives a task, and finds its sessions again.

use std::process::Stdio;

use crate::support::{Finished, Project, assert_has};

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
    ];
    for (script, sent) in scripts {
        shell(&project, script);
        assert_eq!(project.server.sent("user"), [sent]);
    }
    assert_eq!(project.run(&["-p", "--jsno", "hi"]).status, 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_slow_pipeline_is_waited_for() {
    let project = Project::new([]);
    shell(&project, "(sleep 3; echo FAILED) | agent -p Explain");
    assert_eq!(project.server.sent("user"), ["Explain\n\nFAILED"]);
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
