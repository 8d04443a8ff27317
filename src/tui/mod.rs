//! The full-screen interface: an [`App`] that does no I/O, and the loop that feeds and draws it.

mod activity;
mod app;
mod check_hint;
mod composer;
mod effects;
mod files;
mod keymap;
mod overlay;
mod panel;
mod panes;
mod pictures;
mod render;
mod setup;
mod status_line;
mod terminal;
mod theme;
mod transcript;
mod update_notice;
pub mod wakeups;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
#[cfg(test)]
pub use keymap::Keymap;
use tokio::sync::mpsc;

use self::app::{App, Effect, News};
use self::terminal::{Input, Keyboard, Terminal};
use crate::channel::{Events, Handle};
use crate::config::Config;
use crate::host::OrLog;
use crate::host::signal::{self, Signals, Stop};
use crate::present::console;
use crate::protocol::{Op, Status};
use crate::session::prompts::Prompts;

struct Tui {
    app: App,
    terminal: Terminal,
    signals: Signals,
    engine: Handle,
    config: Config,
    prompts: Prompts,
    /// Other tasks and threads send their news here.
    inbox: mpsc::UnboundedSender<News>,
    path_queries: Option<std::sync::mpsc::Sender<String>>,
    /// The files of the pictures from the clipboard, which last as long as the program.
    pasted_pictures: Vec<tempfile::TempPath>,
    /// Set once it is time to leave.
    exit_status: Option<u8>,
}

/// Returns the exit status and the engine's last status.
pub async fn run(
    engine: Handle,
    mut events: Events,
    first: Option<Op>,
    config: Config,
    prompts: Prompts,
) -> Result<(u8, Status)> {
    let (inbox, mut news) = mpsc::unbounded_channel();
    let (app, problems) = setup::app(&config, prompts.load());
    let mut tui = Tui {
        app,
        signals: Signals::listen()?,
        terminal: Terminal::take().context("cannot take over the terminal; try --no-tui")?,
        engine,
        config,
        prompts,
        inbox,
        path_queries: None,
        pasted_pictures: Vec::new(),
        exit_status: None,
    };
    if !terminal::is_old() {
        tui.terminal.ask_for_background().or_log("ask for the background colour");
    }
    tui.take_events(&mut events).await;
    for problem in problems {
        tui.take(problem).await;
    }
    tui.carry_out(Effect::ReadBranch).await;
    if let Some(op) = first {
        tui.engine.send(op);
    }
    check_hint::start(&tui.config, tui.inbox.clone());
    update_notice::start(&tui.config, tui.inbox.clone());
    let served = tui.serve(&mut events, &mut news).await;

    // The engine logs what was under way before it ends.
    let exit_status = served?;
    let Tui { mut app, engine, terminal, .. } = tui;
    drop(terminal);
    engine.send(Op::Shutdown);
    while let Some(event) = events.recv().await {
        app.update(News::Engine(event), Instant::now());
    }
    if let Some(answer) = app.last_answer() {
        console::out(&format!("{answer}\n")).or_log("print the last answer");
    }
    Ok((exit_status, app.status))
}

/// Only the disk can tell a dropped picture from a paste, and the app does not look there.
fn news_of(input: Input) -> News {
    match input {
        Input::Paste(text) => match pictures::dropped(&text) {
            Some(paths) => News::Dropped { text, paths },
            None => News::Input(Input::Paste(text)),
        },
        input => News::Input(input),
    }
}

impl Tui {
    async fn serve(
        &mut self,
        events: &mut Events,
        news: &mut mpsc::UnboundedReceiver<News>,
    ) -> Result<u8> {
        let mut keyboard = Keyboard::open()?;
        let mut resized = signal::resized()?;
        let mut continued = signal::continued()?;
        let mut drawn = Instant::now();
        let mut due = Some(Instant::now());
        let mut alarm = std::pin::pin!(tokio::time::sleep_until(drawn.into()));
        loop {
            if due.is_some_and(|due| due <= Instant::now()) {
                drawn = Instant::now();
                if self.terminal.draw(|frame| self.app.view(frame, drawn)).is_err() {
                    self.exit_status = Some(Stop::Hangup.exit_status());
                }
                self.terminal.set_title(self.app.title()).or_log("set the window's title");
                due = self.app.next_change();
            }
            if let Some(status) = self.exit_status {
                return Ok(status);
            }
            if let Some(due) = due.filter(|due| alarm.deadline() != (*due).into()) {
                alarm.as_mut().reset(due.into());
            }
            // Everything is drawn at once, except that deltas wait for their batch.
            let mut next = drawn;
            tokio::select! {
                event = events.recv() => {
                    ensure!(event.is_some(), "the engine stopped unexpectedly");
                    let mut only_deltas = true;
                    for event in event.into_iter().chain(std::iter::from_fn(|| events.try_recv())) {
                        only_deltas &= event.is_delta();
                        self.take(News::Engine(event)).await;
                    }
                    if only_deltas {
                        let batch = self.config.settings.stream_batch_interval.0;
                        next += batch;
                        if self.app.is_flooded() {
                            next += 2 * batch;
                            wakeups::request_coalescing();
                        }
                    }
                }
                inputs = keyboard.next() => match inputs {
                    Ok(inputs) => for input in inputs {
                        self.take(news_of(input)).await;
                    },
                    Err(_) => self.exit_status = Some(Stop::Hangup.exit_status()),
                },
                Some(news) = news.recv() => self.take(news).await,
                stop = self.signals.next() => self.exit_status = Some(stop.exit_status()),
                _ = continued.recv() => {
                    // Whatever ran while we were stopped has had its way with the terminal.
                    self.terminal.leave();
                    self.terminal.enter().or_log("take the terminal back");
                }
                _ = resized.recv() => {}
                () = &mut alarm, if due.is_some() => {}
            }
            due = Some(due.map_or(next, |due| due.min(next)));
        }
    }

    async fn take_events(&mut self, events: &mut Events) {
        while let Some(event) = events.try_recv() {
            self.take(News::Engine(event)).await;
        }
    }

    async fn take(&mut self, news: News) {
        for effect in self.app.update(news, Instant::now()) {
            self.carry_out(effect).await;
        }
    }
}
