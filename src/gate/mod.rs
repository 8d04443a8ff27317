//! Decides whether a call may run, and asks the user when the policy says to.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::config::{Config, Controls, Mode};
use crate::frontend::Frontend;
use crate::host::sandbox::{self, Sandbox};
use crate::host::unix::Stat;
use crate::host::{self, lock};
use crate::policy::{Circumstances, Decision, Policy, Verdict, grants};
use crate::protocol::{Answer, Approval, Event, Intent, Outcome};

/// The only place that acts on a [`Verdict`]. Clones share their state, so an agent and its
/// subagents obey the same mode and the same grants, and ask the same user.
#[derive(Clone)]
pub struct Gate {
    controls: Controls,
    frontend: Frontend,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The rules from the user's answers of "always" in this conversation.
    grants: Vec<String>,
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

/// Why a call may not run, in words for the model.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}.")]
    Denied(String),
    #[error("the user said no. Do not retry it.")]
    Declined,
    #[error("the user says: {0}")]
    Redirected(String),
    #[error("{0}, and nobody is here to approve that.")]
    Unattended(String),
}

impl Refusal {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Unattended(_) => Outcome::Blocked,
            _ => Outcome::Refused,
        }
    }

    /// The whole result of a call that never started.
    pub fn as_result(&self) -> String {
        match self {
            Self::Denied(reason) => format!("Refused: {reason}. Do not retry it."),
            other => format!("Not run: {other}"),
        }
    }
}

impl Gate {
    pub fn new(controls: Controls, frontend: Frontend) -> Self {
        Self { controls, frontend, state: Arc::default() }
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

    /// Has the next decision look at the disk again, where key files and links may have moved.
    pub fn refresh(&self) {
        self.change(|_| ());
    }

    pub fn forget_grants(&self) {
        self.change(|state| state.grants.clear());
    }

    pub fn set_readable(&self, folders: Vec<PathBuf>) {
        self.change(|state| state.readable = folders);
    }

    async fn decide(&self, intent: &Intent) -> Decision {
        let gate = self.clone();
        let intent = intent.clone();
        let tool = intent.tool.clone();
        let decision = host::blocking(move || gate.policy().decide(&intent)).await;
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
    pub fn may_read_unasked(&self, path: &std::path::Path) -> bool {
        let intent = Intent {
            tool: "read".into(),
            tier: crate::protocol::Tier::Read,
            paths: vec![path.into()],
            ..Intent::about(self.controls.config().folders.show(path))
        };
        self.policy().decide(&intent).verdict == Verdict::Allow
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
        let Decision { verdict, reason, sandbox, read_only } = self.decide(intent).await;
        match (verdict, doubt) {
            (Verdict::Deny, _) => return Err(Refusal::Denied(reason)),
            (Verdict::Allow, None) => {
                return Ok(Grant { reason, sandbox, read_only, was_asked: false });
            }
            (Verdict::Allow, Some(doubt)) => self.ask(call_id, intent, doubt, &[]).await?,
            (Verdict::Ask(rules), _) => self.ask(call_id, intent, &reason, &rules).await?,
        }
        // The user may have switched to a stricter mode while the question was open.
        let now = self.decide(intent).await;
        if now.verdict == Verdict::Deny {
            return Err(Refusal::Denied(now.reason));
        }
        Ok(Grant { reason: "you approved it".into(), sandbox, read_only, was_asked: true })
    }

    /// Judges reading a file that a prompt names. If the user typed the name, that is approval
    /// enough for any file but a secret. The error is the reason, for the user.
    pub async fn authorize_attachment(&self, intent: &Intent, typed: bool) -> Result<(), String> {
        let decision = self.decide(intent).await;
        let is_secret = || intent.paths.iter().any(|path| self.policy().hides(path));
        let is_allowed = match &decision.verdict {
            Verdict::Allow => true,
            Verdict::Ask(_) if typed && !is_secret() => true,
            Verdict::Ask(rules) => {
                self.ask("attachment", intent, &decision.reason, rules).await.is_ok()
            }
            Verdict::Deny => false,
        };
        if is_allowed { Ok(()) } else { Err(decision.reason) }
    }

    /// Asks whether a command that the sandbox stopped may run again outside it.
    pub async fn authorize_unconfined(
        &self,
        call_id: &str,
        intent: &Intent,
        reason: &str,
    ) -> Result<(), Refusal> {
        let rules = |command| self.policy().rules_to_leave_sandbox(&intent.tool, command);
        let rules = intent.command.as_ref().map(rules).unwrap_or_default();
        self.ask(call_id, intent, reason, &rules).await
    }

    /// Asks the user, and keeps `rules` if the answer is "always" or "save".
    async fn ask(
        &self,
        call_id: &str,
        intent: &Intent,
        reason: &str,
        rules: &[String],
    ) -> Result<(), Refusal> {
        let approval = Box::new(Approval {
            call_id: call_id.into(),
            intent: intent.clone(),
            reason: reason.into(),
            rule: Some(rules.join(", ")).filter(|rule| !rule.is_empty()),
        });
        match self.frontend.ask(|id| Event::Approval { id, approval }).await {
            Some(Answer::Yes) => {}
            Some(Answer::Always) => self.grant(rules),
            Some(Answer::Save) => self.save(rules),
            Some(Answer::Respond(text)) => return Err(Refusal::Redirected(text)),
            Some(Answer::No | Answer::Choices(_)) => return Err(Refusal::Declined),
            None => {
                let mode = self.mode_that_allows(intent);
                let hint = format!("A call needs approval, as {reason}. --mode {mode} allows it.");
                self.frontend.warn(hint);
                return Err(Refusal::Unattended(reason.into()));
            }
        }
        Ok(())
    }

    fn grant(&self, rules: &[String]) {
        self.change(|state| state.grants.extend_from_slice(rules));
    }

    fn save(&self, rules: &[String]) {
        if let Err(error) = grants::save(&self.controls.config().folders, rules) {
            self.grant(rules);
            self.frontend.warn(format!("{error:#}. It holds for this session."));
        }
    }

    fn mode_that_allows(&self, intent: &Intent) -> Mode {
        let auto_allows =
            self.policy().in_mode(Mode::Auto).decide(intent).verdict == Verdict::Allow;
        if auto_allows && self.mode() != Mode::Auto { Mode::Auto } else { Mode::Full }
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
        if self.mode() == Mode::Auto
            && let Some(gap) = self.policy().sandbox_gap()
        {
            self.frontend.warn(format!("Commands will still ask: {gap}."));
        }
    }

    /// Tells the user about rules that cannot be read, or that name none of `tools`.
    pub fn warn_of_rules(&self, tools: &[&str]) {
        let config = self.controls.config();
        let broken = grants::saved(&config.folders).err().map(|error| format!("{error:#}"));
        for warning in Policy::check_rules(&config, tools).into_iter().chain(broken) {
            self.frontend.warn(warning);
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
