//! One engine, hosted by an editor.

use agent_client_protocol::v1::schema::{self as acp, PermissionOptionKind, SessionUpdate};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Client, Error};
use strum::VariantNames;
use tokio::sync::mpsc;

use super::{failure, updates};
use crate::config::Mode;
use crate::frontend::{Events, Handle, Report, Requests, Update, console, plain};
use crate::host::OrLog;
use crate::protocol::{
    Answer, Approval, Event, Format, Op, Question, QuestionKind, Reply, Termination,
};

pub enum Order {
    Prompt(Op, Box<Responder<acp::PromptResponse>>),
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
    last_approval: Option<u64>,
}

#[derive(Clone)]
struct Editor {
    connection: ConnectionTo<Client>,
    session: acp::SessionId,
}

impl Hosted {
    pub fn new(engine: Handle, mut events: Events, connection: ConnectionTo<Client>) -> Self {
        let mut requests = Requests::new(engine);
        let mut early = requests.catch_up(&mut events);
        early.retain(|event| !matches!(event, Event::Status(_)));
        let session = requests.status().session_id.clone().into();
        Self {
            editor: Editor { connection, session },
            requests,
            events,
            early,
            last_approval: None,
        }
    }

    /// Sends the conversation so far.
    pub fn replayed_as(mut self, id: acp::SessionId) -> Self {
        self.editor.session = id;
        let records = self.early.iter().flat_map(|event| match event {
            Event::Session { records } => records.as_slice(),
            _ => &[],
        });
        for message in records.filter_map(|record| record.message()) {
            self.editor.tell(updates::spoken(message));
            self.editor.tell(updates::calls(message, &self.requests.status().cwd));
        }
        let todo = &self.requests.status().todo;
        self.editor.tell((!todo.is_empty()).then(|| updates::plan(todo)));
        self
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
        std::mem::take(&mut self.early).into_iter().for_each(|event| self.relay(event));
        self.requests.engine().send(Op::Complete { line: "/".into() });
        let mut is_open = true;
        loop {
            tokio::select! {
                biased;
                update = self.events.next_update() => match update {
                    Some(Update::Event(event)) => self.relay(event),
                    Some(Update::Done(op, report)) => {
                        if let Some(ticket) = self.requests.finish(op) {
                            conclude((ticket, *report));
                        }
                    }
                    None => return,
                },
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

    fn obey(&mut self, order: Order) {
        match order {
            Order::Prompt(task, responder) => self.requests.submit(responder, task),
            Order::SetMode(mode) => self.requests.engine().send(Op::SetMode(mode)),
            Order::Cancel => self.requests.cancel().into_iter().for_each(conclude),
        }
    }

    fn relay(&mut self, event: Event) {
        self.editor.tell(self.translate(&event));
        self.requests.observe(&event);
        let editor = self.editor.clone();
        let engine = self.requests.engine().clone();
        let cwd = self.requests.status().cwd.clone();
        match event {
            // The editor's dialog for a repeated question is still open.
            Event::Approval { id, .. } if self.last_approval.replace(id) == Some(id) => {}
            Event::Approval { id, approval } => drop(tokio::spawn(async move {
                let call = updates::described(&approval.call_id, &approval.intent, &cwd);
                engine.send(Op::Answer { id, answer: editor.approve(call, &approval).await });
            })),
            Event::Questions { id, questions } => drop(tokio::spawn(async move {
                let answers = editor.answer(id, questions).await;
                engine.send(Op::Answer { id, answer: answers.map_or(Answer::No, Answer::Choices) });
            })),
            _ => {}
        }
    }

    fn translate(&self, event: &Event) -> Vec<SessionUpdate> {
        let before = self.requests.status();
        let update = match event {
            Event::Text { text } => SessionUpdate::AgentMessageChunk(updates::chunk(text)),
            Event::Reasoning { text } => SessionUpdate::AgentThoughtChunk(updates::chunk(text)),
            Event::Entry { record } => {
                return record.message().map_or(Vec::new(), |new| updates::calls(new, &before.cwd));
            }
            Event::ToolStart { call_id, intent } => {
                let mut call = updates::described(call_id, intent, &before.cwd);
                call.fields.status = Some(acp::ToolCallStatus::InProgress);
                SessionUpdate::ToolCallUpdate(call)
            }
            Event::ToolOutput { call_id, text } => {
                SessionUpdate::ToolCallUpdate(updates::output(call_id, text))
            }
            Event::Status(now) => {
                let mode = (now.mode != before.mode)
                    .then(|| acp::CurrentModeUpdate::new(now.mode.to_string()));
                let plan = (now.todo != before.todo).then(|| updates::plan(&now.todo));
                return mode
                    .map(SessionUpdate::CurrentModeUpdate)
                    .into_iter()
                    .chain(plan)
                    .collect();
            }
            Event::Suggestions { items, .. } => updates::commands(items),
            Event::Reply { reply: Reply::Text { text, format: Format::Markdown } } => {
                updates::remark(text)
            }
            Event::Reply { reply } => match plain::reply_text(reply) {
                Some(text) => updates::remark(&updates::fenced(&text)),
                None => return Vec::new(),
            },
            Event::Notice { .. } | Event::Retry { .. } => {
                updates::remark(&console::progress(event).unwrap_or_default())
            }
            _ => return Vec::new(),
        };
        vec![update]
    }
}

fn conclude((ticket, report): (Ticket, Report)) {
    let reason = match report.termination {
        // A command's error has been shown already, and is no failure of the protocol.
        Termination::Error | Termination::CheckFailed if report.ran => {
            Err(report.error.unwrap_or_default())
        }
        Termination::Stop
        | Termination::Blocked
        | Termination::Error
        | Termination::CheckFailed => Ok(acp::StopReason::EndTurn),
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

    /// The id of the option that the user chose.
    async fn choose(
        &self,
        call: acp::ToolCallUpdate,
        options: Vec<acp::PermissionOption>,
    ) -> Option<String> {
        let request = acp::RequestPermissionRequest::new(self.session.clone(), call, options);
        match self.connection.send_request(request).block_task().await.ok()?.outcome {
            acp::RequestPermissionOutcome::Selected(choice) => Some(choice.option_id.to_string()),
            _ => None,
        }
    }

    async fn approve(&self, mut call: acp::ToolCallUpdate, approval: &Approval) -> Answer {
        call.fields
            .content
            .get_or_insert_default()
            .push(format!("Asking because {}.", approval.reason).into());
        let always = approval.offer().map(|offer| {
            let name = format!("Allow {offer} in this session");
            acp::PermissionOption::new("always", name, PermissionOptionKind::AllowAlways)
        });
        let yes = acp::PermissionOption::new("yes", "Allow", PermissionOptionKind::AllowOnce);
        let options = [Some(yes), always, Some(refusal())].into_iter().flatten().collect();
        match self.choose(call, options).await.as_deref() {
            Some("yes") => Answer::Yes,
            Some("always") => Answer::Always,
            _ => Answer::No,
        }
    }

    /// The protocol can only offer a choice of one, so a checklist is taken whole or not at all.
    async fn answer(&self, id: u64, questions: Vec<Question>) -> Option<Vec<Vec<String>>> {
        let mut answers = Vec::new();
        for Question { text, options, kind } in questions {
            let mut choices: Vec<_> = match kind {
                QuestionKind::Checklist => vec![options],
                _ if options.is_empty() => return None,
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
            answers.push(std::mem::take(choices.get_mut(chosen?.parse::<usize>().ok()?)?));
        }
        Some(answers)
    }
}

fn refusal() -> acp::PermissionOption {
    acp::PermissionOption::new("no", "No", PermissionOptionKind::RejectOnce)
}
