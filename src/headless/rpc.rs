//! `agent rpc`: requests and replies as JSON lines on stdio. See `docs/scripting.md`.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stdin;
use crate::channel::{Events, Handle, Report, Requests, Update};
use crate::host::signal::Signals;
use crate::present::console;
use crate::protocol::{Answer, Event, Op, Status};

/// Reading ahead lets requests that were written together be seen before the first has begun.
const READ_AHEAD_LINES: usize = 16;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    Prompt {
        text: String,
    },
    Steer {
        text: String,
    },
    Cancel,
    /// `to` is the id in the event that asked.
    Answer {
        to: u64,
        answer: Answer,
    },
    Status,
    Shutdown,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Reply<'a> {
    Event {
        event: &'a Event,
    },
    Result {
        id: Value,
        #[serde(flatten)]
        report: &'a Report,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'a Status>,
    },
    Error {
        id: Value,
        message: String,
    },
}

struct Server {
    requests: Requests<Value>,
    /// The approvals and questions that are waiting.
    asked: Vec<u64>,
    input: Input,
}

#[derive(PartialEq)]
enum Input {
    Open,
    /// The work that was sent is finished first.
    Ended,
    /// With the id to answer once the engine has gone.
    ShutDown(Option<Value>),
}

/// Returns the exit status.
pub async fn serve(engine: Handle, mut events: Events) -> Result<u8> {
    let mut signals = Signals::listen()?;
    let mut lines = stdin::lines(READ_AHEAD_LINES);
    let mut exit_status = 0;
    let mut server =
        Server { requests: Requests::new(engine), asked: Vec::new(), input: Input::Open };
    // The engine's first status is among these, and a request for it may be waiting already.
    while let Some(event) = events.try_recv() {
        server.relay(&event)?;
    }
    loop {
        tokio::select! {
            biased;
            stop = signals.next() => {
                exit_status = stop.exit_status();
                server.shut_down(None);
            }
            line = lines.recv(), if server.input == Input::Open => match line {
                Some(Ok(line)) => server.take(&line)?,
                Some(Err(error)) => refuse(Value::Null, error.into())?,
                None => server.input = Input::Ended,
            },
            update = events.next_update() => match update {
                Some(Update::Event(event)) => server.relay(&event)?,
                Some(Update::Done(op, report)) => {
                    if let Some(id) = server.requests.finish(op) {
                        finish((id, *report))?;
                    }
                }
                None => break,
            },
        }
        server.finish_without_input();
    }
    ensure!(server.input != Input::Open, "the engine stopped unexpectedly");
    server.relay_end()?;
    Ok(exit_status)
}

impl Server {
    fn relay(&mut self, event: &Event) -> Result<()> {
        send(&Reply::Event { event })?;
        match event {
            Event::Approval { id, .. } | Event::Questions { id, .. } => self.asked.push(*id),
            Event::Ready => self.asked.clear(),
            _ => {}
        }
        self.requests.observe(event);
        Ok(())
    }

    fn relay_end(mut self) -> Result<()> {
        self.requests.abandon().into_iter().try_for_each(finish)?;
        match self.input {
            Input::ShutDown(Some(id)) => finish((id, Report::success())),
            _ => Ok(()),
        }
    }

    /// With the input ended, nobody can answer or ask for more.
    fn finish_without_input(&mut self) {
        if self.input == Input::Ended {
            let engine = self.requests.engine();
            for id in self.asked.drain(..) {
                engine.send(Op::Answer { id, answer: Answer::No });
            }
            if !self.requests.is_busy() {
                engine.send(Op::Shutdown);
            }
        }
    }

    fn shut_down(&mut self, id: Option<Value>) {
        self.input = Input::ShutDown(id);
        self.requests.engine().send(Op::Shutdown);
    }

    fn take(&mut self, line: &str) -> Result<()> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let value: Value = match serde_json::from_str(line).context("the line is not JSON") {
            Ok(value) => value,
            Err(error) => return refuse(Value::Null, error),
        };
        let id = value["id"].clone();
        match Request::deserialize(value)
            .context("the line is no request")
            .and_then(|r| self.check(r))
        {
            Ok(request) => self.carry_out(id, request),
            Err(error) => refuse(id, error),
        }
    }

    fn check(&self, request: Request) -> Result<Request> {
        match &request {
            Request::Prompt { text } | Request::Steer { text } => {
                ensure!(!text.trim().is_empty(), "`text` is empty");
            }
            Request::Answer { to, .. } => ensure!(
                self.asked.contains(to),
                "nothing waits for an answer to {to}; use the id in the event that asked"
            ),
            _ => {}
        }
        Ok(request)
    }

    fn carry_out(&mut self, id: Value, request: Request) -> Result<()> {
        let mut status = None;
        match request {
            Request::Steer { text } if self.requests.is_busy() => {
                let is_command = text.starts_with('/');
                let op = if is_command { Op::Input { text } } else { Op::Steer { text } };
                self.requests.engine().send(op);
            }
            Request::Prompt { text } | Request::Steer { text } => {
                self.requests.submit(id, Op::task(text));
                return Ok(());
            }
            Request::Cancel => self.requests.cancel(),
            Request::Answer { to, answer } => {
                self.asked.retain(|asked| *asked != to);
                self.requests.engine().send(Op::Answer { id: to, answer });
            }
            Request::Status => status = Some(self.requests.status()),
            Request::Shutdown => {
                self.shut_down(Some(id));
                return Ok(());
            }
        }
        send(&Reply::Result { id, report: &Report::success(), status })
    }
}

fn finish((id, report): (Value, Report)) -> Result<()> {
    send(&Reply::Result { id, report: &report, status: None })
}

fn refuse(id: Value, error: anyhow::Error) -> Result<()> {
    send(&Reply::Error { id, message: format!("{error:#}") })
}

fn send(reply: &Reply) -> Result<()> {
    console::json(reply).context("cannot write to stdout")
}
