//! A computer in a bad state gets a clear message, and never a panic.

use std::process::Command;

use crate::support::{Finished, Project, assert_has};

/// Runs `script` in a shell, with the program as `$0`.
fn in_shell(project: &Project, script: &str) -> Finished {
    let agent = project.command(&[]);
    let environment = agent.get_envs().filter_map(|(name, value)| Some((name, value?)));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).arg(agent.get_program()).current_dir(project.path(""));
    let finished: Finished = shell.env_clear().envs(environment).output().unwrap().into();
    assert!(!finished.stderr.contains("panicked"), "{finished:?}");
    finished
}

#[test]
fn without_a_usable_home_the_task_is_still_done() {
    let project = Project::new([]).file("file", "");
    let finished = in_shell(&project, r#"AGENT_HOME="$PWD/file/home" "$0" -p Hi"#);
    assert_eq!((finished.status, finished.stdout.as_str()), (0, "Done.\n"));
    assert_has(&finished.stderr, "file/home");
    assert_eq!(in_shell(&project, r#"unset HOME; "$0" -p Hi"#).stdout, "Done.\n");
}

#[test]
fn a_deleted_working_folder_is_named() {
    let finished = in_shell(&Project::new([]), r#"mkdir gone; cd gone; rmdir ../gone; "$0" -p Hi"#);
    assert_eq!(finished.status, 2);
    assert_has(&finished.stderr, "the working folder is gone");
}

#[test]
fn a_closed_stdout_is_a_normal_end() {
    let project = Project::new([]);
    for arguments in [&["-p", "Hi"][..], &["-p", "Hi", "--stream-json"], &["man"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let finished: Finished = project.command(arguments).stdout(writer).output().unwrap().into();
        assert_eq!(finished.status, 0, "{finished:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_that_a_full_disk_refuses_is_a_failure() {
    let finished = in_shell(&Project::new([]), r#""$0" -p Hi > /dev/full"#);
    assert_eq!(finished.status, 1);
    assert_has(&finished.stderr, "cannot write to stdout: No space left");
}
