//! One thing in the transcript, and how it looks.

use std::sync::Arc;

use ratatui::style::Style;

use super::{Welcome, call};
use crate::present::notes;
use crate::protocol::{
    CheckStatus, Entry, Format, Intent, Level, Message, Record, RunSummary, Source, Termination,
    ToolResult, UserMessage,
};
use crate::session::transcript;
use crate::text::diff::Diff;
use crate::text::{human, sanitise, truncate};
use crate::tui::render::markdown::{self, Document};
use crate::tui::render::{Look, Margin, Piece, diff, plain};
use crate::tui::theme::Role;

#[derive(Debug)]
pub enum Content {
    /// A reply that was withdrawn. The cell stays, so that places after it hold.
    Nothing,
    /// A blank line.
    Gap,
    Welcome(Box<Welcome>),
    /// Anything from the log but the model's reply, which has a cell for each part.
    Record(Arc<Record>),
    /// The results of reads and searches that followed each other.
    Lookups(Vec<Arc<Record>>),
    Answer(Document),
    Reasoning {
        text: String,
        live: bool,
    },
    /// The reply as a model without tool calling wrote it.
    Raw(String),
    Running {
        intent: Box<Intent>,
        output: String,
    },
    /// A call that is up for approval.
    Proposal(Box<Intent>),
    Command(String),
    Text(String, Format),
    /// Listings under headings.
    Help(String),
    Diffs(Vec<Diff>),
    Notice(Level, String),
}

/// One entry of the transcript, which is laid out only when it is in view.
#[derive(Debug)]
pub struct Cell {
    content: Content,
    pieces: Vec<Piece>,
    is_fresh: bool,
    /// Shown whole because a search found something in it.
    is_opened: bool,
}

impl From<Content> for Cell {
    fn from(content: Content) -> Self {
        Self { content, pieces: Vec::new(), is_fresh: false, is_opened: false }
    }
}

impl Cell {
    pub fn content(&self) -> &Content {
        &self.content
    }

    pub fn content_mut(&mut self) -> &mut Content {
        self.is_fresh = false;
        &mut self.content
    }

    /// Forgets the layout, for a new [`Look`].
    pub fn restyle(&mut self) {
        self.pieces = Vec::new();
        self.is_fresh = false;
        self.is_opened = false;
    }

    /// Whether the cell has `needle`, which is in lower case. If that was folded away, it opens.
    pub fn reveal(&mut self, needle: &str, look: &Look) -> bool {
        let found = self.content.texts().iter().any(|text| text.to_lowercase().contains(needle));
        if found && !self.pieces(look).iter().any(|piece| piece.contains(needle)) {
            self.is_opened = true;
            self.is_fresh = false;
        }
        found
    }

    pub fn pieces(&mut self, look: &Look) -> &mut [Piece] {
        if !std::mem::replace(&mut self.is_fresh, true) {
            let look = &Look { expanded: look.expanded || self.is_opened, ..look.clone() };
            match &mut self.content {
                Content::Answer(document) => document.update(&mut self.pieces, look),
                content => self.pieces = content.pieces(look),
            }
        }
        &mut self.pieces
    }
}

impl Content {
    fn texts(&self) -> Vec<&str> {
        match self {
            Self::Nothing | Self::Gap | Self::Welcome(_) | Self::Proposal(_) => vec![],
            Self::Answer(document) => vec![document.source()],
            Self::Reasoning { text, .. }
            | Self::Raw(text)
            | Self::Command(text)
            | Self::Help(text)
            | Self::Text(text, _)
            | Self::Notice(_, text) => vec![text],
            Self::Running { intent, output } => vec![&intent.subject, output],
            Self::Diffs(diffs) => diffs.iter().flat_map(changed_lines).collect(),
            Self::Lookups(records) => results(records)
                .flat_map(|result| [&*result.detail.subject, &result.text])
                .collect(),
            Self::Record(record) => match record.message() {
                Some(Message::User(user)) => vec![&user.text, user.shell_output().unwrap_or("")],
                Some(Message::Tool(result)) => {
                    let lines = result.detail.diffs().into_iter().flat_map(changed_lines);
                    [&*result.detail.subject, &result.text].into_iter().chain(lines).collect()
                }
                _ => vec![],
            },
        }
    }

    fn pieces(&self, look: &Look) -> Vec<Piece> {
        match self {
            Self::Nothing | Self::Answer(_) => Vec::new(),
            Self::Gap => vec![Piece::blank()],
            Self::Welcome(welcome) => welcome.pieces(look),
            Self::Lookups(records) => call::lookups(&results(records).collect::<Vec<_>>(), look),
            Self::Record(record) => match record.message() {
                Some(Message::User(message)) => user(message, look),
                Some(Message::Tool(result)) => call::finished(result, look),
                _ => event(record, look),
            },
            Self::Reasoning { text, live } => reasoning(text, *live, look),
            Self::Raw(text) if look.expanded => call::output(text, usize::MAX, look),
            Self::Raw(_) => Vec::new(),
            Self::Running { intent, output } => call::running(intent, output, look),
            Self::Proposal(intent) => call::proposal(intent, look),
            Self::Command(line) => {
                let margin = Margin::hanging(look.span(Role::Accent, "› "));
                Piece::lines(margin, line, look.theme[Role::Muted]).collect()
            }
            Self::Text(text, Format::Markdown) => markdown::pieces(text, look),
            Self::Text(text, _) => {
                text.lines().map(|line| Piece::in_columns(line, Style::new())).collect()
            }
            Self::Help(text) => text.lines().map(|line| help_line(line, look)).collect(),
            Self::Diffs(diffs) => diffs.iter().flat_map(|one| file_diff(one, look)).collect(),
            Self::Notice(level, text) => notice(*level, text, look),
        }
    }
}

fn results(records: &[Arc<Record>]) -> impl Iterator<Item = &ToolResult> {
    records.iter().filter_map(|record| match record.message()? {
        Message::Tool(result) => Some(result),
        _ => None,
    })
}

/// A line without columns is a heading.
fn help_line(line: &str, look: &Look) -> Piece {
    if line.contains("  ") {
        Piece::in_columns(line, look.theme[Role::Muted])
    } else {
        Piece::line(Margin::default(), look.span(Role::Heading, line))
    }
}

fn notice(level: Level, text: &str, look: &Look) -> Vec<Piece> {
    let label = |role| Margin::hanging(look.span(role, format!("{level}: ")));
    let (mut margin, style) = match level {
        Level::Info => (Margin::default(), look.theme[Role::Muted]),
        Level::Warning => (label(Role::Warning), Style::new()),
        Level::Error => (label(Role::Error), Style::new()),
    };
    text.lines().map(|line| Piece::line(margin.take(), look.message(line, style))).collect()
}

fn changed_lines(diff: &Diff) -> impl Iterator<Item = &str> {
    diff.hunks.list.iter().flat_map(|hunk| &hunk.lines).map(|line| line.text.as_str())
}

/// An entry that is no message.
fn event(record: &Record, look: &Look) -> Vec<Piece> {
    let Entry::RunEnd(run) = &record.entry else {
        let line = transcript::event_line(&record.entry).unwrap_or_default();
        return Piece::lines(Margin::default(), &line, look.theme[Role::Muted]).collect();
    };
    let error = run.error.iter().flat_map(|text| notice(Level::Error, text, look));
    error.chain([closing_line(run, look)]).collect()
}

/// How the check went leads the line, and is the one thing in it that stands out.
fn closing_line(run: &RunSummary, look: &Look) -> Piece {
    let verdict = transcript::check_verdict(run).unwrap_or_default();
    let (mark, role) = match (run.check.as_ref().map(|check| check.status), run.termination) {
        (None | Some(CheckStatus::NotRun), _) => ("", Role::Muted),
        (Some(CheckStatus::Passed), ending) if ending != Termination::CheckWeakened => {
            ("✓ ", Role::Success)
        }
        _ => ("✗ ", Role::Error),
    };
    let rest = look.span(Role::Muted, transcript::after_verdict(run));
    let mut verdict = look.span(role, format!("{mark}{verdict}"));
    if !mark.is_empty() {
        verdict.style = verdict.style.bold();
    }
    Piece::line(Margin::default(), vec![verdict, rest])
}

fn user(message: &UserMessage, look: &Look) -> Vec<Piece> {
    const SHOWN_LINES: usize = 20;
    if message.source == Source::Agent {
        let words = notes::of_message(message);
        let (news, output) = words.split_once('\n').unwrap_or((&words, ""));
        let news = look.message(news, look.theme[Role::Muted]);
        let news = Piece::line(Margin::hanging(look.span(Role::Muted, "· ")), news);
        return [vec![news], call::output(output, call::FAILURE_LINES, look)].concat();
    }
    // The name is a solid block, so that a turn's start is found at a glance in any theme.
    let block = look.theme[Role::Accent].patch(look.theme[Role::Selected]);
    let name = Margin::hanging(plain(format!("{} ›", look.user_name)).style(block));
    let mut margin = name.then(Margin::bar(" ".into()));
    let style = look.theme[Role::Accent].bold();
    let mut pieces =
        call::head(Piece::lines(margin.take(), &message.text, style), SHOWN_LINES, look);
    if let Some(output) = message.shell_output() {
        return pieces.into_iter().chain(call::output(output, SHOWN_LINES, look)).collect();
    }
    let images = if message.images.is_empty() {
        None
    } else {
        Some(human::plural(message.images.len(), "image"))
    };
    let attached = message.attachments.iter().map(|attachment| attachment.name.clone());
    for name in attached.chain(images) {
        pieces.push(Piece::line(margin.take(), look.span(Role::Muted, format!("+ {name}"))));
    }
    pieces
}

fn reasoning(text: &str, live: bool, look: &Look) -> Vec<Piece> {
    let margin = Margin::hanging(look.span(Role::Muted, "∴ "));
    let style = look.theme[Role::Comment];
    let shown = match (look.expanded, live) {
        (true, _) => text.trim().to_owned(),
        (_, true) => truncate::tail(text, 200).split_whitespace().collect::<Vec<_>>().join(" "),
        _ => truncate::one_line(text, 70),
    };
    Piece::lines(margin, &shown, style).collect()
}

fn file_diff(one: &Diff, look: &Look) -> Vec<Piece> {
    let counts = look.span(Role::Muted, format!(" · +{} -{}", one.added, one.removed));
    let path = plain(sanitise::reveal(&one.path)).style(look.theme[Role::Accent]);
    let title = Piece::line(Margin::default(), vec![path, counts]);
    std::iter::once(title).chain(diff::pieces(one, look)).collect()
}
