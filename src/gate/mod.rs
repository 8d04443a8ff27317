//! Decides whether a call may run, and asks the user when the policy says to.

mod confinement;
mod connections;
mod input;
mod listing;
mod question;
mod rules;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub use self::confinement::Confinement;
use self::connections::Openings;
pub use self::input::JobInput;
use self::question::Question;
use crate::channel::Frontend;
use crate::config::{Config, Controls, Mode};
use crate::host::sandbox::{self, Enclosure, Sandbox};
use crate::host::unix::Stat;
use crate::host::{self, lock};
use crate::policy::grants::{self, Granted};
use crate::policy::{Circumstances, Decision, Policy, Verdict};
use crate::protocol::{Intent, Refusal};
use crate::secrets::Secrets;

/// The only place that acts on a [`Verdict`]. Clones share their state, so an agent and its
/// subagents obey the same mode and the same grants, and ask the same user.
#[derive(Clone)]
pub struct Gate {
    controls: Controls,
    frontend: Frontend,
    secrets: Secrets,
    enclosure: Enclosure,
    openings: Arc<Openings>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The rules from the user's answers of "always" in this conversation.
    grants: Vec<Granted>,
    /// Folders outside the project that the model is meant to read.
    readable: Vec<PathBuf>,
    cached: Option<CachedPolicy>,
}

/// A policy, and those of its inputs that can change without the gate being told.
struct CachedPolicy {
    policy: Arc<Policy>,
    config: Arc<Config>,
    saved_rules: Option<Stat>,
}

/// Permission for one call.
#[derive(Debug)]
pub struct Grant {
    /// Why the call may run.
    pub reason: String,
    /// What must confine the call.
    pub sandbox: Option<Sandbox>,
    /// Whether the call is known to change nothing.
    pub read_only: bool,
    /// Whether the user was asked, so that time has passed since the call was prepared.
    pub was_asked: bool,
}

impl Gate {
    pub fn new(controls: Controls, frontend: Frontend, secrets: Secrets) -> Self {
        let folders = &controls.config().folders;
        let enclosure = Enclosure::new(folders.home.clone(), folders.project_data().join("caches"));
        Self {
            controls,
            frontend,
            secrets,
            enclosure,
            openings: Arc::default(),
            state: Arc::default(),
        }
    }

    /// What the agent's sandboxed commands share.
    pub fn enclosure(&self) -> &Enclosure {
        &self.enclosure
    }

    /// The policy in force. Building one resolves many paths, so it is kept until an input changes.
    pub fn policy(&self) -> Arc<Policy> {
        let config = self.controls.config();
        let saved_rules = grants::path(&config.folders).metadata().ok().map(|m| Stat::from(&m));
        let mut state = lock(&self.state);
        if let Some(cached) = &state.cached
            && Arc::ptr_eq(&cached.config, &config)
            && cached.saved_rules == saved_rules
        {
            return cached.policy.clone();
        }
        // A broken file is reported at the start, and not at every call.
        let saved = grants::saved(&config.folders).unwrap_or_default();
        let circumstances = Circumstances {
            sandbox: sandbox::name().is_some(),
            grants: [state.grants.clone(), saved].concat(),
            readable: state.readable.clone(),
            enclosure: self.enclosure.clone(),
        };
        let policy = Arc::new(Policy::new(config.clone(), circumstances));
        state.cached = Some(CachedPolicy { policy: policy.clone(), config, saved_rules });
        policy
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        state.cached = None;
    }

    /// Call this as a turn begins. A yes to a host ends, and the next decision looks at the disk
    /// again, where key files and links may have moved.
    pub fn refresh(&self) {
        self.openings.end_turn();
        self.enclosure.expect_changes();
        self.change(|_| ());
    }

    pub fn forget_grants(&self) {
        self.change(|state| state.grants.clear());
        self.secrets.conceal();
    }

    pub fn set_readable(&self, folders: Vec<PathBuf>) {
        self.change(|state| state.readable = folders);
    }

    async fn decide(&self, intent: &Intent) -> Decision {
        let gate = self.clone();
        let judged = intent.clone();
        let mut decision = host::blocking(move || gate.policy().decide(&judged)).await;
        if !decision.listings.is_empty() {
            decision = self.decide_with_listings(intent, decision).await;
        }
        let tool = &intent.tool;
        tracing::debug!(tool, verdict = ?decision.verdict, decision.reason, "judged a call");
        decision
    }

    /// How this mode confines a command that needs no approval because the user named it.
    pub fn sandbox_for_check(&self) -> Option<Sandbox> {
        self.policy().sandbox_for_check()
    }

    /// A sandbox in which nothing can be changed, if this system has one.
    pub fn read_only_sandbox(&self) -> Option<Sandbox> {
        self.policy().read_only_sandbox()
    }

    /// Whether `read` could show the model this file without a question.
    pub fn may_read_unasked(&self, path: &Path) -> bool {
        let intent = Intent::to_read(self.controls.config().folders.show(path), path);
        self.policy().decide(&intent).verdict == Verdict::Allow
    }

    /// Refuses what the policy denies outright. It asks nobody, and grants nothing.
    pub fn refuse_if_denied(&self, intent: &Intent) -> Result<(), Refusal> {
        let Decision { verdict, reason, .. } = self.policy().decide(intent);
        if verdict == Verdict::Deny { Err(Refusal::Denied(reason)) } else { Ok(()) }
    }

    /// Whether the call is known to change nothing.
    pub async fn only_reads(&self, intent: &Intent) -> bool {
        self.decide(intent).await.read_only
    }

    pub fn would_ask(&self, intent: &Intent) -> bool {
        matches!(self.policy().decide(intent).verdict, Verdict::Ask(_))
    }

    /// `doubt` is a reason to ask even about a call that the policy allows.
    pub async fn authorize(
        &self,
        call_id: &str,
        intent: &Intent,
        doubt: Option<&str>,
    ) -> Result<Grant, Refusal> {
        let grant = self.obtain_grant(call_id, intent, doubt).await?;
        self.reveal_secrets(intent, grant.was_asked);
        Ok(grant)
    }

    /// A file that the user has agreed to show is shown as it is.
    fn reveal_secrets(&self, intent: &Intent, was_asked: bool) {
        for path in self.policy().files_approved_in(intent, was_asked) {
            self.secrets.reveal(&path);
        }
    }

    async fn obtain_grant(
        &self,
        call_id: &str,
        intent: &Intent,
        doubt: Option<&str>,
    ) -> Result<Grant, Refusal> {
        let decision = self.decide(intent).await;
        let mut question = Question::about(call_id, intent, &decision);
        match (&decision.verdict, doubt) {
            (Verdict::Deny, _) => return Err(Refusal::Denied(decision.reason)),
            (Verdict::Allow, None) => {
                let Decision { reason, sandbox, read_only, .. } = decision;
                return Ok(Grant { reason, sandbox, read_only, was_asked: false });
            }
            (Verdict::Allow, Some(doubt)) => question.reason = doubt.into(),
            (Verdict::Ask(_), _) => question.offers_auto = self.offers_auto(intent).await,
        }
        let offers_auto = question.offers_auto;
        self.ask(question, || self.flag_that_allows(intent, &decision)).await?;
        // The user may have switched to a stricter mode while the question was open.
        let now = self.decide(intent).await;
        if now.verdict == Verdict::Deny {
            return Err(Refusal::Denied(now.reason));
        }
        // A secret may have appeared meanwhile, so the newer sandbox is the better one.
        let sandbox = match decision.sandbox {
            Some(shown) => Some(now.sandbox.unwrap_or(shown)),
            // The answer may have been to go on in `auto`.
            None if offers_auto => now.sandbox,
            None => None,
        };
        let place = if decision.leaves_sandbox { " outside the sandbox" } else { "" };
        let reason = format!("you approved it{place}");
        Ok(Grant { reason, sandbox, read_only: decision.read_only, was_asked: true })
    }

    /// Why the file at `path` must not be loaded as instructions, if it must not.
    pub fn objection_to_loading(&self, path: &Path) -> Option<String> {
        self.policy().objection_to_loading(path)
    }

    /// Judges reading a file that a prompt names. If the user typed the name, that is approval
    /// enough for any file but a secret. The error is the reason, for the user.
    pub async fn authorize_attachment(&self, intent: &Intent, typed: bool) -> Result<(), String> {
        let decision = self.decide(intent).await;
        let is_secret =
            || intent.given.iter().any(|path| self.objection_to_loading(path).is_some());
        let is_allowed = match &decision.verdict {
            Verdict::Allow => true,
            Verdict::Ask(_) if typed && !is_secret() => true,
            Verdict::Ask(_) => {
                let question = Question::about("attachment", intent, &decision);
                self.ask(question, || self.flag_that_allows(intent, &decision)).await.is_ok()
            }
            Verdict::Deny => false,
        };
        if !is_allowed {
            return Err(decision.reason);
        }
        self.reveal_secrets(intent, decision.verdict != Verdict::Allow);
        Ok(())
    }

    /// The narrowest flags with which the call would run unasked.
    fn flag_that_allows(&self, intent: &Intent, decision: &Decision) -> String {
        let mut ways = Vec::new();
        if let Verdict::Ask(rules) = &decision.verdict {
            let flags =
                rules.iter().map(|rule| format!("--allow '{}'", rule.replace('\'', r"'\''")));
            ways.push(flags.collect::<Vec<_>>().join(" "));
        }
        if self.mode() != Mode::Auto && self.in_auto(intent).verdict == Verdict::Allow {
            ways.push("--mode auto".into());
        }
        ways.join(" or ")
    }

    fn in_auto(&self, intent: &Intent) -> Decision {
        self.policy().in_mode(Mode::Auto).decide(intent)
    }

    /// A command that asks here runs unconfined, so `auto` is both quieter and safer for it.
    async fn offers_auto(&self, intent: &Intent) -> bool {
        if self.mode() != Mode::Ask || intent.command.is_none() || !self.frontend.is_attended() {
            return false;
        }
        let (gate, intent) = (self.clone(), intent.clone());
        host::blocking(move || {
            let Decision { verdict, sandbox, .. } = gate.in_auto(&intent);
            verdict == Verdict::Allow && sandbox.is_some() && gate.enclosure.has_network()
        })
        .await
    }

    fn mode(&self) -> Mode {
        self.controls.config().settings.mode
    }

    pub fn set_mode(&self, mode: Mode) {
        self.controls.update(|config| config.settings.mode = mode);
        self.warn_of_mode();
    }

    /// Tells the user if the mode cannot do what its name promises.
    pub fn warn_of_mode(&self) {
        if self.mode() != Mode::Auto {
            return;
        }
        if let Some(gap) = self.policy().sandbox_gap() {
            self.frontend.warn(format!("Commands will still ask: {gap}."));
        } else if !self.enclosure.has_network() {
            let loss = "Commands in the sandbox have no network, not even localhost.";
            self.frontend.warn_once([format!("{loss} {}", sandbox::remedy())]);
        }
    }

    /// What confines commands in this mode, for the status line.
    pub fn sandbox_label(&self) -> Option<String> {
        match self.mode() {
            Mode::Auto if self.policy().sandbox_gap().is_some() => Some("no sandbox".into()),
            Mode::Auto => sandbox::name().map(String::from),
            _ => None,
        }
    }
}
