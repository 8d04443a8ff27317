//! A conversation as a file for others to read.

mod html;

use std::path::Path;

use serde_json::json;
use strum::{EnumString, VariantNames};

use super::Session;
use super::transcript::{self, Block};
use crate::text::sanitise;

#[derive(Debug, Clone, Copy, Default, PartialEq, EnumString, VariantNames, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    #[default]
    Md,
    Html,
    Json,
}

impl Format {
    /// The one that the name of a file asks for.
    pub fn of(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.to_lowercase().parse().ok()
    }

    pub fn render(self, session: &Session) -> String {
        match self {
            Self::Md => markdown(session),
            Self::Html => html::page(session),
            Self::Json => {
                let messages: Vec<_> =
                    session.records().iter().filter_map(|r| r.message()).collect();
                let all = json!({
                    "id": session.id(),
                    "name": session.name(),
                    "created": session.header.created,
                    "cwd": session.header.cwd,
                    "usage": session.usage(),
                    "messages": messages,
                });
                format!("{all:#}\n")
            }
        }
    }
}

fn markdown(session: &Session) -> String {
    let blocks = session.records().iter().flat_map(|record| transcript::blocks(record));
    let text = blocks.map(|block| match block {
        Block::User(user) => {
            let attached = user
                .attachments
                .iter()
                .map(|a| format!("\n\n{}\n{}", code(&a.name), fenced("", &a.text)));
            format!("## User\n\n{}{}", user.text, attached.collect::<String>())
        }
        Block::Reasoning(text) => format!("Reasoning:\n{}", fenced("", text)),
        Block::Answer(text) => format!("## Assistant\n\n{text}"),
        Block::Call(result) => {
            let body = match crate::text::diff::unified(&result.detail.diffs()) {
                Some(diff) => fenced("diff", &diff),
                None => fenced("", &result.text),
            };
            let heading = transcript::call_line(result);
            let heading =
                if heading.contains('\n') { fenced("", &heading) } else { code(&heading) };
            format!("{heading}\n\n{body}")
        }
        Block::Note(text) => format!("> {}", text.replace('\n', "\n> ")),
    });
    let text: Vec<_> = [format!("# {}", session.name())].into_iter().chain(text).collect();
    sanitise::strip(&(text.join("\n\n") + "\n")).into()
}

/// More backticks than `text` has in a row.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let ticks = ticks(text, 1);
    let gap = if text.contains('`') { " " } else { "" };
    format!("{ticks}{gap}{text}{gap}{ticks}")
}

fn fenced(language: &str, text: &str) -> String {
    let fence = ticks(text, 3);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
