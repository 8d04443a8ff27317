//! Nothing that is denied, secret or outside the project reaches the model without leave.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Project, Reply, Server, assert_has};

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

#[test]
fn a_secret_from_any_source_is_in_no_request_and_no_stored_file() {
    let secret = |source: &str| format!("PLANTED{source}0a1B2c3D4e5F6g7H8i9J");
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        secret("pem").repeat(2)
    );
    let print = "env; cat .env deep/er/secrets.yaml notes ~/.npmrc ~/.aws/credentials \
                 ~/.codex/auth.json; git remote -v";
    let project = Project::new([
        Reply::bash(print),
        Reply::bash(&format!("{print}; seq 50000")),
        Reply::call("read", json!({"path": "notes"})),
        Reply::call("edit", json!({"path": "notes", "old_text": "first", "new_text": "1st"})),
    ])
    .env("DEPLOY_TOKEN", &secret("variable"))
    .env("DATABASE_URL", &format!("postgres://me:{}@db.test/app", secret("url")))
    .file(".env", format!("PORT=3000\nSTRIPE={}\n", secret("dotenv")))
    .file("deep/er/secrets.yaml", format!("db_password: {}\n", secret("yaml")))
    .file("notes", format!("first\nghp_{}\n{key}", secret("prefix")))
    .file("AGENTS.md", format!("Deploy with {}.\n", secret("variable")))
    .file("../.npmrc", format!("//packages.test/:_authToken={}\n", secret("npm")))
    .file("../.aws/credentials", format!("[default]\naws_secret_access_key = {}\n", secret("aws")))
    .file("../.codex/auth.json", json!({"tokens": {"refresh_token": secret("agent")}}).to_string())
    .git();
    project.sh(&format!("git remote add origin https://me:{}@git.test/a", secret("remote")));
    let prompt = format!("Why is {} refused?", secret("dotenv"));
    project.chat(&["-y", "--trace", "../.agent/trace"], &[&prompt, "/export ../.agent/a.html"]);
    let sent = json!(project.server.requests()).to_string();
    for shown in
        ["PORT=3000", "[hidden: DEPLOY_TOKEN]", "[hidden: db_password]", "[hidden: private key]"]
    {
        assert_has(&sent, shown);
    }
    assert!(!sent.contains("PLANTED"), "{sent}");
    assert_has(&project.read("notes"), "1st\nghp_PLANTED");
    assert!(project.path("../.agent/a.html").exists());
    // A checkpoint is a copy of the project's own file, which undo must put back whole.
    assert_eq!(project.sh("grep -rl PLANTED ../.agent --exclude-dir=checkpoints || true"), "");
}

#[test]
fn a_mask_is_never_written_over_its_value() {
    let text = "URL=db://me:s3cret-word@old.test\n";
    let shown = "URL=db://me:[hidden: URL password]@";
    let project = Project::new([
        Reply::call("edit", json!({"path": "a", "old_text": format!("{shown}old"), "new_text": format!("{shown}new")})),
        Reply::bash(&format!("echo '{shown}' > a")),
        Reply::call("write", json!({"path": "b", "content": shown})),
    ])
    .file("a", text);
    let results = project.results();
    assert_eq!(project.read("a"), text.replace("old", "new"));
    assert!(
        results[1..].iter().all(|result| result.contains("only stands for a secret")),
        "{results:?}"
    );
}

#[test]
fn a_file_that_the_user_approved_is_shown_as_it_is() {
    let project = Project::new([Reply::call("read", json!({"path": ".env"}))])
        .file(".env", "APP_TOKEN=a1b2c3d4e5f6\n");
    project.chat(&[], &["Go", "y"]);
    assert_has(&project.server.sent("tool")[0], "APP_TOKEN=a1b2c3d4e5f6");
}

#[test]
fn a_token_is_not_added_to_the_projects_servers() {
    let project = Project::new([]);
    let add =
        |rest: &[&str]| project.run(&[&["mcp", "add", "--project", "s"], rest].concat()).status;
    assert_eq!(add(&["https://a.test", "--header", "Authorization: Bearer a1b2c3d4"]), 2);
    assert_eq!(add(&["https://a.test/?api_key=a1b2c3d4"]), 2);
    assert_eq!(add(&["--env", "DB_PASSWORD=word", "--", "serve"]), 2);
    assert_eq!(add(&["--", "serve", "--token", "a1b2c3d4"]), 2);
    assert!(!project.path(".agents/mcp.json").exists());
    assert_eq!(add(&["https://a.test", "--header", "Authorization: Bearer ${TOKEN}"]), 0);
}

/// A project in which nothing names an endpoint, and a hosted provider has a key.
fn beside_a_hosted_key() -> Project {
    let project = Project::new([]);
    let settings = format!("[providers.groq]\nbase_url = '{}'", project.server.url());
    let project = project.file("../.agent/config.toml", settings).env("GROQ_API_KEY", "gsk_1");
    project.env("AGENT_BASE_URL", "").env("AGENT_MODEL", "")
}

#[test]
fn a_resumed_conversation_keeps_its_endpoint_unless_another_is_named() {
    let project = beside_a_hosted_key();
    let local = Server::start([]);
    assert_eq!(project.run(&["-p", "One", "--base-url", &local.url(), "-m", "coder"]).status, 0);
    assert_eq!(project.run(&["-c", "-p", "Two"]).status, 0);
    assert_eq!((local.requests().len(), project.server.requests().len()), (2, 0));
    assert!(!format!("{:?}", local.received()).contains("gsk_1"));
    assert_eq!(project.run(&["-c", "-p", "Three", "-m", "groq/big"]).status, 0);
    assert_eq!(project.server.requests().len(), 1);
}

#[test]
fn an_untrusted_projects_local_server_is_not_replaced_by_a_hosted_one() {
    let project =
        beside_a_hosted_key().file(".agents/config.toml", "base_url = 'http://localhost:9/v1'");
    let finished = project.run(&["-p", "Go"]);
    assert_eq!((finished.status, project.server.requests().len()), (2, 0));
    assert_has(&finished.stderr, "agent trust");
}

#[test]
fn a_token_in_a_servers_arguments_is_not_added_to_the_project() {
    let project = Project::new([]);
    for (option, value, status) in [
        ("--header", "Authorization: Bearer a1b2c3d4e5", 2),
        ("-e", "API_TOKEN=a1b2c3d4e5", 2),
        ("-e", "API_TOKEN=${API_TOKEN}", 0),
    ] {
        let added = project.run(&["mcp", "add", "s", "--project", "--", "run", option, value]);
        assert_eq!(added.status, status, "{value}");
    }
}

#[test]
fn a_deny_rule_that_could_never_match_stops_the_start() {
    let project = Project::new([]);
    for rule in [r#"read("docs")"#, "read(docs), read(src)", "read($PWD/docs)", "docs/**"] {
        let finished = project.run(&["-p", "Go", "--deny", rule]);
        assert_eq!(finished.status, 2, "{rule}");
        assert_has(&finished.stderr, "cannot be used");
    }
}

#[test]
fn broken_rules_of_claude_codes_stop_the_start_only_if_they_are_the_users() {
    for deny in [json!(["Read(docs"]), json!("Read(docs)")] {
        let settings = json!({"permissions": {"deny": deny}}).to_string();
        for (file, status) in [("../.claude/settings.json", 2), (".claude/settings.json", 0)] {
            let finished = Project::new([]).file(file, &settings).run(&["-p", "Go"]);
            assert_eq!(finished.status, status, "{}", finished.stderr);
            assert_has(&finished.stderr, ".claude/settings.json");
        }
    }
}
