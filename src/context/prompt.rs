//! The system prompt. The same inputs give the same bytes, so that servers can cache it. Hence no
//! clock.

use std::path::PathBuf;

use super::{Document, Library, Part, Reader, Scope, fill, skills};
use crate::config::Config;
use crate::guidance;
use crate::protocol::ToolSpec;

/// The prompt of a model with a large window, which is also what a user's own template starts from.
pub const DEFAULT: &str =
    concat!(include_str!("system_prompt.txt"), "\n", include_str!("conduct.txt"));
const BRIEF: &str = include_str!("system_prompt.txt");
const WITHOUT_TOOLS: &str = include_str!("text_only.txt");
const TOOLS_ARE_OFF: &str =
    "Tools are switched off: you cannot read, change or run anything, so answer in text.";

const LARGE_WINDOW: u64 = 32_000;

/// The model that the prompt is for.
pub struct Audience {
    pub window: u64,
    pub needs_guidance: bool,
    /// Whether it is offered a tool that reads files.
    pub can_read: bool,
}

impl Audience {
    /// Whether the model has room for more than the essentials, and can make use of it.
    pub fn takes_full_prompt(&self) -> bool {
        self.window >= LARGE_WINDOW && !self.needs_guidance
    }
}

pub fn project_path(config: &Config) -> PathBuf {
    config.folders.project_settings().join("instructions.txt")
}

pub fn user_path(config: &Config) -> PathBuf {
    match &config.settings.system_prompt_path {
        Some(path) => config.folders.resolve(path),
        None => config.folders.settings.join("system_prompt.txt"),
    }
}

/// The file that replaces the packaged template.
pub fn find(reader: &mut Reader) -> Option<Document> {
    let config = reader.config;
    let path = user_path(reader.config);
    if config.settings.system_prompt_path.is_some() && !path.exists() {
        reader.skip::<()>(&path, "there is no such file; correct `system_prompt_path`");
    }
    reader.read(&project_path(config), Scope::Project).or_else(|| reader.read(&path, Scope::User))
}

impl Library {
    /// The system prompt is these, with an empty line between.
    pub fn prompt(&self, config: &Config, tools: &[&ToolSpec], model: Audience) -> Vec<Part> {
        let from = |file: &Document, text| Part {
            name: config.folders.show(&file.path),
            scope: file.scope,
            text,
        };
        let filled = |template: &str| fill(template.trim_end(), |name| value(name, config, tools));
        let packaged = match tools {
            [] => WITHOUT_TOOLS,
            _ if model.needs_guidance => guidance::SYSTEM_PROMPT,
            _ if model.takes_full_prompt() => DEFAULT,
            _ => BRIEF,
        };
        let mut parts = vec![match &self.template {
            Some(file) => from(file, filled(&file.text)),
            None => Part::built_in("system prompt", filled(packaged)),
        }];
        parts.extend(self.instruction_parts(config));
        parts.extend(skills::parts(&self.skills, &config.folders, model.window, model.can_read));
        if tools.is_empty() {
            parts.push(Part::built_in("text-only mode", TOOLS_ARE_OFF));
        }
        parts
    }
}

/// What the caller has asked to come after everything else.
pub fn additions(config: &Config) -> impl Iterator<Item = Part> {
    let appended =
        config.settings.append_system_prompt.iter().filter(|text| !text.trim().is_empty());
    let appended =
        appended.map(|text| Part { scope: Scope::User, ..Part::built_in("appended text", text) });
    let schema = config.output_schema.iter().map(|schema| {
        let rule = "Your final answer must be nothing but JSON that fits this schema:";
        Part::built_in("output schema", format!("{rule}\n{schema}"))
    });
    appended.chain(schema)
}

fn value(name: &str, config: &Config, tools: &[&ToolSpec]) -> Option<String> {
    let line = |tool: &&ToolSpec| format!("- {}: {}", tool.name, tool.description);
    Some(match name {
        "tools" if tools.is_empty() => "(none)".into(),
        "tools" => tools.iter().map(line).collect::<Vec<_>>().join("\n"),
        "edit" => {
            let mut names = tools.iter().map(|tool| tool.name.as_str());
            let is_patching =
                !names.clone().any(|it| it == "edit") && names.any(|it| it == "apply_patch");
            if is_patching { "apply_patch" } else { "edit" }.into()
        }
        "sandbox_root" => {
            let root = config.settings.sandbox_root.clone().unwrap_or_default();
            config.folders.resolve_in_project(&root).display().to_string()
        }
        "user_display_name" => config.settings.user_display_name.clone(),
        "cwd" => config.folders.cwd.display().to_string(),
        "os" => std::env::consts::OS.into(),
        _ => return None,
    })
}
