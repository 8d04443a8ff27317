//! What the model is told besides the conversation, and the files that it comes from. A file that
//! cannot be used gets a warning and never stops the rest.

pub mod attach;
mod front_matter;
pub mod instructions;
pub mod project;
pub mod prompt;
mod skills;
mod templates;

use std::path::{Path, PathBuf};

pub use prompt::{Audience, Part};
pub use skills::Skill;
pub use templates::Template;

use crate::config::Config;
use crate::host::file;
use crate::text::{encoding, truncate};

/// The most that is taken of any one file.
const MAX_DOCUMENT_BYTES: usize = 100_000;

/// What is looked for in files.
#[derive(Debug, Clone)]
pub enum Discovery {
    /// Everything, apart from the sorts that are switched off here.
    Files { context_files: bool, skills: bool, mcp: bool },
    /// Nothing: no instructions, skills, templates, attachments, user tools, hooks or MCP servers.
    /// This is the system prompt.
    Bare(String),
}

impl Default for Discovery {
    fn default() -> Self {
        Self::Files { context_files: true, skills: true, mcp: true }
    }
}

/// Whose a file is.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Scope {
    BuiltIn,
    User,
    Project,
}

/// A file that was found.
#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    pub path: PathBuf,
    pub scope: Scope,
    pub text: String,
}

/// All that was found.
#[derive(Debug, Clone, Default)]
pub struct Library {
    /// The file that replaces the packaged system prompt.
    template: Option<Document>,
    instructions: Vec<Document>,
    pub skills: Vec<Skill>,
    pub templates: Vec<Template>,
}

impl Library {
    /// Returns the library, and warnings about files that were skipped.
    pub fn load(
        config: &Config,
        discovery: &Discovery,
        objection: Objection,
    ) -> (Self, Vec<String>) {
        let Discovery::Files { context_files, skills, .. } = *discovery else {
            return Default::default();
        };
        let mut reader = Reader::new(config, objection);
        let library = Self {
            template: prompt::find(&mut reader),
            instructions: if context_files { instructions::find(&mut reader) } else { Vec::new() },
            skills: if skills { skills::find(&mut reader) } else { Vec::new() },
            templates: templates::find(&mut reader),
        };
        (library, reader.warnings)
    }

    /// A name for each thing in it, for telling what a reload changed.
    pub fn inventory(&self, config: &Config) -> Vec<String> {
        let files = self.template.iter().chain(&self.instructions);
        let files = files.map(|file| config.folders.show(&file.path));
        let skills = self.skills.iter().map(|skill| format!("skill {}", skill.name));
        let templates = self.templates.iter().map(|template| format!("template {}", template.name));
        files.chain(skills).chain(templates).collect()
    }

    /// The name and description of each template and skill, either of which `/NAME` invokes.
    pub fn commands(&self) -> impl Iterator<Item = (&str, &str)> {
        let templates = self.templates.iter().map(|t| (t.name.as_str(), t.description.as_str()));
        templates.chain(self.skills.iter().map(|s| (s.name.as_str(), s.description.as_str())))
    }
}

/// Gives the reason why the read rules forbid loading a file, if they do.
pub type Objection<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// Reads the user's text files, and collects a warning for each that it skips.
pub struct Reader<'a> {
    config: &'a Config,
    objection: Objection<'a>,
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(config: &'a Config, objection: Objection<'a>) -> Self {
        Self { config, objection, warnings: Vec::new() }
    }

    /// Returns `None` if the file is absent, blank or unusable.
    pub fn read(&mut self, path: &Path, scope: Scope) -> Option<Document> {
        if scope == Scope::Project && path.exists() {
            if !self.config.may_load(path) {
                return self
                    .skip(path, "it links outside the project; `agent trust` can allow that");
            }
            if let Some(why) = (self.objection)(path) {
                return self.skip(path, &why);
            }
        }
        let bytes = match file::read_if_present(path) {
            Ok(bytes) => bytes?,
            Err(error) => return self.skip(path, &format!("{}", error.root_cause())),
        };
        let text = encoding::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        if text.trim().is_empty() {
            return None;
        }
        if text.contains('\0') {
            return self.skip(path, "it is not text; save it as UTF-8");
        }
        if text.len() > MAX_DOCUMENT_BYTES {
            let shown = self.config.folders.show(path);
            self.warnings.push(format!("Only the first 100 KB of {shown} is used. Shorten it."));
        }
        let mut text = truncate::head(text.trim(), MAX_DOCUMENT_BYTES).to_owned();
        if let Some((why, notice)) = encoding::why_undecodable(&bytes).zip(encoding::notice(&bytes))
        {
            let shown = self.config.folders.show(path);
            self.warnings.push(format!("{shown} is {why}. Save it as UTF-8."));
            text += &format!("\n{notice}");
        }
        Some(Document { path: path.into(), scope, text })
    }

    fn skip<T>(&mut self, path: &Path, why: &str) -> Option<T> {
        tracing::debug!(path = %path.display(), why, "skipped a file");
        self.warnings.push(format!("Skipped {}: {why}.", self.config.folders.show(path)));
        None
    }
}

/// What is in `folder` and has a name that is `wanted`, in order, hidden files aside.
fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let names =
        names.filter(|name| name.to_str().is_some_and(|n| !n.starts_with('.') && wanted(n)));
    let mut paths: Vec<_> = names.map(|name| folder.join(name)).collect();
    paths.sort();
    paths
}

/// A name as it is typed after a slash.
fn command_name(name: &str) -> String {
    truncate::head(&name.split_whitespace().collect::<Vec<_>>().join("-"), 64).into()
}

/// Replaces each `{{name}}` that has a `value`. Values are not searched for more.
fn fill(template: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once("}}").and_then(|(name, rest)| Some((value(name.trim())?, rest))) {
            Some((value, rest)) => text.extend([&value, rest]),
            None => text.extend(["{{", piece]),
        }
    }
    text
}
