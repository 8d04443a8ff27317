//! Judging a shell command, part by part.

use std::path::PathBuf;

use super::rule::{self, Rule};
use super::shell::{Part, Script, catastrophe, read_only};
use super::{Access, Concern, Decision, Policy, Verdict};
use crate::config::Mode;
use crate::protocol::ShellCommand;
use crate::text::truncate;

/// A command, taken apart.
struct Case<'a> {
    tool: &'a str,
    source: &'a str,
    script: Script,
    files: Vec<(PathBuf, Access)>,
    /// Why it is not known to be read-only.
    effect: Option<String>,
}

impl Policy {
    pub(super) fn decide_command(&self, tool: &str, command: &ShellCommand) -> Decision {
        let case = self.examine(tool, command);
        let decision = self.refusal(&case).unwrap_or_else(|| self.permission(&case));
        Decision { read_only: case.effect.is_none(), ..decision }
    }

    /// The rules with which `command` would run outside the sandbox.
    pub fn rules_to_leave_sandbox(&self, tool: &str, command: &ShellCommand) -> Vec<String> {
        let case = self.examine(tool, command);
        self.missing_rules(&case)
    }

    fn examine<'a>(&self, tool: &'a str, command: &'a ShellCommand) -> Case<'a> {
        let script = Script::parse(&command.script, &command.cwd, self.places.home.as_deref());
        let mut files = script.files();
        if command.cwd != self.config.folders.cwd {
            files.push((command.cwd.clone(), Access::List));
        }
        let written = script.redirects.iter().find(|(_, access)| *access == Access::Write);
        let effect = match (&script.opaque, written) {
            (Some(what), _) => Some(format!("it has {what}, so its effect cannot be told")),
            (_, Some((path, _))) => {
                Some(format!("it writes to {}", self.config.folders.show(path)))
            }
            _ => script.parts.iter().find(|part| !self.only_reads(part)).map(|part| {
                format!("`{}` is not known to be read-only", truncate::one_line(&part.text(), 60))
            }),
        };
        Case { tool, source: command.script.trim(), script, files, effect }
    }

    fn only_reads(&self, part: &Part) -> bool {
        read_only::covers(part, &self.config.settings.bash.readonly_prefixes)
    }

    fn refusal(&self, case: &Case) -> Option<Decision> {
        let bash = &self.config.settings.bash;
        let source = case.source;
        let deny = |reason: String| Some(Decision::new(Verdict::Deny, reason));
        if case.script.too_big {
            return deny("it is over 128 KB or too deeply nested to check; split it up".into());
        }
        if !self.config.allow_dangerous
            && let Some(harm) = catastrophe::find(&case.script, self.places.home.as_deref())
        {
            return deny(format!("{harm}, which needs --allow-dangerous"));
        }
        if !bash.enabled {
            return deny("`bash.enabled` is off".into());
        }
        let texts = case.script.parts.iter().flat_map(|part| [part.text(), part.bare_text()]);
        let texts: Vec<_> = texts.chain([source.into()]).collect();
        let denies = |rule: &&Rule| texts.iter().any(|text| rule.matches(case.tool, text));
        if let Some(rule) = self.deny.iter().find(denies).or_else(|| self.denial("", &case.files)) {
            return Some(Decision::by_rule(Verdict::Deny, rule));
        }
        let within = |part: &&String| !part.is_empty() && source.contains(part.as_str());
        if let Some(blocked) = bash.blocked_substrings.iter().find(within)
            && !self.config.allowlist.iter().any(|line| within(&line))
        {
            return deny(format!("`{blocked}` is in `bash.blocked_substrings`"));
        }
        let effect = case.effect.as_ref()?;
        match self.mode() {
            _ if bash.readonly_mode => deny(format!("`bash.readonly_mode` is on, and {effect}")),
            Mode::Plan => deny(format!("plan mode only reads, and {effect}")),
            _ => None,
        }
    }

    fn permission(&self, case: &Case) -> Decision {
        if self.mode() == Mode::Full {
            return Decision::new(Verdict::Allow, "full mode allows it");
        }
        let concerns = self.concerns("", &case.files);
        let exact = self.allow.iter().find(|rule| rule.is_exactly(case.tool, case.source));
        let rule = exact.or_else(|| self.covering_rule(case).filter(|_| concerns.is_none()));
        if let Some(rule) = rule
            && self.mode() != Mode::Plan
        {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        let gap = self.sandbox_gap();
        let confined = self.mode() == Mode::Auto && gap.is_none();
        let concerns = if confined { self.concerns_in_sandbox(case) } else { concerns };
        let Some(effect) = &case.effect else {
            let decision = match concerns {
                Some((reason, rules)) => Decision::new(Verdict::Ask(rules), reason),
                None => Decision::new(Verdict::Allow, "it only reads"),
            };
            // To git, a hidden file would look changed.
            let runs =
                |names| case.script.parts.iter().any(|p| read_only::among(p.program(), names));
            let searches = runs("grep egrep fgrep rg") && !runs("git");
            let sandbox = || self.places.read_only_sandbox(&case.files, searches);
            return Decision { sandbox: self.circumstances.sandbox.then(sandbox), ..decision };
        };
        let reason = match (concerns, gap) {
            (Some((reason, _)), _) => reason,
            (None, _) if confined => {
                let decision = Decision::new(Verdict::Allow, "auto mode runs it in the sandbox");
                return Decision { sandbox: Some(self.places.project_sandbox()), ..decision };
            }
            (None, Some(gap)) if self.mode() == Mode::Auto => format!("{effect}, and {gap}"),
            (None, _) => effect.clone(),
        };
        Decision::new(Verdict::Ask(self.missing_rules(case)), reason)
    }

    fn concerns_in_sandbox(&self, case: &Case) -> Option<(String, Vec<String>)> {
        let is_scratch = |(path, access): &&(PathBuf, Access)| {
            self.places.concern(path, *access) == Some(Concern::Outside)
                && self.places.is_scratch(path)
        };
        let files: Vec<_> = case.files.iter().filter(|file| !is_scratch(file)).cloned().collect();
        self.concerns("", &files)
    }

    /// A rule that the command needs, if rules cover everything in it that is not read-only.
    fn covering_rule(&self, case: &Case) -> Option<&Rule> {
        let unlimited = |rule: &&Rule| rule.names(case.tool) && rule.matches_everything();
        if let Some(rule) = self.allow.iter().find(unlimited) {
            return Some(rule);
        }
        if case.script.opaque.is_some() {
            return None;
        }
        let mut needed = None;
        for part in case.script.parts.iter().filter(|part| !self.only_reads(part)) {
            needed = Some(self.part_rule(case.tool, part)?);
        }
        for (path, access) in case.script.redirects.iter().filter(|(_, a)| *a == Access::Write) {
            let rule =
                self.allow.iter().find(|rule| self.is_about(rule, "write", path, *access))?;
            needed.get_or_insert(rule);
        }
        needed
    }

    fn part_rule(&self, tool: &str, part: &Part) -> Option<&Rule> {
        let text = part.text();
        self.allow.iter().find(|rule| part.is_plain() && rule.matches(tool, &text))
    }

    fn missing_rules(&self, case: &Case) -> Vec<String> {
        let acting = case.script.parts.iter().filter(|part| !self.only_reads(part));
        let is_simple = case.effect.is_some()
            && case.script.opaque.is_none()
            && acting.clone().all(Part::is_plain)
            && self.concerns("", &case.files).is_none();
        if !is_simple {
            return vec![rule::exact(case.tool, case.source)];
        }
        let uncovered = acting.filter(|part| self.part_rule(case.tool, part).is_none());
        let written = case.script.redirects.iter().filter(|(_, access)| *access == Access::Write);
        let written = written.map(|(path, access)| self.path_rule(path, *access));
        let mut rules: Vec<_> = uncovered.map(rule::for_command).chain(written).collect();
        rules.dedup();
        rules
    }
}
