//! Tells the model at once when a call has made a file stop parsing. The change itself stands.

mod external;
mod in_process;

use std::path::Path;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::external::Parser;
use crate::agent::services::Services;
use crate::agent::step::Step;
use crate::host;
use crate::host::clock;
use crate::protocol::{FileChange, FileState, Note, SyntaxError};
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

/// Parses the files that a call has changed.
pub struct SyntaxChecker<'a> {
    services: &'a Services,
    step: &'a Step,
}

impl<'a> SyntaxChecker<'a> {
    pub fn new(services: &'a Services, step: &'a Step) -> Self {
        Self { services, step }
    }

    /// Returns a note for each file that `changes` have broken.
    pub async fn check(&self, changes: &[FileChange], cancel: &CancellationToken) -> Vec<Note> {
        let mut notes = Vec::new();
        if !self.step.config.settings.syntax_check {
            return notes;
        }
        let files = changes.iter().filter(|change| matches!(change.after, FileState::File { .. }));
        let known = files.filter_map(|change| Some((change, language_of(change)?)));
        let known: Vec<_> = known.take(MAX_FILES).collect();
        let checking = async {
            for (change, language) in known {
                notes.extend(self.check_file(change, language).await);
            }
        };
        if cancel.run_until_cancelled(clock::timeout(TIMEOUT, checking)).await != Some(Ok(())) {
            tracing::debug!("the syntax check did not finish");
        }
        notes
    }

    async fn check_file(&self, change: &FileChange, language: Language) -> Option<Note> {
        let text = self.text_of(&change.after).await?;
        let is_new = change.before == FileState::Absent;
        // A new file that is empty is about to be filled.
        if is_new && text.trim().is_empty() {
            return None;
        }
        let Parsed::Invalid { line, message } = self.parse(language, text.clone()).await else {
            return None;
        };
        if !is_new {
            let before = self.text_of(&change.before).await?;
            if !before.trim().is_empty() && self.parse(language, before).await != Parsed::Valid {
                return None;
            }
        }
        let mut error = None;
        // A command may have written a file that the model is not allowed to read.
        if self.services.gate.may_read_unasked(&change.path) {
            error = Some(locate(&self.services.secrets.mask(text), line, &message));
        }
        Some(Note::BrokenSyntax {
            name: self.step.config.folders.show(&change.path),
            is_new,
            error,
        })
    }

    async fn text_of(&self, state: &FileState) -> Option<String> {
        let bytes = self.services.workspace.content(state).await?;
        if bytes.len() > MAX_FILE_BYTES {
            return None;
        }
        Some(encoding::decode(&bytes).replace("\r\n", "\n"))
    }

    async fn parse(&self, language: Language, text: String) -> Parsed {
        match language {
            Language::Shell => self.parse_shell(text).await,
            Language::InProcess(parse) => host::blocking(move || parse(&text)).await,
            Language::External(parser) => self.parse_with(parser, &text).await,
            Language::ByShebang => match interpreter(&text) {
                Some("sh" | "bash") => self.parse_shell(text).await,
                Some("python" | "python3") => self.parse_with(&external::PYTHON, &text).await,
                Some("node") => self.parse_with(&external::JAVASCRIPT, &text).await,
                _ => Parsed::Unknown,
            },
        }
    }

    async fn parse_with(&self, parser: &Parser, text: &str) -> Parsed {
        match self.services.gate.read_only_sandbox() {
            Some(sandbox) => parser.parse(self.step, &sandbox, text).await,
            None => Parsed::Unknown,
        }
    }

    /// Our own grammar refuses some rare forms and misses some errors, so bash is asked if it can be.
    async fn parse_shell(&self, text: String) -> Parsed {
        match self.parse_with(&external::BASH, &text).await {
            Parsed::Unknown => host::blocking(move || in_process::shell(&text)).await,
            parsed => parsed,
        }
    }
}

fn locate(text: &str, line: usize, message: &str) -> SyntaxError {
    let line = line.clamp(1, text.lines().count().max(1));
    let near = text.lines().zip(1..).filter(|(_, number)| line.abs_diff(*number) <= CONTEXT_LINES);
    let near: Vec<_> =
        near.map(|(text, number)| format!("{number:>6}\t{}", truncate::head(text, 200))).collect();
    SyntaxError { line, message: truncate::one_line(message, 300), excerpt: near.join("\n") }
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

fn interpreter(text: &str) -> Option<&str> {
    let words = text.lines().next()?.strip_prefix("#!")?.split_whitespace();
    let mut programs = words.filter_map(|word| word.rsplit('/').next());
    programs.find(|name| *name != "env" && !name.starts_with('-'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::Rig;
    use crate::workspace::Reach;

    #[tokio::test]
    async fn only_the_change_that_breaks_a_file_is_reported() {
        let rig = Rig::new(serde_json::json!({}), &[]);
        let paths = [rig.project.path("a.json")];
        let cancel = CancellationToken::new();
        let mut counts = Vec::new();
        for text in ["[1]", "[1", "[1, 2"] {
            let change = rig.services.workspace.begin_change(&paths, Reach::NamedFiles, &cancel);
            let change = change.await.unwrap();
            std::fs::write(&paths[0], text).unwrap();
            let files = change.finish().await.files;
            let checker = SyntaxChecker::new(&rig.services, &rig.step);
            counts.push(checker.check(&files, &cancel).await.len());
        }
        assert_eq!(counts, [0, 1, 0]);
    }
}
