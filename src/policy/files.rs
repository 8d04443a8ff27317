//! Judging the files that a call uses.

use std::path::{Component, Path, PathBuf};

use super::Policy;
use super::places::Concern;
use super::rule::{self, Rule};
use crate::config::Mode;
use crate::host::file;
use crate::protocol::{Intent, Tier};

/// What a call does to a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// It learns the name or the size, and not the content.
    List,
    Read,
    Write,
}

impl Access {
    /// Rules on this tool's paths hold for every tool that reaches a file this way.
    fn tool(self) -> &'static str {
        if self == Self::Write { "write" } else { "read" }
    }
}

/// One call's use of one file.
#[derive(Debug, Clone)]
pub struct FileUse {
    /// The path is free of symlinks.
    pub real: PathBuf,
    /// The path as it was named. A `.env` is a secret even if it is a link to a harmless name.
    given: PathBuf,
    pub access: Access,
}

impl FileUse {
    pub fn new(path: &Path, access: Access) -> Self {
        let mut given = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(given.pop()),
                other => given.push(other),
            }
        }
        Self { real: file::real_path(path), given, access }
    }

    pub fn all_in(intent: &Intent) -> Vec<Self> {
        let access = if intent.tier == Tier::Read { Access::Read } else { Access::Write };
        let paths = if intent.given.is_empty() { &intent.paths } else { &intent.given };
        paths.iter().map(|path| Self::new(path, access)).collect()
    }

    fn names(&self) -> impl Iterator<Item = &Path> {
        [&*self.real].into_iter().chain((self.given != self.real).then_some(&*self.given))
    }
}

/// Why files need a question.
pub struct Concerns {
    /// The first of the reasons.
    pub reason: String,
    /// The rules that would settle all of them.
    pub rules: Vec<String>,
}

impl Policy {
    pub(super) fn is_about(&self, rule: &Rule, tool: &str, path: &Path, access: Access) -> bool {
        let matches = |tool| rule.matches_path(tool, path, &self.config.folders);
        matches(tool) || (rule.has_argument() && matches(access.tool()))
    }

    pub(super) fn denial(&self, tool: &str, files: &[FileUse]) -> Option<&Rule> {
        let denies = |rule: &Rule, file: &FileUse| {
            file.names().any(|name| self.is_about(rule, tool, name, file.access))
        };
        self.deny.iter().find(|rule| files.iter().any(|file| denies(rule, file)))
    }

    /// The concern about `file` that no rule settles, with the name that raises it.
    pub(super) fn concern<'a>(&self, tool: &str, file: &'a FileUse) -> Option<(Concern, &'a Path)> {
        let access = file.access;
        file.names().find_map(|name| {
            let concern = self.places.concern(name, access)?;
            // `read*` was not written with ~/.ssh in mind, so a rule must aim at such a place.
            let settles = |rule: &Rule| {
                let aims = rule.aims(&self.config.folders);
                self.is_about(rule, tool, name, access)
                    && aims.iter().any(|aim| self.places.concern(aim, access) == Some(concern))
            };
            let is_beside_the_point = concern == Concern::Outside && name != file.real;
            (!is_beside_the_point && !self.allow.iter().any(settles)).then_some((concern, name))
        })
    }

    pub(super) fn concerns<'a>(
        &self,
        tool: &str,
        files: impl IntoIterator<Item = &'a FileUse>,
    ) -> Option<Concerns> {
        let mut reason = None;
        let mut rules = Vec::new();
        for file in files {
            let Some((concern, name)) = self.concern(tool, file) else { continue };
            reason.get_or_insert_with(|| concern.explain(file.access, &self.show(name)));
            rules.extend(file.names().filter_map(|name| self.settling_rule(name, file)));
        }
        reason.map(|reason| Concerns { reason, rules })
    }

    /// Who reads one file outside the project is likely to read its neighbours next.
    fn settling_rule(&self, name: &Path, file: &FileUse) -> Option<String> {
        let concern = self.places.concern(name, file.access)?;
        let folder = if name.is_dir() { name } else { name.parent().unwrap_or(name) };
        match concern {
            Concern::Outside if name != file.real => None,
            Concern::Outside if file.access != Access::Write && !self.places.holds_home(folder) => {
                Some(rule::within("read", folder))
            }
            _ => Some(self.path_rule(name, file.access)),
        }
    }

    pub(super) fn path_rule(&self, path: &Path, access: Access) -> String {
        let name = match path.strip_prefix(&self.config.folders.project) {
            Ok(inside) if !inside.as_os_str().is_empty() && !inside.starts_with("~") => inside,
            _ => path,
        };
        rule::exact(access.tool(), &name.to_string_lossy())
    }

    /// The rule for every edit in the root that holds `path`.
    pub(super) fn edits_rule(&self, path: &Path) -> String {
        let folders = &self.config.folders;
        match folders.roots.iter().find(|root| path.starts_with(root)) {
            _ if path.starts_with(&folders.project) => rule::ALL_EDITS.into(),
            Some(root) => rule::within("write", root),
            None => self.path_rule(path, Access::Write),
        }
    }

    pub(super) fn show(&self, path: &Path) -> String {
        self.config.folders.show(path)
    }

    /// Whether a search must skip the file at `path`. This looks at the name alone.
    pub fn hides(&self, path: &Path) -> bool {
        (self.mode() != Mode::Full && self.places.is_secret(path)) || self.denies_reading(path)
    }

    pub(super) fn denies_reading(&self, path: &Path) -> bool {
        self.deny.iter().any(|rule| self.is_about(rule, "", path, Access::Read))
    }

    pub(super) fn has_read_rules(&self) -> bool {
        self.deny.iter().any(|rule| rule.names("read") && rule.has_argument())
    }

    pub(super) fn allows_reading_secret(&self, path: &Path) -> bool {
        self.places.is_secret(path) && self.objection_to_loading(path).is_none()
    }

    /// Why the file at `path` must not be loaded as instructions, in any mode, if it must not.
    pub fn objection_to_loading(&self, path: &Path) -> Option<String> {
        let files = [FileUse::new(path, Access::Read)];
        if let Some(rule) = self.denial("", &files) {
            return Some(format!("the rule `{}` denies reading it", rule.text));
        }
        let (concern, name) = self.concern("", &files[0])?;
        (concern == Concern::Secret).then(|| concern.explain(Access::Read, &self.show(name)))
    }
}
