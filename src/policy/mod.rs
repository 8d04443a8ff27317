//! Whether a call may run: a function of what it would do, the mode, the rules and the sandbox.
//! It follows links and expands globs on disk, and changes nothing.

mod command;
mod coverage;
mod files;
pub mod grants;
mod guarded;
mod network;
mod path_pattern;
mod places;
mod private_home;
mod rule;
mod rule_check;
mod sealed;
mod search;
pub mod secret_files;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use self::files::Concerns;
use self::grants::Granted;
use self::places::Places;
use self::rule::Rule;
pub use self::rule::{ALL_EDITS, Origin};
pub use self::rule_check::check_rules;
use crate::config::{Config, Mode};
use crate::host::sandbox::{Enclosure, Sandbox};
use crate::protocol::{Intent, Tier};
use crate::shell::git::Listing;

/// The policy's answer about one call.
#[derive(Debug, Clone)]
pub struct Decision {
    pub verdict: Verdict,
    /// A clause for both the user and the model: `it changes a file`.
    pub reason: String,
    /// What confines the call if it runs.
    pub sandbox: Option<Sandbox>,
    /// It is known to change nothing.
    pub read_only: bool,
    /// The reason says that the command would run outside the sandbox.
    pub leaves_sandbox: bool,
    /// Commands that list what git would show. The decision is final once their output is judged.
    pub listings: Vec<Listing>,
}

/// Whether a call runs, asks or is refused.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Allow,
    /// With these rules added, the same call would be allowed.
    Ask(Vec<String>),
    Deny,
}

impl Decision {
    fn new(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            reason: reason.into(),
            sandbox: None,
            read_only: false,
            leaves_sandbox: false,
            listings: Vec::new(),
        }
    }

    fn ask(mut rules: Vec<String>, reason: impl Into<String>) -> Self {
        let mut seen = std::collections::HashSet::new();
        rules.retain(|rule| seen.insert(rule.clone()));
        Self::new(Verdict::Ask(rules), reason)
    }

    fn by_rule(verdict: Verdict, rule: &Rule) -> Self {
        let verb = if verdict == Verdict::Deny { "denies" } else { "allows" };
        Self::new(verdict, format!("the rule `{}` {verb} it", rule.text))
    }
}

/// What the policy knows beyond the settings.
#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    /// The system has a sandbox.
    pub sandbox: bool,
    /// Rules from the user's answers of "always".
    pub grants: Vec<Granted>,
    /// What the agent's sandboxes share.
    pub enclosure: Enclosure,
    /// More folders that the model is meant to read.
    pub readable: Vec<PathBuf>,
}

/// The mode, the rules and the places that matter, resolved once so that judging is quick.
#[derive(Debug, Clone)]
pub struct Policy {
    config: Arc<Config>,
    circumstances: Circumstances,
    places: Arc<Places>,
    allow: Arc<[Rule]>,
    deny: Arc<[Rule]>,
}

impl Policy {
    pub fn new(config: Arc<Config>, circumstances: Circumstances) -> Self {
        let tools = &config.settings.tools;
        let mut places = Places::new(&config, &circumstances);
        let written = tools.allow.iter().filter_map(|text| Rule::parse(text).ok());
        let granted = circumstances.grants.iter().filter_map(|granted| {
            let mut rule = Rule::parse(&granted.rule).ok()?;
            rule.origin = granted.origin;
            Some(rule)
        });
        let mut allow: Vec<_> = written.chain(granted).collect();
        let deny = tools.deny.iter().chain(config.foreign_deny.iter().map(|denial| &denial.rule));
        let mut deny: Vec<_> =
            deny.filter_map(|text| Some(Rule::parse(text).ok()?.forbidding())).collect();
        for rule in allow.iter_mut().chain(&mut deny) {
            rule.locate(&config.folders, &places);
        }
        // This is how an install gets to the login for a private registry.
        let reading = allow.iter().filter(|rule| rule.names("read") && !rule.has_wildcard());
        places.allowed_keys = reading.flat_map(Rule::aims).filter(|aim| aim.is_file()).collect();
        Self {
            allow: allow.into(),
            deny: deny.into(),
            places: places.into(),
            config,
            circumstances,
        }
    }

    pub fn decide(&self, intent: &Intent) -> Decision {
        let policy = Self { places: self.places.for_one_decision().into(), ..self.clone() };
        match &intent.command {
            Some(command) => policy.decide_command(&intent.tool, command, &[]),
            None => Decision { read_only: intent.tier == Tier::Read, ..policy.decide_tool(intent) },
        }
    }

    /// Whether the call would run without a question.
    pub fn allows(&self, intent: &Intent) -> bool {
        self.decide(intent).verdict == Verdict::Allow
    }

    fn decide_tool(&self, intent: &Intent) -> Decision {
        let tool = intent.tool.as_str();
        let mode = self.mode();
        let files = files::files_in(intent);
        let by_subject = self.deny.iter().find(|rule| rule.matches(tool, &intent.subject));
        if let Some(rule) = by_subject.or_else(|| self.denial(tool, &files)) {
            return Decision::by_rule(Verdict::Deny, rule);
        }
        if mode == Mode::Plan && intent.tier != Tier::Read {
            return Decision::new(Verdict::Deny, "plan mode only reads");
        }
        if mode == Mode::Full {
            return Decision::new(Verdict::Allow, "full mode allows it");
        }
        let doubtful = files.iter().filter(|file| !self.is_free_in_auto(tool, file));
        if let Some(Concerns { reason, rules }) = self.concerns(tool, doubtful) {
            return Decision::ask(rules, reason);
        }
        if let Some(rule) = self.allowance(tool, &intent.subject, &files) {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        match intent.tier {
            Tier::Read => match &intent.caution {
                Some(caution) => {
                    Decision::ask(vec![rule::for_site(tool, &intent.subject)], caution)
                }
                None => Decision::new(Verdict::Allow, "it only reads"),
            },
            Tier::Write if files.is_empty() => Decision::ask(vec![tool.into()], "it makes changes"),
            Tier::Write if mode == Mode::Auto => {
                Decision::new(Verdict::Allow, "auto mode allows changes in the project")
            }
            Tier::Write => {
                let rules = files.iter().map(|file| self.edits_rule(&file.real));
                Decision::ask(rules.collect(), "it changes a file")
            }
            Tier::Exec => Decision::ask(vec![tool.into()], "this tool can do anything"),
        }
    }

    fn mode(&self) -> Mode {
        self.config.settings.mode
    }

    /// Whether a rule denies every call of `tool`.
    pub fn denies_tool(&self, tool: &str) -> bool {
        self.deny.iter().any(|rule| rule.names(tool) && rule.matches_everything())
    }

    /// The same policy in another mode.
    pub fn in_mode(&self, mode: Mode) -> Self {
        let mut policy = self.clone();
        Arc::make_mut(&mut policy.config).settings.mode = mode;
        policy
    }

    /// Why `auto` cannot run commands unasked here, if it cannot.
    pub fn sandbox_gap(&self) -> Option<&'static str> {
        match (self.circumstances.sandbox, self.places.can_confine()) {
            (false, _) => Some("this system has no sandbox"),
            (_, false) => Some("the project holds the home folder, so a sandbox would not help"),
            _ => None,
        }
    }

    /// How this mode confines a command that needs no approval because the user named it.
    pub fn sandbox_for_check(&self) -> Option<Sandbox> {
        if self.confines_changes() { Some(self.places.project_sandbox(&[])) } else { None }
    }

    /// A sandbox in which nothing can be changed, if this system has one.
    pub fn read_only_sandbox(&self) -> Option<Sandbox> {
        if !self.circumstances.sandbox {
            return None;
        }
        Some(self.places.read_only_sandbox(&[]))
    }

    /// What a sandboxed command must not change in the project.
    pub fn guarded(&self) -> Vec<PathBuf> {
        self.places.guarded()
    }
}
