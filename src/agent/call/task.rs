//! Runs a tool's own code in a task of its own, so that a panic in it is only an error.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinError;

use crate::agent::Agent;
use crate::gate::Refusal;
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{Event, Outcome, ToolCall};
use crate::tool::{Context, Output, Prepared};

/// A cancelled call has this long to end by itself and say what it had done.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(300);

/// The result of a call that did not get to run.
pub struct NotRun {
    outcome: Outcome,
    text: String,
}

impl NotRun {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into() }
    }
}

impl From<Cancelled> for NotRun {
    fn from(_: Cancelled) -> Self {
        Self::new(Outcome::Cancelled, "Not run: the user stopped the task.")
    }
}

impl From<Refusal> for NotRun {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.outcome(), refusal.as_result())
    }
}

impl From<anyhow::Error> for NotRun {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast::<Refusal>() {
            Ok(refusal) => refusal.into(),
            Err(error) => Self::new(Outcome::Failed, format!("Error: {error:#}")),
        }
    }
}

impl From<JoinError> for NotRun {
    fn from(error: JoinError) -> Self {
        Self::new(Outcome::Failed, format!("Error: the tool crashed ({error}). Try another way."))
    }
}

impl From<NotRun> for Output {
    fn from(not_run: NotRun) -> Self {
        Self::with_outcome(not_run.outcome, not_run.text)
    }
}

/// Has the tool check the call and say what it would do.
pub async fn prepare(
    agent: &Agent,
    call: &ToolCall,
    context: &Context,
) -> Result<Prepared, NotRun> {
    if let Some(problem) = &call.malformed {
        let text = format!("Error: the arguments are not a JSON object ({problem}). Call again.");
        return Err(NotRun::new(Outcome::Failed, text));
    }
    let tool = agent.preamble().tools.find(&call.name)?;
    let cancel = &context.cancel;
    let call = call.clone();
    let context = context.clone();
    let preparing = tokio::task::spawn_blocking(move || tool.prepare(&call, &context));
    let prepared = preparing.or_cancel(cancel).await??;
    Ok(prepared?)
}

/// Starts the call. It runs whether or not the returned future is polled.
pub fn spawn(prepared: Prepared, context: Context) -> BoxFuture<'static, Output> {
    let Prepared { intent, action, must_finish } = prepared;
    let call_id = context.call_id.clone();
    context.frontend.emit(Event::ToolStart { call_id, intent: Box::new(intent) });
    let task = tokio::spawn(async move {
        let began = Instant::now();
        let cancel = context.cancel.clone();
        let overdue = cancel.cancelled().then(|()| tokio::time::sleep(CANCEL_TIMEOUT));
        let mut output = tokio::select! {
            output = action(context) => output.unwrap_or_else(|error| NotRun::from(error).into()),
            () = overdue, if !must_finish => Output::with_outcome(Outcome::Cancelled, "interrupted, effects unknown"),
        };
        output.detail.duration_ms = began.elapsed().as_millis() as u64;
        output
    });
    task.map(|ended| ended.unwrap_or_else(|error| NotRun::from(error).into())).boxed()
}
