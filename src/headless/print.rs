//! `agent -p`: one task. The answer goes to stdout and all else to stderr.

use anyhow::{Context, Result};

use crate::channel::{Events, Handle, Report, Update};
use crate::host::signal::Signals;
use crate::present::{console, progress};
use crate::protocol::Op;

/// What goes to stdout.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    /// One object at the end.
    Json,
    /// Every event, a line each.
    Events,
}

pub fn report(report: &Report, style: Style) -> Result<()> {
    let printed = match style {
        Style::Json => console::json(report),
        Style::Text if !report.text.trim().is_empty() => console::out(report.text.trim_end()),
        _ => Ok(()),
    };
    printed.context("cannot write to stdout")
}

/// Returns the exit status.
pub async fn run(handle: Handle, mut events: Events, task: Op, style: Style) -> Result<u8> {
    let mut signals = Signals::listen()?;
    let mut signalled = None;
    let mut outcome = Report::lost();
    handle.send(task);
    loop {
        let update = tokio::select! {
            update = events.next_update() => update,
            stop = signals.next() => {
                signalled = Some(stop);
                handle.send(Op::Shutdown);
                continue;
            }
        };
        match update {
            None => break,
            Some(Update::Done(_, report)) => {
                outcome = *report;
                handle.send(Op::Shutdown);
            }
            Some(Update::Event(event)) if style == Style::Events => {
                console::json(&event).context("cannot write to stdout")?;
            }
            Some(Update::Event(event)) => {
                if let Some(line) = progress::line(&event) {
                    console::err(&line);
                }
            }
        }
    }
    report(&outcome, style)?;
    Ok(signalled.map_or(u8::from(!outcome.ok), |stop| stop.exit_status()))
}
