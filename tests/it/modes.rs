//! What the model is told of the mode, and what follows a plan.

use serde_json::Value;

use crate::support::{Project, Reply, assert_has, wait_until};

fn messages(project: &Project) -> Vec<Vec<Value>> {
    let requests = project.server.requests();
    requests.iter().map(|request| request["messages"].as_array().unwrap().clone()).collect()
}

fn last_message(project: &Project) -> String {
    messages(project).pop().unwrap().pop().unwrap()["content"].as_str().unwrap().into()
}

#[test]
fn the_mode_is_told_once_and_a_change_extends_the_conversation() {
    let project = Project::new([]);
    let output = project.chat(&["--mode", "plan"], &["One", "Two", "/mode full", "Three"]);
    assert!(!output.contains("Keep planning"), "a pipe got a new question");
    let [first, second, third] = &messages(&project)[..] else { panic!("not three requests") };
    assert!(second.starts_with(first) && third.starts_with(second));
    assert_has(&first[1].to_string(), "Mode: plan. You can only read");
    assert_eq!(second[3]["content"], "Two");
    assert_has(&last_message(&project), "Mode: full. Nothing needs approval.</environment>");
    project.run(&["-p", "Go"]);
    assert_has(&last_message(&project), "Nobody is here to answer");
}

#[test]
fn a_change_during_a_run_is_told_at_the_next_step() {
    let project = Project::new([Reply::bash("touch up; until [ -e go ]; do sleep 0.01; done")]);
    let mut screen = project.screen(&["-y", "Go"]);
    wait_until("it runs", || project.path("up").exists());
    screen.say("/mode ask");
    screen.expect("m · ask");
    std::fs::write(project.path("go"), "").unwrap();
    screen.expect("Done.");
    assert_has(&last_message(&project), "Mode: ask.");
}

#[test]
fn an_edited_plan_is_carried_out_and_outlasts_a_summary() {
    let long = "Some words. ".repeat(2000);
    let script =
        [Reply::text("1. Add a flag."), Reply::text(&long), Reply::text(&format!("{long}Second."))];
    let project =
        Project::new(script).env("EDITOR", "sh edit").file("edit", "echo '2. Test it.' >> $1");
    let mut screen = project.screen(&["--mode", "plan", "Plan it"]);
    screen.expect("Keep planning");
    let mut choose = |keys: &str, done: &dyn Fn(&str) -> bool| {
        // A dialog ignores keys for a moment after it opens.
        std::thread::sleep(std::time::Duration::from_secs(1));
        screen.press(keys);
        wait_until("the choice is taken", || done(&screen.text()));
    };
    choose("\x1b[B\x1b[B\r", &|text| text.contains("the edited plan?"));
    choose("\x1b[B\r", &|text| text.contains("m · ask") && text.contains("Some words."));
    let plan = "1. Add a flag.\n2. Test it.";
    assert_has(&last_message(&project), plan);
    screen.say("/quit");
    screen.exit_status();

    project.chat(&["-c"], &["More", "/compact", "Last"]);
    let sent = project.server.sent("user");
    assert_has(&sent[0], "Earlier messages were summarised");
    assert_has(&sent[0], plan);
    assert_has(&messages(&project).pop().unwrap()[1].to_string(), "Mode: ask.");
}

#[test]
fn the_date_is_that_of_the_users_zone() {
    let date_in = |zone| {
        let project = Project::new([]).env("TZ", zone);
        project.run(&["-p", "Go"]);
        last_message(&project).split("Date: ").nth(1).unwrap()[..10].to_owned()
    };
    // These zones are 26 hours apart, so they never share a date.
    assert!(date_in("WEST+12") < date_in("EAST-14"));
}
