//! How a tool call looks: one line with its outcome, and a glimpse of its output.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::present::notes;
use crate::protocol::{Format, Intent, Outcome, TodoItem, TodoStatus, ToolKind, ToolResult};
use crate::session::transcript;
use crate::text::diff::Diff;
use crate::text::{human, sanitise, truncate};
use crate::tui::render::{Look, Margin, Piece, diff, markdown, plain};
use crate::tui::theme::Role;

/// How much shows until the user expands.
const OUTPUT_LINES: usize = 4;
pub const FAILURE_LINES: usize = 8;
const DIFF_LINES: usize = 30;
const LINE_BYTES: usize = 200;
const MAX_NAMED_LOOKUPS: usize = 6;
/// The tools that only look at files, with how a run of their calls is counted.
const LOOKUPS: [(ToolKind, &str, &str); 3] = [
    (ToolKind::Read, "read", "file"),
    (ToolKind::Search, "searched for", "pattern"),
    (ToolKind::List, "listed", "folder"),
];

pub fn running(intent: &Intent, text: &str, look: &Look) -> Vec<Piece> {
    let line = title(&intent.tool, &intent.title(), look);
    let title = Piece::line(Margin::hanging(look.span(Role::Accent, "● ")), line);
    std::iter::once(title).chain(output(text, OUTPUT_LINES, look)).collect()
}

/// The line that says what the call was, and how it went.
fn headline(result: &ToolResult, look: &Look) -> Piece {
    let detail = &result.detail;
    let (mark, role, outcome_role) = match result.outcome {
        Outcome::Ok if detail.pipeline.is_empty() => ("✓ ", Role::Success, Role::Muted),
        Outcome::Ok => ("! ", Role::Warning, Role::Warning),
        _ => ("✗ ", Role::Error, Role::Error),
    };
    let mut line = title(&result.tool, &detail.title(), look);
    let outcome = look.span(outcome_role, transcript::outcome(result));
    let time = transcript::noticeable(detail.duration_ms).map(|time| look.span(Role::Muted, time));
    for part in std::iter::once(outcome).chain(time).filter(|part| !part.content.is_empty()) {
        line.extend([look.span(Role::Muted, " · "), part]);
    }
    Piece::line(Margin::hanging(look.span(role, mark)), line)
}

pub fn finished(result: &ToolResult, look: &Look) -> Vec<Piece> {
    let detail = &result.detail;
    let is_ok = result.outcome == Outcome::Ok;
    let mut pieces = vec![headline(result, look)];
    let text = result.output();
    pieces.extend(match &detail.diff {
        Some(_) if is_ok => {
            let indented =
                changes(detail.diffs(), look).map(|p| p.within(Margin::bar("  ".into())));
            head(indented, DIFF_LINES, look)
        }
        _ if detail.error.is_some() && !look.expanded => Vec::new(),
        _ if !is_ok => output(text, FAILURE_LINES, look),
        _ if detail.todo.is_some() => {
            detail.todo.iter().flatten().map(|item| todo_line(item, look)).collect()
        }
        _ if detail.format == Format::Markdown => {
            let barred = markdown::pieces(text, look).into_iter().map(|p| p.within(bar(look)));
            head(barred, OUTPUT_LINES, look)
        }
        _ if detail.gist.is_some() && !look.expanded => Vec::new(),
        _ => output(text, OUTPUT_LINES, look),
    });
    for note in notes::of_result(result) {
        pieces.push(Piece::line(
            Margin::hanging(look.span(Role::Muted, "  └ ")),
            look.message(&note, Style::new()),
        ));
    }
    if !detail.changed.is_empty() {
        let margin = Margin::hanging(look.span(Role::Muted, "  changed: "));
        let max_bytes = if look.expanded { usize::MAX } else { LINE_BYTES };
        pieces.push(Piece::line(
            margin,
            plain(truncate::one_line(&detail.changed.join(", "), max_bytes)),
        ));
    }
    pieces
}

pub fn is_lookup(result: &ToolResult) -> bool {
    LOOKUPS.iter().any(|(kind, ..)| *kind == result.kind)
}

/// A run of reads and searches is one entry until the user expands.
pub fn lookups(results: &[&ToolResult], look: &Look) -> Vec<Piece> {
    if look.expanded || results.len() == 1 {
        return results.iter().flat_map(|result| finished(result, look)).collect();
    }
    let mut counts = Vec::new();
    let mut rows = Vec::new();
    for (kind, verb, noun) in LOOKUPS {
        let mut subjects = Vec::new();
        for result in results.iter().filter(|result| result.kind == kind) {
            let subject = truncate::one_line(&result.detail.subject, 60);
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        if !subjects.is_empty() {
            counts.push(format!("{verb} {}", human::plural(subjects.len(), noun)));
            let names = format!("{verb} {}", human::some_of(subjects, MAX_NAMED_LOOKUPS));
            rows.push(Piece::line(bar(look), look.span(Role::Muted, sanitise::reveal(&names))));
        }
    }
    let line = vec![
        plain("[explore] ").style(Style::new().bold()),
        plain(counts.join(", ")),
        look.span(Role::Muted, format!(" ({})", look.expand_key)),
    ];
    let mark = Margin::hanging(look.span(Role::Success, "✓ "));
    [vec![Piece::line(mark, line)], rows].concat()
}

fn todo_line(item: &TodoItem, look: &Look) -> Piece {
    let (mark, style) = todo_mark(item.status, look);
    Piece::line(Margin::hanging(mark), plain(&item.text).style(style))
        .within(Margin::bar("  ".into()))
}

/// The mark of an item of the todo list, and the style of its text.
pub fn todo_mark(status: TodoStatus, look: &Look) -> (Span<'static>, Style) {
    let muted = look.theme[Role::Muted];
    let (role, mark, style) = match status {
        TodoStatus::Pending => (Role::Muted, "○ ", Style::new()),
        TodoStatus::InProgress => (Role::Accent, "● ", Style::new().bold()),
        TodoStatus::Done => (Role::Success, "✓ ", muted),
        TodoStatus::Dropped => (Role::Muted, "- ", muted.crossed_out()),
    };
    (look.span(role, mark), style)
}

/// Everything that would run, with nothing cut or hidden.
pub fn proposal(intent: &Intent, look: &Look) -> Vec<Piece> {
    let subject = intent.command.as_ref().map_or(&intent.subject, |command| &command.script);
    let margin = Margin::hanging(look.span(Role::Accent, format!("[{}] ", intent.tool)));
    let subject = sanitise::reveal(subject);
    let change = changes(intent.diffs(), look);
    Piece::lines(margin, &subject, Style::new()).chain(change).collect()
}

/// The changes of a call, each under its file's name if there are several.
fn changes<'a>(diffs: Vec<&'a Diff>, look: &'a Look) -> impl Iterator<Item = Piece> + 'a {
    let are_several = diffs.len() > 1;
    diffs.into_iter().flat_map(move |one| {
        let name = plain(sanitise::reveal(&one.path)).style(look.theme[Role::Accent]);
        let name = if are_several { Some(Piece::line(Margin::default(), name)) } else { None };
        name.into_iter().chain(diff::pieces(one, look))
    })
}

fn title(tool: &str, subject: &str, look: &Look) -> Vec<Span<'static>> {
    let subject = if look.expanded {
        subject.replace('\n', " ⏎ ")
    } else {
        truncate::one_line(subject, LINE_BYTES)
    };
    let space = if subject.is_empty() { "" } else { " " };
    let tool = plain(format!("[{tool}]{space}")).style(Style::new().bold());
    vec![tool, plain(sanitise::reveal(&subject))]
}

fn bar(look: &Look) -> Margin {
    Margin::bar(look.span(Role::Muted, "  │ "))
}

fn folded(count: usize, look: &Look) -> Piece {
    let text = format!("… {} ({})", human::plural(count, "more line"), look.expand_key);
    Piece::line(bar(look), look.span(Role::Muted, text))
}

/// The last `shown` lines.
pub fn output(text: &str, shown: usize, look: &Look) -> Vec<Piece> {
    let (shown, bytes) = if look.expanded { (usize::MAX, usize::MAX) } else { (shown, LINE_BYTES) };
    let text = sanitise::terminal_output(text);
    let lines: Vec<_> = text.trim_end().trim_start_matches('\n').lines().collect();
    // Folding one line would save nothing.
    let hidden = Some(lines.len().saturating_sub(shown)).filter(|hidden| *hidden > 1);
    let pieces = lines.iter().skip(hidden.unwrap_or(0)).map(|line| {
        let cut = if line.len() > bytes { "…" } else { "" };
        Piece::line(
            bar(look),
            look.span(Role::Muted, format!("{}{cut}", truncate::head(line, bytes))),
        )
    });
    hidden.map(|count| folded(count, look)).into_iter().chain(pieces).collect()
}

/// The first `shown` pieces.
pub fn head(mut all: impl Iterator<Item = Piece>, shown: usize, look: &Look) -> Vec<Piece> {
    let mut pieces: Vec<_> =
        all.by_ref().take(if look.expanded { usize::MAX } else { shown }).collect();
    let rest = all.count();
    if rest > 0 {
        pieces.push(folded(rest, look));
    }
    pieces
}
