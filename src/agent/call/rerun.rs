//! Offers to run a command again outside the sandbox that stopped it.

use super::task::{prepare, spawn};
use crate::agent::Agent;
use crate::config::Mode;
use crate::host::OrCancel;
use crate::protocol::{Intent, ToolCall};
use crate::text::truncate;
use crate::tool::{Context, Output};

const STOPPED: &str = "[The sandbox may have stopped this: it has no network, and allows writing \
                       only in the project and temp folders.";
const STOPPED_READING: &str = "[The read-only sandbox may have stopped this.";
/// The shell exits with this when a file is not executable, which is no doing of the sandbox.
const NOT_EXECUTABLE: i32 = 126;

/// If the sandbox seems to have stopped a command, tells the model so. Returns whether the user
/// wants it run again outside.
pub async fn offer(intent: &Intent, output: &mut Output, context: &Context) -> bool {
    let Some(sandbox) = &context.sandbox else { return false };
    let Some(code) = output.detail.exit_code else { return false };
    if code == NOT_EXECUTABLE || (code == 0 && sandbox.is_read_only()) {
        return false;
    }
    let Some(complaint) = sandbox.complaint(&output.text) else { return false };
    let complaint = truncate::one_line(complaint, 200);
    let stopped = if sandbox.is_read_only() { STOPPED_READING } else { STOPPED };
    let settings = &context.config.settings;
    let next = if settings.mode == Mode::Plan || settings.bash.readonly_mode {
        "Only reading is allowed.".into()
    } else if code == 0 {
        "If so, run the failing step alone, and the user is asked to allow it.".into()
    } else {
        let reason = format!(
            "the sandbox seems to have stopped it ({complaint}), so it would run again outside"
        );
        let asking = context.gate.authorize_unconfined(&context.call_id, intent, &reason);
        match asking.or_cancel(&context.cancel).await {
            Ok(Ok(())) => return true,
            Ok(Err(refusal)) => {
                output.outcome = refusal.outcome();
                format!("It was not run again: {refusal}")
            }
            Err(_) => "The user stopped the task.".into(),
        }
    };
    output.text = format!("{}\n{stopped} {next}]", output.text);
    false
}

pub async fn unconfined(agent: &Agent, call: &ToolCall, context: &Context) -> Output {
    let context = Context { sandbox: None, ..context.clone() };
    let mut output = match prepare(agent, call, &context).await {
        Ok(prepared) => spawn(prepared, context).await,
        Err(not_run) => return not_run.into(),
    };
    output.detail.permit = "you approved it outside the sandbox".into();
    output.text += "\n[The sandbox stopped a first try. The user let this one run outside.]";
    output
}
