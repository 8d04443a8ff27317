//! What a large model is told without asking: the project's state, and changes behind its back.

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn environments(project: &Project) -> Vec<String> {
    let request = project.server.requests().pop().unwrap();
    let texts =
        request["messages"].as_array().unwrap().iter().filter_map(|it| it["content"].as_str());
    texts.filter_map(|text| Some(text.split_once("<environment>")?.1.to_owned())).collect()
}

#[test]
fn the_first_prompt_alone_has_the_state_of_the_project() {
    let project = Project::new([])
        .file("package.json", r#"{"scripts": {"test": "vitest"}}"#)
        .file("pnpm-lock.yaml", "")
        .file("src/a.ts", "old")
        .git()
        .file("src/a.ts", "mine")
        .file("private.txt", "");
    for flags in [&["-p", "One"][..], &["-c", "-p", "Two"]] {
        project.run(&[flags, &["--deny", "read(private.txt)"]].concat());
    }
    let [told] = &environments(&project)[..] else { panic!("told twice") };
    for fact in ["src/, package.json", "Package manager: pnpm", "Tests: pnpm test"] {
        assert_has(told, fact);
    }
    // Git is left out on a computer that has no sandbox, or is too busy for it.
    if told.contains("Latest commits") {
        assert_has(told, "uncommitted files: M src/a.ts\n");
        assert_has(told, " first\n");
    }
    assert!(!told.contains("private.txt"), "{told}");
}

#[test]
fn a_crowded_project_and_every_tool_fit_into_8000_bytes() {
    for model in ["m", "gpt-6.2-sol"] {
        let project = Project::new([]).env("AGENT_MODEL", model).file("Cargo.toml", "").git();
        project.sh("for n in 1 2 3; do git commit -q --allow-empty -m \"$(seq -s ' ' 99)\"; done");
        project.sh("touch a-file-with-the-number-{1..500}.txt");
        project.run(&["-p", "Hi", "--mode", "auto", "--tools", "all"]);
        let told = environments(&project).remove(0);
        let briefing = told.split_once('\n').unwrap().1;
        assert!(briefing.len() < 1000, "{briefing}");
        let bytes = project.server.received().pop().unwrap().body.len();
        assert!(bytes < 8000, "{model} was sent {bytes} bytes");
    }
}

#[test]
fn what_the_repository_has_git_run_changes_nothing() {
    let project = Project::new([]).file(".gitattributes", "* filter=x\n").file("a", "1").git();
    project.sh("git config filter.x.clean 'touch ran; cat'; printf 2 > a");
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    assert!(!project.path("ran").exists());
}

#[test]
fn the_users_change_to_a_file_that_was_read_is_told_once() {
    let read = |path| ("read", json!({"path": path}));
    let script = [Reply::calls(["a", "b", "c", "d"].map(read)), Reply::bash("echo own >> c")];
    let project = Project::new(script).file("a", "1").file("b", "1").file("c", "1").file("d", "1");
    project.results();
    project.sh("echo mine >> a; rm b; touch d");
    for prompt in ["Two", "Three"] {
        project.run(&["-c", "-p", prompt]);
    }
    let sent = project.server.sent("user");
    assert_eq!(sent.len(), 4, "{sent:?}");
    assert_has(&sent[1], "since you saw them: a, b.");
}

#[test]
fn a_write_says_how_much_it_replaced_unread() {
    let write = |path| Reply::call("write", json!({"path": path, "content": "x\n"}));
    let results =
        Project::new([write("a"), write("a"), write("new")]).file("a", "1\n2\n3").results();
    assert_has(&results[0], "replaced the 3 lines of a");
    assert_eq!(results[1..], ["Wrote 1 line to a.", "Wrote 1 line to new."]);
}

#[test]
fn a_description_labels_the_command_and_does_not_hide_it() {
    let call = Reply::call("bash", json!({"command": "echo 1", "description": "Print a number"}));
    let project = Project::new([call]);
    let screen = project.screen(&["--mode", "full", "Go"]);
    screen.expect("✓ [bash] Print a number · echo 1");
    screen.expect("Done.");
    assert_eq!(project.server.sent("tool"), ["1\n[exit code 0]"]);
}
