//! Whether a call may run: a function of what it would do, the mode, the rules and the sandbox.
//! It follows links and expands globs on disk, and changes nothing.

mod command;
pub mod grants;
mod places;
mod rule;
mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::places::{Concern, Places};
use self::rule::Rule;
use crate::config::{Config, Mode};
use crate::host::sandbox::Sandbox;
use crate::protocol::{Intent, Tier};
use crate::text::did_you_mean;

/// The policy's answer about one call.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub verdict: Verdict,
    /// A clause for both the user and the model: `it changes a file`.
    pub reason: String,
    /// What confines the call if it runs.
    pub sandbox: Option<Sandbox>,
    /// It is known to change nothing.
    pub read_only: bool,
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
        Self { verdict, reason: reason.into(), sandbox: None, read_only: false }
    }

    fn by_rule(verdict: Verdict, rule: &Rule) -> Self {
        let verb = if verdict == Verdict::Deny { "denies" } else { "allows" };
        Self::new(verdict, format!("the rule `{}` {verb} it", rule.text))
    }
}

/// What a call does to a file.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Access {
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

/// What the policy knows beyond the settings.
#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    /// The system has a sandbox.
    pub sandbox: bool,
    /// Rules from the user's answers of "always".
    pub grants: Vec<String>,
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
        let allow = tools.allow.iter().chain(&circumstances.grants);
        Self {
            allow: allow.filter_map(|text| Rule::parse(text).ok()).collect(),
            deny: tools.deny.iter().filter_map(|text| Rule::parse(text).ok()).collect(),
            places: Arc::new(Places::new(&config, &circumstances.readable)),
            config,
            circumstances,
        }
    }

    pub fn decide(&self, intent: &Intent) -> Decision {
        match &intent.command {
            Some(command) => self.decide_command(&intent.tool, command),
            None => Decision { read_only: intent.tier == Tier::Read, ..self.decide_tool(intent) },
        }
    }

    fn decide_tool(&self, intent: &Intent) -> Decision {
        let tool = intent.tool.as_str();
        let mode = self.mode();
        let access = if intent.tier == Tier::Read { Access::Read } else { Access::Write };
        let files: Vec<_> = intent.paths.iter().map(|path| (path.clone(), access)).collect();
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
        if let Some((reason, rules)) = self.concerns(tool, &files) {
            return Decision::new(Verdict::Ask(rules), reason);
        }
        let covers = |rule: &&Rule| match &files[..] {
            [] => rule.matches(tool, &intent.subject),
            files => files.iter().all(|(path, access)| self.is_about(rule, tool, path, *access)),
        };
        if let Some(rule) = self.allow.iter().find(covers) {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        match intent.tier {
            Tier::Read => match &intent.caution {
                Some(caution) => Decision::new(
                    Verdict::Ask(vec![rule::for_site(tool, &intent.subject)]),
                    caution,
                ),
                None => Decision::new(Verdict::Allow, "it only reads"),
            },
            Tier::Write if files.is_empty() => {
                Decision::new(Verdict::Ask(vec![tool.into()]), "it makes changes")
            }
            Tier::Write if mode == Mode::Auto => {
                Decision::new(Verdict::Allow, "auto mode allows changes in the project")
            }
            Tier::Write => {
                let rules = files.iter().map(|(path, _)| self.path_rule(path, Access::Write));
                Decision::new(Verdict::Ask(rules.collect()), "it changes a file")
            }
            Tier::Exec => {
                Decision::new(Verdict::Ask(vec![tool.into()]), "this tool can do anything")
            }
        }
    }

    fn mode(&self) -> Mode {
        self.config.settings.mode
    }

    fn is_about(&self, rule: &Rule, tool: &str, path: &Path, access: Access) -> bool {
        let matches = |tool| rule.matches_path(tool, path, &self.config.folders);
        matches(tool) || (rule.has_argument() && matches(access.tool()))
    }

    fn denial(&self, tool: &str, files: &[(PathBuf, Access)]) -> Option<&Rule> {
        let denies = |rule: &&Rule| {
            files.iter().any(|(path, access)| self.is_about(rule, tool, path, *access))
        };
        self.deny.iter().find(denies)
    }

    /// The first reason to ask about `files`, and the rules that would settle all of them.
    fn concerns(&self, tool: &str, files: &[(PathBuf, Access)]) -> Option<(String, Vec<String>)> {
        let folders = &self.config.folders;
        let mut reason = None;
        let mut rules = Vec::new();
        for (path, access) in files {
            let Some(concern) = self.places.concern(path, *access) else { continue };
            // `read*` was not written with ~/.ssh in mind, so a rule must aim at such a place.
            let settles = |rule: &Rule| {
                self.is_about(rule, tool, path, *access)
                    && rule.aim(folders).and_then(|aim| self.places.concern(&aim, *access))
                        == Some(concern)
            };
            if !self.allow.iter().any(settles) {
                reason.get_or_insert_with(|| concern.explain(*access, &folders.show(path)));
                rules.push(self.path_rule(path, *access));
            }
        }
        rules.dedup();
        reason.map(|reason| (reason, rules))
    }

    fn path_rule(&self, path: &Path, access: Access) -> String {
        let folders = &self.config.folders;
        let name = match path.strip_prefix(&folders.project) {
            Ok(inside) if !inside.as_os_str().is_empty() && !inside.starts_with("~") => inside,
            _ => path,
        };
        rule::exact(access.tool(), &name.to_string_lossy())
    }

    /// Whether a search must skip the file at `path`.
    pub fn hides(&self, path: &Path) -> bool {
        let denies = |rule: &Rule| {
            rule.has_argument() && rule.matches_path("read", path, &self.config.folders)
        };
        (self.mode() != Mode::Full && self.places.is_secret(path)) || self.deny.iter().any(denies)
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
        let is_confined = self.mode() == Mode::Auto && self.sandbox_gap().is_none();
        is_confined.then(|| self.places.project_sandbox())
    }

    /// A sandbox in which nothing can be changed, if this system has one.
    pub fn read_only_sandbox(&self) -> Option<Sandbox> {
        self.circumstances.sandbox.then(|| self.places.read_only_sandbox(&[], false))
    }

    /// What a sandboxed command must not change in the project.
    pub fn guarded(&self) -> Vec<PathBuf> {
        self.places.guarded()
    }

    /// Warnings about rules that can match nothing among `tools`.
    pub fn check_rules(config: &Config, tools: &[&str]) -> Vec<String> {
        let check = |text: &String| match Rule::parse(text) {
            Err(error) => Some(format!("The rule `{text}` is ignored: {error}.")),
            // Servers connect later, so their tools are not known yet.
            Ok(_) if text.starts_with("mcp_") => None,
            Ok(rule) => (!tools.iter().any(|tool| rule.names(tool))).then(|| {
                let name = text.split('(').next().unwrap_or_default();
                let hint = did_you_mean(name, tools.iter().copied());
                format!("The rule `{text}` names no tool.{hint}")
            }),
        };
        let rules = &config.settings.tools;
        rules.allow.iter().chain(&rules.deny).filter_map(check).collect()
    }
}
