//! Runs a tool's own code in a task of its own, so that a panic in it is only an error.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinError;

use crate::host::{Cancelled, OrCancel};
use crate::protocol::{Event, Note, Outcome, Refusal, ToolCall};
use crate::tool::{Context, Output, Prepared, Registry};

/// A cancelled call has this long to end by itself and say what it had done.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(300);

/// The result of a call that did not get to run.
pub struct NotRun(pub Box<Output>);

impl From<Output> for NotRun {
    fn from(output: Output) -> Self {
        Self(Box::new(output))
    }
}

impl From<Cancelled> for NotRun {
    fn from(_: Cancelled) -> Self {
        Output::of_note(Outcome::Cancelled, Note::NotStarted).into()
    }
}

impl From<Refusal> for NotRun {
    fn from(refusal: Refusal) -> Self {
        Output::refused(refusal).into()
    }
}

impl From<anyhow::Error> for NotRun {
    fn from(error: anyhow::Error) -> Self {
        Output::of_error(error).into()
    }
}

fn crashed(error: JoinError) -> Output {
    Output::of_error(anyhow!("the tool crashed ({error}). Try another way."))
}

/// Has the tool check the call and say what it would do.
pub async fn prepare(
    tools: &Registry,
    call: &ToolCall,
    context: &Context,
) -> Result<Prepared, NotRun> {
    if let Some(problem) = &call.malformed {
        return Err(anyhow!("the arguments are not a JSON object ({problem}). Call again.").into());
    }
    let tools = tools.clone();
    let cancel = &context.cancel;
    let call = call.clone();
    let context = context.clone();
    let preparing = tokio::task::spawn_blocking(move || tools.prepare(&call, &context));
    let prepared = preparing.or_cancel(cancel).await?.map_err(crashed)?;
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
            output = action(context) => output.unwrap_or_else(Output::of_error),
            () = overdue, if !must_finish => Output::of_note(Outcome::Cancelled, Note::Interrupted),
        };
        output.detail.duration_ms = began.elapsed().as_millis() as u64;
        output
    });
    task.map(|ended| ended.unwrap_or_else(crashed)).boxed()
}
