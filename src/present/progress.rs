//! Events as lines of plain text.

use super::notes;
use crate::protocol::{Entry, Event, Level, Message, Outcome, ToolResult, Usage};
use crate::session::transcript;
use crate::text::{human, sanitise, truncate};

/// A call's subject and its problem are each cut to this.
const MAX_PART_BYTES: usize = 200;

/// A line about what the engine is doing, for the events that deserve one.
pub fn line(event: &Event) -> Option<String> {
    let call = |tool: &str, subject: &str| {
        format!("[{tool}] {}", sanitise::reveal(&truncate::one_line(subject, MAX_PART_BYTES)))
    };
    match event {
        Event::ToolStart { intent, .. } => Some(call(&intent.tool, &intent.title())),
        Event::Retry { attempt, retries, delay_ms, reason } => Some(format!(
            "{reason}; retry {attempt} of {retries} in {}",
            human::duration(*delay_ms)
        )),
        Event::Working { what } => Some(format!("{what}...")),
        Event::Notice { level: Level::Info, text } => Some(text.clone()),
        Event::Notice { level, text } => Some(format!("{level}: {text}")),
        Event::Entry { record } => match (&record.entry, record.message()) {
            (Entry::RunEnd(run), _) => Some(match &run.error {
                Some(error) if run.check.is_some() => {
                    format!("error: {error}\n{}", transcript::run_line(run))
                }
                Some(error) => format!("error: {error}"),
                None => transcript::run_line(run),
            }),
            (entry @ (Entry::Prune { .. } | Entry::Compact(_) | Entry::Attempt { .. }), _) => {
                transcript::event_line(entry)
            }
            (_, Some(Message::Tool(result))) => {
                let detail = &result.detail;
                let problem = problem(result)
                    .map(|why| format!("{}: {why}", call(&result.tool, &detail.subject)));
                let mut lines = Vec::from_iter(problem);
                if !detail.changed.is_empty() {
                    lines.push(format!("changed: {}", detail.changed.join(", ")));
                }
                if lines.is_empty() { None } else { Some(lines.join("\n")) }
            }
            _ => None,
        },
        _ => None,
    }
}

/// What went wrong in a call, if anything did.
fn problem(result: &ToolResult) -> Option<String> {
    if result.outcome == Outcome::Ok && result.detail.pipeline.is_empty() {
        return None;
    }
    if result.outcome == Outcome::Ok || result.detail.exit_code.is_some() {
        return Some(transcript::outcome(result));
    }
    let notes = notes::of_result(result).join(" ");
    let accounts = [notes, result.output().into(), result.outcome.to_string()];
    accounts
        .iter()
        .find(|text| !text.is_empty())
        .map(|text| truncate::one_line(text, MAX_PART_BYTES))
}

/// A line for `/debug`. It has sizes and counts, and never what was said, so never a key.
pub fn debug_line(event: &Event) -> Option<String> {
    Some(match event {
        Event::RunStart => "run started".into(),
        Event::Request { turn, messages, tokens } => {
            format!(
                "request {turn}: {}, about {tokens} tokens",
                human::plural(*messages, "message")
            )
        }
        Event::Retry { attempt, delay_ms, .. } => format!("retry {attempt} in {delay_ms}ms"),
        Event::Working { what } => what.clone(),
        Event::ToolStart { call_id, intent } => format!("start {} {call_id}", intent.tool),
        Event::Approval { approval, .. } => format!("approval wanted for {}", approval.call_id),
        Event::Entry { record } => match (&record.entry, record.message()) {
            (_, Some(Message::User(user))) => format!("input: {} bytes", user.full_text().len()),
            (_, Some(Message::Assistant(reply))) => {
                let Usage { input, output, cache_read, cache_write, .. } = reply.usage;
                let calls = human::plural(reply.calls.len(), "call");
                format!(
                    "reply: {calls}, {input} in, {output} out, cache {cache_read} read {cache_write} written"
                )
            }
            (_, Some(Message::Tool(ToolResult { tool, call_id, outcome, text, detail, .. }))) => {
                let bytes = text.len();
                let ms = detail.duration_ms;
                format!("end {tool} {call_id}: {outcome}, {bytes} bytes, {ms}ms")
            }
            (Entry::RunEnd(run), _) => {
                format!("run ended: {}, {}ms", run.termination, run.duration_ms)
            }
            (entry, _) => transcript::event_line(entry)?,
        },
        _ => return None,
    })
}
