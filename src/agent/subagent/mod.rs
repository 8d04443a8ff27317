//! `task`: a second agent with a conversation of its own. It shares its parent's gate, so the same
//! mode and rules bind it and its approvals go to the same user. It only reads, unless its
//! definition gives it more.

mod tool_set;

use std::fs::File;
use std::io::Write;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

pub use self::tool_set::ToolSet;
use super::Agent;
use super::conversation::{Conversation, Mail, Mailbox};
use super::instructions::Instructions;
use super::limits::{Allowance, Limits};
use super::review::Reviewers;
use super::run::RunSpec;
use super::services::Services;
use super::toolbox::{Sources, Toolbox};
use crate::channel::{Events, Frontend, Report};
use crate::context::Definition;
use crate::host::{self, OrCancel, OrLog};
use crate::mcp::search;
use crate::protocol::{
    Entry, Event, Format, Intent, Level, Message, Note, Outcome, Source, Termination, Tier,
    ToolKind, ToolSpec, UserMessage, WorkItem, WorkKind,
};
use crate::text::{human, truncate};
use crate::tool::{
    Access, Arguments, Context, Output, Prepared, Registry, Selection, Tool, arguments,
};

const READER_PROMPT: &str = include_str!("reader.txt");
const WRITER_PROMPT: &str = include_str!("writer.txt");
const MAX_AT_ONCE: usize = 4;
const MAX_NAMED: usize = 50;

/// What all of an agent's subagents share.
#[derive(Clone)]
pub struct Subagents {
    pub allowance: Allowance,
    slots: Arc<Semaphore>,
}

impl Default for Subagents {
    fn default() -> Self {
        Self { allowance: Allowance::default(), slots: Arc::new(Semaphore::new(MAX_AT_ONCE)) }
    }
}

impl Subagents {
    /// The `task` tool of a step that offers `tools`.
    pub fn tool(
        &self,
        services: &Services,
        instructions: &Instructions,
        tools: &Registry,
        mailbox: Mailbox,
    ) -> Arc<dyn Tool> {
        Arc::new(Task(Some(Arc::new(Parent {
            services: services.clone(),
            instructions: instructions.clone(),
            tools: search::undo_fit(tools),
            subagents: self.clone(),
            mailbox,
        }))))
    }
}

/// The tool that starts subagents. One that is only listed, and not offered, has no parent.
#[derive(Default)]
pub struct Task(Option<Arc<Parent>>);

/// What a subagent is built from.
struct Parent {
    services: Services,
    instructions: Instructions,
    tools: Registry,
    subagents: Subagents,
    mailbox: Mailbox,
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
        if self.0.as_ref().is_some_and(|parent| !parent.instructions.library().subagents.is_empty())
        {
            parameters["properties"]["agent"] = json!({"type": "string"});
            description += " `agent` names a specialised one, which may be able to write.";
        }
        ToolSpec::new("task", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Subagent
    }

    /// Each of the subagent's own calls passes the gate, so starting one needs no approval.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn runs_alone(&self, arguments: &Arguments) -> bool {
        let mut arguments = arguments.clone();
        arguments::conform(&mut arguments, &self.spec().parameters);
        let name = arguments.get("agent").and_then(|name| name.as_str());
        self.0.as_ref().is_some_and(|parent| {
            let definition = parent.definition_called(name).ok().flatten();
            ToolSet::of(definition.as_ref(), &parent.tools).may_write
        })
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let Call { prompt, agent } = arguments::parse(arguments)?;
        ensure!(!prompt.trim().is_empty(), "`prompt` is empty. Say what to find out.");
        let parent = self.0.clone().context("subagents are not offered here")?;
        let definition = parent.definition_called(agent.as_deref())?;
        let label = definition.as_ref().map(|definition| format!("{}: ", definition.name));
        let title = label.unwrap_or_default() + &truncate::one_line(&prompt, 200);
        let prepared = Prepared::new(Intent::about(&title), async move |context| {
            let Ok(_slot) = parent.subagents.slots.acquire().or_cancel(&context.cancel).await
            else {
                return Ok(Output::cancelled());
            };
            let subagent = parent.subagent(definition.as_ref(), prompt, &context)?;
            Ok(parent.delegate(subagent, title, &context).await)
        });
        // A command that was stopped has changed files too, and undo must hear of them.
        Ok(Prepared { must_finish: true, ..prepared })
    }
}

/// A subagent that is ready to run.
struct Subagent {
    agent: Agent,
    spec: RunSpec,
    events: Events,
}

impl Parent {
    /// Returns `None` for the plain subagent, which some models ask for by another agent's name for it.
    fn definition_called(&self, name: Option<&str>) -> Result<Option<Definition>> {
        let definitions = &self.instructions.library().subagents;
        let name = name.unwrap_or_default().trim();
        let found = definitions.iter().find(|known| known.name.eq_ignore_ascii_case(name));
        ensure!(
            found.is_some() || ["", "general-purpose"].contains(&name),
            "there is no subagent `{name}`. Leave `agent` out, or name one of: [{}].",
            human::some_of(definitions.iter().map(|known| known.name.clone()), MAX_NAMED)
        );
        Ok(found.cloned())
    }

    fn subagent(
        &self,
        definition: Option<&Definition>,
        task: String,
        context: &Context,
    ) -> Result<Subagent> {
        let (frontend, events) = Frontend::new(self.services.frontend.attendance());
        let ToolSet { tools, may_write, may_run, .. } = ToolSet::of(definition, &self.tools);
        let (access, frame) = if !may_write || context.access == Access::ReadOnly {
            (Access::ReadOnly, READER_PROMPT)
        } else if may_run {
            (Access::Full, WRITER_PROMPT)
        } else {
            (Access::EditsOnly, WRITER_PROMPT)
        };
        let mut prompt = frame.replace("{{cwd}}", &context.cwd().to_string_lossy());
        prompt.extend(definition.map(|definition| format!("\n{}", definition.prompt)));
        let services = self.services.for_subagent(frontend.clone());
        let agent = Agent::new(
            services.clone(),
            Conversation::of_subagent(&services, context.spill.clone(), context.visits.clone()),
            tool_set::model_for(definition, context.model.clone(), &context.config)?,
            Toolbox::new(tools, Selection::All, Sources::default(), frontend.clone()),
            self.instructions.for_subagent(prompt, frontend),
        );
        let spec = RunSpec {
            prompt: UserMessage::new(Source::Prompt, task),
            access,
            limits: Limits::Subagent { allowance: self.subagents.allowance.clone(), charged: 0.0 },
            reviewers: Reviewers::SmallModelOnly,
            parent_call: Some(context.call_id.clone()),
        };
        Ok(Subagent { agent, spec, events })
    }

    async fn delegate(&self, subagent: Subagent, title: String, context: &Context) -> Output {
        let Subagent { mut agent, spec, mut events } = subagent;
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
        self.send(Mail::Task(item.clone()));

        let model = agent.model().id;
        let mut running = pin!(agent.run(spec, &context.cancel));
        let report = loop {
            tokio::select! {
                biased;
                Some(event) = events.recv() => self.relay(event, &context.call_id, transcript.as_mut()),
                report = &mut running => break report,
            }
        };
        while let Some(event) = events.try_recv() {
            self.relay(event, &context.call_id, transcript.as_mut());
        }

        let mut output = output_of(report);
        item.ended = Some(match output.outcome {
            Outcome::Ok => "done".into(),
            outcome => outcome.to_string(),
        });
        self.send(Mail::Task(item.clone()));
        output.detail.task = Some(item);
        output.detail.model = model;
        output
    }

    /// Shows the subagent's progress as output of the `task` call, writes its transcript,
    /// and logs its changes to files as part of its parent's turn.
    fn relay(&self, event: Event, call_id: &str, transcript: Option<&mut File>) {
        let frontend = &self.services.frontend;
        match event {
            Event::ToolStart { intent, .. } => {
                let text = format!("[{}] {}\n", intent.tool, intent.subject);
                frontend.emit(Event::ToolOutput { call_id: call_id.into(), text });
            }
            Event::Notice { level: Level::Warning, text } => frontend.warn(text),
            Event::Entry { record }
                if matches!(
                    record.entry,
                    Entry::Changes { .. } | Entry::GitChanged { .. } | Entry::HeadMoved { .. }
                ) =>
            {
                self.send(Mail::Entry(record.entry.clone()));
            }
            Event::Entry { record } => {
                let text = record.message().map(transcript_text).unwrap_or_default();
                if let Some(file) = transcript
                    && !text.is_empty()
                {
                    writeln!(file, "{text}\n").or_log("write a subagent's transcript");
                }
            }
            _ => {}
        }
    }

    /// The parent waits for this call, so it is there to receive.
    fn send(&self, mail: Mail) {
        _ = self.mailbox.send(mail);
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

fn output_of(Report { termination, text: answer, error, usage, refused, .. }: Report) -> Output {
    let mut output = match termination {
        Termination::Stop => Output::text(answer),
        Termination::Aborted => Output::cancelled(),
        _ => {
            let note = Note::SubagentUnfinished { error: error.unwrap_or_default() };
            let is_blocked = termination == Termination::Blocked;
            let outcome = if is_blocked { Outcome::Blocked } else { Outcome::Failed };
            Output { text: answer, ..Output::of_note(outcome, note) }
        }
    };
    output.detail.format = Format::Markdown;
    output.detail.usage = usage;
    output.detail.refused = refused;
    output
}
