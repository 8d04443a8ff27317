//! `task`: a second agent with a conversation of its own. It shares its parent's gate, so the same
//! mode and rules bind it and its approvals go to the same user. It only reads, unless its
//! definition gives it more.

mod equipment;

use std::fs::File;
use std::io::Write;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::equipment::Equipment;
use super::Agent;
use super::run::run;
use super::spec::{AgentSpec, Role};
use super::toolbox::{Sources, Toolbox};
use crate::context::{Definition, Discovery};
use crate::frontend::{Events, Frontend, Report};
use crate::host::{self, OrCancel, OrLog};
use crate::protocol::{
    Entry, Event, Format, Intent, Level, Message, Outcome, Source, Termination, Tier, ToolSpec,
    UserMessage, WorkItem, WorkKind,
};
use crate::text::{human, truncate};
use crate::tool::mcp::search;
use crate::tool::{Arguments, Context, Output, Prepared, Registry, Selection, Tool, arguments};

const READER_PROMPT: &str = include_str!("reader.txt");
const WRITER_PROMPT: &str = include_str!("writer.txt");
const MAX_AT_ONCE: usize = 4;
const MAX_NAMED: usize = 50;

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

    fn parent(&self) -> Result<Arc<Agent>> {
        self.parent.get().and_then(Weak::upgrade).context("the agent has ended")
    }
}

#[derive(Deserialize)]
struct Call {
    prompt: String,
    agent: Option<String>,
}

impl Tool for Task {
    fn spec(&self) -> ToolSpec {
        let mut parameters = json!({
            "type": "object",
            "properties": {"prompt": {"type": "string", "description": "All it needs to know"}},
            "required": ["prompt"],
        });
        let mut description = "Have a read-only subagent research something and report back, to \
                               keep your context small. Several can run at once."
            .to_owned();
        if self.parent().is_ok_and(|parent| !parent.instructions.library().subagents.is_empty()) {
            parameters["properties"]["agent"] = json!({"type": "string"});
            description += " `agent` names a specialised one, which may be able to write.";
        }
        ToolSpec::new("task", description, parameters)
    }

    /// Each of the subagent's own calls passes the gate, so starting one needs no approval.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn runs_alone(&self, arguments: &Arguments) -> bool {
        let mut arguments = arguments.clone();
        arguments::conform(&mut arguments, &self.spec().parameters);
        let name = arguments.get("agent").and_then(|name| name.as_str());
        self.parent().is_ok_and(|parent| {
            let definition = definition_called(&parent, name).ok().flatten();
            Equipment::of(definition.as_ref(), &available_tools(&parent)).may_write
        })
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let Call { prompt, agent } = arguments::parse(arguments)?;
        ensure!(!prompt.trim().is_empty(), "`prompt` is empty. Say what to find out.");
        let parent = self.parent()?;
        let definition = definition_called(&parent, agent.as_deref())?;
        let slots = self.slots.clone();
        let label = definition.as_ref().map(|definition| format!("{}: ", definition.name));
        let title = label.unwrap_or_default() + &truncate::one_line(&prompt, 200);
        let prepared = Prepared::new(Intent::about(&title), async move |context| {
            let Ok(_slot) = slots.acquire().or_cancel(&context.cancel).await else {
                return Ok(Output::cancelled());
            };
            let subagent = subagent_of(&parent, definition.as_ref(), &context.call_id)?;
            Ok(delegate(&parent, subagent, title, prompt, &context).await)
        });
        // A command that was stopped has changed files too, and undo must hear of them.
        Ok(Prepared { must_finish: true, ..prepared })
    }
}

/// Returns `None` for the plain subagent, which some models ask for by another agent's name for it.
fn definition_called(parent: &Agent, name: Option<&str>) -> Result<Option<Definition>> {
    let library = parent.instructions.library();
    let name = name.unwrap_or_default().trim();
    let found = library.subagents.iter().find(|known| known.name.eq_ignore_ascii_case(name));
    let known = library.subagents.iter().map(|known| known.name.clone());
    ensure!(
        found.is_some() || ["", "general-purpose"].contains(&name),
        "there is no subagent `{name}`. Leave `agent` out, or name one of: [{}].",
        human::some_of(known, MAX_NAMED)
    );
    Ok(found.cloned())
}

fn available_tools(parent: &Agent) -> Registry {
    search::undo_fit(&parent.preamble().tools)
}

fn subagent_of(
    parent: &Agent,
    definition: Option<&Definition>,
    call_id: &str,
) -> Result<(Agent, Events)> {
    let config = parent.config();
    let (frontend, events) = Frontend::new(parent.frontend.attendance());
    let Equipment { tools, may_write, may_run, .. } =
        Equipment::of(definition, &available_tools(parent));
    let may_write = may_write && !parent.is_read_only();
    let frame = if may_write { WRITER_PROMPT } else { READER_PROMPT };
    let mut prompt = frame.replace("{{cwd}}", &config.folders.cwd.to_string_lossy());
    prompt.extend(definition.map(|definition| format!("\n{}", definition.prompt)));
    let allowance = parent.subagent_allowance.clone();
    let mut agent = Agent::new(AgentSpec {
        role: Role::Subagent { call_id: call_id.into(), allowance, may_run },
        controls: parent.controls.clone(),
        gate: parent.gate.clone(),
        workspace: parent.workspace.clone(),
        conversation: parent.conversation.for_subagent(frontend.clone()),
        toolbox: Toolbox::new(tools, Selection::All, Sources::default(), frontend.clone()),
        model: equipment::model_for(definition, parent.model(), &config)?,
        discovery: Discovery::Bare(prompt),
        frontend,
    });
    agent.instructions.inherit(&parent.instructions);
    agent.set_read_only(!may_write);
    Ok((agent, events))
}

async fn delegate(
    parent: &Agent,
    (agent, mut events): (Agent, Events),
    title: String,
    prompt: String,
    context: &Context,
) -> Output {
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

    let mut running = pin!(run(&agent, UserMessage::new(Source::Prompt, prompt), &context.cancel));
    let report = loop {
        tokio::select! {
            report = &mut running => break report,
            Some(event) = events.recv() => relay(event, parent, &context.call_id, transcript.as_mut()),
        }
    };
    while let Some(event) = events.try_recv() {
        relay(event, parent, &context.call_id, transcript.as_mut());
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

/// Shows the subagent's progress as output of the `task` call, writes its transcript, and logs its
/// changes to files as part of its parent's turn.
fn relay(event: Event, parent: &Agent, call_id: &str, transcript: Option<&mut File>) {
    match event {
        Event::ToolStart { intent, .. } => {
            let text = format!("[{}] {}\n", intent.tool, intent.subject);
            parent.frontend.emit(Event::ToolOutput { call_id: call_id.into(), text });
        }
        Event::Notice { level: Level::Warning, text } => parent.frontend.warn(text),
        Event::Entry { record } if matches!(record.entry, Entry::Changes { .. }) => {
            parent.conversation.append(record.entry.clone());
        }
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
            let is_blocked = termination == Termination::Blocked;
            let outcome = if is_blocked { Outcome::Blocked } else { Outcome::Failed };
            Output::with_outcome(outcome, text.trim_start())
        }
    };
    output.detail.format = Format::Markdown;
    output.detail.usage = usage;
    output
}
