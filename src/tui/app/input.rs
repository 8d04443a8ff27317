//! What keys do. A gesture goes to the dialog on top if there is one, else to the prompt.

use std::time::Duration;

use ratatui::layout::Position;

use super::view::SIDE_MARGIN;
use super::{App, Effect};
use crate::config::{Mode, keys};
use crate::protocol::{Level, Op};
use crate::session::transcript;
use crate::tui::activity::Activity;
use crate::tui::keymap::Action;
use crate::tui::overlay::{Gesture, JobResponse, Overlay, OverlayResponse, Picker, Scope};
use crate::tui::panel;
use crate::tui::panes::WorkPane;
use crate::tui::terminal::{Button, Input};
use crate::tui::transcript::{Content, Selection, Transcript};

/// Nobody reads a dialog and answers it sooner than this.
const REACTION_TIME: Duration = Duration::from_millis(200);
/// Someone who was typing has noticed the dialog once they have paused this long.
const TYPING_PAUSE: Duration = Duration::from_millis(700);
/// Two presses within this time are one gesture.
const DOUBLE_PRESS: Duration = Duration::from_millis(800);

impl App {
    pub(super) fn on_input(&mut self, input: Input) {
        if matches!(input, Input::Key(_) | Input::Paste(_) | Input::Wheel(_))
            && matches!(self.overlays.last(), Some(Overlay::Job(_)))
        {
            return self.in_job(&input);
        }
        let gesture = match input {
            Input::Key(key) => match (self.keymap.action(key), key.char()) {
                (Some(action), _) => Gesture::Action(action),
                (_, Some(c)) => Gesture::Char(c),
                _ => return,
            },
            Input::Paste(text) => Gesture::Paste(text),
            Input::Wheel(rows) => Gesture::Wheel(rows),
            Input::Mouse(button, at) => return self.on_mouse(button, at),
            Input::Background(shade) => {
                self.look.shade = shade;
                return self.restyle();
            }
            Input::Focus(is_focused) => {
                self.is_focused = is_focused;
                return self.effects.push(Effect::ReadBranch);
            }
            Input::PasteTooLarge => {
                let text = "That paste is over 8 MB. Save it as a file and name the file instead.";
                return self.notify(Level::Error, text);
            }
        };
        if !matches!(gesture, Gesture::Wheel(_)) {
            self.transcript.selection = Selection::default();
            self.flash = None;
        }
        if !matches!(gesture, Gesture::Action(action) if self.act_anywhere(action)) {
            if self.overlays.is_empty() {
                self.at_prompt(gesture)
            } else {
                self.in_overlay(gesture)
            }
        }
    }

    /// Even Ctrl+C belongs to a job's terminal, so this comes before the key bindings.
    fn in_job(&mut self, input: &Input) {
        let Some(Overlay::Job(view)) = self.overlays.last_mut() else { return };
        let (job, is_foreground) = (view.job(), view.is_foreground);
        match view.handle(input, &self.keymap) {
            JobResponse::Stay => {}
            JobResponse::Type(keys) => self.send(Op::TypeInJob { job, keys }),
            JobResponse::Stop => self.send(Op::Cancel),
            JobResponse::Leave => {
                self.overlays.pop();
                self.guard_dialog();
                self.send(Op::WatchJob(None));
                if is_foreground {
                    self.send(Op::Background);
                }
            }
        }
    }

    fn on_mouse(&mut self, button: Button, at: Position) {
        let Transcript { selection, viewport, .. } = &mut self.transcript;
        let at = Position { x: at.x.saturating_sub(SIDE_MARGIN), ..at };
        let copied = selection.handle(button, at, self.now, viewport, &self.look);
        self.effects.extend(copied.map(Effect::CopySelection));
        self.flash = None;
    }

    /// `false` if what `action` does depends on what is open.
    fn act_anywhere(&mut self, action: Action) -> bool {
        match action {
            Action::Interrupt => self.interrupt(),
            Action::Background => self.send(Op::Background),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Debug => self.debug.is_open ^= true,
            Action::WorkPanel => {
                self.work = if self.work.is_none() { Some(WorkPane::default()) } else { None }
            }
            Action::Expand => {
                self.look.expanded ^= true;
                self.restyle();
            }
            Action::Pager => match self.status.session_path.as_deref().map(transcript::path_beside)
            {
                Some(path) => self.effects.push(Effect::Page(path)),
                None => self.notify(Level::Info, "This conversation has no transcript on disk."),
            },
            Action::CycleMode => {
                self.status.mode = match self.status.mode {
                    Mode::Plan => Mode::Ask,
                    Mode::Ask => Mode::Auto,
                    Mode::Auto | Mode::Full => Mode::Plan,
                };
                self.send(Op::SetMode(self.status.mode));
            }
            _ => return false,
        }
        true
    }

    fn interrupt(&mut self) {
        let was_asked = self.overlays.iter().any(Overlay::is_awaited);
        let had_overlay = !std::mem::take(&mut self.overlays).is_empty();
        if self.activity.is_some() || was_asked {
            self.send(Op::Cancel);
        } else if !had_overlay && self.composer.is_empty() {
            self.quit();
        } else if !had_overlay {
            self.composer.set("");
        }
    }

    pub(super) fn quit(&mut self) {
        match self.quit_guard.question(&self.status) {
            Some(question) => self.notify(Level::Warning, question),
            None => self.effects.push(Effect::Quit),
        }
    }

    /// A dialog that the user did not call up themselves may appear in the middle of their typing.
    pub(super) fn guard_dialog(&mut self) {
        if self.activity.as_ref().is_none_or(|activity| activity.is_run) {
            let typing = self.last_typed.map_or(self.now, |typed| typed + TYPING_PAUSE);
            self.guarded_until = typing.max(self.now + REACTION_TIME);
        }
    }

    fn in_overlay(&mut self, gesture: Gesture) {
        let Some(overlay) = self.overlays.last_mut() else { return };
        let is_awaited = overlay.is_awaited();
        // What a question is about may be far above it. A long proposal is scrolled first.
        let viewport = &mut self.transcript.viewport;
        if is_awaited
            && !matches!(gesture, Gesture::Action(Action::Up | Action::Down))
            && let Some(rows) = gesture.step(viewport.page())
            && ((rows > 0 && viewport.is_pinned()) || !overlay.can_scroll(rows))
        {
            return viewport.scroll(rows, &self.look);
        }
        let response = match overlay {
            _ if is_awaited && self.now < self.guarded_until => OverlayResponse::Stray(gesture),
            Overlay::Approval(dialog) => dialog.handle(gesture, &self.look),
            Overlay::Questions(dialog) => dialog.handle(gesture),
            Overlay::Job(_) => OverlayResponse::Stay,
            Overlay::Picker(picker) => picker.handle(gesture),
            Overlay::Review(review) => review.handle(gesture, &self.look),
            Overlay::Find(find) => find.handle(gesture, &mut self.transcript.viewport, &self.look),
        };
        match response {
            OverlayResponse::Stay => return,
            OverlayResponse::Send(text) => return self.start(Op::Input { text }),
            OverlayResponse::Comment { quote, words } => {
                return self.composer.comment(&quote, &words);
            }
            OverlayResponse::Stray(Gesture::Action(Action::Submit | Action::Escape)) => return,
            OverlayResponse::Stray(gesture) => {
                self.at_prompt(gesture);
                if self.last_typed == Some(self.now) {
                    self.guard_dialog();
                }
                return;
            }
            _ => drop(self.overlays.pop()),
        }
        match response {
            OverlayResponse::Answer(id, answer) => self.send(Op::Answer { id, answer }),
            OverlayResponse::Run(line) => self.submit(line),
            OverlayResponse::Draft(text) => self.composer.paste(&text),
            _ => {}
        }
        self.guard_dialog();
    }

    fn at_prompt(&mut self, gesture: Gesture) {
        if gesture != Gesture::Action(Action::Escape) {
            self.last_escape = None;
        }
        if gesture == Gesture::Char('/')
            || matches!(&gesture, Gesture::Paste(text) if text.starts_with('/'))
        {
            self.composer.make_way_for_command();
        }
        match gesture {
            Gesture::Char(c) => self.composer.editor.insert(&c.to_string()),
            Gesture::Paste(text) => self.composer.paste(&text),
            Gesture::Action(action) if gesture.step(1).is_none() => return self.act(action),
            _ => return self.move_vertically(&gesture),
        }
        self.last_typed = Some(self.now);
    }

    /// Up and Down go to the first thing that can use them, and at last to the transcript.
    fn move_vertically(&mut self, gesture: &Gesture) {
        let Some(step) = gesture.step(self.transcript.viewport.page()) else { return };
        if matches!(gesture, Gesture::Action(Action::Up | Action::Down)) {
            if !self.composer.completion.items.is_empty() {
                return self.composer.completion.step(step);
            }
            let work = if self.composer.is_empty() { self.work.as_mut() } else { None };
            if work.is_some_and(|work| work.step(step, &self.status))
                || self.composer.editor.move_row(step, panel::field_width(self.width))
            {
                return;
            }
        }
        self.transcript.viewport.scroll(step, &self.look);
    }

    fn act(&mut self, action: Action) {
        let composer = &mut self.composer;
        match action {
            Action::Submit => self.enter(),
            Action::FollowUp => self.queue_follow_up(),
            Action::Escape => self.escape(),
            Action::Newline => composer.editor.insert("\n"),
            Action::Complete => composer.completion.accept(&mut composer.editor),
            Action::Home if composer.is_empty() => self.transcript.viewport.show_from(0),
            Action::End if composer.is_empty() => self.transcript.viewport.show_end(),
            Action::HistoryPrevious => composer.recall(-1),
            Action::HistoryNext => composer.recall(1),
            Action::HistorySearch => {
                self.overlays
                    .push(Overlay::Picker(Box::new(Picker::of_prompts(composer.history()))));
            }
            Action::Unqueue => {
                self.take_back_follow_ups();
                self.send(Op::Unqueue);
            }
            Action::Clear => self.start(Op::Clear),
            Action::Editor => self.effects.push(Effect::EditDraft(composer.text())),
            Action::PastePicture => self.effects.push(Effect::PastePicture),
            Action::OpenPaste => {
                if !composer.open_paste() {
                    self.effects.push(Effect::EditDraft(composer.text()));
                }
            }
            action => {
                composer.apply(action);
                self.last_typed = Some(self.now);
            }
        }
    }

    fn escape(&mut self) {
        if !self.composer.completion.items.is_empty() {
            self.composer.completion.dismiss(&self.composer.editor);
        } else if self.work.is_some() || self.debug.is_open {
            self.work = None;
            self.debug.is_open = false;
        } else if self.activity.is_some() {
            self.send(Op::Cancel);
        } else if self.last_escape.take().is_some_and(|last| self.now < last + DOUBLE_PRESS) {
            self.start(Op::Input { text: "/undo list".into() });
        } else {
            self.last_escape = Some(self.now);
            self.transcript.viewport.show_end();
        }
    }

    fn enter(&mut self) {
        let composer = &mut self.composer;
        if composer.completion.chosen.is_some() {
            composer.completion.accept(&mut composer.editor);
            if !composer.editor.text().starts_with('/') {
                return;
            }
        }
        let Some(line) = self.take_draft() else {
            return self.open_chosen_work();
        };
        self.submit(line);
    }

    fn open_chosen_work(&mut self) {
        let Some(item) = self.work.as_ref().and_then(|work| work.chosen(&self.status)) else {
            return;
        };
        match (item.transcript.clone(), item.id.parse()) {
            (Some(path), _) => self.effects.push(Effect::Page(path)),
            (None, Ok(job)) => self.open_job(job, false),
            (None, Err(_)) => {}
        }
    }

    /// Returns `None` if it is blank.
    fn take_draft(&mut self) -> Option<String> {
        let pastes = self.composer.pastes().into_iter();
        self.effects.extend(pastes.map(|text| Effect::Send(Op::NotTyped { text })));
        let line = self.composer.take();
        self.last_typed = None;
        if line.trim().is_empty() {
            return None;
        }
        self.effects.push(Effect::Remember(line.clone()));
        Some(line)
    }

    fn queue_follow_up(&mut self) {
        match self.take_draft() {
            Some(line) if self.activity.is_some() => self.follow_ups.push_back(line),
            Some(line) => self.submit(line),
            None => {}
        }
    }

    pub(super) fn take_back_follow_ups(&mut self) {
        if !self.follow_ups.is_empty() {
            self.composer.restore(&Vec::from(std::mem::take(&mut self.follow_ups)).join("\n"));
        }
    }

    pub(super) fn submit(&mut self, text: String) {
        // A prompt shows once it is in the log, which a command never is.
        let name = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        if name.is_some_and(|name| !name.contains(['/', '.']) && name != "find") {
            self.transcript.push(Content::Command(keys::hide(&text)));
        }
        if name == Some("diff") {
            self.review_scope = if text.ends_with(" turn") { Scope::Turn } else { Scope::Session };
        }
        self.start(Op::Input { text });
    }

    /// Sends work that ends in a `Ready` event.
    pub(super) fn start(&mut self, op: Op) {
        self.transcript.viewport.show_end();
        self.activity.get_or_insert(Activity::new(self.now));
        self.send(op);
    }
}
