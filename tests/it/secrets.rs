//! Nothing that is denied, secret or outside the project reaches the model without leave.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

const MARK: &str = "hunter-two";
const DENY: &str = "[tools]\ndeny = ['read(private/**)']";

#[track_caller]
fn assert_unseen(project: &Project) {
    let sent = project.server.requests().pop().unwrap().to_string();
    let around = sent.find(MARK).map(|at| sent.get(at.saturating_sub(400)..at + 100));
    assert_eq!(around, None);
}

#[test]
fn no_built_in_tool_shows_a_guarded_file() {
    let text = format!("FIRST=one\nTOKEN={MARK}\nLAST=three\n");
    let cell =
        json!({"cell_type": "code", "id": MARK, "source": text, "metadata": {}, "outputs": []});
    let notebook = json!({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [cell]});
    let offered = Project::new([]);
    offered.run(&["-p", "Go"]);
    let tools = offered.server.requests()[0]["tools"].as_array().unwrap().clone();
    let names: Vec<_> =
        tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect();
    assert!(names.contains(&"edit") && names.contains(&"notebook_edit"));
    for (content, mode) in [(&text, "plan"), (&text, "auto"), (&notebook.to_string(), "ask")] {
        for path in ["private/a.ipynb", ".env", "../far.ipynb"] {
            let arguments = json!({
                "path": path, "pattern": "TOKEN", "content": "x", "command": format!("cat {path}"),
                "old_text": "FIRST=one\nTOKEN=guess\nOTHER=x", "new_text": "y", "cell": "9", "source": "y",
            });
            let calls = names.iter().map(|name| (*name, arguments.clone()));
            let project = Project::new([Reply::calls(calls)])
                .file(path, content)
                .file("../.agent/config.toml", DENY);
            project.run(&["-p", "Go", "--mode", mode]);
            assert_eq!(project.server.sent("tool").len(), names.len());
            assert_unseen(&project);
        }
    }
}

/// A repository with a secret, a link to one, and a denied file that is tracked and changed.
fn repository(scripts: &[&str]) -> Project {
    let secret = format!("TOKEN={MARK}\n");
    let project = Project::new(scripts.iter().map(|script| Reply::bash(script)))
        .file("../.agent/config.toml", DENY)
        .file(".gitignore", ".env\nenvs\n")
        .file("app.py", "TOKEN = load()\n")
        .file("a/b/c/d/e/f/.env", &secret)
        .file("envs/dev", &secret)
        .file("private/a.txt", &secret)
        .git();
    symlink("../envs/dev", project.path("a/.env")).unwrap();
    project.sh("echo more >> private/a.txt; echo more >> app.py; mkdir empty");
    project
}

#[test]
fn a_search_finds_the_code_and_not_the_secrets() {
    let searches =
        ["grep -rn TOKEN .", "git grep TOKEN", "git grep --no-index TOKEN", "git diff app.py"];
    for mode in ["plan", "auto"] {
        let project = repository(&searches);
        project.run(&["-p", "Go", "--mode", mode]);
        assert_unseen(&project);
        if crate::sandbox::outside().is_some() {
            for found in project.server.sent("tool").iter() {
                assert_has(found, "load()");
            }
        }
    }
}

#[test]
fn no_other_way_in_shows_them() {
    let scripts = [
        "diff -rN empty a",
        "git diff --no-index empty a/b",
        "git -C a/b/c/d/e/f diff --no-index /dev/null .env",
        "git diff",
        "git show",
        "git log -p --oneline",
        "git grep --cached TOKEN",
        "git grep TOKEN HEAD",
        "git show HEAD:private/a.txt",
        "cd a && git show HEAD:private/a.txt",
        "git log -1 -c",
        "git log --binary",
        "git format-patch -1 --root --stdout",
        "cd envs && grep -r TOKEN ../a",
        "find . -type f -exec cat {} +",
        "find . -type f | xargs grep TOKEN",
        "for f in private/*; do cat $f; done",
    ];
    for mode in ["plan", "auto"] {
        let project = repository(&scripts);
        project.run(&["-p", "Go", "--mode", mode]);
        assert_eq!(project.server.sent("tool").len(), scripts.len());
        assert_unseen(&project);
    }
}

#[test]
fn instructions_obey_the_read_rules() {
    let project = Project::new([Reply::call("read", json!({"path": "sub/a"}))])
        .file("../.agent/config.toml", DENY)
        .file(".env", MARK)
        .file("private/a.md", MARK)
        .file("sub/a", "");
    project.sh(
        "mkdir -p skills .agents/commands; ln -s .env AGENTS.md; ln -s ../.env skills/style.md; \
         ln -s ../private/a.md sub/AGENTS.md; ln -s ../../.env .agents/commands/go.md; \
         ln -s ../.env .agents/instructions.txt",
    );
    let stderr = project.run(&["-p", "Go", "-y"]).stderr;
    assert_has(&stderr, "Skipped AGENTS.md: it reads .env, which may hold secrets.");
    assert_has(&stderr, "Skipped .agents/commands/go.md");
    assert_has(&stderr, "Skipped sub/AGENTS.md: the rule `read(private/**)` denies reading it.");
    assert_unseen(&project);
}

#[test]
fn a_path_in_a_folded_paste_is_asked_about() {
    let project = Project::new([]).file("../far", MARK).file("../near", "NEAR");
    let mut screen = project.screen(&[]);
    screen.expect("agent");
    screen.press("Compare @~/near with ");
    screen.press(&format!("\x1b[200~{}see @~/far.\x1b[201~\r", "a line\r".repeat(20)));
    screen.expect("it reads ~/far, outside the project");
    assert!(project.server.requests().is_empty());
}

#[test]
fn spilled_output_holds_no_key() {
    let key = "gsk_0123456789abcdefghij";
    let project =
        Project::new([Reply::bash("printenv GROQ_API_KEY; seq 50000")]).env("GROQ_API_KEY", key);
    assert_has(&project.results()[0], "[hidden: GROQ_API_KEY]\n1\n");
    assert_has(&project.sh("cat ../.agent/projects/*/spill/*"), "[hidden: GROQ_API_KEY]");
    assert_eq!(project.sh(&format!("grep -rl {key} ../.agent || true")), "");
}
