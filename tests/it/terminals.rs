//! Jobs on a terminal, for the model and for the user.

use serde_json::json;

use crate::support::{Project, Reply, assert_has, wait_until};

fn on_terminal(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command, "tty": true}))
}

fn type_in(input: &str, until: &str) -> Reply {
    Reply::call("wait", json!({"input": input, "until": until, "timeout": 60}))
}

#[test]
fn the_model_answers_prompts_and_gets_only_what_is_new() {
    let script =
        r#"printf '10%%\r100%%\n'; while read -p '> ' n; do echo "twice $((n * 2))"; done"#;
    let project = Project::new([
        on_terminal(script),
        type_in("21\n", r"twice \d+\s+>"),
        type_in("\x03", "never"),
    ]);
    let results = project.results();
    assert!(results[0].starts_with("100%\n>\nStarted job 1."), "{results:?}");
    assert_eq!(results[1], "21\ntwice 42\n>\n[job 1: still running]");
    assert_has(&results[2], "[job 1: exit code 130]");
}

#[test]
fn a_full_screen_program_is_seen_as_its_screen() {
    let script =
        r"echo before; printf '\033[?1049h\033[2;3Hone\033[2;3Htwo'; read; printf '\033[?1049l'";
    let results = Project::new([on_terminal(script), type_in("\n", "never")]).results();
    assert!(results[0].starts_with("  two\n[That is the whole screen"), "{results:?}");
    assert_eq!(results[1], "before\n[job 1: exit code 0]");
}

#[test]
fn input_is_judged_by_the_mode_and_the_rules_as_they_are_now() {
    let project = Project::new([on_terminal("sh"), type_in("git push\n", "")]);
    let mut dialogue = project.line_mode(&["-y", "--deny", "bash(git push*)", "Go"]);
    dialogue.expect("Done.");
    assert_has(&project.server.sent("tool")[1], "denies it");
    for (mode, answer, said) in
        [("plan", None, "plan mode only reads"), ("auto", Some("n"), "said no")]
    {
        project.server.add([type_in("touch made\n", "")]);
        for line in [&format!("/mode {mode}"), "Go"].into_iter().chain(answer) {
            dialogue.say(line);
        }
        dialogue.expect("Done.");
        assert_has(project.server.sent("tool").last().unwrap(), said);
    }
    assert!(!project.path("made").exists());
}

#[test]
fn a_sandboxed_terminal_takes_input_unasked_and_stays_confined() {
    let Some(outside) = crate::sandbox::outside() else { return };
    let escape = outside.path().join("escaped");
    let keys = format!("touch made '{}'; exit\n", escape.display());
    let project = Project::new([on_terminal("sh"), type_in(&keys, "never")]);
    assert_eq!(project.run(&["-p", "Go", "--mode", "auto"]).status, 0);
    assert!(project.path("made").exists() && !escape.exists());
}

#[test]
fn input_needs_a_terminal_and_until_a_pattern() {
    let job = Reply::call("bash", json!({"command": "sleep 600", "background": true}));
    let results = Project::new([job, type_in("y\n", ""), type_in("", "(")]).results();
    assert_has(&results[1], "start it again with `tty`");
    assert_has(&results[2], "`until` is not a regular expression");
}

#[test]
fn what_the_user_types_into_their_command_reaches_neither_the_model_nor_the_log() {
    let ask = "read -p 'Name? ' a; read -sp 'Word? ' b; echo; echo \"$a $b\" | tee got";
    for flags in [&[][..], &["--no-tui"]] {
        let project = Project::new([]).file("ask.sh", ask);
        let mut screen = project.screen(flags);
        screen.expect("/help");
        screen.say("!bash ask.sh");
        screen.expect("Name?");
        screen.say("Lovelace");
        screen.expect("Word?");
        screen.say("hunter22");
        screen.expect("[exit code 0]");
        screen.say("Next");
        screen.expect("Done.");
        assert_eq!(project.read("got"), "Lovelace hunter22\n");
        let stored = project.sh("cat $(find ../.agent -name '*.jsonl' -o -name '*.txt')");
        let sent = project.server.sent("user").concat();
        assert_has(&sent, "Name? [typed by the user]");
        assert!(
            !["Lovelace", "hunter22"].iter().any(|it| stored.contains(it) || sent.contains(it))
        );
    }
}

#[test]
fn the_user_scrolls_a_job_types_into_it_and_leaves() {
    let project = Project::new([on_terminal("seq -f 'line %g.' 100; read a; touch $a; sleep 600")]);
    let mut screen = project.screen(&["-y", "Go"]);
    screen.expect("Done.");
    screen.say("/jobs open 1");
    screen.expect("keys go to the job");
    screen.press("\x1b[H");
    screen.expect("line 1.");
    screen.say("made");
    wait_until("the job has read it", || project.path("made").exists());
    screen.press("\x11");
    screen.expect("Enter sends");
    screen.press("\x02");
    screen.expect("Enter opens");
    screen.press("\r");
    screen.expect("keys go to the job");
}

#[test]
fn the_echo_of_input_is_no_answer_and_a_mask_is_not_typed() {
    let project = Project::new([
        on_terminal("sh"),
        type_in("sleep 1; echo $((6 * 7)) ended\n", "ended"),
        type_in("echo '[hidden: MY_TOKEN]' > conf\n", ""),
    ]);
    let results = project.env("MY_TOKEN", "Zq8fakeTok3nVal9xYw2").results();
    assert_has(&results[1], "42 ended");
    assert_has(&results[2], "only stands for a secret");
}
