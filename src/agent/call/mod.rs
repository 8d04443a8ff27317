//! The one path that every call takes: prepare, hook, authorize, checkpoint, run, record, hook,
//! append. Whatever happens on the way, each call gets exactly one result, in the order requested.

mod losses;
mod repeats;
pub mod syntax;
mod task;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};

use self::repeats::Repeats;
use self::syntax::SyntaxChecker;
use self::task::{NotRun, prepare, spawn};
use super::activity::Activity;
use super::guarded;
use super::hooks::Hooks;
use super::step::StepContext;
use crate::config::{HookEvent, Mode};
use crate::context::project::is_code;
use crate::gate::Grant;
use crate::host::process::{NOT_EXECUTABLE, NOT_FOUND};
use crate::host::{OrCancel, file};
use crate::protocol::{
    Coverage, Entry, FileChange, Intent, Level, Message, Note, Outcome, Refusal, ShellCommand,
    StopReason, Tier, ToolCall, ToolKind, ToolResult,
};
use crate::shell;
use crate::tool::{Access, Context, Output, Prepared, Registry, budget};
use crate::workspace::{Change, Changes, Fingerprints, Reach, checkpoint};

/// Stands for git's state among the paths that a call sets out to change.
const GIT: &str = ".git";

/// Runs the calls of one attempt, and remembers what they came to.
#[derive(Default)]
pub struct Calls {
    /// The user knows a subagent's calls only by the id of the `task` call that it works for.
    parent_call: Option<String>,
    repeats: Repeats,
    changes: Vec<FileChange>,
    /// The weakest undo coverage among the calls so far.
    coverage: Coverage,
    /// Why a call of the latest step went unapproved, if one did.
    blocked: Option<String>,
    /// The paths that calls have named since they were last asked for.
    touched: Vec<PathBuf>,
    is_untested: bool,
    latest_command: Option<RanCommand>,
    /// The latest command that did more than read, if it failed.
    failed_command: Option<RanCommand>,
    /// The changes that were refused with nobody there to ask.
    refused_changes: Vec<RefusedChange>,
}

/// A command that ran to its end.
#[derive(Clone)]
pub struct RanCommand {
    pub command: ShellCommand,
    pub output: Output,
    /// The id of the first record after those of its changes.
    pub until: u64,
}

struct RefusedChange {
    paths: Vec<PathBuf>,
    /// The number of changes that had been made by then.
    changes_before: usize,
    is_denied: bool,
    description: String,
}

/// A call whose output is on its way.
struct Started<'a> {
    call: ToolCall,
    subject: String,
    /// The files that it plainly sets out to change.
    writes: Vec<PathBuf>,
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
    hook_output: Vec<String>,
    change: Option<Change<'a>>,
}

impl Calls {
    pub fn new(parent_call: Option<String>) -> Self {
        Self { parent_call, ..Self::default() }
    }

    /// Runs the calls of one reply. Reads that follow each other run side by side, and anything
    /// else runs alone.
    pub async fn run(
        &mut self,
        work: &mut StepContext<'_>,
        calls: Vec<ToolCall>,
        stop: StopReason,
        access: Access,
    ) {
        self.blocked = None;
        let tools = work.step.preamble.tools.clone();
        let count = calls.len();
        let mut number = 0;
        for batch in calls.chunk_by(|a, b| tools.only_reads(a) && tools.only_reads(b)) {
            let mut started = Vec::new();
            for call in batch {
                number += 1;
                let id = self.parent_call.as_ref().unwrap_or(&call.id);
                let context = work.tool_context(id, count, access);
                let is_cut_off = stop == StopReason::Length && number == count;
                started.push(start(work, call.clone(), context, is_cut_off).await);
            }
            for call in started {
                self.finish(work, call).await;
            }
        }
    }

    /// Waits for the call and appends its result.
    async fn finish(&mut self, work: &mut StepContext<'_>, started: Started<'_>) {
        let Started { call, subject, writes, since, context, allowed, output } = started;
        let services = work.services;
        let mut output = work.conversation.receiving(output).await;
        if output.detail.task.is_some() {
            // A subagent's changes are logged as it makes them.
            let activity = Activity::since(work.conversation, since);
            let changes: Vec<_> = activity.changes().cloned().collect();
            output.detail.changed = services.workspace.file_names(&checkpoint::net(&changes));
            self.count_in(changes);
        }
        output.notes.extend(guarded::report_changes(services).await);
        if let Some(Allowed { intent, grant, hook_output, change }) = allowed {
            output.detail.permit = grant.reason;
            let hooks = Hooks::new(work);
            let is_watched = change.is_some();
            let mut files = Vec::new();
            let mut hooks_change = None;
            // The change is logged at once, so that a kill during a hook or a parser loses nothing.
            if let Some(change) = change {
                if grant.sandbox.is_some() {
                    losses::explain_failure(services, &change, &mut output);
                }
                files = self.record(work, change.finish().await);
                if hooks.exist(HookEvent::AfterTool, Some(&intent.tool)) {
                    // A hook that formats after an edit is part of that edit, and may touch any file.
                    let change = services.workspace.begin_change(
                        &intent.paths,
                        Reach::Anything,
                        work.cancel,
                    );
                    hooks_change = change.await.ok();
                }
            }
            hooks.after_tool(&call, &intent, hook_output, context.budget, &mut output).await;
            if let Some(change) = hooks_change {
                files.extend(self.record(work, change.finish().await));
                files = checkpoint::net(&files);
            }
            if is_watched {
                let checker = SyntaxChecker::new(services, &work.step);
                output.notes.extend(checker.check(&files, work.cancel).await);
                name_other_files(work, &files, &mut output);
                self.touched.extend(folders_of(&files));
                self.note_testing(&intent, &output);
            }
            self.touched.extend(intent.paths);
            self.touched.extend(intent.command.as_ref().map(|command| command.cwd.clone()));
            if let Some(command) = intent.command {
                let until = work.conversation.session().next_id();
                let ran = RanCommand { command, output: output.clone(), until };
                if !grant.read_only {
                    self.note_failure(&ran);
                }
                self.latest_command = output.detail.exit_code.map(|_| ran);
            }
        } else if !writes.is_empty()
            && matches!(output.outcome, Outcome::Blocked | Outcome::Refused)
            && !services.frontend.is_attended()
            && context.access == Access::Full
            && context.config.settings.mode != Mode::Plan
        {
            self.refused_changes.push(RefusedChange {
                paths: writes,
                changes_before: self.changes.len(),
                is_denied: output.outcome == Outcome::Refused,
                description: format!("[{}] {subject}", call.name),
            });
        }
        output.detail.subject = subject;
        let result = self.result_of(&work.step.preamble.tools, call, output, &context);
        work.conversation.append(Message::Tool(result));
        services.frontend.status_changed();
    }

    /// Logs what a call changed, and returns the files among it.
    fn record(&mut self, work: &mut StepContext, changes: Changes) -> Vec<FileChange> {
        let coverage = changes.coverage;
        // That a command ran matters to undo even if nothing was seen, but once a run is enough.
        if changes.files.is_empty() && coverage > self.coverage {
            work.conversation.append(Entry::Changes { changes: Vec::new(), coverage });
        }
        self.coverage = self.coverage.max(coverage);
        if !changes.git.is_empty() {
            self.refused_changes.retain(|refused| refused.paths != [Path::new(GIT)]);
        }
        let files = work.conversation.append_changes(changes);
        self.changes.extend_from_slice(&files);
        files
    }

    /// Call this for each call that was not known to only read. Looking at code is no test of it.
    fn note_testing(&mut self, intent: &Intent, output: &Output) {
        let detail = &output.detail;
        let is_of_job = |note: &Note| {
            matches!(note, Note::BecameJob { .. } | Note::JobStarted { .. } | Note::JobEnded { .. })
        };
        if detail.exit_code.is_some() || output.notes.iter().any(is_of_job) {
            // A lone command that changed code was an edit. A list of them may include a test.
            let is_lone = intent.command.as_ref().is_none_or(|it| it.parsed.acting_parts() <= 1);
            self.is_untested = is_lone && detail.changed.iter().any(|path| is_code(path));
        } else if detail.diffs().iter().any(|diff| is_code(&diff.path)) {
            self.is_untested = true;
        }
    }

    fn note_failure(&mut self, ran: &RanCommand) {
        let has_failed_stage = |note: &Note| matches!(note, Note::PipelineFailed { .. });
        self.failed_command = match ran.output.detail.exit_code {
            // A program that did not start, or has not ended, says nothing about the code.
            None | Some(NOT_EXECUTABLE | NOT_FOUND) => return,
            Some(0) if !ran.output.notes.iter().any(has_failed_stage) => None,
            Some(_) => Some(ran.clone()),
        };
    }

    /// Fits the output into its budget, and tells a model that repeats itself to stop.
    fn result_of(
        &mut self,
        tools: &Registry,
        call: ToolCall,
        mut output: Output,
        context: &Context,
    ) -> ToolResult {
        budget::fit(&mut output, context.budget, context);
        let found = tools.find(&call.name);
        let polls = found.as_ref().is_ok_and(|found| found.tool.polls());
        let duration = Duration::from_millis(output.detail.duration_ms);
        if !polls && self.repeats.note(&call, &output.full_text(), duration) {
            tracing::debug!(call.name, "the model repeats itself");
            output.notes.push(Note::Repeated);
        }
        let Output { text, notes, images, outcome, detail, .. } = output;
        let tool = found.map_or(call.name, |found| found.spec.name.clone());
        if outcome == Outcome::Blocked {
            let subject = &detail.subject;
            self.blocked =
                Some(format!("[{tool}] {subject} needs approval, but this run is not interactive"));
        }
        let mut result = ToolResult {
            call_id: call.id,
            kind: call.kind,
            tool,
            images,
            outcome,
            detail,
            ..ToolResult::default()
        };
        result.set_text(&text, notes);
        result
    }

    pub fn is_stuck(&self, is_guided: bool) -> bool {
        // A small model often varies its loop, so that no one cycle repeats enough to be stopped.
        self.repeats.is_stuck() || (is_guided && self.repeats.ignores_warnings())
    }

    /// New words from the user give the model a reason to try the same call again.
    pub fn forget_repeats(&mut self) {
        self.repeats = Repeats::default();
    }

    /// Why the work cannot count as done, if the last step or a change was not allowed.
    pub fn take_blocked(&mut self) -> Option<String> {
        let stands = |refused: &&RefusedChange| {
            let mut later = self.changes.iter().skip(refused.changes_before);
            // The user has ruled a denied change out, so other work may be all that they want.
            if refused.is_denied {
                self.changes.is_empty()
            } else {
                !later.any(|change| refused.paths.contains(&change.path))
            }
        };
        let unmade = self.refused_changes.iter().find(stands).map(|refused| {
            let why = if refused.is_denied { "was refused" } else { "needs approval" };
            format!("{} {why}, so the change was not made", refused.description)
        });
        self.blocked.take().or(unmade)
    }

    pub fn latest_command(&self) -> Option<&RanCommand> {
        self.latest_command.as_ref()
    }

    pub fn failed_command(&self) -> Option<&RanCommand> {
        self.failed_command.as_ref()
    }

    pub fn take_touched(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.touched)
    }

    /// Whether code was edited, and no command that does more than read has run since.
    pub fn is_untested(&self) -> bool {
        self.is_untested
    }

    /// What the calls did to files, in order.
    pub fn changes(&self) -> &[FileChange] {
        &self.changes
    }

    /// Counts changes that no call made, and that are logged already, as part of the run.
    pub fn count_in(&mut self, changes: Vec<FileChange>) {
        self.changes.extend(changes);
    }
}

/// The folders in which `changes` lie, as far as their instructions are looked for.
fn folders_of(changes: &[FileChange]) -> impl Iterator<Item = PathBuf> {
    const MAX_FOLDERS: usize = 200;
    let folders: BTreeSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
    folders.into_iter().take(MAX_FOLDERS).map(PathBuf::from)
}

fn written_by(intent: &Intent) -> Vec<PathBuf> {
    match &intent.command {
        Some(command) => {
            let files = command.parsed.files().into_iter();
            let written = files.filter(|it| it.access == shell::Access::Write);
            let mut paths: Vec<_> =
                written.map(|it| it.real).filter(|path| !path.starts_with("/dev")).collect();
            let parts = &command.parsed.parts;
            if parts.iter().any(|part| part.git().is_some() && !shell::read_only::covers(part, &[]))
            {
                paths.push(GIT.into());
            }
            paths
        }
        None if intent.tier == Tier::Write => intent.paths.clone(),
        None => Vec::new(),
    }
}

async fn start<'a>(
    work: &StepContext<'a>,
    call: ToolCall,
    mut context: Context,
    is_cut_off: bool,
) -> Started<'a> {
    let mut subject = call.subject();
    let mut writes = Vec::new();
    // A denied path is refused before the call is prepared.
    if matches!(call.kind, ToolKind::Edit | ToolKind::Write) {
        writes.push(context.config.folders.resolve(&subject));
    }
    let since = work.conversation.session().next_id();
    let allowing = async {
        if is_cut_off {
            return Err(Output::of_note(Outcome::Failed, Note::CutOff).into());
        }
        let prepared = prepare(&work.step.preamble.tools, &call, &context).await?;
        subject.clone_from(&prepared.intent.subject);
        writes = written_by(&prepared.intent);
        allow(work, &call, prepared, &context).await
    };
    let (allowed, output) = match allowing.await {
        Ok((prepared, allowed)) => {
            context.sandbox.clone_from(&allowed.grant.sandbox);
            (Some(allowed), spawn(prepared, context.clone()))
        }
        Err(NotRun(output)) => (None, future::ready(*output).boxed()),
    };
    Started { call, subject, writes, since, context, allowed, output }
}

/// Takes a prepared call past the hooks and the gate, and makes its checkpoint.
async fn allow<'a>(
    work: &StepContext<'a>,
    call: &ToolCall,
    prepared: Prepared,
    context: &Context,
) -> Result<(Prepared, Allowed<'a>), NotRun> {
    let services = work.services;
    let must_only_read = match context.access {
        Access::Full => false,
        Access::EditsOnly => prepared.intent.command.is_some(),
        Access::ReadOnly => true,
    };
    if must_only_read && !services.gate.only_reads(&prepared.intent).await {
        return Err(Refusal::NotReadOnly.into());
    }
    let hooks = Hooks::new(work);
    let said = hooks.before_tool(call, &prepared.intent).await?;
    if let Some(reason) = said.block {
        return Err(Refusal::Hook(reason).into());
    }
    // A guard that crashed has not said yes.
    let doubt = said.failures.first().map(|failure| format!("the {failure}"));
    if let Some(doubt) = &doubt
        && !services.frontend.is_attended()
    {
        return Err(Refusal::Unattended(doubt.clone()).into());
    }
    let (prepared, mut grant) = authorize(work, call, prepared, context, doubt.as_deref()).await?;
    let intent = prepared.intent.clone();
    let mut change = None;
    if !grant.read_only {
        change = Some(losses::begin_change(services, &intent, &mut grant, context).await?);
        guarded::before_command(services, grant.sandbox.as_ref()).await;
    }
    Ok((prepared, Allowed { intent, grant, hook_output: said.context, change }))
}

/// If a file changes while the user is deciding, they have not seen what would run. The call is
/// then prepared and put to them again.
async fn authorize(
    work: &StepContext<'_>,
    call: &ToolCall,
    mut prepared: Prepared,
    context: &Context,
    doubt: Option<&str>,
) -> Result<(Prepared, Grant), NotRun> {
    loop {
        let shown = prepared.intent.clone();
        let written = if shown.tier == Tier::Write { shown.paths.clone() } else { Vec::new() };
        let mut files = Fingerprints::of(written).await;
        let authorizing = context.gate.authorize(&context.call_id, &shown, doubt);
        let grant = authorizing.or_cancel(work.cancel).await??;
        if !grant.was_asked {
            return Ok((prepared, grant));
        }
        let is_unchanged = files.take_changes().await.is_empty();
        prepared = prepare(&work.step.preamble.tools, call, context).await?;
        if is_unchanged && prepared.intent == shown {
            return Ok((prepared, grant));
        }
        context.frontend.notify(Level::Info, "The file changed meanwhile. This is the new call.");
    }
}

/// Names the changed `files` that the call's own diff does not show.
fn name_other_files(work: &StepContext, files: &[FileChange], output: &mut Output) {
    let folders = &work.step.config.folders;
    let diffs = output.detail.diffs().into_iter();
    let edited: Vec<_> = diffs.map(|diff| file::real_path(&folders.resolve(&diff.path))).collect();
    let others = files.iter().filter(|change| !edited.contains(&change.path));
    output.detail.changed = work.services.workspace.file_names(others);
}
