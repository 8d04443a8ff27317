//! The log in words, shared by every place that shows it to people.

use std::path::{Path, PathBuf};

use crate::protocol::{Entry, Outcome, RunSummary, Termination, ToolResult};
use crate::text::human;

/// How a call went, in a few words: `exit 1`, `+3 -1`, `120 lines`. Empty for plain success.
pub fn outcome(result: &ToolResult) -> String {
    let detail = &result.detail;
    match (result.outcome, detail.exit_code, &detail.diff) {
        (_, Some(code @ 1..), _) => format!("exit {code}"),
        (Outcome::Ok, _, Some(diff)) => format!("+{} -{}", diff.added, diff.removed),
        (Outcome::Ok, ..) => detail.gist.clone().unwrap_or_default(),
        (outcome, ..) => outcome.to_string(),
    }
}

/// The line that ends a run.
pub fn run_line(run: &RunSummary) -> String {
    let mut parts = Vec::new();
    if run.termination == Termination::Aborted {
        parts.push("stopped".into());
    }
    if !run.changed_files.is_empty() {
        let files = human::plural(run.changed_files.len(), "file");
        parts.push(format!("{files} changed, +{} -{}", run.added, run.removed));
    }
    parts.push(human::duration(run.duration_ms));
    let usage = run.usage;
    if usage.prompt() > 0 || usage.output > 0 {
        let (input, output) = (human::count(usage.prompt()), human::count(usage.output));
        parts.push(format!("{input} in, {output} out"));
        parts.push(human::cost(usage.cost));
    }
    parts.join(" · ")
}

/// A line for an entry that is no message, if it is worth showing.
pub fn event_line(entry: &Entry) -> Option<String> {
    match entry {
        Entry::RunEnd(run) => Some(run_line(run)),
        _ => None,
    }
}

/// Where the plain text of the session logged at `log` is.
pub fn path_beside(log: &Path) -> PathBuf {
    log.with_extension("txt")
}
