mod rig;

use insta::assert_snapshot;
use serde_json::json;

use self::rig::{Rig, conversation};
use super::{Effect, News};
use crate::protocol::{Answer, Event, Op};
use crate::text::diff::Diff;
use crate::tui::render::WORK;
use crate::tui::transcript::LatestSession;

const PAGE_UP: &str = "\x1b[5~";

fn at_work(width: u16, height: u16) -> Rig {
    let mut rig = Rig::new(width, height);
    rig.event(json!({"type": "run_start"}));
    rig.entry(json!({"role": "user", "text": "Fix the failing test"}));
    rig.entry(json!({"role": "assistant", "reasoning": "First see what fails.\nThen why."}));
    let detail = json!({"subject": "cargo test", "exit_code": 101, "duration_ms": 1200});
    let text = "left: 3\nright: 2.5\n[exit code 101]";
    rig.entry(json!({
        "role": "tool", "tool": "bash", "outcome": "failed", "detail": detail,
        "text": text, "output_bytes": 18, "notes": [{"kind": "exit_code", "code": 101}],
    }));
    let detail = json!({"subject": "src/lib.rs", "gist": "2 lines", "duration_ms": 1});
    rig.entry(json!({"role": "tool", "tool": "read", "kind": "read", "text": "folded away", "detail": detail}));
    rig
}

fn ask_approval(rig: &mut Rig) {
    let diff = Diff::new("src/lib.rs", "fn half(n) {\n    n / 3\n", "fn half(n) {\n    n / 2\n");
    let intent = json!({"tool": "edit", "subject": "src/lib.rs", "diff": diff});
    let approval =
        json!({"call_id": "a", "intent": intent, "reason": "it changes a file", "rule": "edit"});
    rig.event(json!({"type": "approval", "id": 7, "approval": approval}));
}

#[test]
fn a_run_in_progress() {
    let mut rig = at_work(80, 24);
    rig.event(json!({"type": "tool_start", "call_id": "b", "intent": {"tool": "bash", "subject": "make"}}));
    rig.event(
        json!({"type": "tool_output", "call_id": "b", "text": "1\n2\n3\n4\n5\n\x1b[2J6\n10%\r20%"}),
    );
    rig.event(json!({"type": "queue", "texts": ["and update the docs"]}));
    rig.wait(3000);
    rig.press("a draft\x1b\ron two lines");
    assert_snapshot!(rig.screen());
}

#[test]
fn an_approval_on_a_small_screen() {
    let mut rig = at_work(60, 20);
    ask_approval(&mut rig);
    assert_snapshot!(rig.screen());
}

#[test]
fn the_panes_and_a_question() {
    let mut rig = at_work(80, 30);
    let todo =
        json!([{"text": "Read", "status": "done"}, {"text": "Fix", "status": "in_progress"}]);
    let task = json!({"kind": "task", "id": "t", "title": "Find uses", "transcript": "/t.txt"});
    rig.status(
        json!({"todo": todo, "work": [{"kind": "job", "id": "1", "title": "npm start"}, task]}),
    );
    assert!(rig.screen().contains("─ 2/2 Fix ─"));
    rig.press("\x02\x04\x1b[B\r");
    assert!(rig.effects.contains(&Effect::Page("/t.txt".into())));
    let question =
        json!({"text": "Which files?", "options": ["a.rs", "b.rs"], "kind": "checklist"});
    rig.event(json!({"type": "questions", "id": 1, "questions": [question]}));
    rig.wait(1000);
    rig.press(" ");
    assert_snapshot!(rig.screen());
    rig.press("\r");
    assert_eq!(
        rig.sent(),
        [Op::Answer { id: 1, answer: Answer::Choices(vec![vec!["b.rs".into()]]) }]
    );
}

#[test]
fn a_menu_is_searched_and_its_actions_wait_for_enter() {
    let mut rig = Rig::new(60, 12);
    let item = |value, detail| json!({"value": value, "detail": detail, "current": value == "a1"});
    let items = [item("a1", "Fix the build"), item("b2", "Write docs"), item("c3", "Fix a test")];
    let actions = json!([{"key": "r", "label": "rename", "command": "/rename {} "}]);
    let menu = json!({"kind": "menu", "title": "Sessions", "items": items, "command": "/resume {}", "actions": actions});
    rig.event(json!({"type": "reply", "reply": menu}));
    assert_snapshot!(rig.screen());
    for keys in ["/", "test", "\t", "r", "Tests"] {
        rig.press(keys);
    }
    assert_eq!(rig.sent(), []);
    rig.press("\r");
    assert_eq!(rig.sent(), [Op::Input { text: "/rename c3 Tests".into() }]);
}

#[test]
fn the_status_line_sheds_items_as_it_narrows() {
    let line = |width| Rig::new(width, 6).screen().lines().last().unwrap().to_owned() + "\n";
    assert_snapshot!([80, 64, 56, 46, 36, 28, 20].map(line).concat());
}

#[test]
fn no_size_is_too_small() {
    for (width, height) in [(0, 0), (1, 1), (2, 5), (3, 2), (5, 40), (200, 1)] {
        let mut rig = at_work(width, height);
        rig.press("日本語\x02\x04\x1b[A");
        rig.draw();
        ask_approval(&mut rig);
        assert_eq!(rig.screen().lines().count(), usize::from(height));
    }
}

#[test]
fn typing_and_pasting_never_answer_an_approval() {
    let mut rig = at_work(80, 24);
    rig.press("oka");
    ask_approval(&mut rig);
    for key in ["y", "\r", " ", "a", "n"] {
        rig.wait(300);
        rig.press(key);
    }
    rig.wait(2000);
    rig.press("\x1b[200~y\x1b[201~\r");
    rig.wait(2000);
    rig.press("yes\r");
    assert_eq!(rig.sent(), []);
    rig.wait(2000);
    rig.press("y");
    assert_eq!(rig.sent(), [Op::Answer { id: 7, answer: Answer::Yes }]);
    assert!(rig.screen().contains("› okay anyyes"));
}

#[test]
fn a_sentence_is_a_response_and_a_rule_takes_enter() {
    for (typed, answer) in [("actually", Answer::Respond("actually".into())), ("a", Answer::Always)]
    {
        let mut rig = at_work(80, 24);
        ask_approval(&mut rig);
        rig.wait(2000);
        for key in typed.chars() {
            rig.press(&key.to_string());
        }
        assert_eq!(rig.sent(), []);
        rig.press("\r");
        assert_eq!(rig.sent(), [Op::Answer { id: 7, answer }]);
    }
}

#[test]
fn a_key_is_neither_shown_nor_remembered() {
    let mut rig = Rig::new(80, 24);
    rig.press("/key sk-secret");
    assert!(rig.screen().contains("› /key •••••••••\n"));
    rig.press("\r");
    assert_eq!(rig.sent(), [Op::Input { text: "/key sk-secret".into() }]);
    rig.press("\x10\x1f");
    assert!(!rig.screen().contains("secret"));
}

#[test]
fn a_pinned_view_holds_through_streaming_and_resizing() {
    let mut rig = Rig::new(80, 24);
    let paragraph = |n| format!("P{n} {}\n\n", "word ".repeat(12));
    rig.event(json!({"type": "text", "text": (0..50).map(paragraph).collect::<String>()}));
    rig.draw();
    rig.press(PAGE_UP);
    rig.press("\x1b[<64;1;1M\x1b[A\x1b[A");
    let top = rig.top_row();
    assert!(top.starts_with("P29 "), "{top}");
    rig.event(json!({"type": "text", "text": (50..99).map(paragraph).collect::<String>()}));
    assert_eq!(rig.top_row(), top);
    assert!(rig.screen().contains("new text below"));
    rig.resize(30, 15);
    assert!(rig.top_row().starts_with("P29 "));
    rig.press("\x1b[F");
    assert!(rig.screen().contains("P98 "));
}

#[test]
fn find_opens_folded_output_and_reaches_past_65535_rows() {
    let mut rig = at_work(80, 24);
    let rows: String = (0..70_000).map(|n| format!("row {n}.\n")).collect();
    rig.event(json!({"type": "reply", "reply": {"kind": "text", "text": rows, "format": "plain"}}));
    assert_eq!(rig.screen().lines().nth(1), Some(" row 0."));
    rig.press("\x1b[F");
    assert!(rig.screen().contains("row 69999."));
    for (needle, shown) in [("ROW 66000.", "row 66000."), ("folded", "│ folded away")] {
        let reply = json!({"kind": "screen", "command": "find", "argument": needle});
        rig.event(json!({"type": "reply", "reply": reply}));
        assert!(rig.screen().contains(shown));
        rig.press("\x1b");
    }
}

#[test]
fn the_work_of_a_frame_does_not_grow_with_the_transcript() {
    let work = |messages: usize| {
        let mut rig = Rig::new(80, 24);
        WORK.set(0);
        rig.news(News::Engine(Event::Session { records: conversation(messages) }));
        for keys in ["x", PAGE_UP, "\x15\x1b[H", "\x1b[F", "\x0f"] {
            rig.press(keys);
            rig.draw();
        }
        let browsing = WORK.get();
        rig.event(json!({"type": "text", "text": "A paragraph.\n\n".repeat(messages)}));
        rig.draw();
        WORK.set(0);
        rig.event(json!({"type": "text", "text": "More."}));
        rig.draw();
        (browsing, WORK.get())
    };
    let small = work(300);
    assert!(small.0 > 0 && small.1 > 0);
    assert_eq!(work(3000), small);
}

#[test]
fn only_a_run_sets_a_timer_and_only_an_absent_user_is_called() {
    let mut rig = at_work(80, 24);
    assert!(rig.app.next_change().is_some());
    ask_approval(&mut rig);
    assert_eq!(rig.app.next_change(), None);
    rig.press("\x1b[O");
    rig.wait(60_000);
    rig.entry(json!({"type": "run_end"}));
    rig.event(json!({"type": "ready"}));
    assert_eq!(rig.app.next_change(), None);
    rig.effects.retain(|effect| matches!(effect, Effect::Notify(_)));
    assert_eq!(rig.effects, [Effect::Notify("agent has finished")]);
}

#[test]
fn a_command_typed_after_a_restored_prompt_is_not_part_of_it() {
    let mut rig = Rig::new(80, 24);
    let restore = json!({"type": "reply", "reply": {"kind": "draft", "text": "Write a file"}});
    rig.event(restore.clone());
    for keys in ["/", "undo", "\r"] {
        rig.press(keys);
    }
    rig.event(restore);
    for keys in [" ", "/", "tmp", "\r"] {
        rig.press(keys);
    }
    let sent = ["/undo", "Write a file /tmp"].map(|text| Op::Input { text: text.into() });
    assert_eq!(rig.sent(), sent);
}

#[test]
fn escape_twice_when_idle_lists_the_turns() {
    let mut rig = Rig::new(80, 24);
    rig.press("\x1b");
    rig.wait(2000);
    rig.press("\x1b");
    assert_eq!(rig.sent(), []);
    rig.press("\x1b");
    assert_eq!(rig.sent(), [Op::Input { text: "/undo list".into() }]);
}

fn answer(rig: &mut Rig, text: &str) {
    rig.entry(json!({"role": "assistant", "text": text}));
}

#[test]
fn the_first_screen() {
    let mut rig = Rig::new(80, 24);
    rig.event(json!({
        "type": "overview", "endpoint": "localhost:8080", "instructions": ["AGENTS.md"],
        "skills": ["release", "review"], "servers": ["docs"],
    }));
    let latest = LatestSession {
        id: "9a8b7c6d".into(),
        description: "2026-01-01 10:00  Fix the build".into(),
    };
    rig.news(News::LatestSession(Some(latest)));
    assert_snapshot!(rig.screen());
}

#[test]
fn lookups_fold_and_only_the_latest_checklist_shows() {
    let mut rig = at_work(80, 30);
    for (tool, subject) in [("read", "src/main.rs"), ("grep", "mean"), ("read", "src/lib.rs")] {
        let intent = json!({"tool": tool, "subject": subject});
        rig.event(json!({"type": "tool_start", "call_id": "c", "intent": intent}));
        let kind = if tool == "read" { "read" } else { "search" };
        let detail = json!({"subject": subject, "gist": "9 lines"});
        rig.entry(
            json!({"role": "tool", "call_id": "c", "tool": tool, "kind": kind, "detail": detail}),
        );
    }
    for (subject, first) in [("0 of 2 done", "in_progress"), ("1 of 2 done", "done")] {
        let todo = json!([{"text": "Read", "status": first}, {"text": "Fix"}]);
        let detail = json!({"subject": subject, "todo": todo});
        rig.entry(json!({"role": "tool", "tool": "todo", "detail": detail}));
        rig.status(json!({"todo": todo}));
    }
    assert_snapshot!(rig.screen());
    rig.event(json!({"type": "ready"}));
    rig.event(json!({"type": "run_start"}));
    assert!(!rig.screen().contains("2/2 Fix"));
    rig.press("\x0f");
    assert!(rig.screen().contains("✓ [grep] mean · 9 lines"));
}

#[test]
fn dragging_copies_the_source_without_gutters_or_wrapping() {
    let mut rig = Rig::new(30, 24);
    let list = "- an item with `code` that is too long for one row";
    answer(&mut rig, &format!("{list}\n\n```\n\tlet 日本 = a.rs; // and a long remark\n```"));
    let [first, last] = ["• an", "remark"].map(|text| rig.locate(text));
    let whole = format!("{list}\n\n\tlet 日本 = a.rs; // and a long remark");
    assert_eq!(rig.drag(first, (29, last.1)), Some(whole));
    let [first, last] = ["item", "row"].map(|text| rig.locate(text));
    let part = "item with code that is too long for one r";
    assert_eq!(rig.drag(last, first).as_deref(), Some(part));

    let (x, y) = rig.locate("long for");
    assert_eq!(rig.click((x + 1, y)), None);
    assert_eq!(rig.click((x + 1, y)).as_deref(), Some("long"));
    assert_eq!(rig.click((x + 1, y)).as_deref(), Some(list));
}

#[test]
fn a_drag_that_is_held_at_the_top_scrolls() {
    let mut rig = Rig::new(40, 12);
    answer(&mut rig, &(0..40).map(|n| format!("P{n}\n\n")).collect::<String>());
    let (x, y) = rig.locate("P39");
    rig.mouse(0, (x + 2, y), 'M');
    rig.mouse(32, (0, 0), 'M');
    for _ in 0..20 {
        assert!(rig.app.next_change().is_some());
        rig.wait(50);
        rig.draw();
    }
    let copied = rig.mouse(0, (0, 0), 'm').unwrap();
    assert!(copied.starts_with("P26\n\nP27") && copied.ends_with("P39"), "{copied}");
    assert_eq!(rig.app.next_change(), None);
}

#[test]
fn a_folded_paste_opens_for_editing_and_still_is_not_typed() {
    let mut rig = Rig::new(80, 24);
    let paste = "@line\n".repeat(12);
    rig.press(&format!("see \x1b[200~{paste}\x1b[201~"));
    assert!(rig.screen().contains("─ Ctrl+T opens the paste ─"));
    for key in ["\x14", "\x7f", "\x7f", "\r"] {
        rig.press(key);
    }
    let text = format!("see {}@lin", "@line\n".repeat(11));
    assert_eq!(rig.sent(), [Op::NotTyped { text: paste }, Op::Input { text }]);
}

#[test]
fn a_tools_error_shows_its_cause_and_a_commands_error_shows_whole() {
    let mut rig = Rig::new(80, 24);
    let text = "Error: there is no tool `frob`. Use another.";
    let detail = json!({"error": "there is no tool `frob`."});
    rig.entry(json!({"role": "tool", "tool": "frob", "outcome": "failed", "text": text, "detail": detail}));
    assert!(rig.screen().contains("✗ [frob] · failed\n   └ there is no tool frob.\n\n"));
    rig.press("\x0f");
    assert!(rig.screen().contains(text));
    rig.press("\x0f");
    let detail = json!({"subject": "make", "exit_code": 2});
    rig.entry(json!({"role": "tool", "tool": "bash", "outcome": "failed", "text": text, "detail": detail}));
    assert!(rig.screen().contains(text));
}

#[test]
fn a_hunk_under_review() {
    let mut rig = Rig::new(80, 14);
    let diff =
        Diff::new("src/lib.rs", "fn half(n) {\n    n / 3\n}\n", "fn half(n) {\n    n / 2\n}\n");
    rig.event(json!({"type": "reply", "reply": {"kind": "diffs", "diffs": [diff]}}));
    rig.press("\r");
    assert_snapshot!(rig.screen());
}

#[test]
fn the_transcript_scrolls_behind_a_question_and_leaves_its_answer_alone() {
    let mut rig = Rig::new(80, 24);
    rig.news(News::Engine(Event::Session { records: conversation(30) }));
    let question = json!({"text": "Go on?", "options": ["Yes", "No"]});
    rig.event(json!({"type": "questions", "id": 1, "questions": [question]}));
    rig.wait(1000);
    let top = rig.screen();
    rig.press(PAGE_UP);
    assert_ne!(rig.screen(), top);
    rig.press("\x1b[6~\x1b[6~\r");
    assert_eq!(
        rig.sent(),
        [Op::Answer { id: 1, answer: Answer::Choices(vec![vec!["Yes".into()]]) }]
    );

    ask_approval(&mut rig);
    let top = rig.screen();
    rig.press(PAGE_UP);
    assert_ne!(rig.screen(), top);
    assert_eq!(rig.app.title(), "agent · ~/code/stats");
}

#[test]
fn a_follow_up_is_sent_after_a_run_that_succeeds_and_handed_back_after_any_other() {
    for (termination, is_sent) in [("stop", true), ("aborted", false)] {
        let mut rig = at_work(80, 24);
        rig.press("And then this\x13");
        assert!(rig.sent().is_empty() && rig.screen().contains("next: And then this"));
        assert_eq!(rig.app.title(), "working · Fix the failing test");
        rig.entry(json!({"type": "run_end", "termination": termination}));
        rig.event(json!({"type": "ready"}));
        assert_eq!(rig.sent() == [Op::Input { text: "And then this".into() }], is_sent);
        assert_eq!(rig.screen().contains("› And then this"), !is_sent);
    }
}
