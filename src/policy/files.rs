//! Judging the files that a call uses.

use std::path::{Path, PathBuf};

use super::Policy;
use super::places::Concern;
use super::rule::{self, Rule};
use crate::config::Mode;
use crate::protocol::{Intent, Tier};
use crate::shell::{Access, FileUse, Part};

/// Rules on this tool's paths hold for every tool that reaches a file with `access`.
fn tool_for(access: Access) -> &'static str {
    if access == Access::Write { "write" } else { "read" }
}

/// The files that a tool's call names.
pub(super) fn files_in(intent: &Intent) -> Vec<FileUse> {
    let access = if intent.tier == Tier::Read { Access::Read } else { Access::Write };
    let paths = if intent.given.is_empty() { &intent.paths } else { &intent.given };
    paths.iter().map(|path| FileUse::new(path, access)).collect()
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
        matches(tool) || (rule.has_argument() && matches(tool_for(access)))
    }

    pub(super) fn denial(&self, tool: &str, files: &[FileUse]) -> Option<&Rule> {
        let denies = |rule: &Rule, file: &FileUse| {
            file.names().into_iter().any(|name| self.is_about(rule, tool, name, file.access))
        };
        self.deny.iter().find(|rule| files.iter().any(|file| denies(rule, file)))
    }

    /// A rule that allows the call. Each of several files may have a rule of its own.
    pub(super) fn allowance(&self, tool: &str, subject: &str, files: &[FileUse]) -> Option<&Rule> {
        if files.is_empty() {
            return self.allow.iter().find(|rule| rule.matches(tool, subject));
        }
        let mut rule = None;
        for file in files {
            let covers = |rule: &&Rule| self.is_about(rule, tool, &file.real, file.access);
            rule = Some(self.allow.iter().find(covers)?);
        }
        rule
    }

    /// The concern about `file` that no rule settles, with the name that raises it.
    pub(super) fn concern<'a>(&self, tool: &str, file: &'a FileUse) -> Option<(Concern, &'a Path)> {
        let access = file.access;
        file.names().into_iter().find_map(|name| {
            let concern = self.places.concern(name, access)?;
            // `read*` was not written with ~/.ssh in mind, so a rule must aim at such a place.
            let settles = |rule: &Rule| {
                let aims = rule.aims();
                self.is_about(rule, tool, name, access)
                    && aims.iter().any(|aim| self.places.concern(aim, access) == Some(concern))
            };
            let is_beside_the_point = concern == Concern::Outside && name != file.real;
            if !is_beside_the_point && !self.allow.iter().any(settles) {
                Some((concern, name))
            } else {
                None
            }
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
            rules
                .extend(file.names().into_iter().filter_map(|name| self.settling_rule(name, file)));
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
        rule::exact(tool_for(access), &name.to_string_lossy())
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

    /// The files that the user has agreed to show the model, now that this call is allowed. A
    /// program that merely loads a file does not show it.
    pub fn files_approved_in(&self, intent: &Intent, was_asked: bool) -> Vec<PathBuf> {
        let files = match &intent.command {
            Some(command) => {
                let showing = command.parsed.parts.iter().filter(|part| self.only_reads(part));
                showing.flat_map(Part::possible_files).collect()
            }
            None => files_in(intent),
        };
        let is_approved = |file: &FileUse| match self.concern(&intent.tool, file) {
            Some(_) => was_asked,
            None => file.names().into_iter().any(|name| self.places.is_secret(name)),
        };
        let read = files.into_iter().filter(|file| file.access == Access::Read);
        read.filter(is_approved).map(|file| file.real).collect()
    }

    /// Why the file at `path` must not be loaded as instructions, in any mode, if it must not.
    pub fn objection_to_loading(&self, path: &Path) -> Option<String> {
        let files = [FileUse::new(path, Access::Read)];
        if let Some(rule) = self.denial("", &files) {
            return Some(format!("the rule `{}` denies reading it", rule.text));
        }
        let (concern, name) = self.concern("", &files[0])?;
        if concern != Concern::Secret {
            return None;
        }
        Some(concern.explain(Access::Read, &self.show(name)))
    }
}
