//! Holding each call to the policy, and dealing with what the sandbox stopped or could not stop.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::Engine;
use super::dispatch::NotRun;
use super::run::Run;
use crate::config::Mode;
use crate::host::{file, sandbox};
use crate::policy::{Decision, Policy, Verdict, grants};
use crate::protocol::{Intent, Level, Outcome, Tier, ToolCall};
use crate::text::truncate;
use crate::tool::{Context, Output, Prepared, Stopped};

const STOPPED: &str = "[The sandbox may have stopped this: it has no network, and allows writing \
                       only in the project and temp folders.";
const STOPPED_READING: &str = "[The read-only sandbox may have stopped this.";

impl Engine {
    pub fn policy(&self) -> Policy {
        self.shared.policy(&self.config)
    }

    pub(super) async fn permit(
        &mut self,
        call: &ToolCall,
        mut prepared: Prepared,
        context: &Context,
        failed_hook: Option<&String>,
    ) -> Result<(Prepared, Decision), NotRun> {
        loop {
            let mut decision = self.policy().decide(&prepared.intent);
            if let Some(failure) = failed_hook.filter(|_| decision.verdict == Verdict::Allow) {
                (decision.verdict, decision.reason) =
                    (Verdict::Ask(Vec::new()), format!("the {failure}"));
            }
            let rules = match &decision.verdict {
                Verdict::Allow => return Ok((prepared, decision)),
                Verdict::Ask(rules) => rules,
                Verdict::Deny => {
                    let text = format!("Refused: {}. Do not retry it.", decision.reason);
                    return Err(NotRun(Outcome::Refused, text));
                }
            };
            let written = || match prepared.intent.tier {
                Tier::Write => prepared.intent.paths.clone(),
                _ => Vec::new(),
            };
            let shown = Stamps::of(written());
            let asking = context.approve(prepared.intent.clone(), &decision.reason, rules);
            let refusal = |Stopped(outcome, why)| NotRun(outcome, format!("Not run: {why}"));
            self.attend(asking).await?.map_err(refusal)?;
            // If a file changed while the user was deciding, they have not seen what would run.
            let is_unchanged = shown.0 == Stamps::of(written()).0;
            let approved = std::mem::replace(&mut prepared, self.prepare(call, context).await?);
            if is_unchanged && approved.intent == prepared.intent {
                return Ok((prepared, Decision { reason: "you approved it".into(), ..decision }));
            }
            self.frontend.notify(Level::Info, "The file changed meanwhile. This is the new call.");
        }
    }

    /// If the sandbox seems to have stopped a command, tells the model so. Returns whether the
    /// user wants it run again outside.
    pub(super) async fn offer_rerun(
        &mut self,
        intent: &Intent,
        output: &mut Output,
        context: &Context,
    ) -> bool {
        let (Some(sandbox), Some(command)) = (&context.sandbox, &intent.command) else {
            return false;
        };
        let Some(code) = output.detail.exit_code else { return false };
        // 126 is the shell's own refusal of a file that is not executable.
        if code == 126 || (code == 0 && sandbox.is_read_only()) {
            return false;
        }
        let Some(complaint) = sandbox.complaint(&output.text) else { return false };
        let complaint = truncate::one_line(complaint, 200);
        let stopped = if sandbox.is_read_only() { STOPPED_READING } else { STOPPED };
        let settings = &self.config.settings;
        let next = if settings.mode == Mode::Plan || settings.bash.readonly_mode {
            "Only reading is allowed.".into()
        } else if code == 0 {
            "If so, run the failing step alone, and the user is asked to allow it.".into()
        } else {
            let rules = self.policy().rules_to_leave_sandbox(&intent.tool, command);
            let reason = format!(
                "the sandbox seems to have stopped it ({complaint}), so it would run again outside"
            );
            match self.attend(context.approve(intent.clone(), &reason, &rules)).await {
                Ok(Ok(())) => return true,
                Ok(Err(Stopped(outcome, why))) => {
                    output.outcome = outcome;
                    format!("It was not run again: {why}")
                }
                Err(_) => "The user stopped the task.".into(),
            }
        };
        output.text = format!("{}\n{stopped} {next}]", output.text);
        false
    }

    /// Call before anything runs. Once a sandboxed command may be writing, and until something
    /// runs that the user let out, a change to the guarded files is nobody's wish.
    pub(super) fn watch_guarded(&self, decision: &Decision, run: &mut Run) {
        match &decision.sandbox {
            _ if decision.read_only => {}
            Some(_) => run.guarded = Some(Stamps::of(self.policy().guarded())),
            None => run.guarded = None,
        }
    }

    pub(super) fn check_guarded(&self, output: &mut Output, run: &mut Run) {
        let Some(before) = &mut run.guarded else { return };
        let now = Stamps::of(before.0.iter().map(|(path, _)| path.clone()).collect());
        for (path, _) in now.0.iter().filter(|stamp| !before.0.contains(stamp)) {
            let name = self.config.folders.show(path);
            let warning = format!(
                "{name} changed during a sandboxed command. Look at it before you run git or \
                 trust this project again."
            );
            self.frontend.notify(Level::Warning, warning);
            output.text += &format!("\n[{name} is protected. The user was told that it changed.]");
        }
        *before = now;
    }

    /// What confines commands in this mode, for the status line.
    pub(super) fn sandbox_label(&self) -> Option<String> {
        match self.config.settings.mode {
            Mode::Auto if self.policy().sandbox_gap().is_some() => Some("no sandbox".into()),
            Mode::Auto => sandbox::name().map(String::from),
            _ => None,
        }
    }

    /// What the user should know on entering this mode.
    pub fn warn_of_mode(&self) {
        if self.config.settings.mode == Mode::Auto
            && let Some(gap) = self.policy().sandbox_gap()
        {
            self.frontend.notify(Level::Warning, format!("Commands will still ask: {gap}."));
        }
    }

    pub fn warn_of_rules(&self) {
        let broken = grants::saved(&self.config.folders).err().map(|error| format!("{error:#}"));
        for warning in
            Policy::check_rules(&self.config, &self.tools.names()).into_iter().chain(broken)
        {
            self.frontend.notify(Level::Warning, warning);
        }
    }
}

/// Paths, each with a digest of what is there.
pub(super) struct Stamps(Vec<(PathBuf, blake3::Hash)>);

impl Stamps {
    const MOST_FILES: usize = 2000;

    fn of(paths: Vec<PathBuf>) -> Self {
        let digest = |path: &PathBuf| {
            let mut hasher = blake3::Hasher::new();
            let walk = ignore::WalkBuilder::new(path).standard_filters(false).build();
            for entry in walk.flatten().take(Self::MOST_FILES) {
                let Ok(m) = entry.metadata() else { continue };
                // Unlike the time of modification, a command cannot set this one.
                let stamp = (file::real_path(entry.path()), m.ino(), m.ctime(), m.ctime_nsec());
                hasher.update(format!("{stamp:?}").as_bytes());
            }
            hasher.finalize()
        };
        Self(paths.into_iter().map(|path| (path.clone(), digest(&path))).collect())
    }
}
