//! The full-screen interface, in a pseudo-terminal.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Project, Reply, Screen, assert_has, is_running, wait_until};

fn open(project: &Project, args: &[&str]) -> Screen {
    let screen = project.screen(args);
    screen.expect("/help");
    screen
}

fn half_a_reply(text: &str) -> Reply {
    Reply::stream([json!({"content": text})], None).then_hang()
}

#[test]
fn the_main_job_is_to_fix_a_failing_test() {
    let edit = json!({"path": "answer.sh", "old_text": "41", "new_text": "42"});
    let test = || Reply::bash("sh answer.sh | grep 42");
    let script = [
        test(),
        Reply::call("read", json!({"path": "answer.sh"})),
        Reply::call("edit", edit),
        test(),
    ];
    let project = Project::new(script).file("answer.sh", "echo 41\n");
    let mut screen = open(&project, &["-y"]);
    screen.say("Fix the test");
    for shown in ["· exit 1", "✓ [read] answer.sh", "1 + echo 42", "│ 42", "1 file changed, +1 -1"]
    {
        screen.expect(shown);
    }
    assert_eq!(project.read("answer.sh"), "echo 42\n");
}

#[test]
fn a_paste_never_sends_and_a_large_one_folds() {
    let project = Project::new([]);
    let mut screen = open(&project, &[]);
    screen.press("\x1b[200~one\rtwo\r\x1b[201~");
    screen.expect("  two");
    // Longer than one read of the terminal, and with no brackets.
    let bare = "a bare line\r".repeat(500);
    screen.press(&bare);
    screen.expect("[paste 1: 500 lines]");
    assert_eq!(project.server.requests().len(), 0);
    screen.press("\r");
    screen.expect("Done.");
    let expected = format!("one\ntwo\n{}", bare.replace('\r', "\n").trim_end());
    assert_eq!(project.server.sent("user"), [expected]);
}

#[test]
fn a_streaming_reply_is_rewrapped_on_resize_and_kept_on_interrupt() {
    let project = Project::new([half_a_reply("alpha beta gamma delta epsilon zeta eta theta")]);
    let mut screen = project.screen(&["Go"]);
    screen.expect("alpha beta gamma delta epsilon zeta eta theta");
    screen.resize(30, 12);
    screen.expect(" alpha beta gamma delta\n epsilon zeta eta theta");
    screen.resize(80, 24);
    screen.say("steer");
    screen.expect("queued: steer");
    screen.press("\x03");
    screen.expect("stopped");
    screen.expect("─\n › steer");
    screen.press("\r");
    screen.expect("Done.");
    assert_has(&project.server.sent("assistant")[0], "theta");
}

#[test]
fn the_terminal_is_restored_and_commands_end_however_it_stops() {
    for (signal, status) in [(Some(Signal::TERM), 143), (Some(Signal::HUP), 129), (None, 0)] {
        let project = Project::new([Reply::bash("echo $$ > pid; echo $((6*7)); exec sleep 60")]);
        let mut screen = project.screen(&["Go", "-y"]);
        screen.expect("│ 42");
        match signal {
            Some(signal) => screen.signal(signal),
            None => screen.say("/quit"),
        }
        assert_eq!(screen.exit_status(), status);
        screen.expect_restored();
        screen.expect("agent --resume ");
        wait_until("the command has ended", || !is_running(&project.read("pid")));
        assert_has(&std::fs::read_to_string(&project.session_files()[0]).unwrap(), "run_end");
    }
}

#[test]
fn the_editor_history_and_completion_fill_the_draft() {
    let project = Project::new([]).env("EDITOR", "echo edited >>").file("src/deep/needle.rs", "");
    let mut screen = open(&project, &[]);
    screen.press("first \x07");
    screen.expect("› first edited");
    screen.press("\r");
    screen.expect("Done.");
    screen.press("\x03\x03");
    screen.exit_status();

    let mut screen = open(&project, &[]);
    screen.press("\x10");
    screen.expect("› first edited");
    screen.press(" @ndle\t");
    screen.expect("› first edited @src/deep/needle.rs");
    screen.press("\x15/max_i\t");
    screen.expect("› /max_iterations");
}

#[test]
fn keys_and_themes_come_from_the_users_files() {
    let keys =
        "\u{feff}{\r\n// mine\r\n\"submit\": [\"c-s\"], \"newline\": \"enter\", \"oops\": \"x\",}";
    let project = Project::new([])
        .file("../.agent/keybindings.json", keys)
        .file("../.agent/themes/sea.toml", "accent = 'bleu'");
    let mut screen = open(&project, &["--theme", "sea"]);
    screen.expect("Ctrl+S sends · Enter new line");
    screen.expect("oops is no action");
    screen.expect("bleu is no colour");
    screen.press("a\r");
    screen.expect("› a\n\n ─");
    screen.press("b\x13");
    screen.expect("Done.");
    assert_eq!(project.server.sent("user"), ["a\nb"]);
}

#[test]
fn copy_gives_the_source_of_the_last_code_block_to_the_clipboard() {
    let project = Project::new([Reply::text("Try\n\n- ```sh\n  ls *.rs\n  \tpwd\n  ```\n\nok")]);
    let program = project.path("../bin/pbcopy");
    let path = std::env::var("PATH").unwrap();
    let path = format!("{}:{path}", project.path("../bin").display());
    let project = project.file("../bin/pbcopy", "#!/bin/sh\ncat > copied").env("PATH", &path);
    std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let output = project.chat(&[], &["Go", "/copy code", "/find PWD", "/history search go"]);
    assert_eq!(project.read("copied"), "ls *.rs\n\tpwd");
    assert_has(&output, "Copied 2 lines.\n1 line found.\n  \tpwd\nGo\n");
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_restores_the_terminal_keeps_the_session_and_leaves_a_log() {
    let project = Project::new([]);
    let mut screen = project.screen(&["Remember this"]);
    screen.expect("Done.");
    screen.say("/find a deliberate panic");
    assert_eq!(screen.exit_status(), 1);
    screen.expect_restored();
    screen.expect("This is a bug.");
    assert_has(&project.read("../.agent/crash.log"), "a deliberate panic");
    project.run(&["-c", "-p", "Next"]);
    assert_eq!(project.server.sent("user"), ["Remember this", "Next"]);
}

#[test]
fn the_user_gets_words_of_their_own_and_sees_a_failed_pipeline() {
    let script = [
        Reply::call("bash", json!({"command": "sleep 30", "timeout": 0.1})),
        Reply::bash("rm x"),
        Reply::bash("(exit 3) | cat"),
        Reply::bash("yes | head -1"),
    ];
    let project = Project::new(script);
    let screen = project.screen(&["Go", "-y", "--deny", "bash(rm *)"]);
    screen.expect("Done.");
    let shown = ["└ Timed out after 100ms.", "└ Refused: ", "✓ [bash] yes | head -1"];
    for text in shown.iter() {
        screen.expect(text);
    }
    screen.expect("! [bash] (exit 3) | cat · exit 3 inside the pipeline");
    let text = screen.text();
    assert!(!["retry", "larger", "unknown"].iter().any(|word| text.contains(word)));
    assert_has(&project.server.sent("tool")[2], "Exit codes: 3 | 0");
}

#[test]
fn addresses_and_files_are_links_and_the_last_answer_outlasts_the_screen() {
    let answer = "See https://a.example/b, src/a.rs:3 and src/none.rs.";
    let project = Project::new([Reply::text(answer)]).file("src/a.rs", "");
    let mut screen = project.screen(&["Go"]);
    screen.expect(answer);
    assert_has(&screen.raw(), ";https://a.example/b\x1b\\https://a.example/b\x1b]8;;");
    assert_has(&screen.raw(), "/project/src/a.rs\x1b\\src/a.rs:3\x1b]8;;");
    assert!(!screen.raw().contains("/project/src/none.rs"));
    screen.say("/quit");
    screen.expect("agent --resume ");
    screen.expect_restored();
    screen.expect(answer);
}

#[test]
fn resuming_restores_the_choices_unless_a_flag_or_full_mode_is_in_the_way() {
    let project = Project::new([]).file("AGENTS.md", "Be brief.");
    let session = |args: &[&str], steps: &[(&str, &str)]| {
        let mut screen = open(&project, args);
        for (line, shown) in steps {
            if !line.is_empty() {
                screen.say(line);
            }
            screen.expect(shown);
        }
        screen.say("/quit");
        screen.exit_status();
    };
    let choosing = [("/model other", "Using other"), ("/mode auto", "· auto"), ("Hi", "Done.")];
    session(&[], &choosing);
    session(&[], &[("", "instructions  AGENTS.md"), ("", "last session  /resume ")]);
    session(&["-c"], &[("", "Restored the model other and auto mode"), ("", "other · auto")]);
    session(&["-c", "-m", "third", "-y"], &[("", "third · full ·")]);
    session(
        &["-c"],
        &[("", "never restored"), ("", "third · ask ·"), ("\x0c", "Cleared. /resume ")],
    );
}

#[test]
fn a_dropped_picture_and_one_on_the_clipboard_are_attached() {
    let mut png = std::io::Cursor::new(Vec::new());
    image::DynamicImage::new_luma8(2, 2).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let project = Project::new([])
        .file("my shot.png", png.get_ref())
        .file("../bin/pngpaste", "#!/bin/sh\ncat 'my shot.png'");
    project.sh("chmod +x ../bin/pngpaste");
    let path = format!("{}:{}", project.path("../bin").display(), std::env::var("PATH").unwrap());
    let project = project.env("PATH", &path);
    let mut screen = open(&project, &[]);
    screen.press(&format!("\x1b[200~'{}' \x1b[201~\x16", project.path("my shot.png").display()));
    screen.expect("picture-");
    screen.press("\r");
    screen.expect("+ 2 images");
}
