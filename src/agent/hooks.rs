//! The points at which the user's hooks run, and what their answer means at each.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::services::Services;
use super::step::{Step, StepContext};
use crate::config::HookEvent;
use crate::hook::{self, HookOutcome};
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{Attachment, Intent, Note, ToolCall, UserMessage};
use crate::secrets::hidden_variables;
use crate::text::truncate;
use crate::tool::Output;

/// Runs the user's hooks during one step.
pub struct Hooks<'a> {
    services: &'a Services,
    step: Arc<Step>,
    session_id: String,
    /// A subagent's calls are the user's business, but its conversation is not.
    only_for_calls: bool,
    cancel: &'a CancellationToken,
}

impl<'a> Hooks<'a> {
    pub fn new(work: &StepContext<'a>) -> Self {
        Self {
            services: work.services,
            step: work.step.clone(),
            session_id: work.conversation.session().id().into(),
            only_for_calls: !work.conversation.is_the_users(),
            cancel: work.cancel,
        }
    }

    /// Whether any hook will run at `event`, which is about `tool` if about any.
    pub fn exist(&self, event: HookEvent, tool: Option<&str>) -> bool {
        !hook::matching(&self.step.config.settings.hooks, event, tool).is_empty()
    }

    /// `details` is called only if there is a hook to give them to.
    pub async fn run(
        &self,
        event: HookEvent,
        tool: Option<&str>,
        details: impl FnOnce() -> Value,
    ) -> Result<HookOutcome, Cancelled> {
        let Step { config, model, .. } = &*self.step;
        let frontend = &self.services.frontend;
        let mut hooks = hook::matching(&config.settings.hooks, event, tool);
        if hooks.is_empty() || (self.only_for_calls && tool.is_none()) {
            return Ok(HookOutcome::default());
        }
        if tool.is_none() {
            frontend.working(format!("Running {event} hooks"));
        }
        let cwd = &config.folders.cwd;
        let mut input = details();
        input["event"] = json!(event);
        input["session_id"] = self.session_id.as_str().into();
        input["cwd"] = cwd.to_string_lossy().into();
        let hidden = hidden_variables(model, config);
        let is_stale =
            hooks.iter().any(|hook| config.is_project_hook(hook)) && !config.is_trusted();
        let stale: Vec<_> =
            hooks.extract_if(.., |hook| is_stale && config.is_project_hook(hook)).collect();
        let mut outcome = hook::run(&hooks, &input, cwd, &hidden).or_cancel(self.cancel).await?;
        outcome.failures.extend(stale.iter().map(|hook| {
            format!("{hook} did not run: the project has changed since you trusted it; use /reload")
        }));
        tracing::debug!(%event, tool, blocks = outcome.block.is_some(), "ran hooks");
        for failure in &outcome.failures {
            frontend.warn(format!("The {failure}."));
        }
        Ok(outcome)
    }

    /// Attaches what the hooks of `event` print to `message`. Returns the reason if one blocks it.
    pub async fn on_prompt(
        &self,
        event: HookEvent,
        message: &mut UserMessage,
        resumed: bool,
    ) -> Result<Option<String>, Cancelled> {
        let details = || json!({"prompt": message.text, "resumed": resumed});
        let outcome = self.run(event, None, details).await?;
        for text in outcome.context {
            message.attachments.push(Attachment { name: format!("{event} hook"), text });
        }
        Ok(outcome.block.map(|reason| format!("A {event} hook blocked the prompt: {reason}")))
    }

    pub async fn before_tool(
        &self,
        call: &ToolCall,
        intent: &Intent,
    ) -> Result<HookOutcome, Cancelled> {
        self.run(HookEvent::BeforeTool, Some(&intent.tool), || call_details(call, intent)).await
    }

    /// Adds what the hooks print to `output`, each within `budget` bytes. `earlier` is what the
    /// `before_tool` hooks printed.
    pub async fn after_tool(
        &self,
        call: &ToolCall,
        intent: &Intent,
        earlier: Vec<String>,
        budget: usize,
        output: &mut Output,
    ) {
        let details = || {
            let mut details = call_details(call, intent);
            details["result"] = output.full_text().into();
            details["outcome"] = json!(output.outcome);
            details
        };
        let outcome = self.run(HookEvent::AfterTool, Some(&intent.tool), details).await;
        let HookOutcome { context, block, .. } = outcome.unwrap_or_default();
        // Cutting could split a key, which could then not be masked.
        let fit = |text| truncate::middle(&self.services.secrets.mask(text), budget).into_owned();
        for text in earlier.into_iter().chain(context) {
            output.notes.push(Note::HookOutput { text: fit(text) });
        }
        if let Some(reason) = block {
            output.notes.push(Note::HookObjection { reason: fit(reason) });
        }
    }

    /// Returns what the hooks want a summary to keep, or `None` if one of them blocks it.
    pub async fn before_compact(&self, automatic: bool) -> Result<Option<String>, Cancelled> {
        let details = || json!({"automatic": automatic});
        let outcome = self.run(HookEvent::BeforeCompact, None, details).await?;
        let Some(reason) = outcome.block else { return Ok(Some(outcome.context.join("\n"))) };
        self.services.frontend.warn(format!("A hook blocked the summary: {reason}"));
        Ok(None)
    }
}

fn call_details(call: &ToolCall, intent: &Intent) -> Value {
    let paths: Vec<_> = intent.paths.iter().map(|path| path.to_string_lossy()).collect();
    let command = intent.command.as_ref().map(|command| &command.script);
    json!({"tool": intent.tool, "arguments": call.arguments, "paths": paths, "command": command})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::Rig;

    #[tokio::test]
    async fn a_prompt_hook_adds_to_the_prompt_or_blocks_it() {
        let command = "grep -q allowed && echo extra || { echo no >&2; exit 2; }";
        let mut rig = Rig::new(json!({"hooks": [{"event": "prompt", "command": command}]}), &[]);
        let hooks = Hooks::new(&rig.context());
        let mut message = UserMessage { text: "allowed".into(), ..UserMessage::default() };
        assert_eq!(hooks.on_prompt(HookEvent::Prompt, &mut message, false).await.unwrap(), None);
        assert_eq!(message.attachments[0].text, "extra");
        let blocked = hooks.on_prompt(HookEvent::Prompt, &mut UserMessage::default(), false).await;
        assert_eq!(blocked.unwrap().unwrap(), "A prompt hook blocked the prompt: no");
    }
}
