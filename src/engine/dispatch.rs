//! The one path that every call takes: prepare, hook, permit, run, hook, budget, append.
//!
//! Whatever happens on the way, each call gets exactly one result, in the order of the request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, future};

use super::Engine;
use super::inbox::Cancelled;
use super::run::Run;
use super::watch::Before;
use crate::protocol::{Event, Intent, Message, Outcome, StopReason};
use crate::protocol::{ToolCall, ToolResult, tool_name};
use crate::tool::{Context, Output, Prepared, budget};

/// How long a cancelled call has to end by itself and say what it had done.
const WIND_DOWN: Duration = Duration::from_millis(300);

const CUT_OFF: &str = "Not run: your output limit cut this call off. Send it again in smaller \
                       pieces, such as `write` and then `write` with append.";

/// The result of a call that did not get to run.
pub(super) struct NotRun(pub Outcome, pub String);

impl From<Cancelled> for NotRun {
    fn from(_: Cancelled) -> Self {
        Self(Outcome::Cancelled, "Not run: the user stopped the task.".into())
    }
}

impl From<anyhow::Error> for NotRun {
    fn from(error: anyhow::Error) -> Self {
        Self(Outcome::Failed, format!("Error: {error:#}"))
    }
}

impl From<NotRun> for Output {
    fn from(NotRun(outcome, text): NotRun) -> Self {
        Self::with_outcome(outcome, text)
    }
}

struct Started {
    call: ToolCall,
    subject: String,
    context: Context,
    /// What it does and why it may, if it was let through.
    admitted: Option<(Intent, String)>,
    /// What `before_tool` hooks had to say.
    notes: Vec<String>,
    before: Option<Before>,
    output: BoxFuture<'static, Output>,
}

impl Engine {
    /// Reads that follow each other run side by side. Anything else runs alone.
    pub(super) async fn dispatch(&mut self, calls: Vec<ToolCall>, stop: StopReason, run: &mut Run) {
        let count = calls.len();
        let mut started = VecDeque::new();
        for (call, number) in calls.into_iter().zip(1..) {
            let alone = !self.offered_tools().only_reads(&call);
            if alone {
                self.collect(&mut started, run).await;
            }
            let context = self.tool_context(&call.id, count);
            let cut_off = stop == StopReason::Length && number == count;
            started.push_back(self.start_call(call, context, cut_off, run).await);
            if alone {
                self.collect(&mut started, run).await;
            }
        }
        self.collect(&mut started, run).await;
    }

    async fn start_call(
        &mut self,
        call: ToolCall,
        mut context: Context,
        cut_off: bool,
        run: &mut Run,
    ) -> Started {
        let (mut subject, mut notes, mut before) = (call.subject(), Vec::new(), None);
        let admitted = async {
            if cut_off {
                return Err(NotRun(Outcome::Failed, CUT_OFF.into()));
            }
            let prepared = self.prepare(&call, &context).await?;
            subject.clone_from(&prepared.intent.subject);
            let hooks = self.before_tool(&call, &prepared.intent).await?;
            notes = hooks.context;
            let (prepared, decision) =
                self.permit(&call, prepared, &context, hooks.failures.first()).await?;
            if !decision.read_only {
                before = Some(self.before_change(&prepared.intent).await?);
            }
            Ok((prepared, decision))
        };
        let (admitted, output) = match admitted.await {
            Ok((prepared, decision)) => {
                self.watch_guarded(&decision, run);
                context.sandbox = decision.sandbox;
                (
                    Some((prepared.intent.clone(), decision.reason)),
                    launch(prepared, context.clone()),
                )
            }
            Err(not_run) => (None, future::ready(not_run.into()).boxed()),
        };
        Started { call, subject, context, admitted, notes, before, output }
    }

    pub(super) async fn prepare(
        &mut self,
        call: &ToolCall,
        context: &Context,
    ) -> Result<Prepared, NotRun> {
        if let Some(problem) = &call.malformed {
            let text =
                format!("Error: the arguments are not a JSON object ({problem}). Call again.");
            return Err(NotRun(Outcome::Failed, text));
        }
        let tool = self.offered_tools().find(&call.name)?;
        let (call, context) = (call.clone(), context.clone());
        let preparing = tokio::task::spawn_blocking(move || tool.prepare(&call, &context));
        Ok(self.attend(preparing).await?.map_err(crashed)??)
    }

    async fn rerun_unconfined(&mut self, call: &ToolCall, context: &Context) -> Output {
        let context = Context { sandbox: None, ..context.clone() };
        let mut output = match self.prepare(call, &context).await {
            Ok(prepared) => self.attend_to_end(launch(prepared, context)).await,
            Err(not_run) => return not_run.into(),
        };
        output.detail.permit = "you approved it outside the sandbox".into();
        output.text += "\n[The sandbox stopped a first try. The user let this one run outside.]";
        output
    }

    async fn collect(&mut self, started: &mut VecDeque<Started>, run: &mut Run) {
        while let Some(Started { call, subject, context, admitted, notes, mut before, output }) =
            started.pop_front()
        {
            let mut output = self.attend_to_end(output).await;
            self.check_guarded(&mut output, run);
            if let Some((intent, reason)) = admitted {
                output.detail.permit = reason;
                if self.offer_rerun(&intent, &mut output, &context).await {
                    run.guarded = None;
                    // One that was taken for read-only is not, after all.
                    if before.is_none() {
                        before = self.before_change(&intent).await.ok();
                    }
                    output = self.rerun_unconfined(&call, &context).await;
                }
                self.after_tool(&call, &intent, notes, &mut output).await;
                if let Some(before) = before {
                    self.after_change(before, &mut output, run).await;
                }
                self.custom.touched.extend(intent.paths);
                self.custom.touched.extend(intent.command.map(|command| command.cwd));
            }
            output.text = context.mask_keys(output.text);
            if let Some(diff) = &mut output.detail.diff {
                diff.hunks = context.mask_keys(std::mem::take(&mut diff.hunks));
            }
            budget::fit(&mut output, context.budget, &self.shared.spill);
            let Output { mut text, images, outcome, mut detail, .. } = output;
            let polls = self.tools.find(&call.name).is_ok_and(|found| found.tool.polls());
            if !polls && let Some(nudge) = run.repeats.note(&call, &text) {
                text = format!("{text}\n{nudge}");
            }
            detail.subject = subject;
            let tool = tool_name::canonical(&call.name).into();
            let result = ToolResult { call_id: call.id, tool, text, images, outcome, detail };
            run.count(&result);
            self.append(Message::Tool(result));
            self.publish_status();
        }
    }
}

/// Runs the call as a task of its own, so that a panic in it is only an error.
fn launch(Prepared { intent, action }: Prepared, context: Context) -> BoxFuture<'static, Output> {
    let call_id = context.call_id.clone();
    context.frontend.emit(Event::ToolStart { call_id, intent: Box::new(intent) });
    let task = tokio::spawn(async move {
        let (began, cancel) = (Instant::now(), context.cancel.clone());
        let overdue = cancel.cancelled().then(|()| tokio::time::sleep(WIND_DOWN));
        let mut output = tokio::select! {
            output = action(context) => output.unwrap_or_else(|error| NotRun::from(error).into()),
            () = overdue => Output::with_outcome(Outcome::Cancelled, "interrupted, effects unknown"),
        };
        output.detail.duration_ms = began.elapsed().as_millis() as u64;
        output
    });
    task.map(|ended| ended.unwrap_or_else(|error| crashed(error).into())).boxed()
}

fn crashed(error: tokio::task::JoinError) -> NotRun {
    NotRun(Outcome::Failed, format!("Error: the tool crashed ({error}). Try another way."))
}
