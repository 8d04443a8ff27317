//! `--trace` and `--metrics`: local files, written from the events on their way to any front end.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::channel::{Events, Update};
use crate::host::file;
use crate::protocol::{Entry, Event, Level, Message, Outcome, RunSummary, Termination, Usage};
use crate::secrets::Secrets;

/// A file of JSON lines. After a failed write it stays shut, so the failure is reported once.
struct Sink {
    file: Option<File>,
    flag: &'static str,
}

impl Sink {
    fn open(path: Option<&Path>, flag: &'static str) -> Result<Self> {
        let open = |path: &Path| {
            file::append_private(path)
                .with_context(|| format!("cannot write to {}; check {flag}", path.display()))
        };
        Ok(Self { file: path.map(open).transpose()?, flag })
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let line = serde_json::to_string(value)? + "\n";
        file.write_all(line.as_bytes()).with_context(|| format!("{} has stopped", self.flag))?;
        self.file = Some(file);
        Ok(())
    }
}

/// Writes the trace and the metrics.
pub struct Recorder {
    trace: Sink,
    metrics: Sink,
    secrets: Secrets,
    began: Instant,
    /// When the request that has brought nothing yet was sent.
    waiting_since: Option<Instant>,
    counts: Counts,
}

#[derive(Default, Serialize)]
struct Counts {
    requests: u32,
    retries: u32,
    tool_calls: u32,
    failed_tool_calls: u32,
    approvals: u32,
}

/// A line of `--metrics`. No field may hold text.
#[derive(Serialize)]
struct Metrics {
    time: Timestamp,
    termination: Termination,
    turns: u32,
    #[serde(flatten)]
    counts: Counts,
    changed_files: usize,
    lines_added: usize,
    lines_removed: usize,
    duration_ms: u64,
    usage: Usage,
}

#[derive(Serialize)]
struct Stamped<T> {
    at_ms: u128,
    #[serde(flatten)]
    event: T,
}

impl Recorder {
    pub fn open(trace: Option<&Path>, metrics: Option<&Path>, secrets: Secrets) -> Result<Self> {
        Ok(Self {
            secrets,
            trace: Sink::open(trace, "--trace")?,
            metrics: Sink::open(metrics, "--metrics")?,
            began: Instant::now(),
            waiting_since: None,
            counts: Counts::default(),
        })
    }

    /// The same events, recorded as they pass.
    pub fn tap(mut self, mut events: Events) -> Events {
        if self.trace.file.is_none() && self.metrics.file.is_none() {
            return events;
        }
        let (onward, tapped) = Events::new();
        tokio::spawn(async move {
            while let Some(update) = events.next_update().await {
                if let Update::Event(event) = &update {
                    let written = [self.log(event), self.count(event)];
                    for error in written.into_iter().filter_map(Result::err) {
                        let text = format!("{error:#}");
                        _ = onward
                            .send(Update::Event(Event::Notice { level: Level::Warning, text }));
                    }
                }
                _ = onward.send(update);
            }
        });
        tapped
    }

    fn log(&mut self, event: &Event) -> Result<()> {
        let at_ms = self.began.elapsed().as_millis();
        match event {
            Event::Text { .. } | Event::Reasoning { .. } | Event::Calling { .. } => {
                let Some(sent) = self.waiting_since.take() else { return Ok(()) };
                let event = json!({"type": "first_token", "wait_ms": sent.elapsed().as_millis()});
                return self.trace.write(&Stamped { at_ms, event });
            }
            Event::Request { .. } => self.waiting_since = Some(Instant::now()),
            Event::RunStart
            | Event::Retry { .. }
            | Event::Working { .. }
            | Event::ToolStart { .. }
            | Event::Entry { .. }
            | Event::Approval { .. }
            | Event::Notice { .. } => {}
            _ => return Ok(()),
        }
        if self.trace.file.is_none() {
            return Ok(());
        }
        if matches!(event, Event::RunStart) {
            self.secrets.refresh();
        }
        // An intent's diff has the file's real lines.
        let mut event = serde_json::to_value(event)?;
        self.secrets.mask_json(&mut event);
        self.trace.write(&Stamped { at_ms, event })
    }

    fn count(&mut self, event: &Event) -> Result<()> {
        let counts = &mut self.counts;
        match event {
            Event::RunStart => *counts = Counts::default(),
            Event::Request { .. } => counts.requests += 1,
            Event::Retry { .. } => counts.retries += 1,
            Event::Approval { .. } => counts.approvals += 1,
            Event::Entry { record } => match (&record.entry, record.message()) {
                (Entry::RunEnd(run), _) => {
                    return self.metrics.write(&Metrics::new(run, std::mem::take(counts)));
                }
                (_, Some(Message::Tool(result))) => {
                    counts.tool_calls += 1;
                    counts.failed_tool_calls += u32::from(result.outcome != Outcome::Ok);
                }
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }
}

impl Metrics {
    fn new(run: &RunSummary, counts: Counts) -> Self {
        Self {
            time: Timestamp::now(),
            termination: run.termination,
            turns: run.turns,
            counts,
            changed_files: run.changed_files.len(),
            lines_added: run.added,
            lines_removed: run.removed,
            duration_ms: run.duration_ms,
            usage: run.usage,
        }
    }
}
