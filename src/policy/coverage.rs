//! Whether allow rules cover a command, and which rules an answer of "always" should add.

use super::Policy;
use super::command::Case;
use super::rule::{self, Origin, Rule};
use crate::shell::Access;
use crate::shell::{Family, Part, destructive};

impl Policy {
    /// The rule that spells the whole command out, if one of `rules` does.
    pub(super) fn exact_rule<'a>(&self, case: &Case, rules: &[&'a Rule]) -> Option<&'a Rule> {
        let with_folder = self.with_folder(case);
        let is_in_project = self.config.folders.is_in_roots(&case.command.cwd);
        rules.iter().copied().find(|rule| {
            rule.is_exactly(case.tool, &with_folder)
                || (rule.origin == Origin::Written
                    && is_in_project
                    && rule.is_exactly(case.tool, case.source))
        })
    }

    /// The same words do something else in another folder, so a rule for them names that.
    fn with_folder(&self, case: &Case) -> String {
        let cwd = &case.command.cwd;
        if *cwd == self.config.folders.cwd {
            return case.source.into();
        }
        let folder = cwd.to_string_lossy();
        format!("cd {} && {}", shlex::try_quote(&folder).unwrap_or_default(), case.source)
    }

    /// A rule that the command needs, if `rules` cover everything in it that is not read-only.
    pub(super) fn covering_rule<'a>(&self, case: &Case, rules: &[&'a Rule]) -> Option<&'a Rule> {
        let find = |fits: &dyn Fn(&Rule) -> bool| rules.iter().copied().find(|rule| fits(rule));
        let unlimited = find(&|rule| rule.names(case.tool) && rule.matches_everything());
        if let Some(rule) = self.exact_rule(case, rules).or(unlimited) {
            return Some(rule);
        }
        if case.script.opaque.is_some() {
            return None;
        }
        let mut needed = None;
        for part in self.acting_parts(case) {
            needed = Some(find(&|rule| self.covers(rule, case.tool, part))?);
        }
        for file in case.script.redirected_writes() {
            let rule = find(&|rule| self.is_about(rule, "write", &file.real, Access::Write))?;
            needed.get_or_insert(rule);
        }
        needed
    }

    pub(super) fn acting_parts<'a>(&self, case: &'a Case) -> Vec<&'a Part> {
        case.script.parts.iter().filter(|part| !self.only_reads(part)).collect()
    }

    fn covers(&self, rule: &Rule, tool: &str, part: &Part) -> bool {
        let matches = |text: String| rule.matches(tool, &text);
        let family = part.family();
        let matches_family = || family.iter().flat_map(Family::spellings).any(matches);
        part.is_plain()
            && match rule.origin {
                Origin::Written => {
                    matches(part.text()) || matches(part.source()) || matches_family()
                }
                // An answer reaches no further than one that would be offered today, even if an
                // earlier version saved it in wider words.
                _ if rule.has_wildcard() => family.as_ref().is_some_and(|family| {
                    (matches(part.text()) || matches_family())
                        && family.unusual_options().iter().all(|option| rule.spells_out(option))
                        && self.is_ordinary(part)
                }),
                _ => matches(part.source()) && !part.is_fed && self.is_in_working_folder(part),
            }
    }

    /// Whether it neither discards work nor reaches outside the project.
    fn is_ordinary(&self, part: &Part) -> bool {
        let is_inside = |path| self.config.folders.is_in_roots(path);
        let files = part.possible_files();
        !destructive::is_destructive(part)
            && part.folders.iter().all(|folder| is_inside(folder))
            && files.iter().all(|file| is_inside(&file.real))
    }

    fn is_in_working_folder(&self, part: &Part) -> bool {
        part.folders.iter().all(|folder| *folder == self.config.folders.cwd)
    }

    pub(super) fn whole_command_rule(&self, case: &Case) -> String {
        rule::exact(case.tool, &self.with_folder(case))
    }

    /// What must be added to `rules` for them to cover the command.
    pub(super) fn missing_rules(&self, case: &Case, rules: &[&Rule]) -> Vec<String> {
        if self.covering_rule(case, rules).is_some() {
            return Vec::new();
        }
        let for_part = |part: &Part| {
            if !part.is_plain() {
                None
            } else if self.is_ordinary(part)
                && let Some(family) = part.family()
                && !family
                    .unusual_options()
                    .iter()
                    .any(|option| option.contains(char::is_whitespace))
            {
                Some(rule::for_family(case.tool, &family))
            } else if !part.is_fed && self.is_in_working_folder(part) {
                Some(rule::exact(case.tool, &part.source()))
            } else {
                None
            }
        };
        let mut parts = self.acting_parts(case);
        parts.retain(|part| !rules.iter().any(|rule| self.covers(rule, case.tool, part)));
        let written = case.script.redirected_writes();
        let written = written.map(|file| Some(self.path_rule(&file.real, Access::Write)));
        let missing: Option<Vec<_>> = parts.into_iter().map(for_part).chain(written).collect();
        match missing {
            Some(missing) if case.script.opaque.is_none() && !missing.is_empty() => missing,
            _ => vec![self.whole_command_rule(case)],
        }
    }
}
