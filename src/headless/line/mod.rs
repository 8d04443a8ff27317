//! The conversation as plain lines, for pipes, dumb terminals and screen readers. Nothing is ever
//! redrawn. Answers go to stdout and all else to stderr.

mod dialog;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};

use anyhow::Result;
use tokio::sync::mpsc;

use self::dialog::Dialog;
use super::{console, stdin};
use crate::engine::{Events, Handle};
use crate::host::signal::{Signals, Stop};
use crate::host::terminal;
use crate::protocol::{Event, Menu, Message, Op, Reply, Status};
use crate::text::human;

struct LineMode {
    handle: Handle,
    /// A person can type ahead to steer. A script's next line waits its turn.
    on_terminal: bool,
    busy: bool,
    dialogs: VecDeque<Dialog>,
    /// The end of the streaming reply, which is not a whole line yet.
    unfinished: String,
    status: Status,
}

/// Returns the exit status and the engine's last status.
pub async fn run(handle: Handle, mut events: Events, first: Option<Op>) -> Result<(u8, Status)> {
    let mut signals = Signals::listen()?;
    let mut lines = stdin::lines();
    let mut exit_status = 0;
    let mut mode = LineMode {
        handle,
        on_terminal: io::stdin().is_terminal(),
        busy: false,
        dialogs: VecDeque::new(),
        unfinished: String::new(),
        status: Status::default(),
    };
    if mode.on_terminal {
        let version = env!("CARGO_PKG_VERSION");
        console::err(&format!("agent {version}. /help lists the commands; Ctrl+D leaves."));
    }
    while let Ok(event) = events.try_recv() {
        mode.show(event)?;
    }
    match first {
        Some(op) => mode.start(op),
        None => mode.prompt(),
    }
    loop {
        tokio::select! {
            biased;
            stop = signals.next() => match stop {
                Stop::Interrupt if mode.busy && mode.on_terminal => mode.cancel(),
                _ => {
                    exit_status = stop.exit_status();
                    mode.handle.send(Op::Shutdown);
                }
            },
            event = events.recv() => match event {
                Some(event) => mode.show(event)?,
                None => return Ok((exit_status, mode.status)),
            },
            line = lines.recv(), if mode.wants_line(&lines) => match line {
                Some(Ok(line)) => mode.take(line),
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

    fn take(&mut self, line: String) {
        match self.dialogs.front_mut() {
            Some(dialog) => {
                if let Some(answer) = dialog.take(line.trim()) {
                    self.handle.send(answer);
                    self.dialogs.pop_front();
                }
                self.pose();
            }
            None if line.trim().is_empty() => self.prompt(),
            None => self.start(Op::Input { text: line }),
        }
    }

    fn end_of_input(&mut self) {
        match self.dialogs.pop_front() {
            Some(dialog) => self.handle.send(dialog.decline()),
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
            console::prompt(&dialog.pose());
            if !self.on_terminal {
                console::err("");
            }
        }
    }

    fn show(&mut self, event: Event) -> Result<()> {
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
        if let Some(line) = console::progress(&event) {
            console::err(&line);
        }
        match event {
            Event::Session { records } if !records.is_empty() => {
                let messages = records.iter().filter_map(|record| record.message()).count();
                console::err(&format!("{} so far.", human::plural(messages, "message")));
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
                    console::out(output)?;
                }
            }
            Event::Approval { id, approval } => self.open(Dialog::approval(id, *approval)),
            Event::Questions { id, questions } => self.open(Dialog::questions(id, questions)),
            Event::Reply { reply } => self.reply(reply)?,
            Event::Ready => {
                self.busy = false;
                self.dialogs.clear();
                self.prompt();
            }
            _ => {}
        }
        Ok(())
    }

    fn reply(&mut self, reply: Reply) -> io::Result<()> {
        match reply {
            Reply::Quit => self.handle.send(Op::Shutdown),
            Reply::Draft { text } => console::err(&format!("To send again: {text}")),
            Reply::Screen { .. } => console::err("That command needs the full-screen interface."),
            // An editor would have to fight the line reader for the keyboard.
            Reply::Edit { path } => console::out(&format!("Edit {}", path.display()))?,
            reply => console::out(&reply_text(&reply).unwrap_or_default())?,
        }
        Ok(())
    }
}

/// A command's reply as plain text, if it is the sort that is read.
pub fn reply_text(reply: &Reply) -> Option<String> {
    match reply {
        Reply::Text { text, .. } | Reply::Help { commands: text } => Some(text.clone()),
        Reply::Diffs { diffs } => Some(diffs.iter().map(ToString::to_string).collect()),
        Reply::Menu(menu) => Some(menu_text(menu)),
        _ => None,
    }
}

fn menu_text(menu: &Menu) -> String {
    let rows = menu.items.iter().map(|item| {
        let current = if item.current { "(current) " } else { "" };
        [format!("  {}", item.value), format!("{current}{}", item.detail)]
    });
    let actions = menu.actions.iter().map(|action| (action.label.as_str(), &action.command));
    let hints = std::iter::once(("choose", &menu.command)).chain(actions);
    let hints = hints.map(|(label, command)| {
        let rest = if command.ends_with(' ') { "..." } else { "" };
        format!("\nTo {label}: {}{rest}", command.replace("{}", "NAME"))
    });
    format!("{}\n{}{}", menu.title, human::columns(rows), hints.collect::<String>())
}
