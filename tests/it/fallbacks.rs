//! Going on when a quota is spent or a service is down.

use serde_json::json;

use crate::support::{Project, Reply, Screen, assert_has, wait_until};

fn spent(resets_in_seconds: u64) -> Reply {
    let error = json!({"type": "usage_limit_reached", "message": "Used up.", "resets_in_seconds": resets_in_seconds});
    Reply::raw(429, json!({"error": error}).to_string())
}

fn models(project: &Project) -> Vec<String> {
    project.server.requests().iter().map(|body| body["model"].as_str().unwrap().into()).collect()
}

fn with_spares(script: impl IntoIterator<Item = Reply>) -> Project {
    let settings = "retries = 0\nfallback_models = ['anthropic/keyless', 'second', 'third']";
    Project::new(script).file("../.agent/config.toml", settings)
}

#[test]
fn each_usable_model_is_tried_and_the_next_prompt_starts_with_the_first() {
    let project = with_spares([spent(9000), Reply::error(503, "Down.")]);
    let output = project.chat(&[], &["One", "Two"]);
    assert_eq!(models(&project), ["m", "second", "third", "m"]);
    for said in ["Used up.", "Cannot go on with anthropic/keyless", "Going on with third."] {
        assert_has(&output, said);
    }
}

#[test]
fn the_run_fails_at_the_end_of_the_list_or_for_a_fault_of_its_own() {
    let project = with_spares([spent(9000), spent(9000), spent(9000), Reply::error(400, "Bad.")]);
    assert_eq!([(); 2].map(|()| project.run(&["-p", "Hi"]).status), [1, 1]);
    assert_eq!(models(&project), ["m", "second", "third", "m"]);
}

/// A dialog ignores the keys that come right after it opens.
fn agree_to_wait(screen: &mut Screen, outcome: &str) {
    screen.expect("Wait, and then go on");
    wait_until(outcome, || {
        screen.press("\r");
        screen.text().contains(outcome)
    });
}

#[test]
fn the_user_may_wait_for_the_reset_or_stop_waiting() {
    let project = Project::new([spent(9000), spent(1), Reply::text("Back again.")]);
    let mut screen = project.screen(&["Hi"]);
    agree_to_wait(&mut screen, "Waiting until");
    screen.press("\x03");
    screen.expect("stopped");
    screen.say("Again");
    agree_to_wait(&mut screen, "Back again.");
}
