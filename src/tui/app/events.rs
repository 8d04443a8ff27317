//! What the engine's events do to the screen.

use std::time::Duration;

use super::{App, Effect};
use crate::present::QuitGuard;
use crate::present::plain::debug_state;
use crate::protocol::{
    Entry, Event, Level, Message, Op, Reply, ScreenCommand, Source, Termination,
};
use crate::text::truncate;
use crate::tui::activity::Activity;
use crate::tui::composer::Query;
use crate::tui::overlay::{ApprovalDialog, Find, JobView, Overlay, Picker, QuestionDialog, Review};
use crate::tui::transcript::Content;

/// A shorter run ends before the user has gone far.
const LONG_RUN: Duration = Duration::from_secs(5);
const MAX_TITLE_LENGTH: usize = 50;

impl App {
    pub(super) fn on_event(&mut self, event: Event) {
        self.transcript.observe(&event);
        self.debug.observe(&event, self.now);
        if event == Event::RunStart {
            self.activity = Some(Activity::new(self.now));
            self.quit_guard = QuitGuard::default();
            self.is_todo_current = false;
        }
        self.follow_task(&event);
        if let Some(activity) = &mut self.activity {
            activity.observe(&event, self.now);
        }
        match event {
            Event::Text { text } => self.count_inflow(text.len()),
            Event::Status(status) => {
                self.is_todo_current |= status.todo != self.status.todo;
                if status.model != self.status.model {
                    self.send(Op::Describe);
                }
                self.status = *status;
            }
            Event::Overview(overview) => self.overview = *overview,
            Event::JobScreen(screen) => {
                for overlay in &mut self.overlays {
                    if let Overlay::Job(view) = overlay
                        && view.job() == screen.job
                    {
                        return view.update(*screen);
                    }
                }
            }
            Event::Queue { texts } => self.queue = texts,
            Event::Suggestions { line, items } => self.offer(&Query::Command(line), items),
            Event::Reply { reply } => self.on_reply(reply),
            Event::Approval { id, approval } => {
                self.ask(Overlay::Approval(Box::new(ApprovalDialog::new(id, *approval))));
            }
            Event::Questions { id, questions } => {
                self.ask(Overlay::Questions(Box::new(QuestionDialog::new(id, questions))));
            }
            Event::Entry { record } if matches!(record.entry, Entry::RunEnd(_)) => {
                self.overlays.retain(|overlay| !overlay.is_awaited());
                if self.activity.as_ref().is_some_and(|run| self.now - run.began >= LONG_RUN) {
                    self.alert_if_away("agent has finished");
                }
            }
            Event::Entry { record } => {
                if let Some(Message::Tool(result)) = record.message() {
                    self.is_todo_current |= result.detail.todo.is_some();
                }
                if matches!(record.message(), Some(Message::User(user)) if user.source == Source::Shell)
                {
                    self.overlays.retain_mut(|overlay| match overlay {
                        Overlay::Job(view) if view.is_foreground => view.outlast_command(),
                        _ => true,
                    });
                }
            }
            Event::Session { records } => {
                self.overlays.retain(|open| !matches!(open, Overlay::Find(_)));
                self.latest_session = None;
                if records.is_empty() {
                    self.effects.push(Effect::FindLatestSession);
                }
                self.send(Op::Describe);
            }
            Event::Ready => {
                self.activity = None;
                self.overlays.retain(|overlay| !overlay.is_awaited());
                self.effects.push(Effect::ReadBranch);
                // A command may have changed what the first screen lists.
                if !self.transcript.has_begun {
                    self.send(Op::Describe);
                }
                if let Some(text) = self.review().and_then(Review::take_refresh) {
                    self.start(Op::Input { text });
                } else if let Some(text) = self.follow_ups.pop_front() {
                    self.submit(text);
                }
            }
            _ => {}
        }
    }

    fn follow_task(&mut self, event: &Event) {
        let record = match event {
            Event::Entry { record } => record,
            Event::Session { .. } => return self.task = None,
            Event::RunStart => return self.task = self.task.take().map(|(task, _)| (task, None)),
            _ => return,
        };
        match (&record.entry, record.message()) {
            (_, Some(Message::User(user))) if user.source == Source::Prompt => {
                self.task = Some((truncate::one_line(&user.text, MAX_TITLE_LENGTH), None));
            }
            (Entry::RunEnd(run), _) => {
                if let Some((_, ending)) = &mut self.task {
                    *ending = Some(run.termination);
                }
                // What was to follow the work makes no sense without it.
                if run.termination != Termination::Stop {
                    self.take_back_follow_ups();
                }
            }
            _ => {}
        }
    }

    pub(super) fn open_job(&mut self, job: usize, is_foreground: bool) {
        self.overlays.retain(|overlay| !matches!(overlay, Overlay::Job(_)));
        self.overlays.push(Overlay::Job(Box::new(JobView::new(job, is_foreground, &self.keymap))));
        self.send(Op::WatchJob(Some(job)));
    }

    fn review(&mut self) -> Option<&mut Review> {
        self.overlays.iter_mut().find_map(|overlay| match overlay {
            Overlay::Review(review) => Some(&mut **review),
            _ => None,
        })
    }

    /// It waits behind whatever is open, so that it never takes a key meant for that.
    fn ask(&mut self, dialog: Overlay) {
        self.overlays.insert(0, dialog);
        if self.overlays.len() == 1 {
            self.guard_dialog();
        }
        self.alert_if_away("agent needs your answer");
    }

    fn alert_if_away(&mut self, text: &'static str) {
        if !self.is_focused {
            self.effects.push(Effect::Notify(text));
        }
    }

    fn on_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Text { text, format } => self.present(Content::Text(text, format)),
            Reply::Diffs { diffs } => match self.review() {
                Some(review) => review.update(diffs),
                None => {
                    let review = Review::new(self.review_scope, diffs);
                    self.overlays.push(Overlay::Review(Box::new(review)));
                }
            },
            Reply::Job { job, is_foreground, .. } => self.open_job(job, is_foreground),
            Reply::Menu(menu) => self.overlays.push(Overlay::Picker(Box::new(Picker::new(menu)))),
            Reply::Draft { text } => self.composer.restore(&text),
            Reply::Edit { path } => self.effects.push(Effect::Edit(path)),
            Reply::Help { commands } => {
                self.present(Content::Help(format!("{commands}\n{}", self.keymap.help())));
            }
            Reply::Screen { command, argument } => self.on_screen_command(command, argument),
            Reply::Quit => self.quit(),
        }
    }

    /// A reply that is longer than the screen is read from its start.
    fn present(&mut self, content: Content) {
        let cell = self.transcript.push(content);
        self.transcript.viewport.show_from(cell - 1);
        self.transcript.has_unseen = false;
    }

    fn on_screen_command(&mut self, command: ScreenCommand, argument: String) {
        match command {
            ScreenCommand::Debug if argument.is_empty() => {
                self.notify(Level::Info, debug_state(self.debug.is_open));
            }
            ScreenCommand::Debug => self.debug.is_open = argument == "on",
            ScreenCommand::Mouse => {
                self.captures_mouse =
                    if argument.is_empty() { !self.captures_mouse } else { argument == "on" };
                self.effects.push(Effect::CaptureMouse(self.captures_mouse));
                let state = if self.captures_mouse {
                    "Mouse capture is on: the wheel scrolls, and dragging copies."
                } else {
                    "Mouse capture is off: the terminal selects text."
                };
                self.notify(Level::Info, state);
            }
            ScreenCommand::Theme => self.effects.push(Effect::LoadTheme(argument)),
            ScreenCommand::Copy => self.effects.push(Effect::Copy(argument)),
            ScreenCommand::Find => {
                // The only way for a test to see what a real panic leaves behind.
                debug_assert_ne!(argument, "a deliberate panic");
                match Find::start(&argument, &mut self.transcript.viewport, &self.look) {
                    Some(find) => self.overlays.push(Overlay::Find(find)),
                    None => self.notify(Level::Info, "Nothing in the transcript matches."),
                }
            }
        }
    }
}
