//! Skills: instructions for one sort of task, which cost little until they are needed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Part, Reader, Scope, command_name, entries, front_matter};
use crate::host::Folders;
use crate::protocol::Attachment;

const MAX_SKILLS: usize = 200;
/// Folders and files looked at in one place, which also ends a circle of links.
const MAX_VISITED: usize = 2000;
/// Loose skills are included in full up to this many bytes, and fewer in a small window.
const INLINE_BUDGET: usize = 16_000;
const ON_DEMAND: &str =
    "# Skills\nWhen a task fits one of these, `read` its file first and follow it.";

/// Instructions that the model or the user can call up by name.
#[derive(Debug, Clone, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub scope: Scope,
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
        self.path.ends_with("SKILL.md")
    }

    /// What the model needs to read in order to follow it.
    pub fn home(&self) -> &Path {
        self.path.parent().filter(|_| self.has_folder()).unwrap_or(&self.path)
    }

    pub fn attachment(&self, folders: &Folders) -> Attachment {
        let text =
            format!("Follow this skill, from {}.\n\n{}", folders.show(&self.path), self.body);
        Attachment { name: format!("skill {}", self.name), text }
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

/// Finds the skills, sorted by name. Of two with one name, the one nearer the project wins.
pub(super) fn find(reader: &mut Reader) -> Vec<Skill> {
    let folders = &reader.config.folders;
    let loose = |folder| entries(folder, |name| name.ends_with(".skill"));
    let shared = folders.home.iter().flat_map(|home| files_in(&home.join(".agents/skills")));
    let places = [
        (Scope::User, shared.collect()),
        (Scope::User, loose(&folders.settings)),
        (Scope::User, files_in(&folders.settings.join("skills"))),
        (Scope::Project, loose(&folders.project)),
        (Scope::Project, files_in(&folders.project.join("skills"))),
        (Scope::Project, files_in(&folders.project_settings().join("skills"))),
    ];
    let mut skills = BTreeMap::new();
    for (scope, paths) in places {
        for path in paths {
            if skills.len() == MAX_SKILLS {
                reader.skip::<()>(&path, &format!("only {MAX_SKILLS} skills are loaded"));
                break;
            }
            skills.extend(load(reader, &path, scope).map(|skill| (skill.name.clone(), skill)));
        }
    }
    skills.into_values().collect()
}

fn files_in(root: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut seen = entries(root, |_| true);
    let mut next = 0;
    while let Some(path) = seen.get(next).filter(|_| next < MAX_VISITED) {
        next += 1;
        let own = path.join("SKILL.md");
        if own.exists() {
            found.push(own);
        } else if path.is_dir() {
            seen.extend(entries(path, |name| name != "node_modules"));
        } else if path.extension().is_some_and(|end| end == "skill" || end == "md") {
            found.extend((!path.ends_with("README.md")).then(|| path.clone()));
        }
    }
    found
}

fn load(reader: &mut Reader, path: &Path, scope: Scope) -> Option<Skill> {
    let file = reader.read(path, scope)?;
    let Some(parsed) = front_matter::parse(&file.text) else {
        return reader.skip(path, "its front matter has no closing `---`");
    };
    let own_name =
        if path.ends_with("SKILL.md") { path.parent()?.file_name()? } else { path.file_stem()? };
    Some(Skill {
        name: command_name(&parsed.get("name").unwrap_or(own_name.to_string_lossy().into())),
        description: parsed.description(),
        path: path.into(),
        scope,
        body: parsed.body.into(),
        manual: parsed.get("disable-model-invocation").is_some_and(|value| value == "true"),
    })
}

pub(super) fn parts(skills: &[Skill], folders: &Folders, window: u64, can_read: bool) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut named = Vec::new();
    for (skill, presence) in Skill::presences(skills, window) {
        let Skill { name, description, body, scope, .. } = skill;
        let path = folders.show(&skill.path);
        let part = |text| Part { name: format!("skill {name}"), scope: *scope, text };
        match presence {
            Presence::Whole => parts.push(part(format!("# Skill: {name}\n{body}"))),
            Presence::Named if can_read => {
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
