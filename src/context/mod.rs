//! What the model is told besides the conversation, and the files that it comes from. A file that
//! cannot be used gets a warning and never stops the rest.

pub mod arguments;
pub mod attach;
pub mod foreign;
mod front_matter;
pub mod instructions;
mod part;
mod places;
pub mod project;
pub mod prompt;
mod skills;
pub mod subagents;
pub mod templates;

use std::path::{Path, PathBuf};

pub use part::Part;
pub use prompt::Audience;
pub use skills::Skill;
pub use subagents::Definition;
pub use templates::Template;

use crate::config::Config;
use crate::host::file;
use crate::protocol::Suggestion;
use crate::text::{encoding, truncate};

/// The most that is taken of any one file.
const MAX_DOCUMENT_BYTES: usize = 100_000;
const MAX_CLASHES_NAMED: usize = 10;
const MIN_DESCRIPTION_BYTES: usize = 60;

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
    pub subagents: Vec<Definition>,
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
        let places = places::all(&config.folders);
        let template = prompt::find(&mut reader);
        let instructions =
            if context_files { instructions::find(&mut reader, &places) } else { Vec::new() };
        let skills = if skills { skills::find(&mut reader, &places) } else { Vec::new() };
        let templates = templates::find(&mut reader, &places, &skills);
        let subagents = subagents::find(&mut reader, &places);
        reader.warnings.extend(foreign::unconverted_settings(&config.folders));
        (Self { template, instructions, skills, templates, subagents }, reader.warnings)
    }

    /// What a subagent is given of it.
    pub fn only_instructions(&self) -> Self {
        Self { instructions: self.instructions.clone(), ..Self::default() }
    }

    /// Whether the file at `path` is in the system prompt.
    pub fn has_instructions(&self, path: &Path) -> bool {
        let path = file::real_path(path);
        self.instructions.iter().any(|document| file::real_path(&document.path) == path)
    }

    pub fn instruction_parts(&self, config: &Config) -> impl Iterator<Item = Part> {
        self.instructions.iter().map(|file| {
            let name = config.folders.show(&file.path);
            let text = format!("# Instructions from {name}\n{}", file.text);
            Part { name, scope: file.scope, text }
        })
    }

    pub fn instruction_files(&self) -> impl Iterator<Item = &Path> {
        self.template.iter().chain(&self.instructions).map(|file| file.path.as_path())
    }

    /// A name for each thing in it, for telling what a reload changed.
    pub fn inventory(&self, config: &Config) -> Vec<String> {
        let files = self.template.iter().chain(&self.instructions);
        let files = files.map(|file| config.folders.show(&file.path));
        let skills = self.skills.iter().map(|skill| format!("skill {}", skill.name));
        let templates = self.templates.iter().map(|template| format!("template {}", template.name));
        let subagents = self.subagents.iter().map(|agent| format!("subagent {}", agent.name));
        files.chain(skills).chain(templates).chain(subagents).collect()
    }

    /// Each template and skill, either of which `/NAME` invokes.
    pub fn commands(&self) -> impl Iterator<Item = Suggestion> {
        let templates = self.templates.iter().map(|t| (&t.name, &t.hint, &t.description));
        let skills = self.skills.iter().map(|s| (&s.name, &s.hint, &s.description));
        templates.chain(skills).map(|(name, hint, help)| Suggestion::command(name, hint, help))
    }

    /// The skill that `/NAME` means.
    pub fn skill(&self, name: &str) -> Option<&Skill> {
        let name = name.strip_prefix(OWN_PREFIX).unwrap_or(name);
        self.skills.iter().find(|skill| skill.name == name)
    }

    /// The template that `/NAME` means. One in a subfolder also answers to its file's name, if
    /// nothing else does.
    pub fn template(&self, name: &str) -> Option<&Template> {
        let named = |name| self.templates.iter().find(|template| template.name == name);
        let exact = named(name).or_else(|| named(name.strip_prefix(OWN_PREFIX)?));
        let suffix = format!(":{name}");
        let nested: Vec<_> = self.templates.iter().filter(|t| t.name.ends_with(&suffix)).collect();
        let is_free = nested.len() == 1 && self.skills.iter().all(|skill| skill.name != name);
        if exact.is_none() && is_free { nested.first().copied() } else { exact }
    }
}

/// Before a name, this means the user's template or skill, also where a built-in command has it.
pub const OWN_PREFIX: &str = "my:";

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
            let root = instructions::root_of(path, &self.config.folders);
            let stays_inside = root.is_some_and(|root| file::real_path(path).starts_with(root));
            if !stays_inside && !self.config.may_load(path) {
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
        if let Some(encoding) = encoding::invalid_in(&bytes) {
            let shown = self.config.folders.show(path);
            self.warnings.push(format!("{shown} is not valid {encoding}. Save it as UTF-8."));
            text += &format!("\n{}", encoding::notice_for(encoding));
        }
        Some(Document { path: path.into(), scope, text })
    }

    /// Reads a file that another one under `root` names. Even the user's own may not name a secret.
    fn read_import(&mut self, path: &Path, scope: Scope, root: Option<&Path>) -> Option<Document> {
        let root = root.unwrap_or(&self.config.folders.project);
        if scope == Scope::Project && !file::real_path(path).starts_with(root) {
            return self.skip(path, "a project's instructions cannot import from outside it");
        }
        match (self.objection)(path) {
            Some(why) => self.skip(path, &why),
            None => self.read(path, scope),
        }
    }

    /// Reads a file with front matter, and hands that to `build`.
    fn read_parsed<T>(
        &mut self,
        path: &Path,
        scope: Scope,
        build: impl FnOnce(front_matter::Parsed) -> T,
    ) -> Option<T> {
        let file = self.read(path, scope)?;
        match front_matter::parse(&file.text) {
            Some(parsed) => Some(build(parsed)),
            None => self.skip(path, "its front matter has no closing `---`"),
        }
    }

    fn skip<T>(&mut self, path: &Path, why: &str) -> Option<T> {
        tracing::debug!(path = %path.display(), why, "skipped a file");
        self.warnings.push(format!("Skipped {}: {why}.", self.config.folders.show(path)));
        None
    }
}

/// A name as it is typed after a slash.
fn command_name(name: &str) -> String {
    truncate::head(&name.split_whitespace().collect::<Vec<_>>().join("-"), 64).into()
}

/// Replaces each `{{name}}` that has a `value`. Values are not searched for more.
pub fn fill(template: &str, mut value: impl FnMut(&str) -> Option<String>) -> String {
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

/// The bytes that each of `count` descriptions may have, if together they get about `tokens`.
fn description_room(tokens: u64, count: usize) -> usize {
    (tokens as usize * 4 / count.max(1)).max(MIN_DESCRIPTION_BYTES)
}
