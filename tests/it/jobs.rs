//! Background jobs.

use serde_json::json;

use crate::support::{Project, Reply, assert_has, is_running, wait_until};

fn job(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "background": true}))
}

fn until(condition: &str) -> Reply {
    Reply::bash(&format!("until {condition}; do sleep 0.01; done"))
}

#[test]
fn wait_gives_new_output_and_leaves_the_job_running() {
    let results = Project::new([
        job("echo one; touch up; until [ -e go ]; do sleep 0.01; done; echo two; exit 3"),
        until("[ -e up ]"),
        Reply::call("wait", json!({"job": 1, "timeout": 0.05})),
        Reply::calls([("bash", json!({"command": "touch go"})), ("wait", json!({}))]),
        Reply::call("wait", json!({"job": 7})),
    ])
    .results();
    assert_has(&results[0], "Started job 1");
    assert!(results[2].ends_with("[job 1: still running]"));
    assert_eq!((results[0].clone() + &results[2]).matches("one\n").count(), 1);
    assert_eq!(results[4], "two\n[job 1: exit code 3]");
    assert_has(&results[5], "there is no job 7");
}

#[test]
fn no_job_outlives_a_kill_or_the_agent() {
    let project = Project::new([
        job("sleep 600 & echo $! > a; wait"),
        job("trap '' TERM; sleep 600 & echo $! > b; wait"),
        until("[ -s a -a -s b ]"),
        Reply::call("wait", json!({"job": 1, "kill": true})),
    ]);
    assert_eq!(project.results()[3], "[job 1: killed]");
    wait_until("both have ended", || !["a", "b"].iter().any(|f| is_running(&project.read(f))));
}

#[test]
fn a_job_ends_even_when_the_agent_is_killed() {
    let project = Project::new([job("sleep 600 & echo $! > p; mv p pid; wait")]);
    let mut dialogue = project.line_mode(&["-y"]);
    dialogue.say("Go");
    dialogue.expect("Done.");
    wait_until("it runs", || project.path("pid").exists());
    drop(dialogue);
    wait_until("it has ended", || !is_running(&project.read("pid")));
}

#[test]
fn the_model_is_told_once_of_a_job_that_the_user_killed() {
    let project = Project::new([job("sh j"), Reply::bash("touch go"), until("[ -e up ]")])
        .file("j", "until [ -e go ]; do sleep 0.01; done; echo up; touch up; sleep 600");
    let mut dialogue = project.line_mode(&["-y"]);
    for line in ["Go", "/jobs", "/jobs kill 1"] {
        dialogue.say(line);
    }
    dialogue.expect("job  1  running  sh j");
    wait_until("it is listed as killed", || {
        dialogue.say("/jobs");
        dialogue.expect("job  1");
        dialogue.expect("sh j").contains("killed")
    });
    for line in ["Next", "Last"] {
        dialogue.say(line);
    }
    dialogue.finish();
    let news = "[job 1 (sh j) ended: killed]\nup";
    assert_eq!(project.server.sent("user"), ["Go", news, "Next", "Last"]);
}

#[test]
fn the_screen_counts_jobs_shows_their_end_and_asks_before_killing_them() {
    let project =
        Project::new([job("until [ -e go ]; do sleep 0.01; done; exit 3"), job("sleep 600")]);
    let mut screen = project.screen(&["-y", "Go"]);
    screen.expect("Done.");
    screen.expect("· 2 jobs");
    std::fs::write(project.path("go"), "").unwrap();
    screen.expect("Job 1 ended with exit code 3");
    screen.expect("· 1 job");
    screen.expect("finished");
    screen.press("\x03");
    screen.expect("Quit and kill 1 running job?");
    screen.press("\x03");
    assert_eq!(screen.exit_status(), 0);
}

#[test]
fn a_job_that_dies_at_once_is_reported_at_once() {
    let project = Project::new([job("echo in use; exit 3"), Reply::call("wait", json!({}))]);
    let results = project.results().concat();
    assert_has(&results, "in use\n[job 1: exit code 3]");
    assert_eq!(project.server.sent("user"), ["Do it"]);
}

const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.01; done";

fn go(project: &Project) {
    std::fs::write(project.path("go"), "").unwrap();
}

#[test]
fn a_slow_command_goes_on_as_a_job_whose_changes_are_undone() {
    let script = format!("echo begun; {UNTIL_GO}; python3 -c 'open(\"a\", \"w\").write(\"new\")'");
    let project = Project::new([
        Reply::bash(&script),
        Reply::call("write", json!({"path": "go", "content": ""})),
        Reply::call("wait", json!({})),
    ]);
    let project = project.file("a", "old").env("AGENT_BASH_BACKGROUND_AFTER", "0.5");
    let results = project.results();
    assert_has(&results[0], "goes on as job 1");
    assert_eq!((results.concat().matches("begun").count(), &*project.read("a")), (1, "new"));
    assert_has(&project.run(&["-c", "-p", "/diff"]).stdout, "+new");
    project.run(&["-c", "-p", "/undo"]);
    assert!(project.read("a") == "old" && !project.path("go").exists());
}

#[test]
fn between_runs_undo_takes_back_only_what_a_job_plainly_writes() {
    let project = Project::new([job(&format!("{UNTIL_GO}; echo new > a"))]).file("a", "old");
    let mut dialogue = project.line_mode(&["-y", "Go"]);
    dialogue.expect("Done.");
    dialogue.say("/jobs");
    dialogue.expect("running");
    std::fs::write(project.path("mine"), "mine").unwrap();
    go(&project);
    dialogue.expect("Job 1 ended");
    dialogue.finish();
    let said = project.run(&["-c", "-p", "/undo"]).stdout;
    assert_has(&said, "Changed by a job or by you, and left so: go, mine.");
    assert_eq!([project.read("a"), project.read("mine")], ["old", "mine"]);
}

#[test]
fn the_end_of_a_job_wakes_the_model_a_bounded_number_of_times() {
    let round = |n| {
        [
            job(&format!("until [ -e go{n} ]; do sleep 0.01; done")),
            Reply::text(&format!("Waiting {n}.")),
        ]
    };
    let project = Project::new((0..6).flat_map(round));
    let screen = project.screen(&["-y", "Go"]);
    for n in 0..6 {
        screen.expect(&format!("Waiting {n}."));
        std::fs::write(project.path(&format!("go{n}")), "").unwrap();
    }
    screen.expect("5 times in a row");
    assert_eq!(project.server.requests().len(), 12);
    assert_has(&project.server.sent("user")[1], "ended: exit code 0");
}

#[test]
fn a_job_from_before_a_clear_or_a_cancel_wakes_nobody() {
    let silent = Reply::stream([json!({"content": "Thinking."})], None).then_hang();
    for (reply, shown, keys, after) in [
        (Reply::text("Waiting."), "Waiting.", "/clear\r", "Cleared"),
        (silent, "Thinking.", "\x03", "stopped"),
    ] {
        let project = Project::new([job(UNTIL_GO), reply]);
        let mut screen = project.screen(&["-y", "Go"]);
        screen.expect(shown);
        screen.press(keys);
        screen.expect(after);
        go(&project);
        screen.expect("Job 1 ended");
        screen.say("Next");
        screen.expect("Done.");
        assert_eq!(project.server.requests().len(), 3);
        assert_eq!(project.server.sent("user").last().unwrap(), "Next");
    }
}

#[test]
fn a_script_is_sent_back_once_for_a_running_job_and_then_told_of_it() {
    let project = Project::new([job("sleep 600")]);
    let finished = project.run(&["-p", "Go", "-y"]);
    assert_has(&project.server.sent("user")[1], "job 1: sleep 600");
    assert_has(&finished.stderr, "Job 1 was killed at the end: sleep 600");
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn a_key_sends_the_running_command_to_the_background() {
    let project = Project::new([Reply::bash("echo begun$((1 + 1)); sleep 600")]);
    let mut screen = project.screen(&["-y", "Go"]);
    screen.expect("begun2");
    screen.press("\x11");
    screen.expect("Done.");
    assert_has(&project.server.sent("tool")[0], "begun2\n[Still running, so it goes on as job 1.");
}

#[test]
fn a_summary_keeps_the_running_jobs() {
    let project = Project::new([job("sleep 601"), Reply::text("Up."), Reply::text("The summary.")]);
    project.chat(&["-y"], &["Go", "/compact", "Next"]);
    assert_has(&project.server.sent("user")[0], "## Jobs that are running\njob 1: sleep 601");
}

#[test]
fn a_job_that_damages_gits_folder_has_that_repaired_when_it_ends() {
    let script = format!("git add a; {UNTIL_GO}; python3 break.py");
    let wait = Reply::call("wait", json!({}));
    let project = Project::new([job(&script), Reply::bash("touch go"), wait]).file("a", "1");
    let project = project.file("break.py", "open('.git/index', 'w').write('broken')").git();
    assert_has(&project.run(&["-p", "Go", "-y"]).stderr, "The command damaged .git");
    assert_eq!(project.sh("git fsck 2>&1; git status -s"), "?? go\n");
}

#[test]
fn what_a_job_does_after_the_run_is_named_by_commit_and_brought_back_in_git() {
    let script = format!("{UNTIL_GO}; git branch -D wip; python3 -c 'open(\"made\", \"w\")'");
    let project = Project::new([Reply::bash("touch a"), job(&script)]).file("f", "").git();
    project.sh("git switch -qc wip; git commit -q --allow-empty -m wip; git switch -q main");
    let mut dialogue = project.line_mode(&["-y", "Go"]);
    dialogue.expect("Done.");
    dialogue.say("/jobs");
    dialogue.expect("running");
    go(&project);
    dialogue.expect("Job 1 ended");
    dialogue.finish();
    let said = project.run(&["-c", "-p", "/commit a"]).stdout;
    assert_has(&said, "Left out, as a job or you changed them: go, made");
    assert_has(&project.run(&["-c", "-p", "/undo"]).stdout, "Put back in git");
    assert_has(&project.sh("git branch"), "wip");
}

#[test]
fn no_part_of_a_secret_gets_out_where_a_jobs_output_is_cut() {
    let token = "Zq8fakeTok3nVal9xYw2LmN7pQ4rS6tU";
    let in_blocks = format!(
        "printf '%s\\n%s' $(printf %02000d 0) ${{MY_TOKEN:0:20}} > block; cat block; {UNTIL_GO}; echo ${{MY_TOKEN:20}}"
    );
    let at_the_cut = format!("{UNTIL_GO}; echo $MY_TOKEN; printf %0980d 0");
    let project = Project::new([
        job(&in_blocks),
        job(&at_the_cut),
        Reply::bash("touch go; sleep 1"),
        Reply::call("wait", json!({"job": 1})),
    ]);
    let project = project.env("MY_TOKEN", token);
    project.results();
    let sent = project.server.requests().last().unwrap().to_string();
    assert!(
        sent.contains("[hidden: MY_TOKEN]") && !sent.contains("Zq8f") && !sent.contains("S6tU")
    );
}

#[test]
fn a_job_counts_as_running_the_code() {
    let write = Reply::call("write", json!({"path": "a.py", "content": "1"}));
    let project = Project::new([write, job("python3 a.py")]).file("pytest.ini", "");
    assert_eq!(project.run(&["-p", "Go", "-y", "--json"]).json()["untested"], false);
}
