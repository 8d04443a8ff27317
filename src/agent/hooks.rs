//! The points at which the user's hooks run, and what their answer means at each.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::config::HookEvent;
use crate::hook::{self, HookOutcome};
use crate::host::{Cancelled, OrCancel, lock};
use crate::protocol::{Attachment, Entry, FileChange, Intent, ToolCall, UserMessage};
use crate::tool::{Output, hidden_variables};
use crate::workspace::{Changes, Reach};

/// Runs an agent's hooks during one piece of work.
#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
}

/// Whether the `prompt` and `session_start` hooks let a message through.
pub enum PromptCheck {
    Passed,
    Blocked { reason: String },
}

impl<'a> Hooks<'a> {
    pub fn new(agent: &'a Agent, cancel: &'a CancellationToken) -> Self {
        Self { agent, cancel }
    }

    /// `details` is called only if there is a hook to give them to.
    async fn run(
        self,
        event: HookEvent,
        tool: Option<&str>,
        details: impl FnOnce() -> Value,
    ) -> Result<HookOutcome, Cancelled> {
        let Self { agent, cancel } = self;
        let config = agent.config();
        let mut hooks = hook::matching(&config.settings.hooks, event, tool);
        // A subagent's calls are the user's business, but its conversation is not.
        if hooks.is_empty() || (!agent.role.is_main() && tool.is_none()) {
            return Ok(HookOutcome::default());
        }
        if tool.is_none() {
            agent.frontend.working(format!("Running {event} hooks"));
        }
        let cwd = &config.folders.cwd;
        let mut input = details();
        input["event"] = json!(event);
        input["session_id"] = agent.conversation.session().id().into();
        input["cwd"] = cwd.to_string_lossy().into();
        let hidden = hidden_variables(&agent.model(), &config);
        let is_stale =
            hooks.iter().any(|hook| config.is_project_hook(hook)) && !config.is_trusted();
        let stale: Vec<_> =
            hooks.extract_if(.., |hook| is_stale && config.is_project_hook(hook)).collect();
        let mut outcome = hook::run(&hooks, &input, cwd, &hidden).or_cancel(cancel).await?;
        outcome.failures.extend(stale.iter().map(|hook| {
            format!("{hook} did not run: the project has changed since you trusted it; use /reload")
        }));
        for failure in &outcome.failures {
            agent.frontend.warn(format!("The {failure}."));
        }
        Ok(outcome)
    }

    /// Attaches what the hooks print to `message`.
    pub async fn on_prompt(self, message: &mut UserMessage) -> Result<PromptCheck, Cancelled> {
        let session = self.agent.conversation.session().id().to_owned();
        let is_first = *lock(&self.agent.greeted_session) != session;
        let resumed = !self.agent.conversation.is_empty();
        for event in
            is_first.then_some(HookEvent::SessionStart).into_iter().chain([HookEvent::Prompt])
        {
            let details = || json!({"prompt": message.text, "resumed": resumed});
            let outcome = self.run(event, None, details).await?;
            if let Some(reason) = outcome.block {
                let reason = format!("A {event} hook blocked the prompt: {reason}");
                return Ok(PromptCheck::Blocked { reason });
            }
            let attachment = |text| Attachment { name: format!("{event} hook"), text };
            message.attachments.extend(outcome.context.into_iter().map(attachment));
        }
        *lock(&self.agent.greeted_session) = session;
        Ok(PromptCheck::Passed)
    }

    pub async fn before_tool(
        self,
        call: &ToolCall,
        intent: &Intent,
    ) -> Result<HookOutcome, Cancelled> {
        self.run(HookEvent::BeforeTool, Some(&intent.tool), || call_details(call, intent)).await
    }

    /// Whether any hook will run after a call of `tool`.
    pub fn follow(self, tool: &str) -> bool {
        let hooks = &self.agent.config().settings.hooks;
        !hook::matching(hooks, HookEvent::AfterTool, Some(tool)).is_empty()
    }

    /// Adds what the hooks print to `output`. `earlier` is what the `before_tool` hooks printed.
    pub async fn after_tool(
        self,
        call: &ToolCall,
        intent: &Intent,
        earlier: Vec<String>,
        output: &mut Output,
    ) {
        let details = || {
            let mut details = call_details(call, intent);
            details["result"] = output.text.as_str().into();
            details["outcome"] = json!(output.outcome);
            details
        };
        let outcome = self.run(HookEvent::AfterTool, Some(&intent.tool), details).await;
        let HookOutcome { context, block, .. } = outcome.unwrap_or_default();
        for text in earlier.into_iter().chain(context) {
            output.text += &format!("\n[hook] {text}");
        }
        if let Some(reason) = block {
            output.text += &format!("\n[The call ran, but a hook objects] {reason}");
        }
    }

    /// Returns what the hooks want a summary to keep, or `None` if one of them blocks it.
    pub async fn before_compact(self, automatic: bool) -> Result<Option<String>, Cancelled> {
        let details = || json!({"automatic": automatic});
        let outcome = self.run(HookEvent::BeforeCompact, None, details).await?;
        let Some(reason) = outcome.block else { return Ok(Some(outcome.context.join("\n"))) };
        self.agent.frontend.warn(format!("A hook blocked the summary: {reason}"));
        Ok(None)
    }

    /// Returns their answer and what they did to files. `returns` is how often these hooks have
    /// sent the model back in this run.
    pub async fn on_stop(
        self,
        answer: &str,
        changed_files: &[String],
        returns: u32,
    ) -> Result<(HookOutcome, Vec<FileChange>), Cancelled> {
        let details =
            || json!({"answer": answer, "changed_files": changed_files, "returns": returns});
        let Self { agent, cancel } = self;
        let has_hooks =
            !hook::matching(&agent.config().settings.hooks, HookEvent::Stop, None).is_empty();
        if !has_hooks || !agent.role.is_main() {
            return Ok(Default::default());
        }
        // What these hooks change, as a formatter does, is part of the turn.
        let change = agent.workspace.begin_change(&[], Reach::Anything, cancel).await?;
        let outcome = self.run(HookEvent::Stop, None, details).await;
        let Changes { files, coverage } = change.finish().await;
        if !files.is_empty() {
            agent.conversation.append(Entry::Changes { changes: files.clone(), coverage });
        }
        Ok((outcome?, files))
    }
}

fn call_details(call: &ToolCall, intent: &Intent) -> Value {
    let paths: Vec<_> = intent.paths.iter().map(|path| path.to_string_lossy()).collect();
    let command = intent.command.as_ref().map(|command| &command.script);
    json!({"tool": intent.tool, "arguments": call.arguments, "paths": paths, "command": command})
}
