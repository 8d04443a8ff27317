//! Judging a shell command, part by part, and choosing its sandbox.

use std::path::{Path, PathBuf};

use super::files::{Access, Concerns, FileUse};
use super::places::Concern;
use super::rule::{Origin, Rule};
use super::search::Hidden;
use super::shell::{Part, Script, catastrophe, read_only};
use super::{Decision, Policy, Verdict};
use crate::config::Mode;
use crate::host::sandbox::{self, Sandbox};
use crate::protocol::{Intent, ShellCommand};
use crate::text::truncate;

/// A command, taken apart.
pub(super) struct Case<'a> {
    pub tool: &'a str,
    pub command: &'a ShellCommand,
    pub source: &'a str,
    pub script: Script,
    files: Vec<FileUse>,
    /// Why it is not known to be read-only.
    effect: Option<String>,
}

impl Policy {
    /// Decides again, knowing what [`Decision::listings`] printed, or `None` if they took too long.
    pub fn reconsider(
        &self,
        intent: &Intent,
        first: Decision,
        listed: Option<Vec<PathBuf>>,
    ) -> Decision {
        let Some(command) = &intent.command else { return first };
        let Some(mut listed) = listed else {
            let case = self.examine(&intent.tool, command);
            let reason = "it shows too much of git's history to check it for secrets".into();
            return self.doubt(&case, first, reason, self.has_read_rules());
        };
        listed.retain(|path| self.hides(path));
        match listed.iter().find(|path| self.denies_reading(path)) {
            Some(denied) => {
                let denied = self.show(denied);
                let reason =
                    format!("it shows {denied}, which a rule denies; name the paths to show");
                Decision::new(Verdict::Deny, reason)
            }
            None if listed.is_empty() => first,
            None => self.decide_command(&intent.tool, command, &listed),
        }
    }

    /// `shown` are files that it shows without naming them.
    pub(super) fn decide_command(
        &self,
        tool: &str,
        command: &ShellCommand,
        shown: &[PathBuf],
    ) -> Decision {
        let mut case = self.examine(tool, command);
        case.files.extend(shown.iter().map(|path| FileUse::new(path, Access::Read)));
        let decision = self.refusal(&case).unwrap_or_else(|| {
            let mut decision = self.screen_search(&case, self.permission(&case));
            if self.mode() != Mode::Full || self.has_read_rules() {
                let gits = case.script.parts.iter().filter_map(Part::git);
                decision.listings = gits.flat_map(|git| git.listings()).collect();
            }
            decision
        });
        let is_read_only = case.effect.is_none() && !decision.leaves_sandbox;
        Decision { read_only: is_read_only, ..decision }
    }

    fn examine<'a>(&self, tool: &'a str, command: &'a ShellCommand) -> Case<'a> {
        let script = Script::parse(&command.script, &command.cwd, self.places.home.as_deref());
        let mut files = script.files();
        if command.cwd != self.config.folders.cwd {
            files.push(FileUse::new(&command.cwd, Access::List));
        }
        let effect = match (&script.opaque, script.redirected_writes().next()) {
            (Some(what), _) => Some(format!("it has {what}, so its effect cannot be told")),
            (_, Some(file)) => Some(format!("it writes to {}", self.show(&file.real))),
            _ => script.parts.iter().find(|part| !self.only_reads(part)).map(|part| {
                format!("`{}` is not known to be read-only", truncate::one_line(&part.source(), 60))
            }),
        };
        Case { tool, command, source: command.script.trim(), script, files, effect }
    }

    pub(super) fn only_reads(&self, part: &Part) -> bool {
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
        let leaving = case.command.outside_sandbox.as_ref().map(|_| "it would leave the sandbox");
        let effect = case.effect.as_deref().or(leaving)?;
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
        let gap = self.sandbox_gap();
        let is_auto = self.mode() == Mode::Auto && gap.is_none();
        let wish = case.command.outside_sandbox.as_ref().filter(|_| self.circumstances.sandbox);
        // A plain answer lets a command run unconfined only where the question was about that.
        let is_confined = is_auto || case.effect.is_none() || wish.is_some();
        let frees = |rule: &&Rule| {
            self.mode() != Mode::Plan && !(is_confined && rule.origin == Origin::Answer)
        };
        let freeing: Vec<_> = self.allow.iter().filter(frees).collect();
        let concerns = self.concerns("", &case.files);
        let written = self.exact_rule(case, &freeing).filter(|rule| rule.origin == Origin::Written);
        let covering = || self.covering_rule(case, &freeing).filter(|_| concerns.is_none());
        if let Some(rule) = written.or_else(covering) {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        let ask_unconfined = |reason: String| {
            let for_files = concerns.iter().flat_map(|concerns| concerns.rules.clone());
            Decision::ask(
                self.missing_rules(case, &freeing).into_iter().chain(for_files).collect(),
                reason,
            )
        };
        let leave = |reason| Decision { leaves_sandbox: true, ..ask_unconfined(reason) };
        let also = concerns.as_ref().map(|concerns| format!(", and {}", concerns.reason));
        if let Some(wish) = wish {
            let wish = truncate::one_line(wish, 300);
            let also = also.unwrap_or_default();
            return leave(format!("it would run outside the sandbox (\"{wish}\"){also}"));
        }
        let Some(effect) = &case.effect else {
            let sandbox =
                self.circumstances.sandbox.then(|| self.places.read_only_sandbox(&case.files));
            return self.confined(case, sandbox, is_auto, "it only reads");
        };
        if is_auto {
            let escaping = case.files.iter().filter(|file| self.places.sandbox_forbids(file));
            if let Some(Concerns { reason, .. }) = self.concerns("", escaping) {
                return leave(format!("{reason}, so it would run outside the sandbox"));
            }
            if self.changes_git_config(case) {
                return leave(format!(
                    "it changes git's settings, so it would run outside the sandbox{}",
                    also.unwrap_or_default()
                ));
            }
            let sandbox = self.project_sandbox(case);
            return self.confined(case, Some(sandbox), is_auto, "auto mode runs it in the sandbox");
        }
        ask_unconfined(match (&concerns, gap) {
            (Some(concerns), _) => concerns.reason.clone(),
            (None, Some(gap)) if self.mode() == Mode::Auto => format!("{effect}, and {gap}"),
            (None, _) => effect.clone(),
        })
    }

    /// In the sandbox git would do half of such a command, and often report success. A repository
    /// that the command itself creates is not protected.
    fn changes_git_config(&self, case: &Case) -> bool {
        let gits: Vec<_> = self.acting_parts(case).into_iter().filter_map(Part::git).collect();
        let is_ours = |top: &Path| self.config.folders.roots.iter().any(|root| root == top);
        gits.iter().any(|git| git.changes_config() && git.tops().any(is_ours))
            && !gits.iter().any(|git| matches!(git.command, "init" | "clone"))
    }

    /// Runs the command in `sandbox`, after a question if it names files that need one.
    fn confined(
        &self,
        case: &Case,
        sandbox: Option<Sandbox>,
        is_auto: bool,
        why: &str,
    ) -> Decision {
        let is_scratch = |file: &FileUse| {
            matches!(self.concern("", file), Some((Concern::Outside, _)))
                && self.places.is_scratch(&file.real)
        };
        let files = case.files.iter().filter(|file| !(is_auto && is_scratch(file)));
        let decision = match self.concerns("", files) {
            Some(Concerns { reason, rules }) => Decision::ask(rules, reason),
            None => Decision::new(Verdict::Allow, why),
        };
        Decision { sandbox, ..decision }
    }

    /// The sandbox of `auto`, widened by what rules allow this command to write.
    fn project_sandbox(&self, case: &Case) -> Sandbox {
        let mut gits = case.script.parts.iter().filter_map(Part::git);
        let mut sandbox = self.places.project_sandbox(&case.files);
        // Git would skip a tracked file that it cannot replace, and still report success.
        if gits.any(|git| git.changes_the_tree()) {
            let trackable = self.places.trackable_guarded();
            sandbox.frozen.retain(|path| !trackable.contains(path));
        }
        for file in case.files.iter().filter(|file| self.places.sandbox_forbids(file)) {
            let is_allowed = |path| self.concern("", &FileUse::new(path, Access::Write)).is_none();
            let folder = file.real.ancestors().skip(1).find(|folder| folder.exists());
            let widest = folder.filter(|folder| is_allowed(folder)).unwrap_or(&file.real);
            sandbox.writable.push(widest.into());
        }
        sandbox
    }

    /// Hides what a search would come across. Where that cannot be done, it asks.
    fn screen_search(&self, case: &Case, mut decision: Decision) -> Decision {
        let is_other = |part: &&Part| part.walk().is_none() && !part.only_passes_text();
        // To another program, a hidden file would look empty and swallow what is written to it.
        let runs_others = self.acting_parts(case).iter().any(is_other);
        let walks = case.script.parts.iter().filter_map(Part::walk);
        let walks: Vec<_> = walks.filter(|walk| walk.is_certain || !runs_others).collect();
        let Hidden { mut paths, gap } = self.scan(&walks, case.effect.is_none());
        // What it names has been judged, and what a rule lets it read needs no hiding.
        let is_named = |path: &PathBuf| {
            case.files.iter().any(|file| file.access != Access::List && file.real == *path)
        };
        paths.retain(|path| !is_named(path) && !self.allows_reading_secret(path));
        let Some(first) = paths.first().map(|path| self.show(path)).or(gap.clone()) else {
            return decision;
        };
        if case.effect.is_none() && decision.sandbox.is_none() && !decision.leaves_sandbox {
            decision.sandbox = self.read_only_sandbox();
        }
        let is_denied = paths.iter().any(|path| self.denies_reading(path))
            || (gap.is_some() && self.has_read_rules());
        let can_hide = |confined: &&mut Sandbox| {
            confined.is_read_only() || (!runs_others && sandbox::can_hide_anywhere())
        };
        let reason = match (decision.sandbox.as_mut().filter(can_hide), gap) {
            (Some(sandbox), gap) => {
                sandbox.blanked = paths;
                gap
            }
            (None, None) if runs_others => {
                Some(format!("its search may show {first}, unless it runs as a command of its own"))
            }
            (None, gap) => {
                gap.or(Some(format!("its search may show {first}, which cannot be hidden")))
            }
        };
        let Some(reason) = reason else { return decision };
        self.doubt(case, decision, reason, is_denied)
    }

    /// Asks about a command that may show a secret, or with `is_denied` a file that a rule denies.
    fn doubt(
        &self,
        case: &Case,
        mut decision: Decision,
        reason: String,
        is_denied: bool,
    ) -> Decision {
        let all: Vec<_> = self.allow.iter().collect();
        let is_settled = match self.covering_rule(case, &all) {
            Some(rule) if rule.origin == Origin::Written => !is_denied,
            _ => self.exact_rule(case, &all).is_some(),
        };
        let rule = self.whole_command_rule(case);
        match &mut decision.verdict {
            _ if is_settled => {}
            _ if self.mode() == Mode::Full => {
                return Decision::new(Verdict::Deny, format!("{reason}; narrow it"));
            }
            Verdict::Ask(rules) => {
                rules.retain(|other| !other.starts_with(case.tool));
                rules.insert(0, rule);
                decision.reason += &format!(", and {reason}");
            }
            verdict => (*verdict, decision.reason) = (Verdict::Ask(vec![rule]), reason),
        }
        decision
    }
}
