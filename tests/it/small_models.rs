//! The slips of small models, with and without native tool calls.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn call(name: &str, arguments: Value) -> Reply {
    Reply::text(&format!(
        "<tool_call>{}</tool_call>",
        json!({"name": name, "arguments": arguments})
    ))
}

fn small(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).file("a.txt", "green\n").env("AGENT_EXECUTION_STRATEGY", "universal")
}

/// Runs a task, and returns the prompt and the results as the model got them.
fn told(project: &Project) -> Vec<String> {
    project.run(&["-p", "Do it", "-y"]);
    project.server.sent("user")
}

#[test]
fn the_first_prompt_comes_with_the_names_in_the_folder() {
    let project = small([]).file("src/b.txt", "").file(".gitignore", "*.log").file("c.log", "");
    project.chat(&["--read-only"], &["First", "Second"]);
    let first = "The working folder holds: a.txt, src/, .gitignore\n\nFirst";
    assert_eq!(project.server.sent("user"), [first, "Second"]);
    assert!(!project.server.sent("system")[0].contains(project.home().to_str().unwrap()));
    assert!(project.run(&["sessions"]).stdout.ends_with("  First\n"));
}

#[test]
fn an_invented_folder_is_taken_off_a_read_and_an_edit() {
    let edit = json!({"path": "/no/such/a.txt", "old_text": "green", "new_text": "red"});
    let project = small([call("read", json!({"path": "/no/such/a.txt"})), call("edit", edit)]);
    assert_has(&told(&project)[1], "green");
    assert_has(&project.server.sent("assistant")[0], r#"{"path":"a.txt"}"#);
    assert_eq!(project.read("a.txt"), "red\n");

    let project = small([call("read", json!({"path": "/no/such/notes/zebra"}))]);
    assert_has(&told(&project.file("notes/b.txt", ""))[1], "notes holds: b.txt");
}

#[test]
fn a_line_number_is_taken_off_a_path_unless_it_is_part_of_the_name() {
    let read = |path| Reply::call("read", json!({"path": path}));
    let project = native([read("a.txt:1"), read("a.txt:2")]).file("a.txt:2", "blue");
    assert_eq!(project.results(), ["green", "blue"]);
}

#[test]
fn a_file_is_not_replaced_unread() {
    let write = || call("write", json!({"path": "a.txt", "content": "red\n"}));
    let project = small([write()]);
    assert_has(&told(&project)[1], "this would erase what is in a.txt");
    assert_eq!(project.read("a.txt"), "green\n");
    project.server.add([call("read", json!({"path": "a.txt"})), write()]);
    told(&project);
    assert_eq!(project.read("a.txt"), "red\n");
}

#[test]
fn a_broken_call_without_a_name_is_called_broken() {
    let project = small([Reply::text("<tool_call>{\"path\": </tool_call>")]);
    assert_has(&told(&project)[1], "not a JSON object");
}

#[test]
fn a_call_that_keeps_failing_is_not_shown_again() {
    let project = small(std::iter::repeat_n(call("read", json!({"path": "b.txt"})), 3));
    assert_eq!(told(&project).concat().matches("<tool_result").count(), 1);
    assert!(!project.server.sent("assistant").concat().contains("<tool_call>"));

    let project = small(std::iter::repeat_n(call("bash", json!({"command": "cat b.txt"})), 2));
    assert_eq!(told(&project).concat().matches("<tool_result").count(), 2);
}

const TASK: [&str; 4] = ["-p", "Change green to red in a.txt.", "-y", "--json"];

fn native(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).file("a.txt", "green\n").env("AGENT_MODEL", "coder-7b")
}

fn make_red() -> Value {
    json!({"path": "a.txt", "old_text": "green", "new_text": "red"})
}

#[test]
fn a_reply_that_was_no_answer_leaves_nothing_for_the_model_to_copy() {
    let broken = Reply::text("{\"name\": \"edit\", \"arguments\": {\"path:\"a.txt\"}}");
    let project = native([broken, Reply::text(""), Reply::call("edit", make_red())]);
    assert_eq!(project.run(&TASK).status, 0);
    assert_eq!(project.server.sent("assistant"), [""]);
}

#[test]
fn a_small_model_gets_four_plain_tools_and_the_files_that_it_may_read() {
    let project = native([]).file(".env", "KEY=hush").file("big.txt", "long ".repeat(2000));
    project.run(&["-p", "What is in `a.txt`, .env and big.txt?"]);
    let request = project.server.requests().remove(0);
    let text = request.to_string();
    assert!(text.len() < 2500 && text.contains("green") && !text.contains("hush"), "{text}");
    let tools = request["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 4);
    assert_eq!(
        tools[3]["function"]["parameters"]["required"],
        json!(["path", "old_text", "new_text"])
    );

    let project = project.env("AGENT_GUIDANCE", "false");
    project.run(&TASK);
    assert_eq!(project.server.sent("user"), [TASK[1]]);
}

#[test]
fn a_reply_that_stops_short_is_sent_back_to_make_a_call() {
    let yes = Some(Reply::text("The answer is **B**."));
    for (words, intent) in
        [("Fertig.", yes.clone()), ("I will.", yes), ("edit(path='a.txt')", None)]
    {
        let script = [Some(Reply::text(words)), intent, Some(Reply::call("edit", make_red()))];
        let project = native(script.into_iter().flatten());
        assert_eq!((project.run(&TASK).status, project.read("a.txt").as_str()), (0, "red\n"));
        let forced =
            project.server.requests().into_iter().filter(|r| r["tool_choice"] == "required");
        assert_eq!(forced.count(), 1, "{words}");
        assert_has(project.server.sent("user").last().unwrap(), &format!("The task: {}", TASK[1]));
        assert!(!project.server.requests().pop().unwrap().to_string().contains("one letter"));
    }
}

/// Whether each request demanded a call.
fn demands(project: &Project) -> Vec<bool> {
    project.server.requests().iter().map(|request| request["tool_choice"] == "required").collect()
}

#[test]
fn after_a_failed_edit_calls_are_demanded_until_the_change_is_made() {
    let failed = || Reply::call("edit", json!({"path": "a.txt"}));
    let read = |path| Reply::call("read", json!({"path": path}));
    let project = native([failed(), read("a.txt"), Reply::call("edit", make_red())]);
    assert_eq!((project.run(&TASK).status, project.read("a.txt").as_str()), (0, "red\n"));
    assert_eq!(demands(&project), [false, true, true, false]);

    let project = native([failed(), read("a.txt"), read("b.txt"), read("c.txt")]);
    assert_eq!(project.run(&TASK).status, 1);
    assert_eq!(demands(&project)[..5], [false, true, true, true, false]);
}

#[test]
fn a_short_file_that_was_erased_is_shown_and_only_a_write_will_do() {
    let erase = call("write", json!({"path": "b.txt", "content": "d\n"}));
    let project = small([erase]).file("b.txt", "a\nb\nc\n");
    project.run(&["-p", "Put d in b.txt.", "-y"]);
    assert_has(&project.server.sent("user").concat(), "b.txt, which must stay:\na\nb\nc");
    let schema = project.server.requests().pop().unwrap()["response_format"].to_string();
    assert!(schema.contains("\"write\"") && !schema.contains("\"edit\""), "{schema}");
}

#[test]
fn code_that_failed_is_not_done_until_it_has_run_again() {
    let task = ["-p", "Make a.sh run.", "-y"];
    let failing = || [write("a.sh", "echo broken; false\n"), Reply::bash("sh a.sh")];
    let missed = || Reply::call("edit", json!({"path": "a.sh", "old_text": "x", "new_text": "y"}));
    let project = native(failing());
    project.server.add([Reply::text("Done."), Reply::text("B"), missed()]);
    assert_eq!(project.run(&task).status, 1);

    let project = native([write("a.sh", "false\n"), Reply::text("Done.")]);
    project.server.add(failing());
    project.server.add([write("a.sh", "true\n"), Reply::text("Done."), Reply::bash("sh a.sh")]);
    assert_eq!(project.run(&task).status, 0);
    assert_eq!(project.server.sent("user").concat().matches("have run nothing since").count(), 2);
}

#[test]
fn a_failure_stands_whatever_is_looked_at_afterwards_unless_it_was_asked_for() {
    let runs: [&[&str]; 4] =
        [&["sh a.sh"], &["sh a.sh | tail"], &["sh a.sh", "cat a.sh"], &["sh a.sh", "./missing"]];
    for (commands, (letter, status)) in
        runs.into_iter().flat_map(|run| [(run, ("A", 0)), (run, ("B", 1))])
    {
        let project = native([write("a.sh", "false\n")]);
        project.server.add(commands.iter().map(|command| Reply::bash(command)));
        project.server.add([Reply::text("Done."), Reply::text(letter)]);
        assert_eq!(project.run(&["-p", "Write a.sh.", "-y"]).status, status, "{commands:?}");
    }
}

#[test]
fn an_earlier_refusal_does_not_excuse_a_broken_file() {
    let project = native([Reply::bash("cat a.txt"), write("a.json", "{")]);
    assert_eq!(project.run(&["-p", "Write a.json.", "-y", "--deny", "bash(cat *)"]).status, 1);
    assert_has(&project.server.sent("user").concat(), "a file is broken");
}

#[test]
fn a_file_is_shown_without_line_numbers() {
    let project = native([Reply::call("read", json!({"path": "a.txt"}))]);
    assert_eq!(project.results(), ["green"]);
}

#[test]
fn a_model_that_says_a_change_is_wanted_and_never_acts_fails() {
    let project = native([Reply::text("Done."), Reply::text("B")]);
    assert_eq!((project.run(&TASK).status, project.server.requests().len()), (1, 4));
}

#[test]
fn an_answer_to_a_question_stands_after_one_short_unforced_request() {
    let project = native([Reply::text("42"), Reply::text("A. Only a reply, such as")]);
    let finished = project.run(&["-p", "Add 17 and 25."]);
    assert_eq!((finished.status, finished.stdout.as_str()), (0, "42\n"));
    let [_, question] = &project.server.requests()[..] else { panic!("not two requests") };
    assert_eq!((&question["max_tokens"], &question["tool_choice"]), (&json!(16), &Value::Null));

    let project = native([]);
    project.run(&["-p", TASK[1], "--read-only"]);
    assert_eq!(project.server.requests().len(), 1);
}

#[test]
fn a_model_that_goes_from_one_loop_to_the_next_is_stopped() {
    let commands = ["echo a", "echo b", "echo c", "echo d"];
    let thrice = |command| vec![Reply::call("bash", json!({"command": command})); 3];
    let project = native(commands.into_iter().flat_map(thrice));
    let finished = project.run(&TASK);
    assert_eq!((finished.status, project.server.requests().len()), (1, 9));
    assert_has(&finished.stderr, "keeps making the same call");
}

#[test]
fn a_call_in_the_text_is_run_and_never_shown_as_the_answer() {
    let call = json!([{"name": "Edit", "arguments": make_red()}]);
    let project = native([Reply::text(&format!("Sure:\n```json\n{call}\n```\nResult: made up"))]);
    assert_eq!(project.run(&TASK).json()["text"], "Done.");
    assert_eq!(
        (project.read("a.txt").as_str(), &*project.server.sent("assistant")[0]),
        ("red\n", "Sure:")
    );

    let project = native(std::iter::repeat_n(Reply::text("<tool_call>{\"name\": \"edit\", "), 3));
    let finished = project.run(&TASK[..3]);
    assert_eq!((finished.status, finished.stdout.as_str()), (1, ""));
}

#[test]
fn a_call_that_is_quoted_from_a_file_is_not_run() {
    let call = json!({"name": "edit", "arguments": make_red()}).to_string();
    let project = native([Reply::text(&format!("It holds:\n{call}"))]).file("b.txt", &call);
    project.run(&["-p", "What is in b.txt?", "-y"]);
    assert_eq!(project.read("a.txt"), "green\n");
}

#[test]
fn line_mode_prints_no_call_but_does_print_other_json() {
    let call = json!({"name": "edit", "arguments": make_red()});
    let pieces =
        |text: String| Reply::stream(text.chars().map(|c| json!({"content": c})), Some("stop"));
    let answer = r#"So a[0] is {"name": "kiln"} now."#;
    let project =
        native([pieces(format!("Sure: {call}\nResult: made up\n")), pieces(answer.into())]);
    let output = project.chat(&["-y"], &[TASK[1]]);
    assert!(!output.contains("arguments") && !output.contains("made up"), "{output}");
    assert_has(&output, answer);
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

#[test]
fn a_file_that_is_left_broken_is_not_called_done() {
    let task = ["-p", "Add a port to a.json.", "-y"];
    let broken = || [write("a.json", "{\"port\": 1"), Reply::text("Added.")];
    let project = native(broken()).file("a.json", "{}");
    let finished = project.run(&task);
    assert_eq!((finished.status, project.server.requests().len()), (1, 4));
    assert_has(&finished.stderr, "does not parse");

    let project = native(broken()).file("a.json", "{}");
    project.server.add([write("a.json", "{\"port\": 1}")]);
    assert_eq!(project.run(&task).status, 0);
    assert_has(project.server.sent("user").last().unwrap(), "a.json no longer parses");
}

#[test]
fn a_write_that_erases_a_file_fails_the_run_unless_that_was_asked_for() {
    for (wants_removal, expected) in [("B", (1, 5)), ("A", (0, 3))] {
        let script = [write("b.txt", "d\n"), Reply::text("Done."), Reply::text(wants_removal)];
        let project = native(script).file("b.txt", "a\nb\nc\n");
        let status = project.run(&["-p", "Put d in b.txt.", "-y"]).status;
        assert_eq!((status, project.server.requests().len()), expected, "{wants_removal}");
    }
}

#[test]
fn a_change_of_spacing_alone_fails_the_run_unless_that_was_asked_for() {
    for (letter, status) in [("B", 1), ("A", 0)] {
        let script = [write("a.txt", "\ngreen"), Reply::text("Done."), Reply::text(letter)];
        assert_eq!(native(script).run(&TASK).status, status, "{letter}");
    }
}

#[test]
fn empty_replies_count_against_a_model_only_while_they_last() {
    let words = ["", "", "I will.", "B"].map(Reply::text);
    let project = native(words.into_iter().chain([Reply::call("edit", make_red())]));
    assert_eq!((project.run(&TASK).status, project.read("a.txt").as_str()), (0, "red\n"));

    let project = native(["", "", ""].map(Reply::text));
    assert_has(&project.run(&TASK).stderr, "replies are empty");
}

#[test]
fn small_files_that_a_named_file_imports_are_shown_too() {
    let project = native([])
        .file("a.py", "import os, large\nfrom lib.b import one\n")
        .file("lib/b.py", "import a\nfrom .c import two\n")
        .file("lib/c.py", "two = 2\n")
        .file("large.py", "unseen = 1\n".repeat(200))
        .file("other.py", "unseen = 2\n");
    project.run(&["-p", "What does a.py do?", "--read-only"]);
    let prompt = project.server.sent("user").pop().unwrap();
    assert_eq!(prompt.matches("import one").count(), 1);
    assert!(prompt.contains("two = 2") && !prompt.contains("unseen"), "{prompt}");
}

#[test]
fn wrapped_arguments_are_unwrapped_and_a_failed_edit_points_to_write() {
    let edit = || Reply::call("edit", json!({"label": "x", "arguments": make_red()}));
    let project = native([edit(), edit()]);
    assert_has(&project.results()[1], "call `write` with the whole new file");
    assert_eq!(project.read("a.txt"), "red\n");
}

#[test]
fn a_question_comes_with_what_a_search_for_its_identifiers_finds() {
    let large = format!("{}def parse_date(): pass\n", "x = 1\n".repeat(400));
    let project = native([]).file("large.py", large).file("b.py", "parse_date()\n");
    let project = project.file(".env", "parse_date=hidden\n");
    project.run(&["-p", "What does parse_date do?", "--read-only"]);
    let sent = project.server.sent("user").concat();
    assert_has(&sent, "large.py:401: def parse_date");
    assert!(sent.contains("name=\"b.py\"") && !sent.contains("hidden"), "{sent}");
}

#[test]
fn an_answer_that_rests_on_nothing_is_no_success() {
    let project = native([Reply::call("read", json!({"path": "made_up.py"}))]);
    let finished = project.run(&["-p", "What does it do?", "--read-only"]);
    assert_eq!(finished.status, 1);
    assert_has(&project.server.sent("user").concat(), "your answer is a guess");
}

#[test]
fn a_named_file_that_was_to_change_and_did_not_is_no_success() {
    for (was_to_change, status) in [("B", 1), ("A", 0)] {
        let script =
            [Reply::call("edit", make_red()), Reply::text("Done."), Reply::text(was_to_change)];
        let project = native(script).file("b.txt", "green\n");
        assert_eq!(project.run(&["-p", "Make a.txt and b.txt red.", "-y"]).status, status);
    }
}

#[test]
fn a_rename_is_shown_where_the_old_name_remains() {
    let rename = json!({"path": "a.py", "old_text": "calc", "new_text": "area"});
    let project = native([Reply::call("edit", rename)]).file("a.py", "def calc(): pass\n");
    let project = project.file("b.py", "from a import calc\n");
    project.run(&["-p", "Rename calc to area.", "-y"]);
    assert_has(&project.server.sent("user").concat(), "b.py:1: from a import calc");
}

#[test]
fn code_that_was_never_run_is_to_be_run() {
    let project = native([write("new.py", "print(1)\n")]);
    project.server.add([Reply::text("Done."), Reply::bash("./new.py")]);
    assert_eq!(project.run(&["-p", "Write a program.", "-y"]).status, 0);
    assert_has(&project.server.sent("user").concat(), "nothing since. Run `python3 new.py`");
}

#[test]
fn a_model_that_loops_after_its_change_may_only_answer() {
    let again = std::iter::repeat_n(Reply::call("read", json!({"path": "a.txt"})), 3);
    let project = native([Reply::call("edit", make_red())].into_iter().chain(again));
    assert_eq!(project.run(&TASK).status, 0);
    assert_eq!(project.server.requests()[4]["tool_choice"], "none");
}

#[test]
fn a_scripts_session_is_named_for_its_prompt_and_stays_a_scripts() {
    let project = Project::new([]).env("AGENT_GUIDANCE", "true");
    project.run(&["-p", "Hello", "--mode", "plan"]);
    let listed = project.run(&["sessions", "list", "--json"]).stdout.replace(' ', "");
    assert!(
        listed.contains(r#""name":"Hello""#) && listed.contains(r#""headless":true"#),
        "{listed}"
    );
}
