//! Other agents' files that have no effect here, and what to do with each.

use std::path::Path;

use super::Library;
use crate::host::{Folders, file};
use crate::text::human;

const NANCY: &str = ".agents/nnancy.yaml";
const MAX_NAMED: usize = 5;

const SETTINGS: &str = "Only its deny rules hold. Put its other permissions under [tools] and its \
                        hooks under [[hooks]] in config.toml.";
const MODEL_AND_SERVERS: &str =
    "Put its model in config.toml, and add its servers with `agent mcp add`.";
const SERVERS: &str = "Add its servers with `agent mcp add`, or copy them into mcp.json.";
const IMPORT: &str = "Import it with an @path line in AGENTS.md.";
const IMPORT_EACH: &str = "Import the files that you need with @path lines in AGENTS.md.";
const SKILLS: &str = "Link or copy them into a skills folder, such as .agents/skills.";
const COPY_ALL: &str = "Copy its skills, commands and agents into .agents/.";
const HOOKS: &str = "Name its scripts under [[hooks]] in config.toml.";
const OWN_FILES: &str = "Copy its AGENTS.md, skills, commands (or prompts, as commands) and agents \
                         into the settings folder.";
const CONVERT: &str = "Move its settings to .agents/config.toml, which has the same keys.";

const IN_PROJECT: &[(&str, &str)] = &[
    (".claude/settings.json", SETTINGS),
    (".claude/settings.local.json", SETTINGS),
    (".claude/hooks", HOOKS),
    (".claude/rules", IMPORT_EACH),
    (".claude/output-styles", IMPORT_EACH),
    (".codex/config.toml", MODEL_AND_SERVERS),
    (".codex/skills", SKILLS),
    (".codex/prompts", "Copy them into .agents/commands."),
    (".codex/hooks.json", HOOKS),
    (".codex/agents", "Write each as .agents/agents/NAME.md."),
    ("opencode.json", MODEL_AND_SERVERS),
    ("opencode.jsonc", MODEL_AND_SERVERS),
    (".opencode", COPY_ALL),
    (".pi", "Copy its skills into .agents/skills, and its prompts into .agents/commands."),
    ("AGENTS.override.md", IMPORT),
    ("GEMINI.md", IMPORT),
    (".cursorrules", IMPORT),
    (".cursor/rules", IMPORT_EACH),
    (".cursor/mcp.json", SERVERS),
    (".vscode/mcp.json", SERVERS),
    (".github/copilot-instructions.md", IMPORT),
    (".github/instructions", IMPORT_EACH),
    (".github/skills", SKILLS),
    (".github/prompts", "Copy them into .agents/commands."),
    (".github/agents", "Copy them into .agents/agents."),
    (".gemini", COPY_ALL),
    (".qwen", COPY_ALL),
    ("QWEN.md", IMPORT),
    (".cursor/skills", SKILLS),
    (".cursor/commands", "Copy them into .agents/commands."),
    (".clinerules", IMPORT_EACH),
    (".roo", IMPORT_EACH),
    (".roorules", IMPORT),
    (".kilocode", IMPORT_EACH),
    (".kiro", IMPORT_EACH),
    (".windsurf", IMPORT_EACH),
    (".windsurfrules", IMPORT),
    (".continue", IMPORT_EACH),
    (".amazonq", IMPORT_EACH),
    (".augment", IMPORT_EACH),
    (".junie", IMPORT_EACH),
    (".factory", COPY_ALL),
    (".goosehints", IMPORT),
    (".claude-plugin", "Copy the plugin's commands and agents into .agents/."),
    (NANCY, CONVERT),
];
const IN_HOME: [(&str, &str); 10] = [
    (".claude/settings.json", SETTINGS),
    (".claude/rules", IMPORT_EACH),
    (
        ".claude/plugins",
        "Copy the skills, commands and agents that you need into the settings folder.",
    ),
    (".claude.json", SERVERS),
    (".codex/config.toml", MODEL_AND_SERVERS),
    (".codex/AGENTS.md", IMPORT),
    (".codex/skills", SKILLS),
    (".codex/prompts", "Copy them into commands/ in the settings folder."),
    (".config/opencode", OWN_FILES),
    (".pi/agent", OWN_FILES),
];

fn note(folders: &Folders, path: &Path, advice: &str) -> String {
    format!("{} is not used. {advice}", folders.show(path))
}

/// This one lies among our own files, so it is named at every start until it has been converted.
pub(super) fn unconverted_settings(folders: &Folders) -> Option<String> {
    let path = folders.project.join(NANCY);
    let is_due = path.exists() && !path.with_file_name("config.toml").exists();
    if is_due { Some(note(folders, &path, CONVERT)) } else { None }
}

/// A sentence or two about each thing that is recognised and has no effect.
pub fn notes(folders: &Folders, library: &Library) -> Vec<String> {
    let in_project = IN_PROJECT.iter().map(|(name, advice)| (folders.project.join(name), *advice));
    let in_home = folders.home.iter();
    let in_home = in_home.flat_map(|home| IN_HOME.map(|(name, advice)| (home.join(name), advice)));
    let is_loaded = |path: &Path| {
        let path = file::real_path(path);
        let documents = library.instructions.iter().map(|document| &document.path);
        let mut loaded = documents.chain(library.skills.iter().map(|skill| &skill.path));
        loaded.any(|loaded| file::real_path(loaded).starts_with(&path))
    };
    let passed_over = folders.cwd.ancestors().take_while(|f| f.starts_with(&folders.project));
    let passed_over = passed_over.map(|folder| folder.join("CLAUDE.md")).filter(|path| {
        file::read_text(path).ok().flatten().is_some_and(|text| text.trim() != "@AGENTS.md")
    });
    let passed_over = passed_over
        .map(|path| (path, "AGENTS.md wins; add the line @CLAUDE.md there to have both."));
    let unused = in_project.chain(in_home).chain(passed_over);
    let unused = unused.filter(|(path, _)| path.exists() && !is_loaded(path));
    let mut notes: Vec<_> = unused.map(|(path, advice)| note(folders, &path, advice)).collect();

    let templates = library.templates.iter().filter(|template| template.has_unused_parts);
    let names = human::some_of(templates.map(|template| format!("/{}", template.name)), MAX_NAMED);
    if !names.is_empty() {
        notes.push(format!(
            "In {names}, `allowed-tools` and `model` have no effect, and a !`command` is left for \
             the model to run. Allow commands under [tools] in config.toml."
        ));
    }
    let subagents = library.subagents.iter().filter(|one| !one.unused_fields.is_empty());
    let names = subagents.map(|one| format!("{} ({})", one.name, one.unused_fields.join(", ")));
    let names = human::some_of(names, MAX_NAMED);
    if !names.is_empty() {
        notes.push(format!(
            "These subagents have fields with no effect: {names}. They share your mode, hooks, \
             servers and limits, so set those in config.toml."
        ));
    }
    notes
}
