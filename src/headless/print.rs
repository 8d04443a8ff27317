//! `agent -p`: one task. The answer goes to stdout and all else to stderr.

use anyhow::{Context, Result};
use serde::Serialize;

use super::{console, line};
use crate::engine::{Events, Handle};
use crate::host::signal::Signals;
use crate::protocol::{Entry, Event, Level, Message, Op, Termination, Usage};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    /// One object at the end.
    Json,
    /// Every event, a line each.
    Events,
}

/// What a task came to. `--json` prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether the model finished.
    pub ok: bool,
    /// Its last reply.
    pub text: String,
    /// Why the run ended.
    pub termination: Termination,
    /// What went wrong.
    pub error: Option<String>,
    /// The session, for `--resume`.
    pub session_id: Option<String>,
    /// Replies from the model.
    pub turns: u32,
    /// Files that the run changed.
    pub changed_files: Vec<String>,
    /// Tokens and money.
    pub usage: Usage,
    /// Whether there was a run, and not only a command.
    #[serde(skip)]
    pub(crate) ran: bool,
}

impl Report {
    pub(crate) fn success() -> Self {
        Self { ok: true, ..Self::default() }
    }

    pub(crate) fn failure(error: String) -> Self {
        Self { termination: Termination::Error, error: Some(error), ..Self::default() }
    }

    pub(crate) fn observe(&mut self, event: &Event) {
        match event {
            // Stands until the run's own end replaces it.
            Event::RunStart => {
                (self.ran, self.termination) = (true, Termination::Error);
                self.error = Some("the engine stopped unexpectedly".into());
            }
            Event::Status(status) => self.session_id = Some(status.session_id.clone()),
            Event::Reply { reply } if !self.ran => {
                self.text = line::reply_text(reply).unwrap_or_default();
                (self.termination, self.error) = (Termination::Stop, None);
            }
            Event::Notice { level: Level::Error, text } if !self.ran => {
                (self.termination, self.error) = (Termination::Error, Some(text.clone()));
            }
            Event::Entry { record } => match (&record.entry, record.message()) {
                (_, Some(Message::Assistant(reply))) => self.text.clone_from(&reply.text),
                (Entry::RunEnd(run), _) => {
                    (self.termination, self.error) = (run.termination, run.error.clone());
                    (self.turns, self.usage) = (run.turns, run.usage);
                    self.changed_files.clone_from(&run.changed_files);
                }
                _ => {}
            },
            _ => {}
        }
        self.ok = self.termination == Termination::Stop;
    }

    pub(crate) fn print(&self, style: Style) -> Result<()> {
        let printed = match style {
            Style::Json => console::json(self),
            Style::Text if !self.text.trim().is_empty() => console::out(self.text.trim_end()),
            _ => Ok(()),
        };
        printed.context("cannot write the answer to stdout")
    }
}

/// Returns the exit status.
pub async fn run(handle: Handle, mut events: Events, task: Op, style: Style) -> Result<u8> {
    let mut signals = Signals::listen()?;
    let mut signalled = None;
    let mut report = Report::default();
    handle.send(task);
    loop {
        let event = tokio::select! {
            event = events.recv() => event,
            stop = signals.next() => {
                signalled = Some(stop);
                handle.send(Op::Shutdown);
                continue;
            }
        };
        let Some(event) = event else { break };
        if event == Event::Ready {
            handle.send(Op::Shutdown);
        }
        report.observe(&event);
        if style == Style::Events {
            console::json(&event).context("cannot write to stdout")?;
        } else if let Some(line) = console::progress(&event) {
            console::err(&line);
        }
    }
    report.print(style)?;
    Ok(signalled.map_or(u8::from(!report.ok), |stop| stop.exit_status()))
}
