//! `--stream-json`, `--trace` and `--metrics`.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_run_is_streamed_traced_and_counted() {
    let project = Project::new([Reply::bash("echo private; exit 3")]);
    let args = ["-p", "private", "-y", "--stream-json", "--trace", "../t", "--metrics", "../m"];
    let events = objects(&project.run(&args).stdout);
    assert!(events.contains(&json!({"type": "text", "text": "Done."})));
    assert!(events.contains(&json!({"type": "ready"})));

    let trace = objects(&project.read("../t"));
    let kinds: Vec<_> = trace.iter().map(|line| line["type"].as_str().unwrap()).collect();
    let steps: Vec<_> = kinds.into_iter().filter(|kind| *kind != "first_token").collect();
    let expected = "run_start entry request entry tool_start entry entry request entry entry";
    assert_eq!(steps.join(" "), expected);
    assert!(trace.iter().any(|line| line["wait_ms"].is_u64()));
    assert!(trace.iter().all(|line| line["at_ms"].is_u64()));

    project.run(&args);
    let metrics = project.read("../m");
    assert!(!metrics.contains("private"));
    let counts = |run: &Value| json!([run["turns"], run["tool_calls"], run["failed_tool_calls"]]);
    let runs: Vec<_> = objects(&metrics).iter().map(counts).collect();
    assert_eq!(runs, [json!([2, 1, 1]), json!([1, 0, 0])]);
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_any_request() {
    let project = Project::new([]);
    let finished = project.run(&["-p", "Hi", "--trace", "."]);
    assert_eq!((finished.status, project.server.requests().len()), (2, 0));
    assert_has(&finished.stderr, "check --trace");
}
