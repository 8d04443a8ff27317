//! Dialogs that take the prompt's place while they are open. The draft waits beneath them.

mod approval;
mod find;
mod job;
mod menu;
mod questions;
mod review;

pub use approval::ApprovalDialog;
pub use find::Find;
pub use job::{JobResponse, JobView};
pub use menu::Picker;
pub use questions::QuestionDialog;
use ratatui::layout::Size;
pub use review::{Review, Scope};

use super::composer::Editor;
use super::keymap::Action;
use super::panel::Panel;
use super::render::Look;
use crate::protocol::Answer;

/// Something that the user did, with keys already looked up.
#[derive(Debug, Clone, PartialEq)]
pub enum Gesture {
    Action(Action),
    Char(char),
    Paste(String),
    /// Rows to scroll; up is negative.
    Wheel(isize),
}

impl Gesture {
    /// Types into a field of a dialog.
    fn edit(self, editor: &mut Editor) {
        match self {
            Self::Action(action) => editor.apply(action),
            Self::Char(c) => editor.insert(&c.to_string()),
            Self::Paste(text) => editor.insert(text.trim_end_matches('\n')),
            Self::Wheel(_) => {}
        }
    }

    /// How far it moves a list or a text whose page is `page` rows.
    pub fn step(&self, page: isize) -> Option<isize> {
        match self {
            Self::Action(Action::Up) => Some(-1),
            Self::Action(Action::Down) => Some(1),
            Self::Action(Action::PageUp) => Some(-page),
            Self::Action(Action::PageDown) => Some(page),
            Self::Wheel(rows) => Some(*rows),
            _ => None,
        }
    }
}

/// What a dialog makes of a gesture. `Close` and those after it close the dialog.
#[derive(Debug, PartialEq)]
pub enum OverlayResponse {
    Stay,
    /// It was meant for the draft.
    Stray(Gesture),
    /// A command that the dialog needs, and the user did not type.
    Send(String),
    /// Words about `quote`, both of which go into the draft.
    Comment {
        quote: String,
        words: String,
    },
    Close,
    Answer(u64, Answer),
    Run(String),
    Draft(String),
}

/// A dialog that takes the keyboard while it is open.
#[derive(Debug)]
pub enum Overlay {
    Approval(Box<ApprovalDialog>),
    Questions(Box<QuestionDialog>),
    Picker(Box<Picker>),
    Review(Box<Review>),
    Find(Find),
    Job(Box<JobView>),
}

impl Overlay {
    /// Whether the engine is waiting for it.
    pub fn is_awaited(&self) -> bool {
        matches!(self, Self::Approval(_) | Self::Questions(_))
    }

    /// Whether it has more of its own to show, `rows` further down.
    pub fn can_scroll(&self, rows: isize) -> bool {
        matches!(self, Self::Approval(dialog) if dialog.can_scroll(rows))
    }

    pub fn view(&mut self, room: Size, look: &Look) -> Panel {
        match self {
            Self::Approval(dialog) => dialog.view(room, look),
            Self::Questions(dialog) => dialog.view(room, look),
            Self::Picker(picker) => picker.view(room, look),
            Self::Review(review) => review.view(room, look),
            Self::Find(find) => find.view(room, look),
            Self::Job(job) => job.view(room, look),
        }
    }
}
