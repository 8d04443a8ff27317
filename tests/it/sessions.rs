//! Keeping, finding, resuming and exporting conversations.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has, wait_until};

/// Runs `prompt` in a new session, and returns its id.
fn start(project: &Project, prompt: &str) -> String {
    project.run(&["-p", prompt, "-y", "--json"]).json()["session_id"].as_str().unwrap().into()
}

fn prompts_after_resuming(project: &Project, args: &[&str]) -> Vec<String> {
    let finished = project.run(&[args, &["-p", "Next"]].concat());
    assert_eq!(finished.status, 0, "{finished:?}");
    project.server.sent("user")
}

#[test]
fn a_kill_at_any_moment_loses_nothing_that_was_finished() {
    let steps = (0..400).map(|n| Reply::bash(&format!("echo {n} >> ran; echo result-{n}")));
    let project = Project::new([Reply::text("Ready.")].into_iter().chain(steps));
    start(&project, "The task");
    let mut seed = 1u64;
    for _ in 0..30 {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let asked = project.server.received().len();
        let mut agent = project.command(&["-c", "-p", "Go on", "-y"]).spawn().unwrap();
        // Some kills come while it is still loading.
        if seed >> 62 != 0 {
            wait_until("it is at work", || project.server.received().len() > asked + 2);
        }
        std::thread::sleep(Duration::from_micros((seed >> 32) % 20_000));
        agent.kill().unwrap();
        agent.wait().unwrap();
    }
    project.run(&["-c", "-p", "Last", "-y", "--max-turns", "1"]);

    // All that the model was ever sent had been finished, so every later request must have it.
    let requests = project.server.requests();
    let messages = requests.iter().map(|request| request["messages"].as_array().unwrap());
    let last = messages.clone().max_by_key(|messages| messages.len()).unwrap();
    assert_has(&last.last().unwrap().to_string(), "Last");
    let said = |messages: &[Value]| -> Vec<Value> {
        messages.iter().filter(|message| message["role"] != "user").cloned().collect()
    };
    let all = said(last);
    assert!(messages.into_iter().all(|earlier| all.starts_with(&said(earlier))));
    let calls = last.iter().filter(|message| message["tool_calls"].is_array()).count();
    assert_eq!(calls, last.iter().filter(|message| message["role"] == "tool").count());
    let ran: Vec<u32> = project.read("ran").lines().map(|line| line.parse().unwrap()).collect();
    assert!(ran.len() > 10);
    assert!(ran.iter().all(|n| ran.iter().filter(|m| *m == n).count() == 1));
}

#[test]
fn sessions_are_listed_by_name_and_resumed_by_id_path_or_recency() {
    let project = Project::new([]);
    let first = start(&project, "First task\nin two lines");
    let second = start(&project, "Second");
    let listing = project.run(&["--list-sessions"]).stdout;
    assert!(listing.starts_with(&second) && listing.ends_with("First task…\n"), "{listing}");
    assert_eq!(prompts_after_resuming(&project, &["--resume"])[0], "Second");
    assert_has(&prompts_after_resuming(&project, &["--resume", &first[..6]])[0], "First");
    let path =
        project.session_files().into_iter().find(|path| path.ends_with(format!("{second}.jsonl")));
    let path = path.unwrap();
    assert_eq!(
        prompts_after_resuming(&project, &["--resume", path.to_str().unwrap()])[0],
        "Second"
    );
    assert_has(&fs::read_to_string(path.with_extension("txt")).unwrap(), "> Second\n\nDone.\n");

    let missing = project.run(&["--resume", "nothing", "-p", "Go"]);
    assert_eq!(missing.status, 2);
    assert_has(&missing.stderr, "no session `nothing`");
}

#[test]
fn the_picker_renames_forks_and_deletes_to_the_trash() {
    let project = Project::new([]);
    let id = start(&project, "Old");
    let before = fs::read(&project.session_files()[0]).unwrap();
    let rename = format!("/sessions rename {id} Parser work");
    let fork = format!("/sessions fork {id}");
    let output = project.chat(&[], &[&rename, &fork, "/rename Copy", "In the copy", "/sessions"]);
    assert_has(&output, "  Parser work");
    assert_has(&output, "  Copy");
    assert_eq!(project.server.sent("user"), ["Old", "In the copy"]);

    let deleted = project.run(&["sessions", "delete", &id]).stdout;
    let trashed = deleted.trim().strip_prefix("Moved to ").unwrap();
    assert!(fs::read(trashed).unwrap().starts_with(&before));
    assert!(!project.run(&["sessions", "list"]).stdout.contains(&id));

    let project = project.file("../other/f", "");
    assert_eq!(project.run(&["sessions", "adopt", trashed, "--cwd", "../other"]).status, 0);
    assert_has(&project.run(&["sessions", "list", "--all-projects"]).stdout, "Parser work");
    assert_eq!(prompts_after_resuming(&project, &["-c", "--cwd", "../other"]), ["Old", "Next"]);
}

#[test]
fn a_second_process_is_offered_a_fork() {
    let project = Project::new([]);
    let id = start(&project, "Shared");
    let mut holder = project.line_mode(&["-c", "/cwd"]);
    holder.expect("project\n");
    assert_has(&project.run(&["-c", "-p", "Go"]).stderr, "--fork");
    assert_has(&project.run(&["sessions", "delete", &id]).stderr, "in use");
    let mut screen = project.screen(&["-c", "Mine"]);
    screen.expect("Go on in a copy?");
    screen.press("\r");
    wait_until("the copy is used", || project.server.sent("user") == ["Shared", "Mine"]);
    assert_has(&project.chat(&[], &[&format!("/resume {id}"), "1"]), &format!("a copy of {id}"));
    assert_eq!(project.session_files().len(), 3);
}

#[test]
fn a_data_folder_that_cannot_be_written_is_reported_and_all_else_works() {
    let project = Project::new([Reply::bash("echo new > f")]).file("../.agent/projects", "a file");
    let output = project.file("f", "old\n").chat(&["-y"], &["Go", "/undo", "", "!cat f"]);
    assert_eq!(output.matches("Cannot save the session").count(), 1, "{output}");
    assert_has(&output, "\nold\n");
}

#[test]
fn exports_keep_text_as_text() {
    let evil = "<script>alert(1)</script>";
    let answer =
        format!("**Bold** {evil} [a](javascript:alert(1)) ![b](https://example.com/b.png)");
    let write = Reply::call("write", json!({"path": "<b>.html", "content": evil}));
    let project =
        Project::new([write, Reply::bash("cat *.html; echo '```'"), Reply::text(&answer)]);
    start(&project, &format!("</title>{evil}"));

    project.run(&["export", "-o", "../page.html"]);
    let page = project.read("../page.html");
    for live in ["<script", "<b>", "href=\"javascript", "<img"] {
        assert!(!page.contains(live), "{live} is in {page}");
    }
    assert_has(&page, "<strong>Bold</strong> &lt;script&gt;");
    assert_has(&page, "<span class=\"added\">+&lt;script&gt;");
    assert_has(&page, "<details><summary>[bash] cat");
    assert_has(&project.run(&["export", "latest"]).stdout, &format!("````\n{evil}```\n"));
    assert_eq!(project.run(&["export", "--format", "json"]).json()["messages"][5]["text"], answer);
    assert_has(&project.chat(&["-c"], &["/export out.json", "/export out.json"]), "exists already");
    assert_has(&project.read("out.json"), "\"messages\"");
}

#[test]
fn usage_is_totalled_by_model_and_counts_a_fork_once() {
    let reply = || {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 600}});
        let choice = json!({"delta": {"content": "Hi"}, "finish_reason": "stop"});
        Reply::raw(
            200,
            format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice], "usage": usage})),
        )
        .header("Content-Type", "text/event-stream")
    };
    let project = Project::new([reply(), reply()]);
    start(&project, "One");
    assert_has(&project.chat(&["--fork", "-m", "other"], &["Two", "/usage"]), "1.2K (60%)");
    assert_has(&project.run(&["-c", "-p", "/cost"]).stdout, "1.2K (60%)");
    let usage = project.run(&["usage", "--json"]).json();
    assert_eq!([&usage["rows"][0]["model"], &usage["rows"][1]["model"]], ["m", "other"]);
    assert_eq!([&usage["total"]["input"], &usage["total"]["cache_read"]], [800, 1200]);
    assert_has(&project.run(&["usage", "--since", "2999-01-01"]).stdout, "No usage");
}

/// The file is never to be changed: users have sessions like it.
#[test]
fn a_session_of_the_first_format_opens() {
    let project = Project::new([]).file("old.jsonl", include_str!("../fixtures/session-v1.jsonl"));
    let finished = project.run(&["--resume", "old.jsonl", "-p", "Next"]);
    assert!(finished.status == 0 && !finished.stderr.contains("Skipped"), "{finished:?}");
    let sent = project.server.sent("user").join("\n");
    for kept in ["greet.sh exists", "Write a greeting script", "[>] Write the script", "Thanks"] {
        assert_has(&sent, kept);
    }
    assert!(!sent.contains("Remove the notes"), "that turn was undone");

    let exported = project.run(&["export", "old.jsonl", "--format", "json"]).json();
    assert_eq!(
        [&exported["name"], &exported["usage"]["output"]],
        [&json!("Greeting"), &json!(260)]
    );
    assert_has(&project.run(&["export", "old.jsonl"]).stdout, "-echo Hi\n+echo Hello");
}
