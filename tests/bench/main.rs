//! Shows that cost does not grow with use: each measure at the usual size and at ten times it.
//! `cargo bench` runs all; `cargo bench -- WORD` runs the groups with that in their name.
#![allow(clippy::unwrap_used, clippy::string_slice, reason = "a panic is how a measure fails")]

mod fixtures;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../it/support/mod.rs"]
mod support;
mod terminal;

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use support::{Project, Reply};
use terminal::Terminal;

/// A group's name, its two sizes, and what measures one size.
type Group = (&'static str, [usize; 2], fn(usize) -> Figures);
type Figures = Vec<(&'static str, Duration)>;

const GROUPS: [Group; 14] = [
    ("messages", [1_000, 10_000], transcript),
    ("MB of session", [5, 50], resume),
    ("files", [10_000, 100_000], tree),
    ("edits", [20, 200], edits),
    ("renames", [3_000, 30_000], undo),
    ("skills", [20, 200], skills),
    ("sets of additions", [0, 1], additions),
    ("sandboxed steps", [20, 200], sandboxed),
    ("folders in the home", [10, 100], full_home),
    ("MB to mask", [1, 10], masking),
    ("lines on a terminal", [10_000, 100_000], on_terminal),
    ("hunks", [20, 200], patch),
    ("files in a worktree", [1_000, 10_000], worktree),
    // Last, since its server keeps every request, and that much memory slows each later fork.
    ("steps", [100, 1_000], long_run),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Measure | Sizes | Smaller | Larger |\n|---|---|--:|--:|");
    for (unit, [small, large], measure) in GROUPS {
        if words.iter().all(|word| unit.contains(word)) {
            for ((name, less), (_, more)) in measure(small).into_iter().zip(measure(large)) {
                let [less, more] = [less, more].map(|time| time.as_secs_f64() * 1e3);
                println!("| {name} | {small} and {large} {unit} | {less:.2} ms | {more:.2} ms |");
            }
        }
    }
}

/// After one run that is discarded.
fn median(runs: usize, mut run: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<_> = (0..=runs).map(|_| run()).skip(1).collect();
    times.sort();
    times[runs / 2]
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn start_up(project: &Project, args: &[&str], shown: &str) -> Duration {
    median(9, || Terminal::open(project, args).until(shown))
}

fn transcript(messages: usize) -> Figures {
    let project = fixtures::session(messages, 500);
    let mut terminal = Terminal::open(&project, &["-c"]);
    terminal.until(fixtures::LAST_ANSWER);
    let keystroke = median(201, || terminal.frame_after("x"));
    let page = median(101, || terminal.frame_after("\x1b[5~"));
    vec![("keystroke to its frame", keystroke), ("a frame of rows not seen before", page)]
}

fn resume(megabytes: usize) -> Figures {
    let project = fixtures::session(megabytes * 400, 2500);
    vec![("resume, to the first frame", start_up(&project, &["-c"], fixtures::LAST_ANSWER))]
}

fn long_run(steps: usize) -> Figures {
    let project = Project::new([]);
    let step =
        between_requests(&project, "full", (0..steps).map(|n| Reply::bash(&format!("echo {n}"))));
    vec![("one of the last steps, each of which runs `echo`", step)]
}

fn sandboxed(steps: usize) -> Figures {
    let step = |mode, tail: &str| {
        let calls = (0..steps).map(|n| Reply::bash(&format!("echo {n}{tail}")));
        between_requests(&Project::new([]), mode, calls)
    };
    vec![
        ("`echo`, unconfined", step("full", "")),
        ("`echo`, in the read-only sandbox", step("auto", "")),
        ("`echo > file`, unconfined", step("full", " > file")),
        ("`echo > file`, in the sandbox with its network", step("auto", " > file")),
    ]
}

/// Each entry of the home is a mount for every command, and a hidden one is an overlay too.
fn full_home(folders: usize) -> Figures {
    let project = Project::new([]);
    for n in 0..folders {
        let dot = if n % 2 == 0 { "." } else { "" };
        std::fs::create_dir(project.home().join(format!("{dot}folder{n}"))).unwrap();
    }
    let calls = (0..20).map(|n| Reply::bash(&format!("echo {n} > file")));
    vec![("`echo > file`, in the sandbox", between_requests(&project, "auto", calls))]
}

fn tree(files: usize) -> Figures {
    let project = fixtures::tree(files);
    let mut figures = vec![("start-up", start_up(&project, &[], "/help"))];

    let mut terminal = Terminal::open(&project, &[]);
    terminal.until("/help");
    figures.push(("first `@`, which lists the tree", terminal.shown_after("@", "d0/")));
    let search = || {
        terminal.shown_after("\x15@", "d0/");
        terminal.shown_after("f4242", "f4242.txt")
    };
    figures.push(("a later `@` search", median(9, search)));
    drop(terminal);

    let other = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).current_dir(project.path(""));
        command.output().ok()?;
        Some(median(5, || timed(|| drop(command.output()))))
    };
    // In `plan`, no checkpoint is taken beside the search.
    let grep = |n| Reply::call("grep", json!({"pattern": format!("needle{n}")}));
    figures.push(("grep", between_requests(&project, "plan", (0..6).map(grep))));
    figures.extend(other("rg", &["needle", "."]).map(|time| ("`rg`, to compare", time)));
    let touch = |n| Reply::bash(&format!("echo {n} > changed"));
    let change = between_requests(&project, "full", (0..6).map(touch));
    figures.push(("a changing command, with its checkpoint", change));
    figures.extend(other("git", &["status", "-s"]).map(|time| ("`git status`, to compare", time)));
    figures
}

/// The median time from one request to the next, at the end of a run that makes `calls`.
fn between_requests(project: &Project, mode: &str, calls: impl Iterator<Item = Reply>) -> Duration {
    const MOST_GAPS: usize = 52;
    let earlier = project.server.received().len();
    project.server.add(calls);
    assert_eq!(project.run(&["-p", "Go", "--mode", mode]).stdout, "Done.\n");
    let requests = project.server.received().into_iter().skip(earlier);
    let times: Vec<_> =
        requests.filter(|got| !got.body.is_empty()).map(|got| got.arrived).collect();
    let count = (times.len() - 1).min(MOST_GAPS);
    let mut gaps = times[times.len() - 1 - count..].windows(2).map(|pair| pair[1] - pair[0]);
    median(count - 1, || gaps.next().unwrap())
}

fn edits(count: usize) -> Figures {
    let run = |text: &str, arguments: serde_json::Value| {
        median(3, || {
            let project = Project::new([Reply::call("edit", arguments.clone())]).file("f", text);
            timed(|| assert!(project.results()[0].starts_with("Edited")))
        })
    };
    let line = |n: usize| format!("setting_{n:06} = 'a value of usual length'\n");
    let list = |ending: &str| {
        let edit = |n| json!({"old_text": line(n * 900) + &line(n * 900 + 1), "new_text": "x\n"});
        let text: String = (0..190_000).map(line).collect();
        let edits: Vec<_> = (0..count).map(edit).collect();
        run(&text.replace('\n', ending), json!({"path": "f", "edits": edits}))
    };
    let json = r#"{"id":12345,"name":"abcdefghijk"},"#.repeat(count * 340);
    let all = json!({"path": "f", "old_text": "name", "new_text": "title", "replace_all": true});
    vec![
        ("a run with a list of edits in 8 MB", list("\n")),
        ("the same where the line endings differ", list("\r\n")),
        ("a run with `replace_all`, 340 places an edit, on one line", run(&json, all)),
    ]
}

fn undo(files: usize) -> Figures {
    let add = |project: Project, n| project.file(&format!("old/{}/{n}", n / 100), format!("{n}"));
    let project = (0..files).fold(Project::new([Reply::bash("mv old new")]), add);
    project.results();
    let time = timed(|| drop(project.run(&["-c", "-p", "/undo"])));
    assert!(!project.path("new").exists());
    vec![("`/undo` of a folder's rename", time)]
}

fn masking(megabytes: usize) -> Figures {
    let secrets: String =
        (0..100).map(|n| format!("SERVICE_{n}_TOKEN=value-{n:03}-of-a-token\n")).collect();
    let line = "a line of a log, which has value-042-of-a-token in it\n";
    let project = Project::new([]).file(".env", secrets);
    let project = project.file("log", line.repeat(megabytes * 1_000_000 / line.len()));
    let calls = (0..6).map(|n| Reply::bash(&format!("cat log # {n}")));
    let step = between_requests(&project, "full", calls);
    assert!(!project.server.sent("tool").concat().contains("value-042"));
    vec![("a step whose output has a secret on each line", step)]
}

fn on_terminal(lines: usize) -> Figures {
    let project = Project::new([]);
    let call =
        |n| Reply::call("bash", json!({"command": format!("seq {lines} # {n}"), "tty": true}));
    let step = between_requests(&project, "full", (0..6).map(call));
    assert!(
        project.server.sent("tool").concat().contains(&format!("{lines}\n[job 6: exit code 0]"))
    );
    vec![("a job that prints them and ends", step)]
}

fn patch(hunks: usize) -> Figures {
    let line = |n: usize| format!("setting_{n:06} = 'a value of usual length'\n");
    let text: String = (0..190_000).map(line).collect();
    let hunk = |n| format!("@@\n {}-{}+x\n", line(n * 900), line(n * 900 + 1));
    let hunks: String = (0..hunks).map(hunk).collect();
    let input = format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch\n");
    let time = median(3, || {
        let project =
            Project::new([Reply::call("apply_patch", json!({"input": input}))]).file("f", &text);
        let time = timed(|| drop(project.results()));
        assert!(project.read("f").len() < text.len());
        time
    });
    vec![("a run with a patch to 8 MB", time)]
}

fn worktree(files: usize) -> Figures {
    let project = fixtures::tree(files);
    let mut names = (0..).map(|n| format!("task{n}"));
    let time = median(3, || {
        let name = names.next().unwrap();
        timed(|| assert_eq!(project.run(&["-w", &name, "-p", "/mode"]).status, 0))
    });
    vec![("making a worktree, and starting in it", time)]
}

fn skills(count: usize) -> Figures {
    vec![("start-up", start_up(&fixtures::skills(count), &[], "/help"))]
}

fn additions(sets: usize) -> Figures {
    let project = fixtures::additions(sets);
    vec![(
        "start-up with 20 skills, 10 user tools, 3 MCP servers",
        start_up(&project, &[], "/help"),
    )]
}
