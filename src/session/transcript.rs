//! The log in words, shared by every place that shows it to people.

use std::path::{Path, PathBuf};

use crate::protocol::{
    CheckStatus, Entry, Message, ModelUsage, Outcome, Record, RunSummary, Source, Termination,
    ToolResult, UserMessage,
};
use crate::text::{diff, human, sanitise};

/// A piece of the conversation, as a reader sees it.
pub(super) enum Block<'a> {
    User(&'a UserMessage),
    Reasoning(&'a str),
    Answer(&'a str),
    Call(&'a ToolResult),
    Note(String),
}

pub(super) fn blocks(record: &Record) -> Vec<Block<'_>> {
    match (&record.entry, record.message()) {
        (_, Some(Message::User(user))) if user.source == Source::Agent => {
            vec![Block::Note(user.text.clone())]
        }
        (_, Some(Message::User(user))) => vec![Block::User(user)],
        (_, Some(Message::Assistant(reply))) => {
            let said = |text: &&str| !text.trim().is_empty();
            let reasoning = Some(reply.reasoning.as_str()).filter(said).map(Block::Reasoning);
            let answer = Some(reply.text.as_str()).filter(said).map(Block::Answer);
            reasoning.into_iter().chain(answer).collect()
        }
        (_, Some(Message::Tool(result))) => {
            let changed = &result.detail.changed;
            let note = if !changed.is_empty() {
                Some(format!("changed: {}", changed.join(", ")))
            } else {
                None
            };
            [Block::Call(result)].into_iter().chain(note.map(Block::Note)).collect()
        }
        (Entry::RunEnd(run), _) => {
            let error = run.error.iter().map(|error| format!("error: {error}"));
            error.chain([run_line(run)]).map(Block::Note).collect()
        }
        (Entry::Compact(compaction), _) => {
            vec![Block::Note(format!("Summarised for the model:\n{}", compaction.summary))]
        }
        (entry, _) => event_line(entry).map(Block::Note).into_iter().collect(),
    }
}

/// What the text file beside the log says of `record`.
pub(super) fn plain(record: &Record) -> String {
    let text = |block| match block {
        Block::User(user) => {
            let said =
                UserMessage { environment: None, briefing: None, ..user.clone() }.full_text();
            format!("> {}\n\n", said.replace('\n', "\n> "))
        }
        Block::Reasoning(_) => String::new(),
        Block::Answer(text) => format!("{}\n\n", text.trim()),
        Block::Call(result) => {
            let body = diff::unified(&result.detail.diffs()).unwrap_or_else(|| result.text.clone());
            format!("{}\n    {}\n\n", call_line(result), body.trim_end().replace('\n', "\n    "))
        }
        Block::Note(text) => format!("({text})\n\n"),
    };
    sanitise::strip(&blocks(record).into_iter().map(text).collect::<String>()).into()
}

/// `[bash] cargo test (exit 1)`.
pub fn call_line(result: &ToolResult) -> String {
    let call = format!("[{}] {}", result.tool, result.detail.subject);
    match outcome(result).as_str() {
        "" => call,
        outcome => format!("{call} ({outcome})"),
    }
}

/// How a call went, in a few words: `exit 1`, `+3 -1`, `120 lines`. Empty for plain success.
pub fn outcome(result: &ToolResult) -> String {
    let detail = &result.detail;
    match (result.outcome, detail.exit_code, &detail.diff) {
        (_, Some(code @ 1..), _) => format!("exit {code}"),
        (Outcome::Ok, ..) if !detail.pipeline.is_empty() => {
            let codes = detail.pipeline.iter().filter(|code| **code != 0).map(ToString::to_string);
            format!("exit {} inside the pipeline", codes.collect::<Vec<_>>().join(", "))
        }
        (Outcome::Ok, _, Some(_)) => {
            let added: usize = detail.diffs().iter().map(|diff| diff.added).sum();
            let removed: usize = detail.diffs().iter().map(|diff| diff.removed).sum();
            format!("+{added} -{removed}")
        }
        (Outcome::Ok, ..) => detail.gist.clone().unwrap_or_default(),
        (outcome, ..) => outcome.to_string(),
    }
}

/// How the run's check went.
pub fn check_verdict(run: &RunSummary) -> Option<String> {
    let check = run.check.as_ref()?;
    Some(match check.attempts {
        _ if run.termination == Termination::CheckWeakened => "check weakened".into(),
        0 | 1 => format!("check {}", check.status),
        attempt => format!("check {} on attempt {attempt}", check.status),
    })
}

/// The line that ends a run.
pub fn run_line(run: &RunSummary) -> String {
    check_verdict(run).unwrap_or_default() + &after_verdict(run)
}

/// What follows the check's verdict in [`run_line`], or all of that line if there was no check.
pub fn after_verdict(run: &RunSummary) -> String {
    let mut parts = Vec::new();
    if run.termination == Termination::Aborted {
        parts.push("stopped".into());
    }
    if !run.changed_files.is_empty() {
        let files = human::plural(run.changed_files.len(), "file");
        parts.push(format!("{files} changed, +{} -{}", run.added, run.removed));
    }
    if let Some(check) = &run.check {
        if !check.changed_tests.is_empty() {
            parts.push(format!("tests changed: {}", check.changed_tests.join(", ")));
        }
        match check.without_the_change {
            Some(CheckStatus::Failed) if check.before == Some(CheckStatus::Failed) => {
                parts.push("not proven, as the check failed before the new tests too".into());
            }
            Some(CheckStatus::Failed) => parts.push("the new tests fail without the change".into()),
            Some(CheckStatus::Passed) => parts.push("the new tests prove nothing".into()),
            _ => {}
        }
    }
    if let Some((last, earlier)) = run.models.split_last() {
        let earlier: Vec<_> = earlier.iter().map(model_and_cost).collect();
        parts.push(format!("by {}, after {}", model_and_cost(last), earlier.join(", ")));
    }
    if run.untested {
        parts.push("nothing was run after the last edit".into());
    }
    parts.extend(noticeable(run.duration_ms));
    let usage = run.usage;
    if usage.prompt() > 0 || usage.output > 0 {
        let input = human::count(usage.prompt());
        let output = human::count(usage.output);
        parts.push(format!("{input} in, {output} out"));
        if usage.cost.is_some() {
            parts.push(human::cost(usage.cost));
        }
    }
    match run.termination {
        _ if run.check.is_some() => parts.iter().map(|part| format!(" · {part}")).collect(),
        _ if !parts.is_empty() => parts.join(" · "),
        Termination::Stop => "finished".into(),
        _ => "not finished".into(),
    }
}

fn model_and_cost(ModelUsage { model, usage }: &ModelUsage) -> String {
    match usage.cost {
        Some(_) => format!("{model} ({})", human::cost(usage.cost)),
        None => format!("{model} ({} out)", human::count(usage.output)),
    }
}

/// The duration, unless it is too short for anyone to have noticed.
pub fn noticeable(ms: u64) -> Option<String> {
    if ms >= 1000 { Some(human::duration(ms)) } else { None }
}

/// A line for an entry that is no message, if it is worth showing.
pub fn event_line(entry: &Entry) -> Option<String> {
    match entry {
        Entry::RunEnd(run) => Some(run_line(run)),
        Entry::Prune { keep: 0, .. } => Some("Dropped old tool output to make room.".into()),
        Entry::Prune { .. } => Some("Shortened long output to make room.".into()),
        Entry::Compact(_) => Some("The model now has a summary of what came before.".into()),
        Entry::Undo { conversation: true, .. } => Some("The last turn was undone.".into()),
        Entry::Undo { .. } => Some("The files of a turn were restored.".into()),
        Entry::Attempt { number, .. } => {
            Some(format!("The files were put back, and attempt {number} starts afresh."))
        }
        Entry::Redo { .. } => Some("The last undo was reversed.".into()),
        Entry::Revert { text, .. } => text.lines().next().map(String::from),
        Entry::Message(_)
        | Entry::Changes { .. }
        | Entry::Name { .. }
        | Entry::Unrestored { .. }
        | Entry::HeadMoved { .. }
        | Entry::GitChanged { .. }
        | Entry::GitRestored { .. }
        | Entry::Commit { .. }
        | Entry::Usage { .. }
        | Entry::ProjectMoved { .. } => None,
    }
}

/// Where the plain text of the session logged at `log` is.
pub fn path_beside(log: &Path) -> PathBuf {
    log.with_extension("txt")
}
