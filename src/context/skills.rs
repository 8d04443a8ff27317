//! Skills: instructions for one sort of task, which cost little until they are needed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::arguments::expand;
use super::places::{self, Place, name_of};
use super::{MAX_CLASHES_NAMED, Part, Reader, Scope, command_name, description_room};
use crate::host::{Folders, file};
use crate::protocol::Attachment;
use crate::text::{human, truncate};

const MAX_SKILLS: usize = 200;
/// Loose skills are included in full up to this many bytes, and fewer in a small window.
const INLINE_BUDGET: usize = 16_000;
const ON_DEMAND: &str =
    "# Skills\nWhen a task fits one of these, `read` its file first and follow it.";

/// Instructions that the model or the user can call up by name.
#[derive(Debug, Clone, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// What may follow `/NAME`.
    pub hint: String,
    pub path: PathBuf,
    pub scope: Scope,
    pub(super) is_foreign: bool,
    body: String,
    /// Only `/NAME` brings it in.
    manual: bool,
}

/// How much of a skill is in the system prompt.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Presence {
    #[strum(to_string = "in the prompt")]
    Whole,
    #[strum(to_string = "on demand")]
    Named,
    #[strum(to_string = "manual")]
    Absent,
}

impl Skill {
    /// Whether it has a folder of its own, for scripts and further reading.
    fn has_folder(&self) -> bool {
        is_skill_file(&self.path)
    }

    /// What the model needs to read in order to follow it.
    pub fn home(&self) -> &Path {
        match self.path.parent() {
            Some(folder) if self.has_folder() => folder,
            _ => &self.path,
        }
    }

    /// The `arguments` are in the user's message too, so only a skill that asks for them gets them.
    pub fn attachment(&self, folders: &Folders, arguments: &str) -> Attachment {
        let folder = self.path.parent().unwrap_or(&self.path);
        let mut body = self.body.replace("${CLAUDE_SKILL_DIR}", &folder.to_string_lossy());
        if body.contains("$ARGUMENTS") {
            body = expand(&body, arguments);
        }
        let text = format!("Follow this skill, from {}.\n\n{body}", folders.show(&self.path));
        Attachment { name: format!("{}{}", Attachment::SKILL, self.name), text }
    }

    /// Loose skills go in whole while they fit.
    pub fn presences(skills: &[Self], window: u64) -> impl Iterator<Item = (&Self, Presence)> {
        let mut room = INLINE_BUDGET.min(window as usize / 4);
        skills.iter().map(move |skill| match room.checked_sub(skill.body.len()) {
            _ if skill.manual => (skill, Presence::Absent),
            Some(left) if !skill.has_folder() => {
                room = left;
                (skill, Presence::Whole)
            }
            _ => (skill, Presence::Named),
        })
    }
}

fn is_skill_file(path: &Path) -> bool {
    name_of(path) == "skill.md"
}

fn is_dot_skill(path: &Path) -> bool {
    let name = name_of(path);
    name.ends_with(".skill") && !name.starts_with('.')
}

/// Finds the skills, sorted by name.
pub(super) fn find(reader: &mut Reader, places: &[Place]) -> Vec<Skill> {
    let mut skills = BTreeMap::<String, Skill>::new();
    let mut clashes = Vec::new();
    for (scope, is_foreign) in
        [(Scope::Project, false), (Scope::User, false), (Scope::Project, true), (Scope::User, true)]
    {
        let place = places.iter().find(|p| p.scope == scope && p.is_foreign == is_foreign);
        let mut paths =
            place.map(|p| files_in(reader, &p.folder.join("skills"))).unwrap_or_default();
        if !is_foreign {
            paths.extend(elsewhere(reader, scope));
        }
        for skill in paths.iter().filter_map(|path| load(reader, path, scope, is_foreign)) {
            match skills.get(&skill.name) {
                None => drop(skills.insert(skill.name.clone(), skill)),
                // One folder is often a link to another, so that two agents share it.
                Some(kept) if file::real_path(&kept.path) == file::real_path(&skill.path) => {}
                Some(kept) => clashes.push((skill, kept.path.clone())),
            }
        }
    }
    warn_of_clashes(reader, &clashes);
    let mut skills: Vec<_> = skills.into_values().collect();
    skills.sort_by_key(|skill| (skill.is_foreign, !skill.has_folder()));
    if let Some(extra) = skills.get(MAX_SKILLS) {
        let others = skills.len() - MAX_SKILLS - 1;
        let why = format!("only {MAX_SKILLS} skills are loaded, which leaves out {others} more");
        reader.skip::<()>(&extra.path, &why);
    }
    skills.truncate(MAX_SKILLS);
    skills.sort_by(|a, b| a.name.cmp(&b.name));
    skills
}

/// The skills that lie outside the settings folders' `skills/`.
fn elsewhere(reader: &mut Reader, scope: Scope) -> Vec<PathBuf> {
    let folders = &reader.config.folders;
    let loose = |folder| places::entries(folder).into_iter().filter(|path| is_dot_skill(path));
    if scope == Scope::Project {
        let own = files_in(reader, &folders.project.join("skills"));
        return own.into_iter().chain(loose(&folders.project)).collect();
    }
    let shared =
        folders.home.iter().flat_map(|home| files_in(reader, &home.join(".agents/skills")));
    loose(&folders.settings).chain(shared).collect()
}

fn warn_of_clashes(reader: &mut Reader, clashes: &[(Skill, PathBuf)]) {
    let Some(((lost, kept), others)) = clashes.split_first() else { return };
    let folders = &reader.config.folders;
    let mut warning = format!(
        "Two skills are called {}: {} is used, and {} is not. Rename or remove one.",
        lost.name,
        folders.show(kept),
        folders.show(&lost.path)
    );
    if !others.is_empty() {
        let names = others.iter().map(|(skill, _)| skill.name.clone());
        warning += &format!(" The same goes for {}.", human::some_of(names, MAX_CLASHES_NAMED));
    }
    reader.warnings.push(warning);
}

/// The folder skills under `root`, and then the loose ones.
fn files_in(reader: &mut Reader, root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut loose = Vec::new();
    let mut collections = Vec::new();
    places::walk(reader, root, |folder, entries| {
        let own = entries.iter().find(|path| is_skill_file(path));
        found.extend(own.cloned());
        if own.is_some() && folder != root {
            return false;
        }
        if entries.iter().any(|path| marks_collection(&name_of(path), folder == root)) {
            collections.push(folder.to_owned());
        }
        let is_loose = |path: &&PathBuf| {
            (is_dot_skill(path) || places::is_prompt_file(path)) && !is_skill_file(path)
        };
        loose.extend(entries.iter().filter(is_loose).filter(|path| !path.is_dir()).cloned());
        true
    });
    collections.retain(|folder| found.iter().any(|skill| skill.starts_with(folder)));
    loose.retain(|path| is_dot_skill(path) || !collections.iter().any(|c| path.starts_with(c)));
    places::within_limit(reader, [found, loose].concat())
}

/// Whether a folder with an entry of this name was cloned or downloaded, so that its other Markdown
/// is documentation.
fn marks_collection(name: &str, is_root: bool) -> bool {
    let is_usual = name == "skills" || name == "readme.md" || name.starts_with("license");
    name == ".git" || name == ".claude-plugin" || (is_usual && !is_root)
}

fn load(reader: &mut Reader, path: &Path, scope: Scope, is_foreign: bool) -> Option<Skill> {
    let own_name =
        if is_skill_file(path) { path.parent()?.file_name()? } else { path.file_stem()? };
    reader.read_parsed(path, scope, |parsed| Skill {
        name: command_name(&parsed.setting("name").unwrap_or(own_name.to_string_lossy().into())),
        description: parsed.description(),
        hint: parsed.get("argument-hint").unwrap_or_default(),
        path: path.into(),
        scope,
        is_foreign,
        body: parsed.body.into(),
        manual: parsed.is_on("disable-model-invocation"),
    })
}

/// The descriptions share about a tenth of the window.
pub(super) fn parts(skills: &[Skill], folders: &Folders, window: u64, can_read: bool) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut named = Vec::new();
    let room = description_room(window / 10, skills.iter().filter(|skill| !skill.manual).count());
    for (skill, presence) in Skill::presences(skills, window) {
        let Skill { name, description, body, scope, .. } = skill;
        let path = folders.show(&skill.path);
        let part = |text| Part { name: format!("skill {name}"), scope: *scope, text };
        match presence {
            Presence::Whole => parts.push(part(format!("# Skill: {name}\n{body}"))),
            Presence::Named if can_read => {
                let description = truncate::one_line(description, room);
                named.push(part(format!("{name} ({path}): {description}")))
            }
            _ => {}
        }
    }
    if let Some(first) = named.first_mut() {
        first.text = format!("{ON_DEMAND}\n\n{}", first.text);
    }
    [parts, named].concat()
}
