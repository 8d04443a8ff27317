//! Asking on the side, queueing a prompt, and names that are not English.

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

#[test]
fn a_side_question_is_answered_and_stays_out_of_the_history() {
    let project = Project::new([Reply::text("First."), Reply::text("On the side.")]);
    assert_has(&project.chat(&[], &["Go", "/btw Why so?", "Next"]), "On the side.");
    assert_has(&project.server.requests()[1].to_string(), "Why so?");
    let last = project.server.requests()[2].to_string();
    assert!(!last.contains("Why so?") && !last.contains("On the side."));
}

#[test]
fn a_follow_up_waits_for_the_run_and_the_title_tells_its_state() {
    let project =
        Project::new([Reply::bash("until [ -e go ]; do sleep 0.01; done"), Reply::text("First.")]);
    let mut screen = project.screen(&["-y", "Build it"]);
    screen.expect("[bash]");
    screen.press("Then this");
    screen.expect("Then this");
    screen.press("\x13");
    screen.expect("next: Then this");
    assert_has(&screen.raw(), "\x1b]2;working · Build it");
    std::fs::write(project.path("go"), "").unwrap();
    screen.expect("Done.");
    assert!(!project.server.requests()[1].to_string().contains("Then this"));
    assert_eq!(project.server.sent("user"), ["Build it", "Then this"]);
}

#[test]
fn a_decomposed_name_is_found_as_it_is_typed_and_gets_no_twin() {
    let project = Project::new([
        Reply::call("read", json!({"path": "caf\u{e9}/r\u{e9}sum\u{e9}.md"})),
        Reply::call("write", json!({"path": "caf\u{e9}/r\u{e9}sum\u{e9}.md", "content": "new\n"})),
    ]);
    let stored = "cafe\u{301}/re\u{301}sume\u{301}.md";
    let project = project.file(stored, "old\n");
    assert_has(&project.results()[0], "old");
    assert_eq!(
        (project.read(stored), project.sh("find . -type f").lines().count()),
        ("new\n".into(), 1)
    );
}

#[test]
fn a_command_that_changes_a_folder_brings_its_instructions() {
    let project = Project::new([Reply::bash("sh change.sh")]).file("change.sh", "echo 2 > api/a");
    let project = project.file("api/AGENTS.md", "Keep it short.");
    project.results();
    assert_has(&project.server.sent("user").concat(), "Keep it short.");
}
