//! The conversation in plain lines.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::support::{Project, Reply, assert_has};

#[test]
fn lines_are_prompts_commands_and_shell_commands() {
    let project = Project::new([Reply::text("One\ntwo \x1b[2Jthree")]);
    let output = project.chat(&[], &["Count", "/stats", "!echo $((6*7))", "/max_iterations 3"]);
    assert_has(&output, "One\ntwo three\n");
    assert_has(&output, "Did you mean /status?");
    assert_has(&output, "\n42\n");
    assert_has(&output, "Steps in a run: 3");
    assert_has(&output, "agent --resume ");
    assert_eq!(project.server.sent("user"), ["Count"]);
}

#[test]
fn an_approval_shows_the_diff_and_takes_yes_no_or_a_response() {
    let write = |name| Reply::call("write", json!({"path": name, "content": "new line\n"}));
    let project = Project::new(["a", "b", "c", "d"].map(write));
    let mut dialogue = project.line_mode(&["Write", "them"]);
    assert_has(&dialogue.expect("type a response"), "+new line");
    for line in ["y", "n", "use another name"] {
        dialogue.say(line);
    }
    dialogue.finish();
    let written = ["a", "b", "c", "d"].map(|name| project.path(name).exists());
    assert_eq!(written, [true, false, false, false]);
    assert_has(&project.server.sent("tool")[2], "use another name");
    assert_eq!(project.server.sent("user"), ["Write them"]);
}

#[test]
fn on_a_dumb_terminal_ctrl_c_stops_the_run_and_ctrl_d_leaves() {
    let hanging = Reply::stream([json!({"content": "Half\n"})], None).then_hang();
    let project = Project::new([hanging]).env("TERM", "dumb");
    let mut screen = project.screen(&[]);
    screen.press("Go\r");
    screen.expect("Half");
    screen.press("\x03");
    screen.expect("stopped");
    screen.press("Again\r");
    screen.expect("Done.");
    screen.press("\x04");
    assert_eq!(screen.exit_status(), 0);
}

#[test]
fn a_script_learns_from_the_exit_status_whether_the_last_run_failed() {
    let write = Reply::call("write", json!({"path": "a", "content": ""}));
    let project = Project::new([Reply::error(400, "no"), write]);
    assert_eq!([(); 3].map(|()| project.run(&["Go"]).status), [1, 1, 0]);
}

#[test]
fn no_command_breaks_on_odd_arguments() {
    let project = Project::new([]);
    let help = project.chat(&[], &["/help"]);
    let names = help.lines().filter(|line| line.starts_with('/'));
    let names = names.filter_map(|line| line.split(' ').next());
    // One would end the test, and the other fill the clipboard of whoever runs it.
    let names: Vec<_> = names.filter(|name| !["/quit", "/copy"].contains(name)).collect();
    let words = "(add|new|kill|open|list|all|search|rename|delete|-1|0|99999999999999999999|[ \t\"'=\\\\{}é日%*])";
    let arguments = proptest::string::string_regex(&format!("({words} ?){{0,4}}")).unwrap();
    let line = (
        proptest::sample::select(names.iter().map(ToString::to_string).collect::<Vec<_>>()),
        arguments,
    );
    let mut runner = TestRunner::deterministic();
    let mut dialogue = project.line_mode(&["Begin"]);
    for _ in 0..400 {
        let (name, arguments) = line.new_tree(&mut runner).unwrap().current();
        // The second line declines whatever the first may ask.
        dialogue.say(&format!("{name} {arguments}\n/cancel"));
    }
    dialogue.say("/max_iterations 77");
    assert_has(&dialogue.finish(), "Steps in a run: 77");
}

#[test]
fn a_paste_of_several_lines_is_one_prompt() {
    let project = Project::new([]);
    let mut screen = project.screen(&["--no-tui"]);
    screen.expect("Ctrl+D leaves");
    screen.press("See \x1b[200~one\r\r/two\x1b[201~ now\r");
    screen.expect("Done.");
    assert_eq!(project.server.sent("user"), ["See one\n\n/two now"]);
    screen.press("\x04");
    screen.expect_restored();
}

#[test]
#[cfg(target_os = "linux")]
fn a_pasted_line_that_the_terminal_cuts_is_not_sent() {
    let project = Project::new([]);
    let mut screen = project.screen(&["--no-tui"]);
    screen.expect("Ctrl+D leaves");
    screen.press(&format!("\x1b[200~{}\x1b[201~\r", "x".repeat(5000)));
    screen.expect("too long for line mode");
    screen.press("\x03");
    screen.expect("The paste was dropped.");
    screen.press("\x1b[200~one\x1b[106;5utwo\x1b[201~\r");
    screen.expect("Done.");
    assert_eq!(project.server.sent("user"), ["one\ntwo"]);
}
