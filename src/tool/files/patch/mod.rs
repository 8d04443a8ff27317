//! `apply_patch`: the form of `edit` that OpenAI's models are trained on. Rules, hooks and
//! selections know it as `edit`.

pub mod command;
mod hunks;
mod parse;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Value, json};

use self::parse::{Action, Hunk, Section};
use super::change::Change;
use super::target::Target;
use super::{screen, write};
use crate::host::unix;
use crate::protocol::{Intent, Note, Tier, ToolSpec};
use crate::text::diff::Diff;
use crate::text::file::TextFile;
use crate::text::{encoding, human};
use crate::tool::{Arguments, Context, Output, Prepared};

pub const NAME: &str = "apply_patch";
const MAX_NAMED: usize = 20;

pub fn spec() -> ToolSpec {
    let description = "Add, change, move or delete files:\n*** Begin Patch\n*** Update File: PATH\n\
                       @@ line above\n context\n-old\n+new\n*** Add File: PATH\n+line\n\
                       *** Delete File: PATH\n*** End Patch";
    let properties = json!({"input": {"type": "string"}});
    let parameters = json!({"type": "object", "properties": properties, "required": ["input"]});
    ToolSpec { is_freeform: true, ..ToolSpec::new(NAME, description, parameters) }
}

/// A patch as the model wrote it.
pub struct Patch {
    text: String,
    /// Where its paths start.
    folder: String,
}

impl Patch {
    /// The patch in a call of `edit` by any name. Agents differ in what they call the argument.
    pub fn in_arguments(arguments: &Arguments) -> Option<Self> {
        let mut texts = arguments.values().filter_map(Value::as_str).filter(|it| !it.is_empty());
        let text = match (texts.next(), texts.next()) {
            (Some(only), None) if only.contains(parse::BEGIN) => only,
            _ => arguments.get("input")?.as_str()?,
        };
        Some(Self { text: text.into(), folder: ".".into() })
    }

    pub fn prepare(&self, context: &Context) -> Result<Prepared> {
        let mut draft = Draft { context, files: Vec::new(), notes: Vec::new() };
        let mut subjects = Vec::new();
        for section in parse::parse(&self.text)? {
            let subject = draft.take(section, &self.folder).context("no file was changed")?;
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        let files = draft.files.into_iter().filter(|file| file.change.old != file.change.new);
        let changes: Vec<_> = files.map(DraftFile::into_change).collect();
        ensure!(
            !changes.is_empty(),
            "no file was changed: they already have what the patch gives."
        );
        let report = format!("Applied the patch: {}.", human::some_of(subjects.clone(), MAX_NAMED));
        let report = Output { notes: draft.notes, ..Output::text(report) };
        Ok(Change::of_files(changes, subjects.join(", "), report))
    }
}

/// The files as the sections so far leave them. Nothing is written yet.
struct Draft<'a> {
    context: &'a Context,
    files: Vec<DraftFile>,
    notes: Vec<Note>,
}

struct DraftFile {
    change: Change,
    /// What its diff starts from. A moved file takes that along, so its diff shows only its hunks.
    origin: Option<Vec<u8>>,
}

impl DraftFile {
    fn into_change(self) -> Change {
        let Self { mut change, origin } = self;
        if origin.is_some() || change.new.is_some() {
            let [old, new] = [&origin, &change.new].map(|bytes| match bytes {
                Some(bytes) if !encoding::is_binary(bytes) => encoding::decode(bytes),
                _ => "".into(),
            });
            change.diff = Some(Diff::new(&change.target.shown, &old, &new));
        }
        change
    }
}

impl Draft<'_> {
    /// Returns what the section is about, for people and the model.
    fn take(&mut self, Section { path, action }: Section, folder: &str) -> Result<String> {
        let path = within(folder, &path);
        let context = self.context;
        screen::prepare(("edit", Tier::Write), &path, context, || {
            let index = self.open(&path)?;
            let shown = self.files[index].change.target.shown.clone();
            match action {
                Action::Add { content } => self.add(index, &content).map(|()| shown),
                Action::Delete => self.remove(index).map(|_| format!("{shown} (deleted)")),
                Action::Update { move_to, hunks } => {
                    if !hunks.is_empty() {
                        self.update(index, hunks)?;
                    }
                    match move_to {
                        Some(to) => self.move_to(index, &within(folder, &to)),
                        None => Ok(shown),
                    }
                }
            }
        })
    }

    /// The position of the file at `path`, which is read if it is new to the draft.
    fn open(&mut self, path: &str) -> Result<usize> {
        let target = Target::new(path, &self.context.config.folders)?;
        let identity = |target: &Target| target.real.metadata().ok().map(|it| unix::identity(&it));
        let own = identity(&target);
        for (index, file) in self.files.iter().enumerate() {
            let known = &file.change.target;
            if known.given == target.given {
                return Ok(index);
            }
            ensure!(
                known.real != target.real && (own.is_none() || own != identity(known)),
                "{} and {} are one file. Use one name for it, or `mv` in bash.",
                known.shown,
                target.shown
            );
        }
        let old = target.read_if_present()?;
        let change =
            Change { target, old: old.clone(), new: old.clone(), diff: None, permissions: None };
        self.files.push(DraftFile { change, origin: old });
        Ok(self.files.len() - 1)
    }

    /// Making or removing a whole file is what `write` does, so a rule against that holds too.
    fn require_write(&self, index: usize) -> Result<()> {
        let target = &self.files[index].change.target;
        let intent = Intent { tool: "write".into(), tier: Tier::Write, ..target.intent() };
        Ok(self.context.gate.refuse_if_denied(&intent)?)
    }

    fn add(&mut self, index: usize, content: &str) -> Result<()> {
        self.require_write(index)?;
        let context = self.context;
        let Change { target, old, new, .. } = &mut self.files[index].change;
        let old = old.as_deref();
        let content =
            context.secrets.unmask(content, || encoding::decode(old.unwrap_or_default()).into())?;
        let mut file = TextFile::parse(old.unwrap_or_default(), None)?;
        self.notes.extend(write::replace(&mut file, &content, target, old, context)?);
        *new = Some(file.to_bytes());
        Ok(())
    }

    /// Returns the content that the file had.
    fn remove(&mut self, index: usize) -> Result<Vec<u8>> {
        self.require_write(index)?;
        let Change { target, new, .. } = &mut self.files[index].change;
        ensure!(!target.given.is_symlink(), "{} is a link. Use bash for it.", target.shown);
        new.take().ok_or_else(|| target.missing(&self.context.config.folders))
    }

    fn update(&mut self, index: usize, mut hunks: Vec<Hunk>) -> Result<()> {
        let context = self.context;
        let Change { target, new, .. } = &mut self.files[index].change;
        let Some(bytes) = new else { return Err(target.missing(&context.config.folders)) };
        target.require_text(bytes, None)?;
        for text in hunks.iter_mut().flat_map(|hunk| [&mut hunk.old, &mut hunk.new]) {
            *text = context.secrets.unmask(text, || encoding::decode(bytes).into())?;
        }
        let mut file = TextFile::parse(bytes, None).with_context(|| target.shown.clone())?;
        hunks::apply(&mut file, &hunks).with_context(|| target.shown.clone())?;
        *bytes = file.to_bytes();
        Ok(())
    }

    fn move_to(&mut self, from: usize, path: &str) -> Result<String> {
        let context = self.context;
        let source = self.files[from].change.target.clone();
        let to = screen::prepare(("edit", Tier::Write), path, context, || self.open(path))?;
        if to == from {
            return Ok(source.shown);
        }
        self.require_write(to)?;
        // Under another name, the content would no longer be guarded.
        ensure!(
            context.seen.has(&source.real) || context.gate.may_read_unasked(&source.given),
            "{} needs approval to be read. Move it with `mv` in bash.",
            source.shown
        );
        let content = self.remove(from)?;
        let origin = self.files[from].origin.take();
        let permissions = self.files[from].change.permissions.take();
        let DraftFile { change, origin: replaced } = &mut self.files[to];
        if change.new.is_some() {
            bail!(
                "{} exists already. Delete it first, or choose another name.",
                change.target.shown
            );
        }
        change.new = Some(content);
        change.permissions =
            permissions.or_else(|| Some(source.real.metadata().ok()?.permissions()));
        *replaced = replaced.take().or(origin);
        Ok(format!("{} → {}", source.shown, change.target.shown))
    }
}

fn within(folder: &str, path: &str) -> String {
    if Path::new(path).starts_with("~") {
        return path.into();
    }
    Path::new(folder).join(path).to_string_lossy().into()
}
