//! The one path that every call takes: prepare, hook, authorize, checkpoint, run, hook, record,
//! append. Whatever happens on the way, each call gets exactly one result, in the order requested.

mod repeats;
mod task;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use tokio_util::sync::CancellationToken;

use self::repeats::Repeats;
use self::task::{NotRun, prepare, spawn};
use super::activity::Activity;
use super::hooks::Hooks;
use super::{Agent, guarded, syntax};
use crate::gate::Grant;
use crate::host::{OrCancel, file};
use crate::protocol::{
    Coverage, Entry, FileChange, Intent, Level, Message, Outcome, StopReason, Tier, ToolCall,
    ToolResult, Usage,
};
use crate::tool::{Context, Output, Prepared, budget};
use crate::workspace::{Change, Changes, Fingerprints, Reach, Totals, checkpoint};

const CUT_OFF: &str = "Not run: your output limit cut this call off. Send it again in smaller \
                       pieces, such as `write` and then `write` with \"append\": true.";
const ONLY_READS: &str = "Refused: that is not known to be read-only, as it must be in this task. \
                          Say in your answer what should be done.";

/// Runs the calls of one run, and remembers what they came to.
pub struct Calls<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    repeats: Repeats,
    changes: Vec<FileChange>,
    /// The weakest undo coverage among the calls so far.
    coverage: Coverage,
    /// Why a call of the latest step went unapproved, if one did.
    blocked: Option<String>,
}

/// A call whose output is on its way.
struct Started<'a> {
    call: ToolCall,
    subject: String,
    /// The id of the first record that was logged while it ran.
    since: u64,
    context: Context,
    /// This is `None` for a call that was not allowed to run.
    allowed: Option<Allowed<'a>>,
    output: BoxFuture<'static, Output>,
}

/// What is kept about a call that got past the hooks and the gate.
struct Allowed<'a> {
    intent: Intent,
    grant: Grant,
    /// What the `before_tool` hooks printed.
    hook_notes: Vec<String>,
    change: Option<Change<'a>>,
}

impl<'a> Calls<'a> {
    pub fn new(agent: &'a Agent, cancel: &'a CancellationToken) -> Self {
        Self {
            agent,
            cancel,
            repeats: Repeats::default(),
            changes: Vec::new(),
            coverage: Coverage::default(),
            blocked: None,
        }
    }

    /// Runs the calls of one reply, and returns what their subagents spent. Reads that follow each
    /// other run side by side, and anything else runs alone.
    pub async fn run(&mut self, calls: Vec<ToolCall>, stop: StopReason) -> Usage {
        self.blocked = None;
        let tools = self.agent.preamble().tools.clone();
        let count = calls.len();
        let mut usage = Usage::default();
        let mut number = 0;
        for batch in calls.chunk_by(|a, b| tools.only_reads(a) && tools.only_reads(b)) {
            let mut started = Vec::new();
            for call in batch {
                number += 1;
                let context = self.agent.tool_context(&call.id, count, self.cancel);
                let is_cut_off = stop == StopReason::Length && number == count;
                started.push(self.start(call.clone(), context, is_cut_off).await);
            }
            for call in started {
                usage += self.finish(call).await;
            }
        }
        usage
    }

    fn hooks(&self) -> Hooks<'a> {
        Hooks::new(self.agent, self.cancel)
    }

    async fn start(&self, call: ToolCall, mut context: Context, is_cut_off: bool) -> Started<'a> {
        let mut subject = call.subject();
        let since = self.agent.conversation.session().next_id();
        let allowing = async {
            if is_cut_off {
                return Err(NotRun::new(Outcome::Failed, CUT_OFF));
            }
            let prepared = prepare(self.agent, &call, &context).await?;
            subject.clone_from(&prepared.intent.subject);
            self.allow(&call, prepared, &context).await
        };
        let (allowed, output) = match allowing.await {
            Ok((prepared, allowed)) => {
                context.sandbox.clone_from(&allowed.grant.sandbox);
                (Some(allowed), spawn(prepared, context.clone()))
            }
            Err(not_run) => (None, future::ready(not_run.into()).boxed()),
        };
        Started { call, subject, since, context, allowed, output }
    }

    /// Takes a prepared call past the hooks and the gate, and makes its checkpoint.
    async fn allow(
        &self,
        call: &ToolCall,
        prepared: Prepared,
        context: &Context,
    ) -> Result<(Prepared, Allowed<'a>), NotRun> {
        let is_barred_command = prepared.intent.command.is_some() && !self.agent.role.may_run();
        let must_only_read = self.agent.is_read_only() || is_barred_command;
        if must_only_read && !self.agent.gate.only_reads(&prepared.intent).await {
            return Err(NotRun::new(Outcome::Refused, ONLY_READS));
        }
        let hooks = self.hooks().before_tool(call, &prepared.intent).await?;
        if let Some(reason) = hooks.block {
            return Err(NotRun::new(Outcome::Refused, format!("Refused by a hook: {reason}")));
        }
        // A guard that crashed has not said yes.
        let doubt = hooks.failures.first().map(|failure| format!("the {failure}"));
        if let Some(doubt) = doubt.as_ref().filter(|_| !self.agent.frontend.is_attended()) {
            let text = format!("Not run: {doubt}, and nobody is here to approve that.");
            return Err(NotRun::new(Outcome::Blocked, text));
        }
        let (prepared, grant) = self.authorize(call, prepared, context, doubt.as_deref()).await?;
        let intent = prepared.intent.clone();
        let mut change = None;
        if !grant.read_only {
            change = Some(self.begin_change(&intent).await?);
            guarded::before_call(self.agent, &grant).await;
        }
        Ok((prepared, Allowed { intent, grant, hook_notes: hooks.context, change }))
    }

    /// If a file changes while the user is deciding, they have not seen what would run. The call is
    /// then prepared and put to them again.
    async fn authorize(
        &self,
        call: &ToolCall,
        mut prepared: Prepared,
        context: &Context,
        doubt: Option<&str>,
    ) -> Result<(Prepared, Grant), NotRun> {
        loop {
            let shown = prepared.intent.clone();
            let written = if shown.tier == Tier::Write { shown.paths.clone() } else { Vec::new() };
            let mut files = Fingerprints::of(written).await;
            let authorizing = self.agent.gate.authorize(&context.call_id, &shown, doubt);
            let grant = authorizing.or_cancel(self.cancel).await??;
            if !grant.was_asked {
                return Ok((prepared, grant));
            }
            let is_unchanged = files.take_changes().await.is_empty();
            prepared = prepare(self.agent, call, context).await?;
            if is_unchanged && prepared.intent == shown {
                return Ok((prepared, grant));
            }
            let notice = "The file changed meanwhile. This is the new call.";
            self.agent.frontend.notify(Level::Info, notice);
        }
    }

    async fn begin_change(&self, intent: &Intent) -> Result<Change<'a>, NotRun> {
        // A hook that formats after an edit is part of that edit, and may touch any file.
        let names_all = intent.tier == Tier::Write
            && !intent.paths.is_empty()
            && !self.hooks().follow(&intent.tool);
        let reach = match &intent.command {
            _ if names_all => Reach::NamedFiles,
            Some(command) => Reach::Command(command),
            None => Reach::Anything,
        };
        Ok(self.agent.workspace.begin_change(&intent.paths, reach, self.cancel).await?)
    }

    /// Waits for the call and appends its result. Returns what a subagent spent on it.
    async fn finish(&mut self, started: Started<'a>) -> Usage {
        let Started { call, subject, since, context, allowed, output } = started;
        let mut output = output.await;
        if output.detail.task.is_some() {
            // A subagent's changes are logged as it makes them.
            let changes: Vec<_> = Activity::since(self.agent, since).changes().cloned().collect();
            output.detail.changed = self.agent.workspace.file_names(&checkpoint::net(&changes));
            self.count_in(changes);
        }
        for name in guarded::report_changes(self.agent).await {
            output.text += &format!("\n[{name} is protected. The user was told that it changed.]");
        }
        if let Some(Allowed { intent, grant, hook_notes, change }) = allowed {
            output.detail.permit = grant.reason;
            self.hooks().after_tool(&call, &intent, hook_notes, &mut output).await;
            if let Some(change) = change {
                let changes = change.finish().await;
                output.text += &syntax::report(self.agent, &changes.files, self.cancel).await;
                self.record(changes, &mut output);
            }
            let folder = intent.command.map(|command| command.cwd);
            self.agent.instructions.note_touched(intent.paths.into_iter().chain(folder));
        }
        output.detail.subject = subject;
        let usage = output.detail.usage;
        let result = self.result_of(call, output, &context);
        self.agent.conversation.append(Message::Tool(result));
        self.agent.publish_status();
        usage
    }

    /// Logs what a call changed, and names the files that its own diff does not show.
    fn record(&mut self, Changes { files, coverage }: Changes, output: &mut Output) {
        let folders = &self.agent.config().folders;
        let diff = output.detail.diff.as_ref();
        let edited = diff.map(|diff| file::real_path(&folders.resolve(&diff.path)));
        let others = files.iter().filter(|change| Some(&change.path) != edited.as_ref());
        output.detail.changed = self.agent.workspace.file_names(others);
        // That a command ran matters to undo even if nothing was seen, but once a run is enough.
        if !files.is_empty() || coverage > self.coverage {
            self.coverage = self.coverage.max(coverage);
            self.changes.extend_from_slice(&files);
            self.agent.conversation.append(Entry::Changes { changes: files, coverage });
        }
    }

    /// Masks keys, fits the text into its budget, and tells a model that repeats itself to stop.
    fn result_of(&mut self, call: ToolCall, mut output: Output, context: &Context) -> ToolResult {
        output.text = context.mask_keys(output.text);
        if let Some(diff) = &mut output.detail.diff {
            diff.hunks = context.mask_keys(std::mem::take(&mut diff.hunks));
        }
        budget::fit(&mut output, context.budget, context);
        let Output { mut text, images, outcome, detail, .. } = output;
        let found = self.agent.preamble().tools.find(&call.name);
        let polls = found.as_ref().is_ok_and(|found| found.tool.polls());
        if !polls && let Some(warning) = self.repeats.note(&call, &text) {
            text = format!("{text}\n{warning}");
        }
        let tool = found.map_or_else(|_| call.name.clone(), |found| found.spec.name.clone());
        if outcome == Outcome::Blocked {
            let subject = &detail.subject;
            self.blocked =
                Some(format!("[{tool}] {subject} needs approval, but this run is not interactive"));
        }
        ToolResult { call_id: call.id, tool, text, images, outcome, detail }
    }

    pub fn is_stuck(&self) -> bool {
        // A small model often varies its loop, so that no one cycle repeats enough to be stopped.
        self.repeats.is_stuck() || (self.agent.is_guided() && self.repeats.ignores_warnings())
    }

    /// New words from the user give the model a reason to try the same call again.
    pub fn forget_repeats(&mut self) {
        self.repeats = Repeats::default();
    }

    pub fn take_blocked(&mut self) -> Option<String> {
        self.blocked.take()
    }

    /// The files that differ from how they were at the start of the run.
    pub fn changed_files(&self) -> Vec<String> {
        self.agent.workspace.file_names(&checkpoint::net(&self.changes))
    }

    pub async fn totals(&self) -> Totals {
        if self.changes.is_empty() {
            return Totals::default();
        }
        self.agent.workspace.totals(&self.changes).await
    }

    /// Counts changes that no call made, and that are logged already, as part of the run.
    pub fn count_in(&mut self, changes: Vec<FileChange>) {
        self.changes.extend(changes);
    }
}
