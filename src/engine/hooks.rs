//! The points at which hooks run, and what their verdict means at each.

use serde_json::{Value, json};

use super::Engine;
use super::dispatch::NotRun;
use super::inbox::Cancelled;
use super::run::{Halt, Run};
use crate::config::HookEvent;
use crate::hook::{self, Verdict};
use crate::protocol::{Attachment, Event, Intent, Level, Message, Outcome, Source, Termination};
use crate::protocol::{ToolCall, UserMessage};
use crate::tool::{Output, hidden_variables};

/// How often `stop` hooks may send the model back in one run.
const MOST_RETURNS: u32 = 5;

impl Engine {
    /// `details` is only worked out if there is a hook to give it to.
    async fn run_hooks(
        &mut self,
        event: HookEvent,
        tool: Option<&str>,
        details: impl FnOnce() -> Value,
    ) -> Result<Verdict, Cancelled> {
        let hooks = hook::matching(&self.config.settings.hooks, event, tool);
        // A subagent's calls are the user's business, but its conversation is not theirs.
        if hooks.is_empty() || (self.is_subagent && tool.is_none()) {
            return Ok(Verdict::default());
        }
        if tool.is_none() {
            self.frontend.emit(Event::Working { what: format!("Running {event} hooks") });
        }
        let (cwd, mut input) = (self.config.folders.cwd.clone(), details());
        input["event"] = json!(event);
        input["session_id"] = self.session.id().into();
        input["cwd"] = cwd.to_string_lossy().into();
        let hidden = hidden_variables(&self.model, &self.config);
        let verdict = self.attend(hook::run(&hooks, &input, &cwd, &hidden)).await?;
        for failure in &verdict.failures {
            self.frontend.notify(Level::Warning, format!("The {failure}."));
        }
        Ok(verdict)
    }

    /// Adds what hooks have to say to `message`. Returns the reason if one blocks it.
    pub(super) async fn on_prompt(
        &mut self,
        message: &mut UserMessage,
    ) -> Result<Option<String>, Cancelled> {
        let greeting = (!self.custom.greeted).then_some(HookEvent::SessionStart);
        let resumed = !self.session.history().items().is_empty();
        for event in greeting.into_iter().chain([HookEvent::Prompt]) {
            let details = || json!({"prompt": message.text, "resumed": resumed});
            let verdict = self.run_hooks(event, None, details).await?;
            if let Some(reason) = verdict.block {
                return Ok(Some(format!("A {event} hook blocked the prompt: {reason}")));
            }
            let attachment = |text| Attachment { name: format!("{event} hook"), text };
            message.attachments.extend(verdict.context.into_iter().map(attachment));
        }
        self.custom.greeted = true;
        Ok(None)
    }

    /// A failure in the verdict means that the call must be approved.
    pub(super) async fn before_tool(
        &mut self,
        call: &ToolCall,
        intent: &Intent,
    ) -> Result<Verdict, NotRun> {
        let details = || call_details(call, intent);
        let verdict = self.run_hooks(HookEvent::BeforeTool, Some(&intent.tool), details).await?;
        match (&verdict.block, verdict.failures.first()) {
            (Some(reason), _) => {
                Err(NotRun(Outcome::Refused, format!("Refused by a hook: {reason}")))
            }
            (None, Some(failure)) if !self.frontend.is_attended() => {
                let text = format!("Not run: the {failure}, and nobody is here to approve that.");
                Err(NotRun(Outcome::Blocked, text))
            }
            _ => Ok(verdict),
        }
    }

    /// `earlier` is what the `before_tool` hooks printed.
    pub(super) async fn after_tool(
        &mut self,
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
        let verdict = self.run_hooks(HookEvent::AfterTool, Some(&intent.tool), details).await;
        let Verdict { context, block, .. } = verdict.unwrap_or_default();
        for text in earlier.into_iter().chain(context) {
            output.text += &format!("\n[hook] {text}");
        }
        if let Some(reason) = block {
            output.text += &format!("\n[The call ran, but a hook objects] {reason}");
        }
    }

    /// What hooks want a summary to keep. `None` if one blocks it.
    pub(super) async fn before_compact(
        &mut self,
        automatic: bool,
    ) -> Result<Option<String>, Cancelled> {
        let details = || json!({"automatic": automatic});
        let verdict = self.run_hooks(HookEvent::BeforeCompact, None, details).await?;
        let Some(reason) = verdict.block else { return Ok(Some(verdict.context.join("\n"))) };
        self.frontend.notify(Level::Warning, format!("A hook blocked the summary: {reason}"));
        Ok(None)
    }

    /// Returns whether the model has been sent back to work.
    pub(super) async fn on_stop(&mut self, answer: &str, run: &mut Run) -> Result<bool, Halt> {
        let changed = &run.summary.changed_files;
        let details =
            || json!({"answer": answer, "changed_files": changed, "returns": run.returns});
        let Verdict { mut context, block, .. } =
            self.run_hooks(HookEvent::Stop, None, details).await?;
        if let Some(reason) = &block {
            if run.returns == MOST_RETURNS {
                let error =
                    format!("A stop hook still objects after {MOST_RETURNS} tries: {reason}");
                return Err(Halt::new(Termination::Error, error));
            }
            run.returns += 1;
            context.push(format!("You are not done yet. A hook says:\n{reason}"));
        }
        if !context.is_empty() {
            self.append(Message::User(UserMessage::new(Source::Agent, context.join("\n"))));
        }
        Ok(block.is_some())
    }
}

fn call_details(call: &ToolCall, intent: &Intent) -> Value {
    let paths: Vec<_> = intent.paths.iter().map(|path| path.to_string_lossy()).collect();
    let command = intent.command.as_ref().map(|command| &command.script);
    json!({"tool": intent.tool, "arguments": call.arguments, "paths": paths, "command": command})
}
