//! Tells the model at once when a call has made a file stop parsing. The change itself stands.

mod external;
mod in_process;

use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::external::Parser;
use super::Agent;
use crate::host;
use crate::protocol::{FileChange, FileState};
use crate::text::{encoding, truncate};

const MAX_FILES: usize = 20;
const MAX_FILE_BYTES: usize = 1_000_000;
/// All the files of one call are checked within this time, or not at all.
const TIMEOUT: Duration = Duration::from_secs(5);
const CONTEXT_LINES: usize = 2;
/// Programs read these JSON files with comments allowed.
const COMMENTED_JSON: [&str; 6] =
    ["tsconfig", "jsconfig", ".eslintrc", "devcontainer", ".vscode/", ".zed/"];

/// What a parser made of a text.
#[derive(Debug, PartialEq)]
enum Parsed {
    Valid,
    Invalid {
        line: usize,
        message: String,
    },
    /// The parser is missing, or failed for a reason of its own.
    Unknown,
}

#[derive(Clone, Copy)]
enum Language {
    InProcess(fn(&str) -> Parsed),
    External(&'static Parser),
    Shell,
    /// The file has no extension, so only a `#!` line can tell.
    ByShebang,
}

/// Returns the text to add to the result of a call that made `changes`.
pub async fn report(agent: &Agent, changes: &[FileChange], cancel: &CancellationToken) -> String {
    let mut report = String::new();
    if !agent.config().settings.syntax_check {
        return report;
    }
    let files = changes.iter().filter(|change| matches!(change.after, FileState::File { .. }));
    let known = files.filter_map(|change| Some((change, language_of(change)?)));
    let known: Vec<_> = known.take(MAX_FILES).collect();
    let checking = async {
        for (change, language) in known {
            report += &complaint(agent, change, language).await.unwrap_or_default();
        }
    };
    if cancel.run_until_cancelled(tokio::time::timeout(TIMEOUT, checking)).await != Some(Ok(())) {
        tracing::debug!("the syntax check did not finish");
    }
    report
}

fn language_of(change: &FileChange) -> Option<Language> {
    let Some(extension) = change.path.extension() else { return Some(Language::ByShebang) };
    Some(match extension.to_str()?.to_lowercase().as_str() {
        "jsonc" => Language::InProcess(in_process::commented_json),
        "json" if allows_comments(&change.path) => Language::InProcess(in_process::commented_json),
        "json" if change.before == FileState::Absent => Language::InProcess(in_process::new_json),
        "json" | "ipynb" => Language::InProcess(in_process::json),
        "toml" => Language::InProcess(in_process::toml),
        "sh" | "bash" => Language::Shell,
        "py" | "pyi" => Language::External(&external::PYTHON),
        "js" | "mjs" | "cjs" => Language::External(&external::JAVASCRIPT),
        "rs" => Language::External(&external::RUST),
        "go" => Language::External(&external::GO),
        _ => return None,
    })
}

fn allows_comments(path: &Path) -> bool {
    COMMENTED_JSON.iter().any(|name| path.to_string_lossy().contains(name))
}

async fn complaint(agent: &Agent, change: &FileChange, language: Language) -> Option<String> {
    let text = text_of(agent, &change.after).await?;
    // A new file that is empty is about to be filled.
    if text.trim().is_empty() && change.before == FileState::Absent {
        return None;
    }
    let Parsed::Invalid { line, message } = parse(agent, language, text.clone()).await else {
        return None;
    };
    let verb = if change.before == FileState::Absent {
        "does not parse"
    } else {
        let before = text_of(agent, &change.before).await?;
        let was_empty = before.trim().is_empty();
        (was_empty || parse(agent, language, before).await == Parsed::Valid)
            .then_some("no longer parses")?
    };
    let name = agent.config().folders.show(&change.path);
    // A command may have written a file that the model is not allowed to read.
    if !agent.gate.may_read_unasked(&change.path) {
        return Some(format!("\n[{name} {verb}.]"));
    }
    let message = truncate::one_line(&message, 300);
    let line = line.clamp(1, text.lines().count().max(1));
    let near = text.lines().zip(1..).filter(|(_, number)| line.abs_diff(*number) <= CONTEXT_LINES);
    let near: String = near
        .map(|(text, number)| format!("\n{number:>6}\t{}", truncate::head(text, 200)))
        .collect();
    Some(format!("\n[{name} {verb}. Line {line}: {message}. The change was made; fix it.]{near}"))
}

async fn text_of(agent: &Agent, state: &FileState) -> Option<String> {
    let bytes = agent.workspace.content(state).await?;
    (bytes.len() <= MAX_FILE_BYTES).then(|| encoding::decode(&bytes).replace("\r\n", "\n"))
}

async fn parse(agent: &Agent, language: Language, text: String) -> Parsed {
    match language {
        Language::Shell => parse_shell(agent, text).await,
        Language::InProcess(parse) => host::blocking(move || parse(&text)).await,
        Language::External(parser) => parser.parse(agent, &text).await,
        Language::ByShebang => match interpreter(&text) {
            Some("sh" | "bash") => parse_shell(agent, text).await,
            Some("python" | "python3") => external::PYTHON.parse(agent, &text).await,
            Some("node") => external::JAVASCRIPT.parse(agent, &text).await,
            _ => Parsed::Unknown,
        },
    }
}

/// Our own grammar refuses some rare forms and misses some errors, so bash is asked if it can be.
async fn parse_shell(agent: &Agent, text: String) -> Parsed {
    match external::BASH.parse(agent, &text).await {
        Parsed::Unknown => host::blocking(move || in_process::shell(&text)).await,
        parsed => parsed,
    }
}

fn interpreter(text: &str) -> Option<&str> {
    let words = text.lines().next()?.strip_prefix("#!")?.split_whitespace();
    let mut programs = words.filter_map(|word| word.rsplit('/').next());
    programs.find(|name| *name != "env" && !name.starts_with('-'))
}
