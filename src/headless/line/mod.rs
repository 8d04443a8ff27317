//! The conversation as plain lines, for pipes, dumb terminals and screen readers. Nothing is ever
//! redrawn. Answers go to stdout and all else to stderr.

mod command;
mod dialog;
mod paste;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;

use self::command::Attached;
use self::dialog::Dialog;
use self::paste::Paste;
use super::stdin;
use crate::channel::{Events, Handle};
use crate::host::signal::{Signals, Stop};
use crate::host::terminal::{self, BracketedPastes};
use crate::present::plain::{debug_state, reply_text};
use crate::present::{QuitGuard, clipboard, console, progress};
use crate::protocol::{
    Entry, Event, Message, Op, Record, Reply, ScreenCommand, Status, Termination,
};
use crate::session::prompts::Prompts;
use crate::text::human;

struct LineMode {
    handle: Handle,
    /// A person can type ahead to steer. A script's next line waits its turn.
    on_terminal: bool,
    busy: bool,
    dialogs: VecDeque<Dialog>,
    attached: Option<Attached>,
    /// The end of the streaming reply, which is not a whole line yet.
    unfinished: String,
    paste: Paste,
    status: Status,
    prompts: Prompts,
    /// The records that `/find` searches.
    records: Vec<Arc<Record>>,
    is_debugging: bool,
    /// Whether the last run did not finish, or lacked an answer.
    has_failed: bool,
    quit_guard: QuitGuard,
}

/// Returns the exit status and the engine's last status.
pub async fn run(
    handle: Handle,
    mut events: Events,
    first: Option<Op>,
    prompts: Prompts,
) -> Result<(u8, Status)> {
    let mut signals = Signals::listen()?;
    let _brackets = BracketedPastes::begin();
    let mut lines = stdin::lines(1);
    let mut signalled = None;
    let mut mode = LineMode {
        handle,
        on_terminal: io::stdin().is_terminal(),
        busy: false,
        dialogs: VecDeque::new(),
        attached: None,
        unfinished: String::new(),
        paste: Paste::None,
        status: Status::default(),
        prompts,
        records: Vec::new(),
        is_debugging: false,
        has_failed: false,
        quit_guard: QuitGuard::default(),
    };
    if mode.on_terminal {
        let version = env!("CARGO_PKG_VERSION");
        console::err(&format!("agent {version}. /help lists the commands; Ctrl+D leaves."));
    }
    while let Some(event) = events.try_recv() {
        mode.show(event).await?;
    }
    match first {
        Some(op) => mode.start(op),
        None => mode.prompt(),
    }
    loop {
        tokio::select! {
            biased;
            stop = signals.next() => match stop {
                Stop::Interrupt if mode.paste != Paste::None => {
                    signals.excuse_interrupt();
                    mode.paste = Paste::None;
                    console::err("The paste was dropped.");
                    mode.prompt();
                }
                Stop::Interrupt if mode.busy && mode.on_terminal => {
                    signals.excuse_interrupt();
                    mode.cancel();
                }
                _ => {
                    signalled = Some(stop.exit_status());
                    mode.handle.send(Op::Shutdown);
                }
            },
            event = events.recv() => match event {
                Some(event) => mode.show(event).await?,
                None => {
                    let script_failed = mode.has_failed && !mode.on_terminal;
                    return Ok((signalled.unwrap_or(script_failed.into()), mode.status));
                }
            },
            line = lines.recv(), if mode.wants_line(&lines) => match line {
                Some(Ok(line)) => mode.gather(line),
                Some(Err(error)) => console::err(&format!("error: {error}")),
                None => mode.end_of_input(),
            },
        }
    }
}

impl LineMode {
    fn wants_line<T>(&self, lines: &mpsc::Receiver<T>) -> bool {
        !self.busy || !self.dialogs.is_empty() || (self.on_terminal && !lines.is_closed())
    }

    fn start(&mut self, op: Op) {
        self.busy = true;
        self.handle.send(op);
    }

    fn cancel(&mut self) {
        self.dialogs.clear();
        self.handle.send(Op::Cancel);
    }

    fn prompt(&self) {
        if self.on_terminal {
            console::prompt("> ");
        }
    }

    /// The line ends inside a paste do not send it.
    fn gather(&mut self, line: String) {
        if !self.on_terminal {
            return self.take(line);
        }
        match self.paste.add(line) {
            Ok(Some(text)) => self.take(text),
            Ok(None) => {}
            Err(error) => console::err(&format!("error: {error}")),
        }
    }

    fn take(&mut self, line: String) {
        if let Some(Attached { job, .. }) = self.attached {
            return self.handle.send(Op::TypeInJob { job, keys: line + "\n" });
        }
        match self.dialogs.front_mut() {
            Some(dialog) => {
                if let Some(answer) = dialog.take(line.trim()) {
                    self.handle.send(answer);
                    self.dialogs.pop_front();
                }
                self.pose();
            }
            None if line.trim().is_empty() => self.prompt(),
            None => {
                self.prompts.remember(&line);
                if !self.on_terminal || line.contains('\n') {
                    self.handle.send(Op::NotTyped { text: line.clone() });
                }
                self.start(Op::Input { text: line });
            }
        }
    }

    fn end_of_input(&mut self) {
        match self.dialogs.pop_front() {
            Some(dialog) => {
                self.has_failed = true;
                self.handle.send(dialog.decline());
            }
            None if self.busy => {}
            None => self.start(Op::Shutdown),
        }
    }

    fn open(&mut self, dialog: Dialog) {
        self.dialogs.push_back(dialog);
        if self.dialogs.len() == 1 {
            self.pose();
        }
    }

    fn pose(&mut self) {
        if let Some(dialog) = self.dialogs.front_mut() {
            terminal::discard_input();
            self.paste = Paste::None;
            console::prompt(&dialog.pose());
            if !self.on_terminal {
                console::err("");
            }
        }
    }

    async fn show(&mut self, event: Event) -> Result<()> {
        if let Event::Text { text } = &event {
            self.unfinished.push_str(text);
            if text.contains('\n')
                && let Some((whole, rest)) = self.unfinished.rsplit_once('\n')
            {
                console::out(whole)?;
                self.unfinished = rest.into();
            }
        } else if matches!(event, Event::Entry { .. } | Event::Retry { .. })
            && !self.unfinished.is_empty()
        {
            console::out(&std::mem::take(&mut self.unfinished))?;
        }
        let debug = if self.is_debugging { progress::debug_line(&event) } else { None };
        for line in debug.into_iter().chain(progress::line(&event)) {
            console::err(&line);
        }
        match event {
            Event::Session { records } => {
                let messages = records.iter().filter_map(|record| record.message()).count();
                if messages > 0 || !self.records.is_empty() {
                    console::err(&format!("{} so far.", human::plural(messages, "message")));
                }
                self.records = records;
            }
            Event::Status(status) => {
                if status.mode != self.status.mode && !self.status.session_id.is_empty() {
                    console::err(&format!("Mode: {}", status.mode));
                }
                self.status = *status;
            }
            Event::Entry { record } => {
                if let Some(Message::User(message)) = record.message()
                    && let Some(output) = message.shell_output()
                {
                    match self.attached.take().filter(Attached::has_shown_output) {
                        // The last line says how it ended.
                        Some(_) => console::out(&format!(
                            "\n{}",
                            output.lines().last().unwrap_or_default()
                        ))?,
                        None => console::out(output)?,
                    }
                }
                if let Entry::RunEnd(run) = &record.entry {
                    self.has_failed |= run.termination != Termination::Stop;
                }
                self.records.push(record);
            }
            Event::JobScreen(screen) => {
                if let Some(attached) = &mut self.attached {
                    attached.show(screen.text);
                }
            }
            Event::RunStart => {
                self.busy = true;
                self.has_failed = false;
                self.quit_guard = QuitGuard::default();
            }
            Event::Approval { id, approval } => self.open(Dialog::approval(id, *approval)),
            Event::Questions { id, questions } => self.open(Dialog::questions(id, questions)),
            Event::Reply { reply } => self.reply(reply).await?,
            Event::Ready => {
                self.busy = false;
                self.attached = None;
                self.dialogs.clear();
                self.prompt();
            }
            _ => {}
        }
        Ok(())
    }

    async fn reply(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Quit => match self.quit_guard.question(&self.status) {
                Some(question) if self.on_terminal => console::err(&question),
                _ => self.handle.send(Op::Shutdown),
            },
            Reply::Job { job, is_foreground: true, .. } => {
                self.attached = Some(Attached::new(job));
                self.handle.send(Op::WatchJob(Some(job)));
            }
            Reply::Draft { text } => console::err(&format!("To send again: {text}")),
            Reply::Screen { command, argument } => match command {
                ScreenCommand::Find => console::out(&self.find(&argument.to_lowercase()))?,
                ScreenCommand::Copy => {
                    console::err(
                        &clipboard::copy(argument).await.unwrap_or_else(|e| e.to_string()),
                    );
                }
                ScreenCommand::Debug => {
                    if !argument.is_empty() {
                        self.is_debugging = argument == "on";
                    }
                    console::err(debug_state(self.is_debugging));
                }
                ScreenCommand::Theme | ScreenCommand::Mouse => {
                    console::err("Line mode uses neither colours nor the mouse.");
                }
            },
            // An editor would have to fight the line reader for the keyboard.
            Reply::Edit { path } => console::out(&format!("Edit {}", path.display()))?,
            reply => console::out(&reply_text(&reply).unwrap_or_default())?,
        }
        Ok(())
    }

    fn find(&self, needle: &str) -> String {
        let texts = self.records.iter().filter_map(|record| match record.message()? {
            Message::User(user) => Some(&user.text),
            Message::Assistant(reply) => Some(&reply.text),
            Message::Tool(result) => Some(&result.text),
        });
        let lines = texts.flat_map(|text| text.lines());
        let found: Vec<_> = lines.filter(|line| line.to_lowercase().contains(needle)).collect();
        format!("{} found.\n{}", human::plural(found.len(), "line"), found.join("\n"))
    }
}
