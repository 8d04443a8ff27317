//! `task`: a second agent with a conversation of its own, and only the tools that read. It shares
//! its parent's gate, so the same mode and rules bind it and its approvals go to the same user.

use std::fs::File;
use std::io::Write;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::Agent;
use super::run::run;
use super::spec::{AgentSpec, Role};
use super::toolbox::{Sources, Toolbox};
use crate::context::Discovery;
use crate::frontend::{Events, Frontend, Report};
use crate::host::{self, OrCancel, OrLog};
use crate::protocol::{
    Event, Format, Intent, Level, Message, Outcome, Source, Termination, Tier, ToolSpec,
    UserMessage, WorkItem, WorkKind,
};
use crate::text::truncate;
use crate::tool::{Arguments, Context, Output, Prepared, Selection, Tool, arguments};

const PROMPT: &str = include_str!("subagent.txt");
/// These tools only read, but they belong to the main conversation.
const WITHHELD: [&str; 4] = ["task", "ask", "todo", "wait"];
const MAX_AT_ONCE: usize = 4;

/// The tool that starts subagents.
pub struct Task {
    /// The link is weak because the parent owns this tool.
    parent: OnceLock<Weak<Agent>>,
    slots: Arc<Semaphore>,
}

impl Default for Task {
    fn default() -> Self {
        Self { parent: OnceLock::new(), slots: Arc::new(Semaphore::new(MAX_AT_ONCE)) }
    }
}

impl Task {
    pub fn set_parent(&self, parent: &Arc<Agent>) {
        self.parent.get_or_init(|| Arc::downgrade(parent));
    }
}

#[derive(Deserialize)]
struct Call {
    prompt: String,
}

impl Tool for Task {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"prompt": {"type": "string", "description": "All it needs to know"}},
            "required": ["prompt"],
        });
        let description = "Have a read-only subagent research something and report back, to keep \
                           your context small. Several can run at once.";
        ToolSpec::new("task", description, parameters)
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let Call { prompt } = arguments::parse(arguments)?;
        ensure!(!prompt.trim().is_empty(), "`prompt` is empty. Say what to find out.");
        let parent = self.parent.get().and_then(Weak::upgrade).context("the agent has ended")?;
        let slots = self.slots.clone();
        let title = truncate::one_line(&prompt, 200);
        Ok(Prepared::new(Intent::about(&title), async move |context| {
            Ok(match slots.acquire().or_cancel(&context.cancel).await {
                Ok(_slot) => delegate(&parent, title, prompt, &context).await,
                Err(_) => Output::cancelled(),
            })
        }))
    }
}

fn subagent_of(parent: &Agent, call_id: &str) -> (Agent, Events) {
    let (frontend, events) = Frontend::new(parent.frontend.attendance());
    let tools = parent.preamble().tools.filter(|registered| {
        registered.tool.tier() == Tier::Read && !WITHHELD.contains(&registered.spec.name.as_str())
    });
    let prompt = PROMPT.replace("{{cwd}}", &parent.config().folders.cwd.to_string_lossy());
    let allowance = parent.subagent_allowance.clone();
    let agent = Agent::new(AgentSpec {
        role: Role::Subagent { call_id: call_id.into(), allowance },
        controls: parent.controls.clone(),
        gate: parent.gate.clone(),
        workspace: parent.workspace.clone(),
        conversation: parent.conversation.for_subagent(frontend.clone()),
        toolbox: Toolbox::new(tools, Selection::All, Sources::default(), frontend.clone()),
        model: parent.model(),
        discovery: Discovery::Bare(prompt),
        frontend,
    });
    (agent, events)
}

async fn delegate(parent: &Agent, title: String, prompt: String, context: &Context) -> Output {
    let id = host::random_id();
    let (path, mut transcript) = context.spill.create(&format!("task-{id}")).ok().unzip();
    let mut item = WorkItem {
        kind: WorkKind::Task,
        id,
        title,
        ended: None,
        transcript: path,
        urls: Vec::new(),
    };
    parent.conversation.note_task(&item);
    parent.publish_status();

    let (agent, mut events) = subagent_of(parent, &context.call_id);
    let mut running = pin!(run(&agent, UserMessage::new(Source::Prompt, prompt), &context.cancel));
    let report = loop {
        tokio::select! {
            report = &mut running => break report,
            Some(event) = events.recv() => relay(event, context, transcript.as_mut()),
        }
    };
    while let Some(event) = events.try_recv() {
        relay(event, context, transcript.as_mut());
    }

    let mut output = output_of(report);
    item.ended = Some(match output.outcome {
        Outcome::Ok => "done".into(),
        outcome => outcome.to_string(),
    });
    parent.conversation.note_task(&item);
    output.detail.task = Some(item);
    output
}

/// Shows the subagent's progress as output of the `task` call, and writes its transcript.
fn relay(event: Event, parent: &Context, transcript: Option<&mut File>) {
    match event {
        Event::ToolStart { intent, .. } => {
            let text = format!("[{}] {}\n", intent.tool, intent.subject);
            parent.frontend.emit(Event::ToolOutput { call_id: parent.call_id.clone(), text });
        }
        Event::Notice { level: Level::Warning, text } => parent.frontend.warn(text),
        Event::Entry { record } => {
            let text = record.message().map(transcript_text).unwrap_or_default();
            if let Some(file) = transcript.filter(|_| !text.is_empty()) {
                writeln!(file, "{text}\n").or_log("write a subagent's transcript");
            }
        }
        _ => {}
    }
}

fn transcript_text(message: &Message) -> String {
    match message {
        Message::User(user) => format!("> {}", user.text),
        Message::Assistant(reply) => reply.text.clone(),
        Message::Tool(result) => {
            format!("[{}] {}\n{}", result.tool, result.detail.subject, result.text)
        }
    }
}

fn output_of(Report { termination, text: answer, error, usage, .. }: Report) -> Output {
    let mut output = match termination {
        Termination::Stop => Output::text(answer),
        Termination::Aborted => Output::cancelled(),
        _ => {
            let why = error.unwrap_or_default();
            let text = format!("{answer}\n[the subagent did not finish, so go on yourself: {why}]");
            Output::with_outcome(Outcome::Failed, text.trim_start())
        }
    };
    output.detail.format = Format::Markdown;
    output.detail.usage = usage;
    output
}
