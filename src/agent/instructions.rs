//! The instruction files, skills and templates of a conversation.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::config::Config;
use crate::context::{
    Audience, Discovery, Library, Part, Reader, Scope, instructions, prompt, subagents,
};
use crate::frontend::Frontend;
use crate::gate::Gate;
use crate::host::lock;
use crate::protocol::Attachment;
use crate::provider::Model;
use crate::tool::Registry;

/// Owns what was read from the user's text files, and builds the system prompt from it.
pub struct Instructions {
    discovery: Discovery,
    /// Whether the instruction files of other folders are passed on.
    follows_folders: bool,
    frontend: Frontend,
    gate: Gate,
    library: Mutex<Arc<Library>>,
    /// The paths that calls and attachments have named since the last step.
    touched: Mutex<Vec<PathBuf>>,
}

/// The part of a request that comes before the conversation.
#[derive(Default)]
pub struct Preamble {
    pub system_prompt: String,
    /// What the system prompt is made of.
    pub parts: Vec<Part>,
    /// The tools that the model is told about and may call.
    pub tools: Registry,
}

impl Instructions {
    pub fn new(discovery: Discovery, frontend: Frontend, gate: Gate) -> Self {
        Self {
            follows_folders: matches!(discovery, Discovery::Files { context_files: true, .. }),
            discovery,
            frontend,
            gate,
            library: Mutex::default(),
            touched: Mutex::default(),
        }
    }

    /// Gives a subagent the instruction files of its `parent`.
    pub fn inherit(&mut self, parent: &Self) {
        self.follows_folders = parent.follows_folders;
        self.library = Mutex::new(parent.library().only_instructions().into());
    }

    /// Whether the agent ignores the user's files altogether.
    pub fn is_bare(&self) -> bool {
        matches!(self.discovery, Discovery::Bare(_))
    }

    pub fn library(&self) -> Arc<Library> {
        lock(&self.library).clone()
    }

    pub fn load(&self, config: &Config) {
        let objection = |path: &Path| self.gate.objection_to_loading(path);
        let (library, warnings) = Library::load(config, &self.discovery, &objection);
        *lock(&self.library) = Arc::new(library);
        self.frontend.warn_once(warnings);
    }

    /// The user's own skills that are links. The model may read where they lead.
    pub fn linked_skills(&self) -> Vec<PathBuf> {
        let library = self.library();
        let own = library.skills.iter().filter(|skill| skill.scope == Scope::User);
        let paths = own.flat_map(|skill| [skill.home(), &skill.path]);
        paths.filter(|path| path.is_symlink()).map(PathBuf::from).collect()
    }

    /// `of_servers` is what the MCP servers say about their tools.
    pub fn preamble(
        &self,
        config: &Config,
        model: &Model,
        tools: Registry,
        of_servers: Vec<Part>,
    ) -> Preamble {
        let specs: Vec<_> = tools.iter().map(|tool| &tool.spec).collect();
        let audience = audience(config, model);
        let library = self.library();
        let mut parts = match &self.discovery {
            Discovery::Bare(prompt) => {
                let own = Part::built_in("system prompt", prompt);
                std::iter::once(own).chain(library.instruction_parts(config)).collect()
            }
            Discovery::Files { .. } => library.prompt(config, &specs, audience),
        };
        if tools.names().contains(&"task") {
            parts.extend(subagents::part(&library.subagents, model.context_window));
        }
        parts.extend(of_servers);
        if !self.is_bare() {
            parts.extend(prompt::additions(config));
        }
        let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
        Preamble { system_prompt: texts.join("\n\n"), parts, tools }
    }

    /// The text of `name` in the project's settings folder, if it has a usable one.
    pub fn project_text(&self, config: &Config, name: &str) -> Option<String> {
        let objection = |path: &Path| self.gate.objection_to_loading(path);
        let mut reader = Reader::new(config, &objection);
        let file = reader.read(&config.folders.project_settings().join(name), Scope::Project);
        self.frontend.warn_once(reader.warnings);
        file.map(|file| file.text)
    }

    pub fn note_touched(&self, paths: impl IntoIterator<Item = PathBuf>) {
        lock(&self.touched).extend(paths);
    }

    /// Returns the AGENTS.md of each folder that was touched since the last call.
    pub fn take_nested(&self, config: &Config) -> Vec<Attachment> {
        let touched = std::mem::take(&mut *lock(&self.touched));
        if !self.follows_folders {
            return Vec::new();
        }
        let objection = |path: &Path| self.gate.objection_to_loading(path);
        let mut reader = Reader::new(config, &objection);
        let library = self.library();
        let mut attachments = Vec::new();
        for file in touched.iter().flat_map(|path| instructions::nested(&mut reader, path)) {
            let attachment = Attachment { name: config.folders.show(&file.path), text: file.text };
            if !attachments.contains(&attachment) && !library.has_instructions(&file.path) {
                attachments.push(attachment);
            }
        }
        self.frontend.warn_once(reader.warnings);
        attachments
    }
}

pub fn audience(config: &Config, model: &Model) -> Audience {
    Audience {
        window: model.context_window,
        needs_guidance: model.needs_guidance(&config.settings),
    }
}
