//! One engine, hosted by an editor.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{self as acp, PermissionOptionKind, SessionUpdate};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Client, Error};
use strum::VariantNames;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Opened, convert, failure, updates};
use crate::channel::{Events, Report, Requests, Update};
use crate::config::{Mode, Settings};
use crate::host::{Cancelled, OrLog};
use crate::present::{plain, progress};
use crate::protocol::{
    Answer, Approval, Event, Format, Message, Op, Question, QuestionKind, Reply, Status,
    Suggestion, Termination,
};
use crate::session::Bookmark;
use crate::text::{sanitise, truncate};

/// The editor is shown this much of the end of what a running call has printed.
const MAX_LIVE_BYTES: usize = 16_000;

pub enum Order {
    Prompt(Vec<acp::ContentBlock>, Box<Responder<acp::PromptResponse>>),
    SetMode(Mode),
    Cancel,
}

type Ticket = Box<Responder<acp::PromptResponse>>;

/// An engine, and the editor's session that it serves.
pub struct Hosted {
    editor: Editor,
    requests: Requests<Ticket>,
    events: Events,
    /// What the engine said before the editor knew the session.
    early: Vec<Event>,
    settings: Settings,
    /// This is `None` if the session is not saved.
    bookmark: Option<Bookmark>,
    /// The commands that the editor was last told of.
    commands: Vec<Suggestion>,
    /// What each running call has printed, since an update replaces the one before.
    live_output: HashMap<String, String>,
    /// The editor's dialogs. Each ends with the id of its question, and the answer.
    dialogs: JoinSet<(u64, Result<Answer, Cancelled>)>,
    last_approval: Option<u64>,
    /// The question that the engine is waiting on.
    open_question: Option<u64>,
}

#[derive(Clone)]
struct Editor {
    connection: ConnectionTo<Client>,
    session: acp::SessionId,
}

impl Hosted {
    /// `id` is what the editor calls the session, if it knows it already.
    pub fn new(
        opened: Opened,
        id: Option<acp::SessionId>,
        connection: ConnectionTo<Client>,
    ) -> Self {
        let Opened { engine, mut events, config, is_saved } = opened;
        let mut requests = Requests::new(engine);
        let mut early = requests.catch_up(&mut events);
        early.retain(|event| !matches!(event, Event::Status(_)));
        let session = id.unwrap_or_else(|| requests.status().session_id.clone().into());
        let bookmark = if is_saved {
            Some(Bookmark::new(&config.folders, &session.to_string()))
        } else {
            None
        };
        if let Some(bookmark) = &bookmark {
            bookmark.follow(requests.status());
        }
        Self {
            editor: Editor { connection, session },
            requests,
            events,
            early,
            settings: config.settings,
            bookmark,
            commands: Vec::new(),
            live_output: HashMap::new(),
            dialogs: JoinSet::new(),
            last_approval: None,
            open_question: None,
        }
    }

    /// Sends the conversation so far.
    pub fn replay(&self) {
        let records = self.early.iter().flat_map(|event| match event {
            Event::Session { records } => records.as_slice(),
            _ => &[],
        });
        for message in records.filter_map(|record| record.message()) {
            self.editor.tell(updates::spoken(message));
            self.editor.tell(updates::calls(message, &self.requests.status().cwd));
        }
        let todo = &self.requests.status().todo;
        if !todo.is_empty() {
            self.editor.tell([updates::plan(todo)]);
        }
    }

    pub fn id(&self) -> acp::SessionId {
        self.editor.session.clone()
    }

    pub fn modes(&self) -> acp::SessionModeState {
        let modes = Mode::VARIANTS.iter().map(|name| acp::SessionMode::new(*name, *name));
        acp::SessionModeState::new(self.requests.status().mode.to_string(), modes.collect())
    }

    /// Ends, and ends the engine, when `orders` closes.
    pub async fn serve(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        for event in std::mem::take(&mut self.early) {
            self.relay(event);
        }
        self.ask_for_commands();
        let mut is_open = true;
        loop {
            tokio::select! {
                biased;
                update = self.events.next_update() => match update {
                    Some(Update::Event(event)) => self.relay(event),
                    Some(Update::Done(op, report)) => {
                        self.ask_for_commands();
                        if let Some(ticket) = self.requests.finish(op) {
                            conclude((ticket, *report));
                        }
                    }
                    None => return,
                },
                Some(Ok((id, answer))) = self.dialogs.join_next() => self.pass_on(id, answer),
                order = orders.recv(), if is_open => match order {
                    Some(order) => self.obey(order),
                    None => {
                        is_open = false;
                        self.requests.engine().send(Op::Shutdown);
                    }
                },
            }
        }
    }

    /// A reload or an MCP server may have changed them. The editor hears only of a change.
    fn ask_for_commands(&self) {
        self.requests.engine().send(Op::Complete { line: "/".into() });
    }

    fn submit(&mut self, blocks: Vec<acp::ContentBlock>, ticket: Ticket) {
        match convert::task(blocks, &self.settings, self.requests.status().context_window) {
            Ok((task, warnings)) => {
                self.editor.tell(warnings.iter().map(|warning| updates::remark(warning)));
                self.requests.submit(ticket, task);
            }
            Err(error) => {
                let error = failure(Error::invalid_params(), error);
                ticket.respond_with_error(error).or_log("answer the editor");
            }
        }
    }

    /// A dialog that the editor closes late must not cancel the turn after its own.
    fn pass_on(&mut self, id: u64, answer: Result<Answer, Cancelled>) {
        match answer {
            Ok(answer) => self.requests.engine().send(Op::Answer { id, answer }),
            Err(Cancelled) if self.open_question == Some(id) => self.obey(Order::Cancel),
            Err(Cancelled) => {}
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Prompt(blocks, ticket) => self.submit(blocks, ticket),
            Order::SetMode(mode) => self.requests.engine().send(Op::SetMode(mode)),
            Order::Cancel => self.requests.cancel(),
        }
    }

    fn relay(&mut self, event: Event) {
        let updates = self.translate(&event);
        self.editor.tell(updates);
        if let Event::Status(now) = &event {
            self.follow_session(now);
        }
        self.requests.observe(&event);
        let editor = self.editor.clone();
        match event {
            Event::Approval { id, approval } => {
                self.open_question = Some(id);
                // The editor's dialog for a repeated question is still open.
                if self.last_approval.replace(id) != Some(id) {
                    let cwd = &self.requests.status().cwd;
                    let call = updates::described(&approval.call_id, &approval.intent, cwd);
                    self.dialogs.spawn(async move { (id, editor.approve(call, &approval).await) });
                }
            }
            Event::Questions { id, questions } => {
                self.open_question = Some(id);
                self.dialogs.spawn(async move { (id, editor.answer(id, questions).await) });
            }
            Event::Ready => self.open_question = None,
            Event::Status(_) if !self.requests.is_busy() => self.ask_for_commands(),
            _ => {}
        }
    }

    fn follow_session(&self, now: &Status) {
        let before = self.requests.status();
        let has_moved =
            now.session_id != before.session_id || now.session_path != before.session_path;
        if has_moved && let Some(bookmark) = &self.bookmark {
            bookmark.follow(now);
        }
    }

    fn translate(&mut self, event: &Event) -> Vec<SessionUpdate> {
        let before = self.requests.status();
        let update = match event {
            Event::Text { text } => SessionUpdate::AgentMessageChunk(updates::chunk(text)),
            Event::Reasoning { text } => SessionUpdate::AgentThoughtChunk(updates::chunk(text)),
            Event::Entry { record } => {
                if let Some(Message::Tool(result)) = record.message() {
                    self.live_output.remove(&result.call_id);
                }
                return record.message().map_or(Vec::new(), |new| updates::calls(new, &before.cwd));
            }
            Event::ToolStart { call_id, intent } => {
                let mut call = updates::described(call_id, intent, &before.cwd);
                call.fields.status = Some(acp::ToolCallStatus::InProgress);
                SessionUpdate::ToolCallUpdate(call)
            }
            Event::ToolOutput { call_id, text } => {
                let so_far = self.live_output.entry(call_id.clone()).or_default();
                *so_far = truncate::tail(&format!("{so_far}{text}"), MAX_LIVE_BYTES).into();
                let shown = sanitise::terminal_output(so_far);
                SessionUpdate::ToolCallUpdate(updates::output(call_id, &shown))
            }
            Event::Status(now) => {
                let mode = if now.mode != before.mode {
                    Some(acp::CurrentModeUpdate::new(now.mode.to_string()))
                } else {
                    None
                };
                let plan =
                    if now.todo != before.todo { Some(updates::plan(&now.todo)) } else { None };
                return mode
                    .map(SessionUpdate::CurrentModeUpdate)
                    .into_iter()
                    .chain(plan)
                    .collect();
            }
            Event::Suggestions { items, .. } if *items != self.commands => {
                self.commands.clone_from(items);
                updates::commands(items)
            }
            Event::Reply { reply: Reply::Text { text, format: Format::Markdown } } => {
                updates::remark(text)
            }
            Event::Reply { reply } => match plain::reply_text(reply) {
                Some(text) => updates::remark(&updates::fenced(&text)),
                None => return Vec::new(),
            },
            Event::Notice { .. } | Event::Retry { .. } => {
                updates::remark(&progress::line(event).unwrap_or_default())
            }
            _ => return Vec::new(),
        };
        vec![update]
    }
}

fn conclude((ticket, report): (Ticket, Report)) {
    let reason = match report.termination {
        _ if report.was_filtered => Ok(acp::StopReason::Refusal),
        // A command's error has been shown already, and is no failure of the protocol.
        Termination::Error | Termination::CheckFailed | Termination::CheckWeakened
            if report.ran =>
        {
            Err(report.error.unwrap_or_default())
        }
        Termination::Stop
        | Termination::Blocked
        | Termination::Error
        | Termination::CheckFailed
        | Termination::CheckWeakened => Ok(acp::StopReason::EndTurn),
        Termination::Length => Ok(acp::StopReason::MaxTokens),
        Termination::MaxTurns | Termination::MaxCost => Ok(acp::StopReason::MaxTurnRequests),
        Termination::Aborted => Ok(acp::StopReason::Cancelled),
    };
    let response =
        reason.map(acp::PromptResponse::new).map_err(|why| failure(Error::internal_error(), why));
    ticket.respond_with_result(response).or_log("answer the editor");
}

impl Editor {
    /// An editor that has gone is noticed when its input ends.
    fn tell(&self, updates: impl IntoIterator<Item = SessionUpdate>) {
        for update in updates {
            self.connection
                .send_notification(acp::SessionNotification::new(self.session.clone(), update))
                .or_log("notify the editor");
        }
    }

    /// The id of the option that the user chose. An editor that fails to ask has chosen none.
    async fn choose(
        &self,
        call: acp::ToolCallUpdate,
        options: Vec<acp::PermissionOption>,
    ) -> Result<Option<String>, Cancelled> {
        let request = acp::RequestPermissionRequest::new(self.session.clone(), call, options);
        let response = self.connection.send_request(request).block_task().await;
        match response.map(|response| response.outcome) {
            Ok(acp::RequestPermissionOutcome::Selected(choice)) => {
                Ok(Some(choice.option_id.to_string()))
            }
            Ok(acp::RequestPermissionOutcome::Cancelled) => Err(Cancelled),
            _ => Ok(None),
        }
    }

    async fn approve(
        &self,
        mut call: acp::ToolCallUpdate,
        approval: &Approval,
    ) -> Result<Answer, Cancelled> {
        call.fields
            .content
            .get_or_insert_default()
            .push(format!("Asking because {}.", approval.reason).into());
        let always = approval.offer().map(|offer| {
            let name = format!("Allow {offer} in this session");
            acp::PermissionOption::new("always", name, PermissionOptionKind::AllowAlways)
        });
        let yes = acp::PermissionOption::new("yes", "Allow", PermissionOptionKind::AllowOnce);
        let mut auto = None;
        if approval.offers_auto {
            let name = "Go on in auto, in the sandbox";
            auto =
                Some(acp::PermissionOption::new("auto", name, PermissionOptionKind::AllowAlways));
        }
        let options = [Some(yes), always, auto, Some(refusal())].into_iter().flatten().collect();
        Ok(match self.choose(call, options).await?.as_deref() {
            Some("yes") => Answer::Yes,
            Some("always") => Answer::Always,
            Some("auto") => Answer::Auto,
            _ => Answer::No,
        })
    }

    /// The protocol can only offer a choice of one, so a checklist is taken whole or not at all.
    async fn answer(&self, id: u64, questions: Vec<Question>) -> Result<Answer, Cancelled> {
        let mut answers = Vec::new();
        for Question { text, options, kind } in questions {
            let mut choices: Vec<_> = match kind {
                QuestionKind::Checklist => vec![options],
                _ if options.is_empty() => return Ok(Answer::No),
                _ => options.into_iter().map(|option| vec![option]).collect(),
            };
            let offers = choices.iter().enumerate().map(|(n, choice)| {
                acp::PermissionOption::new(
                    n.to_string(),
                    choice.join(", "),
                    PermissionOptionKind::AllowOnce,
                )
            });
            let call_id = format!("question-{id}-{}", answers.len());
            self.tell([SessionUpdate::ToolCall(acp::ToolCall::new(call_id.clone(), text))]);
            let mut call = acp::ToolCallUpdate::new(call_id, acp::ToolCallUpdateFields::new());
            let chosen = self.choose(call.clone(), offers.chain([refusal()]).collect()).await;
            call.fields.status = Some(acp::ToolCallStatus::Completed);
            self.tell([SessionUpdate::ToolCallUpdate(call)]);
            let chosen = chosen?.and_then(|id| choices.get_mut(id.parse::<usize>().ok()?));
            let Some(chosen) = chosen else { return Ok(Answer::No) };
            answers.push(std::mem::take(chosen));
        }
        Ok(Answer::Choices(answers))
    }
}

fn refusal() -> acp::PermissionOption {
    acp::PermissionOption::new("no", "No", PermissionOptionKind::RejectOnce)
}
