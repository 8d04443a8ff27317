//! The instruction files, skills and templates of a conversation.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::channel::Frontend;
use crate::config::Config;
use crate::context::{
    Audience, Discovery, Library, Part, Reader, Scope, instructions, prompt, subagents,
};
use crate::gate::Gate;
use crate::protocol::{Attachment, ToolKind};
use crate::provider::Model;
use crate::tool::Registry;

/// Owns what was read from the user's text files, and builds the system prompt from it.
#[derive(Clone)]
pub struct Instructions {
    discovery: Discovery,
    /// Whether the instruction files of other folders are passed on.
    follows_folders: bool,
    frontend: Frontend,
    gate: Gate,
    library: Arc<Library>,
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
            library: Arc::default(),
        }
    }

    /// A subagent has its own `prompt`, and of its parent's files only the instructions.
    pub fn for_subagent(&self, prompt: String, frontend: Frontend) -> Self {
        Self {
            discovery: Discovery::Bare(prompt),
            library: Arc::new(self.library.only_instructions()),
            frontend,
            ..self.clone()
        }
    }

    /// Whether the agent ignores the user's files altogether.
    pub fn is_bare(&self) -> bool {
        matches!(self.discovery, Discovery::Bare(_))
    }

    pub fn library(&self) -> &Arc<Library> {
        &self.library
    }

    pub fn load(&mut self, config: &Config) {
        let objection = |path: &Path| self.gate.objection_to_loading(path);
        let (library, warnings) = Library::load(config, &self.discovery, &objection);
        self.library = Arc::new(library);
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
        let specs = tools.specs();
        let specs: Vec<_> = specs.iter().collect();
        let audience = audience(config, model, &tools);
        let library = self.library();
        let mut parts = match &self.discovery {
            Discovery::Bare(prompt) => {
                let own = Part::built_in("system prompt", prompt);
                std::iter::once(own).chain(library.instruction_parts(config)).collect()
            }
            Discovery::Files { .. } => library.prompt(config, &specs, audience),
        };
        if tools.has(ToolKind::Subagent) {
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

    /// Returns the AGENTS.md of each folder that the `touched` paths are in.
    pub fn nested(&self, config: &Config, touched: &[PathBuf]) -> Vec<Attachment> {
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

pub fn audience(config: &Config, model: &Model, tools: &Registry) -> Audience {
    Audience {
        window: model.context_window,
        can_read: tools.has(ToolKind::Read),
        needs_guidance: model.needs_guidance(&config.settings),
    }
}
