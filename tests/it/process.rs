//! The program as a process: its signals and its debug log.

use std::io::Read;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, Reply, assert_has, wait_until};

#[test]
fn a_signal_ends_the_program_although_nobody_reads_its_output() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let project = Project::new([Reply::text(&"a long answer\n".repeat(20_000))]);
        let mut agent = project.command(&["-p", "Talk"]).spawn().unwrap();
        agent.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        kill_process(Pid::from_child(&agent), signal).unwrap();
        wait_until("the program ends", || agent.try_wait().unwrap().is_some());
        assert_eq!(agent.wait().unwrap().code(), Some(status));
    }
}

#[test]
fn the_debug_log_explains_decisions_and_holds_no_key() {
    let key = "sk-0123456789abcdef0123";
    let project = Project::new([Reply::bash(&format!("touch {key}"))])
        .env("AGENT_API_KEY", key)
        .env("AGENT_LOG", "debug");
    project.run(&["-p", "Go"]);
    let log = project.read("../.agent/debug.log");
    assert_has(&log, project.server.origin().trim_start_matches("http://"));
    assert_has(&log, "is not known to be read-only");
    assert!(!log.contains(key), "{log}");
    assert_has(&project.env("AGENT_LOG", "loud").run(&["-p", "Go"]).stderr, "AGENT_LOG must be");
}

#[test]
fn an_exit_status_arrives_although_the_caller_ignored_sigchld() {
    let project = Project::new([Reply::bash("exit 3")]);
    let mut command = project.command(&["-p", "Go", "--mode", "full"]);
    // SAFETY: it is one system call.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            Ok(())
        })
    };
    command.output().unwrap();
    assert_eq!(project.server.sent("tool"), ["[exit code 3]"]);
}
