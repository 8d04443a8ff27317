//! Judging a shell command, part by part, and choosing its sandbox.

use std::path::{Path, PathBuf};

use super::files::Concerns;
use super::rule::{Origin, Rule};
use super::search::Hidden;
use super::{Decision, Policy, Verdict};
use crate::config::Mode;
use crate::host::sandbox::{self, HomeView, Sandbox};
use crate::host::signing;
use crate::protocol::{Intent, ShellCommand};
use crate::shell::{Access, FileUse};
use crate::shell::{Part, Script, catastrophe, read_only};
use crate::text::truncate;

/// A command, taken apart.
pub(super) struct Case<'a> {
    pub tool: &'a str,
    pub command: &'a ShellCommand,
    pub source: &'a str,
    pub script: &'a Script,
    pub files: Vec<FileUse>,
    /// Why it is not known to be read-only.
    pub effect: Option<String>,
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
        let is_sealed = first.sandbox.as_ref().is_some_and(Sandbox::is_sealed);
        let may_show_hidden = listed.as_ref().is_none_or(|all| all.iter().any(|it| self.hides(it)));
        if is_sealed && may_show_hidden && command.parsed.parts.iter().all(|it| it.git().is_none())
        {
            return self.without_history(first);
        }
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
        let refusal = self.refusal(&case);
        if refusal.is_none()
            && self.needs_sealing(&case)
            && let Some(decision) = self.permit_sealed(&case)
        {
            return decision;
        }
        let decision = refusal.or_else(|| self.refusal_in_plan(&case)).unwrap_or_else(|| {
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
        let script = &*command.parsed;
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
            && let Some(harm) = catastrophe::find(case.script, self.places.home.as_deref())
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
        if !bash.readonly_mode {
            return None;
        }
        deny(format!("`bash.readonly_mode` is on, and {}", self.more_than_reading(case)?))
    }

    fn refusal_in_plan(&self, case: &Case) -> Option<Decision> {
        if self.mode() != Mode::Plan {
            return None;
        }
        let effect = self.more_than_reading(case)?;
        Some(Decision::new(Verdict::Deny, format!("plan mode only reads, and {effect}")))
    }

    fn more_than_reading<'a>(&self, case: &'a Case) -> Option<&'a str> {
        let leaving = case.command.outside_sandbox.as_ref().map(|_| "it would leave the sandbox");
        case.effect.as_deref().or(leaving)
    }

    /// Follows the table of modes in `docs/permissions.md`. What `plan` refuses never gets here.
    fn permission(&self, case: &Case) -> Decision {
        if self.mode() == Mode::Full {
            return Decision::new(Verdict::Allow, "full mode allows it");
        }
        if let Some(rule) = self.rule_that_frees(case) {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        if let Some(reason) = self.reason_to_leave(case) {
            let reason = truncate::one_line(reason, 300);
            return self
                .ask_to_leave(case, format!("it would run outside the sandbox (\"{reason}\")"));
        }
        match &case.effect {
            None => self.permit_reading(case),
            Some(_) if self.confines_changes() => self.permit_in_sandbox(case),
            Some(effect) => self.ask_about_change(case, effect),
        }
    }

    /// Whether commands that change things run unasked, in the sandbox.
    pub(super) fn confines_changes(&self) -> bool {
        self.mode() == Mode::Auto && self.sandbox_gap().is_none()
    }

    /// The model's reason for running outside the sandbox, where there is one to leave.
    fn reason_to_leave<'a>(&self, case: &Case<'a>) -> Option<&'a str> {
        if self.circumstances.sandbox { case.command.outside_sandbox.as_deref() } else { None }
    }

    /// The allow rules that could let this command run unconfined.
    fn freeing_rules(&self, case: &Case) -> Vec<&Rule> {
        if self.mode() == Mode::Plan {
            return Vec::new();
        }
        // A plain answer lets a command run unconfined only where the question was about that.
        let is_confined = self.confines_changes()
            || case.effect.is_none()
            || self.reason_to_leave(case).is_some();
        self.allow.iter().filter(|rule| !(is_confined && rule.origin == Origin::Answer)).collect()
    }

    fn rule_that_frees(&self, case: &Case) -> Option<&Rule> {
        let rules = self.freeing_rules(case);
        match self.exact_rule(case, &rules) {
            Some(rule) if rule.origin == Origin::Written => Some(rule),
            _ => {
                let rule = self.covering_rule(case, &rules)?;
                if self.concerns("", &case.files).is_some() { None } else { Some(rule) }
            }
        }
    }

    fn permit_reading(&self, case: &Case) -> Decision {
        if !self.circumstances.sandbox {
            return self.confined(case, None, "it only reads");
        }
        let mut sandbox = self.places.read_only_sandbox(&case.files);
        if self.has_private_home() {
            sandbox.home = HomeView::Private;
            sandbox.frozen = self.places.meant_for_reading();
        }
        // The user has vouched for these, and they are mostly clients that need their own login.
        for part in case.script.parts.iter().filter(|part| !read_only::covers(part, &[])) {
            sandbox.reads_hosts = true;
            let folder = Path::new(".config").join(part.program());
            let own = self.places.home.as_ref().map(|home| home.join(folder));
            let is_own = |path: &Path| own.as_ref().is_some_and(|own| path.starts_with(own));
            sandbox.hidden.retain(|path| !is_own(path) || self.denies_reading(path));
        }
        self.confined(case, Some(sandbox), "it only reads")
    }

    fn permit_in_sandbox(&self, case: &Case) -> Decision {
        let escaping = case.files.iter().filter(|file| self.sandbox_forbids(file));
        if let Some(Concerns { reason, .. }) = self.concerns("", escaping) {
            let reason = format!("{reason}, so it would run outside the sandbox");
            return Decision { leaves_sandbox: true, ..self.ask_unconfined(case, reason) };
        }
        if self.changes_git_config(case) {
            let reason = "it changes git's settings, so it would run outside the sandbox";
            return self.ask_to_leave(case, reason.into());
        }
        if self.signs_with_git(case) {
            let reason = "git signs it with your key, so it would run outside the sandbox";
            return self.ask_to_leave(case, reason.into());
        }
        self.confined(case, Some(self.project_sandbox(case)), "auto mode runs it in the sandbox")
    }

    fn ask_about_change(&self, case: &Case, effect: &str) -> Decision {
        let reason = match (self.concerns("", &case.files), self.sandbox_gap()) {
            (Some(concerns), _) => concerns.reason,
            (None, Some(gap)) if self.mode() == Mode::Auto => format!("{effect}, and {gap}"),
            (None, _) => effect.into(),
        };
        self.ask_unconfined(case, reason)
    }

    fn ask_to_leave(&self, case: &Case, mut reason: String) -> Decision {
        if let Some(concerns) = self.concerns("", &case.files) {
            reason += &format!(", and {}", concerns.reason);
        }
        Decision { leaves_sandbox: true, ..self.ask_unconfined(case, reason) }
    }

    fn ask_unconfined(&self, case: &Case, reason: String) -> Decision {
        let mut rules = self.missing_rules(case, &self.freeing_rules(case));
        if let Some(concerns) = self.concerns("", &case.files) {
            rules.extend(concerns.rules);
        }
        Decision::ask(rules, reason)
    }

    /// In the sandbox git would do half of such a command, and often report success. A repository
    /// that the command itself creates is not protected.
    fn changes_git_config(&self, case: &Case) -> bool {
        let gits: Vec<_> = self.acting_parts(case).into_iter().filter_map(Part::git).collect();
        let is_ours = |top: &Path| self.config.folders.roots.iter().any(|root| root == top);
        gits.iter().any(|git| git.changes_config() && git.tops().any(is_ours))
            && !gits.iter().any(|git| matches!(git.command, "init" | "clone"))
    }

    /// The sandbox hides the user's keys, and the agents that hold them.
    fn signs_with_git(&self, case: &Case) -> bool {
        let mut gits = self.acting_parts(case).into_iter().filter_map(Part::git);
        gits.any(|git| {
            git.folders.iter().any(|cwd| signing::is_needed(git.command, &git.arguments, cwd))
        })
    }

    fn sandbox_forbids(&self, file: &FileUse) -> bool {
        self.places.sandbox_forbids(file) && !self.is_private(&file.real)
    }

    /// Runs the command in `sandbox`, after a question if it names files that need one.
    pub(super) fn confined(&self, case: &Case, sandbox: Option<Sandbox>, why: &str) -> Decision {
        let files = case.files.iter().filter(|file| !self.is_free_in_auto("", file));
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
        for file in case.files.iter().filter(|file| self.sandbox_forbids(file)) {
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
