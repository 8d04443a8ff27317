//! `task`: a second engine with a conversation of its own and only the tools that read. It keeps
//! the parent's settings, so the same rules bind it and its approvals go to the same user.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Commands, Engine, Events, Handle, Handler, Options};
use crate::config::Dollars;
use crate::context::Discovery;
use crate::host::{self, lock};
use crate::protocol::{
    Answer, Entry, Event, Format, Intent, Level, Message, Op, Outcome, RunSummary,
};
use crate::protocol::{Suggestion, Termination, Tier, ToolSpec, Usage, WorkItem, WorkKind};
use crate::session::Choice;
use crate::text::truncate;
use crate::tool::{Arguments, Context, Output, Prepared, Selection, Tool, arguments};

const PROMPT: &str = include_str!("subagent.txt");
/// These read, but they belong to the main conversation.
const WITHHELD: [&str; 4] = ["task", "ask", "todo", "wait"];
const OUT_OF_MONEY: &str = "the run has reached its cost limit";
const MOST_AT_ONCE: usize = 4;
const MOST_TURNS: u32 = 100;

/// The subagents of this conversation. It is also the tool that starts them.
#[derive(Clone)]
pub struct Tasks {
    items: Arc<Mutex<Vec<WorkItem>>>,
    slots: Arc<Semaphore>,
    /// The dollars that all of them together may still spend.
    allowance: Arc<Mutex<Option<f64>>>,
}

impl Default for Tasks {
    fn default() -> Self {
        let (items, allowance) = Default::default();
        Self { items, slots: Arc::new(Semaphore::new(MOST_AT_ONCE)), allowance }
    }
}

#[derive(Deserialize)]
struct Call {
    #[serde(alias = "task")]
    prompt: String,
}

impl Tool for Tasks {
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
        let (tasks, title) = (self.clone(), truncate::one_line(&prompt, 200));
        Ok(Prepared::new(Intent::about(&title), async move |context| {
            match context.cancel.run_until_cancelled(tasks.slots.acquire()).await {
                Some(_slot) => tasks.run(title, prompt, &context).await,
                None => Ok(Output::cancelled()),
            }
        }))
    }
}

impl Tasks {
    pub fn items(&self) -> Vec<WorkItem> {
        lock(&self.items).clone()
    }

    /// `spent` is what the run has taken so far.
    pub fn allow(&self, limit: Option<Dollars>, spent: Usage) {
        *lock(&self.allowance) = limit.zip(spent.cost).map(|(Dollars(limit), spent)| limit - spent);
    }

    /// Returns whether anything is left.
    fn charge(&self, usage: Usage) -> bool {
        lock(&self.allowance).as_mut().is_none_or(|left| {
            *left -= usage.cost.unwrap_or(0.0);
            *left > 0.0
        })
    }

    pub fn forget(&self) {
        lock(&self.items).clear();
    }

    pub fn note(&self, item: &WorkItem) {
        let mut items = lock(&self.items);
        match items.iter_mut().find(|known| known.id == item.id) {
            Some(known) => known.clone_from(item),
            None => items.push(item.clone()),
        }
    }

    async fn run(&self, title: String, prompt: String, context: &Context) -> Result<Output> {
        ensure!(self.charge(Usage::default()), OUT_OF_MONEY);
        let (handle, events) = start(context)?;
        let id = host::random_id();
        let (transcript, file) = context.shared.spill.create(&format!("task-{id}")).ok().unzip();
        let mut item = WorkItem { kind: WorkKind::Task, id, title, ended: None, transcript };
        self.note(&item);
        context.frontend.status_changed();

        handle.send(Op::Prompt { text: prompt, images: Vec::new() });
        let mut watcher =
            Watcher { tasks: self.clone(), file, answer: String::new(), usage: Usage::default() };
        let run =
            context.cancel.run_until_cancelled(watcher.follow(&handle, events, context)).await;
        let mut output = run.map_or_else(Output::cancelled, |run| report(run, watcher.answer));
        item.ended = Some(match output.outcome {
            Outcome::Ok => "done".into(),
            outcome => outcome.to_string(),
        });
        self.note(&item);
        (output.detail.task, output.detail.usage) = (Some(item), watcher.usage);
        Ok(output)
    }
}

/// The engine ends, and stops whatever it is doing, when its handle is dropped.
fn start(parent: &Context) -> Result<(Handle, Events)> {
    let mut config = (*parent.config).clone();
    config.warnings.clear();
    config.settings.max_cost = None;
    config.settings.max_iterations.0.get_or_insert(MOST_TURNS);
    let prompt = PROMPT.replace("{{cwd}}", &config.folders.cwd.to_string_lossy());
    let discovery = Discovery::Bare(prompt);
    let options = Options {
        session: Choice::Unsaved,
        tools: Selection::All,
        attendance: parent.frontend.attendance(),
        discovery,
        ..Options::default()
    };
    let (mut engine, handle, events) =
        Engine::new(config, options, parent.model.clone(), &NoCommands)?;
    engine.set_fixed_tools(parent.tools.filter(|registered| {
        registered.tool.tier() == Tier::Read && !WITHHELD.contains(&registered.spec.name.as_str())
    }));
    engine.shared.skills = parent.shared.skills.clone();
    engine.shared.spill = parent.shared.spill.clone();
    engine.shared.visits = parent.shared.visits.clone();
    engine.shared.grants = parent.shared.grants.clone();
    engine.is_subagent = true;
    tokio::spawn(engine.serve());
    Ok((handle, events))
}

fn report(run: Option<RunSummary>, answer: String) -> Output {
    let mut output = match run {
        Some(RunSummary { termination: Termination::Stop, .. }) => Output::text(answer),
        _ => {
            let why = run.and_then(|run| run.error).unwrap_or("it crashed".into());
            let text = format!("{answer}\n[the subagent did not finish, so go on yourself: {why}]");
            Output::with_outcome(Outcome::Failed, text.trim_start())
        }
    };
    output.detail.format = Format::Markdown;
    output
}

/// The subagent's front end.
struct Watcher {
    tasks: Tasks,
    file: Option<File>,
    answer: String,
    usage: Usage,
}

impl Watcher {
    async fn follow(
        &mut self,
        handle: &Handle,
        mut events: Events,
        parent: &Context,
    ) -> Option<RunSummary> {
        loop {
            match events.recv().await? {
                Event::ToolStart { intent, .. } => {
                    let text = format!("[{}] {}\n", intent.tool, intent.subject);
                    parent
                        .frontend
                        .emit(Event::ToolOutput { call_id: parent.call_id.clone(), text });
                }
                Event::Approval { id, mut approval } => {
                    approval.call_id.clone_from(&parent.call_id);
                    let answer = parent.frontend.ask(|id| Event::Approval { id, approval }).await;
                    handle.send(Op::Answer { id, answer: answer.unwrap_or(Answer::No) });
                }
                Event::Notice { level: Level::Warning, text } => {
                    parent.frontend.notify(Level::Warning, text)
                }
                Event::Entry { record } => match &record.entry {
                    Entry::RunEnd(run) => return Some(run.clone()),
                    Entry::Message(message) => {
                        self.take(message);
                        let goes_on = matches!(&**message, Message::Assistant(reply) if !reply.calls.is_empty());
                        if !self.tasks.charge(message.usage()) && goes_on {
                            let (termination, error) =
                                (Termination::MaxCost, Some(OUT_OF_MONEY.into()));
                            return Some(RunSummary {
                                termination,
                                error,
                                ..RunSummary::default()
                            });
                        }
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }

    fn take(&mut self, message: &Message) {
        let text = match message {
            Message::User(user) => format!("> {}", user.text),
            Message::Tool(result) => {
                format!("[{}] {}\n{}", result.tool, result.detail.subject, result.text)
            }
            Message::Assistant(reply) => {
                self.usage += reply.usage;
                self.answer.clone_from(&reply.text);
                reply.text.clone()
            }
        };
        if let Some(file) = self.file.as_mut().filter(|_| !text.is_empty()) {
            // The session's own log warns of a disk that fails.
            _ = file.write_all(format!("{text}\n\n").as_bytes());
        }
    }
}

struct NoCommands;

impl Commands for NoCommands {
    fn find<'a>(&self, _: &Engine, _: &'a str) -> Option<(Handler, &'a str)> {
        None
    }

    fn complete(&self, _: &Engine, _: &str) -> Vec<Suggestion> {
        Vec::new()
    }
}
