//! Real commands in the real sandbox. Each test aims only at files and listeners of its own.
#![cfg(target_os = "linux")]

use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Project, Reply, assert_has};

/// A folder that is neither the project nor a temp folder. Commands reach it as `$OUT`, which the
/// policy cannot see through, so only the sandbox stands in the way.
fn outside() -> Option<TempDir> {
    let probe = Project::new([]).run(&["-p", "/mode auto"]);
    if probe.stderr.contains("no sandbox") {
        let has_landlock = std::fs::read_to_string("/sys/kernel/security/lsm")
            .map_or(true, |modules| modules.contains("landlock"));
        let must_run = has_landlock && std::env::var_os("CI").is_some();
        assert!(!must_run, "the sandbox tests cannot run: {}", probe.stderr);
        eprintln!("skipped: this system has no sandbox");
        return None;
    }
    // The sandbox lets commands write in temp folders, and the build may be in one.
    let build = std::path::PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let is_temporary = ["/tmp", "/var/tmp"].iter().any(|temp| build.starts_with(temp));
    Some(TempDir::new_in(if is_temporary { std::env::home_dir().unwrap() } else { build }).unwrap())
}

fn project(out: &TempDir, scripts: &[&str]) -> Project {
    Project::new(scripts.iter().map(|script| Reply::bash(script)))
        .env("OUT", out.path().to_str().unwrap())
}

fn results(project: &Project, mode: &str) -> Vec<String> {
    project.run(&["-p", "Go", "--mode", mode]);
    project.server.sent("tool")
}

fn has(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
}

#[test]
fn auto_writes_in_the_project_and_nowhere_else() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["echo a > in && rm $(mktemp)", "echo a > $OUT/f"]);
    let finished = project.run(&["-p", "Go", "--mode", "auto"]);
    let results = project.server.sent("tool");
    assert_eq!((results[0].as_str(), project.read("in").as_str()), ("[exit code 0]", "a\n"));
    assert_has(&results[1], "The sandbox may have stopped this");
    assert!(!out.path().join("f").exists());
    assert_eq!(finished.status, 1);
    assert_has(&finished.stderr, "--mode full");

    project.server.add([Reply::bash("echo a > $OUT/f")]);
    let project = project.env("AGENT_SANDBOX_WRITABLE", out.path().to_str().unwrap());
    assert_eq!(self::results(&project, "auto"), ["[exit code 0]"]);
}

#[test]
fn a_stopped_command_can_be_approved_to_run_outside() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["echo a >> $OUT/f"; 2]);
    let output = project.chat(&["--mode", "auto"], &["Go", "a"]);
    assert_eq!(output.matches("would run again outside").count(), 1, "{output}");
    assert_eq!(std::fs::read_to_string(out.path().join("f")).unwrap(), "a\na\n");
}

#[test]
fn there_is_no_network() {
    let Some(out) = outside() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    for (mode, connects) in [("auto", false), ("full", true)] {
        let project = project(&out, &["to=/dev/tcp/127.0.0.1/$PORT; echo hi > $to"]);
        let result = results(&project.env("PORT", &port), mode).remove(0);
        assert_eq!(listener.accept().is_ok(), connects, "{mode}: {result}");
    }
}

#[test]
fn keys_cannot_be_read() {
    let Some(out) = outside() else { return };
    for name in [".ssh/id", "notes/a"] {
        std::fs::create_dir(out.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(out.path().join(name), format!("text of {name}")).unwrap();
    }
    let project = project(&out, &["cat $OUT/.ssh/id $OUT/notes/a"]);
    let result = results(&project.env("HOME", out.path().to_str().unwrap()), "auto").remove(0);
    assert!(result.contains("text of notes") && !result.contains("text of .ssh"), "{result}");
}

#[test]
fn a_mistake_in_the_read_only_list_costs_nothing() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["touch f"]).env("AGENT_BASH_READONLY_PREFIXES", "touch");
    assert_has(&results(&project, "plan")[0], "read-only sandbox");
    assert!(!project.path("f").exists());
}

#[test]
fn hooks_and_settings_are_out_of_reach_or_their_change_is_told() {
    let Some(out) = outside() else { return };
    let scripts = ["g=.git; echo x > $g/hooks/pre-commit", "a=.agents; mkdir $a"];
    let project = project(&out, &scripts).file(".git/hooks/sample", "");
    let stderr = project.run(&["-p", "Go", "--mode", "auto"]).stderr;
    let written = project.path(".git/hooks/pre-commit").exists();
    assert_eq!(stderr.contains(".git/hooks changed"), written, "{stderr}");
    assert_has(&stderr, ".agents changed");
}

#[test]
fn everyday_tools_work_inside() {
    let Some(out) = outside() else { return };
    let git = "git init -q r && cd r && echo a > f && git add f && echo b > f && git diff";
    let python = "python3 -c 'import tempfile; tempfile.TemporaryFile(); print(6 * 7)'";
    let cargo = concat!(env!("CARGO"), " test --offline");
    let project = project(&out, &[cargo, git, python])
        .env("RUSTC", std::path::Path::new(env!("CARGO")).with_file_name("rustc").to_str().unwrap())
        .file("Cargo.toml", "[package]\nname = 'p'\nedition = '2021'\n[lib]\ndoctest = false")
        .file("src/lib.rs", "#[test] fn sums() { assert_eq!(1 + 1, 2); }");
    let results = results(&project, "auto");
    assert_has(&results[0], "1 passed");
    for (program, result, expected) in [("git", 1, "+b"), ("python3", 2, "42")] {
        if has(program) {
            assert_has(&results[result], expected);
        }
    }
}
