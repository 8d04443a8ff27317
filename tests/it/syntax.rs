//! Feedback on a call that makes a file stop parsing.

use std::process::Command;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

#[track_caller]
fn breaks_once(name: &str, good: &str, bad: &str) {
    let script =
        [write(name, &format!("{good}\n")), write(name, bad), write(name, &format!("{bad}\n"))];
    let project = Project::new(script).file(name, good);
    // A toolchain manager needs to find its own files.
    let home = std::env::var("HOME").unwrap();
    let results = project.env("HOME", &home).results();
    assert_has(&results[1], &format!("{name} no longer parses. Line "));
    assert_has(&results[1], bad.lines().last().unwrap());
    assert!(!results[0].contains("parse") && !results[2].contains("parse"), "{results:?}");
}

#[test]
fn json_toml_and_shell_are_always_checked() {
    breaks_once("a.json", "{\"a\": 1}", "{\"a\": 1,}");
    breaks_once("a.toml", "a = 1", "a = 1\na = 2");
    breaks_once("run", "#!/usr/bin/env bash\n(true)", "#!/usr/bin/env bash\n(true");
    breaks_once("a.sh", "if true; then :; fi", "if true; then :;");
}

#[test]
fn other_languages_are_checked_by_their_own_tools() {
    let status = Project::new([]).run(&["-p", "Hi", "--mode", "auto"]);
    let has_sandbox = !status.stderr.contains("Commands will still ask");
    for (program, name, good, bad) in [
        ("python3", "a.py", "def f():\n    return 1", "def f():\nreturn 1"),
        ("node", "a.js", "import a from 'a';", "let a = (1;"),
        ("rustfmt", "a.rs", "mod missing;\nfn  f() {}", "fn f() { let }"),
        ("gofmt", "a.go", "package a", "package a\nfunc {"),
    ] {
        if has_sandbox && Command::new(program).arg("--help").output().is_ok() {
            breaks_once(name, good, bad);
        }
    }
}

#[test]
fn a_command_is_checked_too_unless_that_is_off() {
    let breaking =
        || Project::new([Reply::bash("echo x >> a.json")]).file("a.json", "\u{feff}{}\r\n");
    assert_has(&breaking().results()[0], "Line 2: trailing characters");
    assert_eq!(breaking().env("AGENT_SYNTAX_CHECK", "false").results(), ["[exit code 0]"]);
}

#[test]
fn json_with_comments_raises_no_alarm() {
    let script = ["tsconfig.json", "old.json", "new.json"].map(|name| write(name, "// b\n{}"));
    let project = Project::new(script).file("tsconfig.json", "{}").file("old.json", "// a\n{}");
    assert!(!project.results().concat().contains("parse"));
}

#[test]
fn an_emptied_json_file_is_broken_and_a_rare_shell_form_is_not() {
    let write =
        Reply::call("write", json!({"path": "a.sh", "content": "m=08; echo $((10#$m + 1))"}));
    let results = Project::new([Reply::bash("sed s/1/2/ p.json > p.json"), write])
        .file("p.json", "[1]")
        .results();
    assert_has(&results[0], "p.json no longer parses");
    assert!(crate::sandbox::outside().is_none() || !results[1].contains("parse"), "{}", results[1]);
}
