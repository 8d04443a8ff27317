//! What released versions accepted and stored keeps working. `tests/fixtures/v1` was written by
//! 0.1.0 and `tests/fixtures/0.2.0` by that version, with the home folder and the servers replaced
//! by placeholders. Never regenerate them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Project, Reply, assert_has};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn install(project: &Project, from: &str, to: &Path) {
    let from = fixture(from);
    let walk = ignore::WalkBuilder::new(&from).standard_filters(false).build();
    for file in walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()) {
        let copy = to.join(file.strip_prefix(&from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        let Ok(text) = fs::read_to_string(&file) else {
            fs::copy(&file, copy).unwrap();
            continue;
        };
        let text = text
            .replace("{{HOME}}", project.home().to_str().unwrap())
            .replace("{{URL}}", &project.server.url())
            .replace("{{ORIGIN}}", &project.server.origin());
        fs::write(copy, text).unwrap();
    }
}

fn with_data_of(version: &str, project: Project) -> Project {
    let settings = fs::read(fixture(&format!("{version}/project-config.toml"))).unwrap();
    let project = project.file("notes.txt", "second\n").file(".agents/config.toml", settings);
    install(&project, &format!("{version}/home"), &project.agent_home());
    let key = blake3::hash(project.home().join("project").as_os_str().as_encoded_bytes());
    let data = format!("projects/project-{:.12}", key.to_hex().as_str());
    install(&project, &format!("{version}/project-data"), &project.agent_home().join(data));
    project
}

/// A project with one session: an edit, a compaction, a removal by the shell, and an undone write.
fn stored_project(script: impl IntoIterator<Item = Reply>) -> Project {
    with_data_of("v1", Project::new(script))
}

/// The same in 0.2.0, with a task that took two attempts and an edit that was reverted.
fn project_of_0_2(script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script).file("answer.txt", "right\n").file("list.txt", "a\n");
    with_data_of("0.2.0", project)
}

#[test]
fn a_session_of_0_2_resumes_without_what_was_taken_back() {
    let project = project_of_0_2([]);
    assert_eq!(project.run(&["-c", "-p", "Go on"]).status, 0);
    let sent = project.server.requests()[0].to_string();
    for kept in ["SUMMARY-OF-THE-START", "An earlier attempt", "rejected and reverted"] {
        assert_has(&sent, kept);
    }
    assert!(!sent.contains("Write a draft") && !sent.contains("wrong"), "{sent}");
}

#[test]
fn checkpoints_of_0_2_redo_and_undo() {
    let project = project_of_0_2([]);
    let command = |line| assert_eq!(project.run(&["-c", "-p", line]).status, 0, "{line}");
    command("/redo");
    assert_eq!(project.read("draft.txt"), "undone\n");
    command("/undo 2");
    assert_eq!(project.read("list.txt"), "REJECTED\n");
    command("/undo 5");
    let files = ["list.txt", "answer.txt", "old.txt", "notes.txt"].map(|name| project.read(name));
    assert_eq!(files, ["a\n", "old\n", "kept by the checkpoint\n", "first\n"]);
    assert!(!project.path("draft.txt").exists());
}

#[test]
fn rules_trust_and_the_sign_in_of_0_2_apply() {
    let project = project_of_0_2([Reply::bash("rm old.txt")]).file("old.txt", "");
    assert_eq!(project.run(&["-p", "Go"]).status, 0);
    assert!(!project.path("old.txt").exists(), "the saved rule did not allow the command");
    assert_has(&project.server.sent("user").join("\n"), "TRUSTED-HOOK");

    let project = project.env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
    let project = project.env("AGENT_RETRIES", "0").env("AGENT_PROVIDER", "chatgpt");
    project.run(&["-p", "Go"]);
    assert_has(&format!("{:?}", project.server.received()), "Bearer access-0123456789abcdef-1");
}

#[test]
fn a_stored_session_resumes_from_its_summary() {
    let project = stored_project([]);
    assert_eq!(project.run(&["-c", "-p", "Go on"]).status, 0);
    let sent = project.server.sent("user").join("\n");
    assert_has(&sent, "SUMMARY-OF-THE-START");
    assert_has(&sent, "Remove the old file");
    assert!(!sent.contains("Write a draft"), "the undone turn was sent");
}

#[test]
fn stored_checkpoints_redo_and_undo() {
    let project = stored_project([]);
    let command = |line| assert_eq!(project.run(&["-c", "-p", line]).status, 0);
    command("/redo");
    assert_eq!(project.read("draft.txt"), "undone\n");
    for item in ["/undo"; 4] {
        command(item);
    }
    assert!(!project.path("draft.txt").exists());
    assert_eq!(project.read("old.txt"), "kept by the checkpoint\n");
    assert_eq!(project.read("notes.txt"), "first\n");
}

#[test]
fn stored_rules_trust_profiles_settings_and_history_apply() {
    let project = stored_project([Reply::bash("rm old.txt")])
        .file("old.txt", "")
        .env("AGENT_BASE_URL", "")
        .env("AGENT_MODEL", "");
    assert_eq!(project.run(&["-p", "Go"]).status, 0);
    assert!(!project.path("old.txt").exists(), "the saved rule did not allow the command");
    assert_has(&project.server.sent("user").join("\n"), "TRUSTED-HOOK");
    assert_eq!(project.server.requests()[0]["model"], "saved-model");
    assert_has(&format!("{:?}", project.server.received()), "Bearer fixture-key-0123456789");
    assert_has(&project.run(&["-p", "/max_iterations"]).stdout, "77");
    assert_has(&project.run(&["-p", "/history"]).stdout, "Name a city");
}

#[test]
fn released_flags_subcommands_and_commands_still_exist() {
    let project = Project::new([]);
    let commands = project.run(&["-p", "/help"]).stdout;
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| c.is_whitespace() || ",[]()|".contains(c)).map(Into::into).collect()
    };
    for usage in fs::read_to_string(fixture("v1/usage.txt")).unwrap().lines() {
        let usage = words(usage);
        if usage[0].starts_with('/') {
            assert!(words(&commands).contains(&usage[0]), "{} is gone", usage[0]);
            continue;
        }
        let is_name = |word: &&String| word.starts_with(|c: char| c.is_ascii_lowercase());
        let path = usage.iter().take_while(is_name).skip(1).map(String::as_str);
        let help = project.run(&path.chain(["--help"]).collect::<Vec<_>>()).stdout;
        for word in usage.iter().filter(|word| word.starts_with('-') || is_name(word)) {
            assert_has(&help, word);
        }
    }
}

#[test]
fn released_settings_are_accepted_without_a_warning() {
    let settings = fs::read_to_string(fixture("v1/settings.toml")).unwrap();
    let project = Project::new([]).file("../.agent/config.toml", settings).env("EDITOR", "true");
    let finished = project.run(&["config"]);
    assert_eq!((finished.status, finished.stderr.as_str()), (0, ""));
}

#[test]
fn a_stored_session_undoes_after_its_project_moved() {
    let project = stored_project([]);
    fs::rename(project.path(""), project.home().join("moved")).unwrap();
    let mut undo = project.command(&["--resume", "1db526f8", "-p", "/undo 3"]);
    assert!(undo.current_dir(project.home().join("moved")).status().unwrap().success());
    assert_eq!(fs::read_to_string(project.home().join("moved/notes.txt")).unwrap(), "first\n");
    assert!(project.home().join("moved/old.txt").exists() && !project.path("").exists());
}

#[test]
fn what_was_stored_under_a_repository_in_the_home_folder_is_found() {
    let project = Project::new([]).file("notes.txt", "second\n").file("../.git/HEAD", "");
    let home = project.home();
    let name = home.file_name().unwrap().to_str().unwrap().replace('.', "");
    let key = blake3::hash(home.as_os_str().as_encoded_bytes());
    let data = format!("projects/{name}-{:.12}", key.to_hex().as_str());
    install(&project, "v1/project-data", &project.agent_home().join(data));
    assert_eq!(project.run(&["-c", "-p", "/undo 3"]).status, 0);
    assert_eq!(project.read("notes.txt"), "first\n");
}
