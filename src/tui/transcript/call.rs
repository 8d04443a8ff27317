//! How a tool call looks: one line with its outcome, and a glimpse of its output.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::protocol::{Format, Intent, Outcome, ToolResult};
use crate::session::transcript;
use crate::text::{human, sanitise, truncate};
use crate::tui::render::{Look, Margin, Piece, diff, markdown, plain};
use crate::tui::theme::Role;

/// How much shows until the user expands.
const OUTPUT_LINES: usize = 4;
const FAILURE_LINES: usize = 8;
const DIFF_LINES: usize = 30;
const LINE_BYTES: usize = 200;

pub fn running(intent: &Intent, text: &str, look: &Look) -> Vec<Piece> {
    let line = title(&intent.tool, &intent.subject, look);
    let title = Piece::line(Margin::hanging(look.span(Role::Accent, "● ")), line);
    std::iter::once(title).chain(output(text, OUTPUT_LINES, look)).collect()
}

pub fn finished(result: &ToolResult, look: &Look) -> Vec<Piece> {
    let detail = &result.detail;
    let is_ok = result.outcome == Outcome::Ok;
    let mark =
        if is_ok { look.span(Role::Success, "✓ ") } else { look.span(Role::Error, "✗ ") };
    let mut line = title(&result.tool, &detail.subject, look);
    let outcome =
        look.span(if is_ok { Role::Muted } else { Role::Error }, transcript::outcome(result));
    let ran = is_ok || detail.duration_ms > 0;
    let time = ran.then(|| look.span(Role::Muted, human::duration(detail.duration_ms)));
    for part in std::iter::once(outcome).chain(time).filter(|part| !part.content.is_empty()) {
        line.extend([look.span(Role::Muted, " · "), part]);
    }
    let mut pieces = vec![Piece::line(Margin::hanging(mark), line)];

    // The title already has the exit code.
    let ending = detail.exit_code.map(|code| format!("[exit code {code}]")).unwrap_or_default();
    let text = result.text.strip_suffix(&ending).unwrap_or(&result.text);
    pieces.extend(match &detail.diff {
        Some(change) if is_ok => {
            let indented = diff::pieces(change, look).map(|p| p.within(Margin::bar("  ".into())));
            head(indented, DIFF_LINES, look)
        }
        _ if !is_ok => output(text, FAILURE_LINES, look),
        _ if detail.format == Format::Markdown => {
            let barred = markdown::pieces(text, look).into_iter().map(|p| p.within(bar(look)));
            head(barred, OUTPUT_LINES, look)
        }
        _ if detail.gist.is_some() && !look.expanded => Vec::new(),
        _ => output(text, OUTPUT_LINES, look),
    });
    if !detail.changed.is_empty() {
        let margin = Margin::hanging(look.span(Role::Muted, "  changed: "));
        let most = if look.expanded { usize::MAX } else { LINE_BYTES };
        pieces
            .push(Piece::line(margin, plain(truncate::one_line(&detail.changed.join(", "), most))));
    }
    pieces
}

/// Everything that would run, with nothing cut or hidden.
pub fn proposal(intent: &Intent, look: &Look) -> Vec<Piece> {
    let subject = intent.command.as_ref().map_or(&intent.subject, |command| &command.script);
    let margin = Margin::hanging(look.span(Role::Accent, format!("[{}] ", intent.tool)));
    let subject = sanitise::reveal(subject);
    let change = intent.diff.iter().flat_map(|change| diff::pieces(change, look));
    Piece::lines(margin, &subject, Style::new()).chain(change).collect()
}

fn title(tool: &str, subject: &str, look: &Look) -> Vec<Span<'static>> {
    let subject = if look.expanded {
        subject.replace('\n', " ⏎ ")
    } else {
        truncate::one_line(subject, LINE_BYTES)
    };
    let tool = plain(format!("[{tool}] ")).style(Style::new().bold());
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
    pieces.extend((rest > 0).then(|| folded(rest, look)));
    pieces
}
