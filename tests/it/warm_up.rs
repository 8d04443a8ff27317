//! Having a local server read the prompt while the user is typing.

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

fn on_llama(script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script);
    let listing = json!({"data": [{"id": "m", "owned_by": "llamacpp"}]});
    project.server.route("/v1/models", Reply::json(listing));
    let props = json!({"default_generation_settings": {"n_ctx": 32768}});
    project.server.route("/props", Reply::json(props));
    project
}

#[test]
fn the_prompt_is_read_once_before_anything_is_typed() {
    let project = on_llama([Reply::text("Unseen")]);
    let mut screen = project.screen(&[]);
    wait_until("the prompt is sent", || !project.server.requests().is_empty());
    screen.say("Hi");
    screen.expect("Done.");
    let [early, real] = project.server.requests().try_into().unwrap();
    assert_eq!((&early["messages"][0], &early["tools"]), (&real["messages"][0], &real["tools"]));
    assert!(early["max_tokens"] == 1 && real["max_tokens"] != 1);
    assert!(!screen.text().contains("Unseen"));
}

#[test]
fn a_prompt_waits_for_the_reading_and_shows_its_progress() {
    let progress = json!({"total": 2000, "cache": 0, "processed": 500});
    let reading = Reply::events([json!({"choices": [], "prompt_progress": progress})]);
    let project = on_llama([reading.then_hang()]);
    let mut screen = project.screen(&[]);
    wait_until("the prompt is sent", || !project.server.requests().is_empty());
    screen.say("Hi");
    screen.expect("Reading the prompt, 25%");
    assert_eq!(project.server.requests().len(), 1);
    screen.press("\x03");
    screen.expect("stopped");
    screen.say("Again");
    screen.expect("Done.");
}

#[test]
fn a_script_sends_nothing_early_and_sees_the_progress() {
    let progress = json!({"total": 2000, "cache": 0, "processed": 1000});
    let end = json!({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]});
    let project = on_llama([Reply::events([json!({"prompt_progress": progress}), end])]);
    assert_has(&project.run(&["-p", "Hi"]).stderr, "Reading the prompt, 50%");
    let [request] = project.server.requests().try_into().unwrap();
    assert_eq!(request["return_progress"], true);
}
