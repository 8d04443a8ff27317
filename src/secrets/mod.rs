//! Keeps secret values out of everything that is logged or sent to a model, and our keys from
//! commands.

mod finder;
mod forms;
mod sources;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::finder::Finder;
use self::sources::Sources;
pub use self::variables::{hidden_at_start, hidden_in_sandbox, hidden_variables};
use crate::config::{Config, Controls, keys};
use crate::host::{file, lock};
use crate::policy::secret_files;
use crate::protocol::{Entry, Message, ToolKind, ToolResult, UserMessage};
use crate::provider::Model;

/// A mask goes on with the name of what it hides, and a `]`.
const MASK_START: &str = "[hidden: ";

/// The values that must be masked. Clones share them. They are collected at the first masking, so
/// that start-up does not wait.
#[derive(Clone)]
pub struct Secrets {
    controls: Controls,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    finder: Finder,
    sources: Sources,
    /// Whether the files and variables have been read since [`Secrets::refresh`].
    is_fresh: bool,
}

impl Secrets {
    pub fn new(controls: Controls) -> Self {
        Self { controls, known: Arc::default() }
    }

    /// For what is written outside a conversation, where nothing has been revealed.
    pub fn of(config: &Config) -> Self {
        Self::new(Controls::new(config.clone()))
    }

    /// Has the next masking read the disk again, where a secret may have been stored.
    pub fn refresh(&self) {
        lock(&self.known).is_fresh = false;
    }

    pub fn note_model(&self, model: &Model) {
        let key = model.remote.as_ref().and_then(|remote| remote.route.credential.key());
        sources::add_key(&mut lock(&self.known).finder, "API key", key.cloned());
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        let mut known = lock(&self.known);
        let Known { finder, sources, is_fresh } = &mut *known;
        if !std::mem::replace(is_fresh, true) {
            sources.collect(&self.controls.config(), finder);
        }
        sources::add_key(finder, "API key", keys::issued());
        known
    }

    /// Shows the values in the file at `path` for the rest of the conversation, as the user has
    /// agreed to.
    pub fn reveal(&self, path: &Path) {
        let Known { finder, sources, .. } = &mut *self.known();
        sources.read(path, finder);
        finder.reveal(&secret_files::read(path).unwrap_or_default());
    }

    /// Takes back all that was revealed.
    pub fn conceal(&self) {
        lock(&self.known).finder.conceal();
    }

    /// `text` with a mask in place of each secret.
    pub fn mask(&self, text: String) -> String {
        let mut known = self.known();
        let found = known.finder.find(&text);
        if found.is_empty() {
            return text;
        }
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (span, name) in found {
            masked.extend([text.get(done..span.start).unwrap_or_default(), MASK_START, name, "]"]);
            done = span.end;
        }
        masked + text.get(done..).unwrap_or_default()
    }

    /// Puts the real values back in place of the masks in `text`, which is to go into the file that
    /// `old` reads. It fails on a mask that stands for no one value of that file.
    pub fn unmask(&self, text: &str, old: impl FnOnce() -> String) -> Result<String> {
        if !text.contains("[hidden") {
            return Ok(text.into());
        }
        let old = old();
        let mut known = self.known();
        let found = known.finder.find(&old).into_iter();
        let found: Vec<_> =
            found.filter_map(|(span, name)| Some((name.to_owned(), old.get(span)?))).collect();
        // A session from before masks had names may still hold this one.
        if text.contains(keys::MASK) && !found.is_empty() && !old.contains(keys::MASK) {
            bail!(
                "`{}` stands for a secret that would be lost. Change only the text around it.",
                keys::MASK
            );
        }
        // A model may drop the space.
        let start = MASK_START.trim_end();
        let mut pieces = text.split(start);
        let mut restored = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (name, rest) = piece.split_once(']').unwrap_or_default();
            let mask = format!("{start}{name}]");
            let name = name.trim();
            let mut values = found.iter().filter(|(own, _)| own == name).map(|(_, value)| *value);
            match values.next() {
                Some(value) if values.all(|other| other == value) => restored.extend([value, rest]),
                None if old.contains(&mask) || !known.finder.knows_name(name) => {
                    restored.extend([start, piece]);
                }
                _ => bail!(
                    "`{mask}` only stands for a secret, and must not be written in its place. Edit \
                     the text around it, or have a command copy the value from its file or variable."
                ),
            }
        }
        Ok(restored)
    }

    fn look_again(&self, paths: impl Iterator<Item = PathBuf>) {
        let Known { finder, sources, .. } = &mut *self.known();
        sources.look_again(paths, finder);
    }

    /// Masks whatever in `entry` came from outside. A model can only repeat what it was sent.
    pub fn mask_entry(&self, entry: &mut Entry) {
        match entry {
            Entry::Message(message) => match Arc::make_mut(message) {
                Message::User(user) => self.mask_message(user),
                Message::Tool(result) => self.mask_result(result),
                Message::Assistant(_) => {}
            },
            Entry::Revert { text, .. } | Entry::Name { name: text } => self.mask_in_place(text),
            Entry::Compact(compaction) => self.mask_strings_in(compaction),
            Entry::Changes { changes, .. } => {
                self.look_again(changes.iter().map(|change| change.path.clone()));
            }
            Entry::RunEnd(run) => self.mask_strings_in(run),
            _ => {}
        }
    }

    fn mask_message(&self, message: &mut UserMessage) {
        self.mask_in_place(&mut message.text);
        self.mask_strings_in(&mut message.notes);
        for attachment in &mut message.attachments {
            self.mask_in_place(&mut attachment.text);
        }
    }

    fn mask_result(&self, result: &mut ToolResult) {
        if matches!(result.kind, ToolKind::Shell | ToolKind::Job | ToolKind::Other) {
            // Checkpoints may leave out ignored files, and a new `.env` is one.
            self.look_again(file::entries(&self.controls.config().folders.cwd).take(1000));
        }
        let output = self.mask(result.output().into());
        let mut notes = std::mem::take(&mut result.notes);
        self.mask_strings_in(&mut notes);
        result.set_text(&output, notes);
        self.mask_strings_in(&mut result.detail);
    }

    fn mask_in_place(&self, text: &mut String) {
        *text = self.mask(std::mem::take(text));
    }

    /// Going by the JSON form reaches every string, also in a field that is added later.
    fn mask_strings_in<T: Serialize + DeserializeOwned>(&self, data: &mut T) {
        let Ok(mut json) = serde_json::to_value(&*data) else { return };
        if self.mask_json(&mut json)
            && let Ok(masked) = serde_json::from_value(json)
        {
            *data = masked;
        }
    }

    /// Returns whether it masked anything.
    pub fn mask_json(&self, json: &mut Value) -> bool {
        let inner: Vec<_> = match json {
            Value::String(text) => {
                let masked = self.mask(text.clone());
                return std::mem::replace(text, masked) != *text;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => return false,
        };
        let mut has_masked = false;
        for value in inner {
            has_masked |= self.mask_json(value);
        }
        has_masked
    }
}
