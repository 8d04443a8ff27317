//! The log of the current conversation, and everything that follows from it.

use std::collections::HashSet;
use std::ops::Deref;
use std::pin::pin;
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};

use tokio::sync::{mpsc, watch};

use super::services::Services;
use crate::channel::Frontend;
use crate::host::{self, Folders};
use crate::mcp::search;
use crate::protocol::{
    AssistantMessage, Attachment, Coverage, Entry, Event, FileChange, Message, Note, Outcome,
    Record, Source, TodoItem, ToolKind, ToolResult, UserMessage, WorkItem,
};
use crate::secrets::Secrets;
use crate::session::Session;
use crate::tool::budget::Spill;
use crate::tool::{Seen, Visits};
use crate::workspace::Changes;

/// The one writer of a session. All other state here is derived from the log as entries are
/// appended, so resuming a session restores it by the same code.
pub struct Conversation {
    log: Log,
    folders: Folders,
    frontend: Frontend,
    secrets: Secrets,
    /// The MCP tools that the model has found or used, the latest last.
    wanted_tools: Vec<String>,
    seen: Seen,
    spill: Spill,
    visits: Visits,
    is_the_users: bool,
    /// The last summary failed, so the next waits until it is urgent.
    pub summary_failed: bool,
    /// Whether the `session_start` hooks have run.
    pub is_greeted: bool,
    mailbox: Mailbox,
    mail: mpsc::UnboundedReceiver<Mail>,
}

/// Reads a conversation, while its owner may be appending to it.
#[derive(Clone)]
pub struct Log {
    session: Arc<RwLock<Session>>,
    derived: watch::Sender<Derived>,
}

struct Derived {
    todo: Vec<TodoItem>,
    tasks: Vec<WorkItem>,
    /// Real tokens for each of our rough ones, by what the server last reported.
    token_ratio: f64,
}

/// What work in the background hands back to the conversation.
pub enum Mail {
    Entry(Entry),
    Task(WorkItem),
}

pub type Mailbox = mpsc::UnboundedSender<Mail>;

impl Log {
    pub fn session(&self) -> impl Deref<Target = Session> + '_ {
        self.session.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn session_mut(&self) -> RwLockWriteGuard<'_, Session> {
        self.session.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn todo(&self) -> Vec<TodoItem> {
        self.derived.borrow().todo.clone()
    }

    pub fn tasks(&self) -> Vec<WorkItem> {
        self.derived.borrow().tasks.clone()
    }

    pub fn token_ratio(&self) -> f64 {
        self.derived.borrow().token_ratio
    }
}

impl Conversation {
    /// Call [`Conversation::replay`] next if `session` is not empty.
    pub fn new(session: Session, services: &Services) -> Self {
        let folders = services.config().folders.clone();
        let (mailbox, mail) = mpsc::unbounded_channel();
        let derived = Derived { todo: Vec::new(), tasks: Vec::new(), token_ratio: 1.0 };
        Self {
            spill: spill_of(&session, &folders),
            log: Log { session: Arc::new(session.into()), derived: watch::Sender::new(derived) },
            frontend: services.frontend.clone(),
            secrets: services.secrets.clone(),
            wanted_tools: Vec::new(),
            seen: Seen::default(),
            visits: Visits::default(),
            is_the_users: true,
            summary_failed: false,
            is_greeted: false,
            folders,
            mailbox,
            mail,
        }
    }

    /// Makes an unsaved conversation that shares its parent's spilled output and approved sites.
    pub fn of_subagent(services: &Services, spill: Spill, visits: Visits) -> Self {
        let session = Session::unsaved(&services.config().folders);
        Self { spill, visits, is_the_users: false, ..Self::new(session, services) }
    }

    /// Whether the prompts come from the user. A subagent's are written by a model.
    pub fn is_the_users(&self) -> bool {
        self.is_the_users
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn session(&self) -> impl Deref<Target = Session> + '_ {
        self.log.session()
    }

    /// Goes on in `session`. The old one stays on disk. Call [`Conversation::replay`] next.
    pub fn switch_to(&mut self, session: Session) {
        self.spill = spill_of(&session, &self.folders);
        self.is_greeted = false;
        self.forget_estimate();
        *self.log.session_mut() = session;
    }

    /// Derives all state from the log again, and has the front end do the same.
    pub fn replay(&mut self) {
        self.log.derived.send_modify(|derived| {
            derived.todo.clear();
            derived.tasks.clear();
        });
        self.wanted_tools.clear();
        self.seen = Seen::default();
        self.visits.forget();
        let records = self.session().records().to_vec();
        for record in &records {
            self.learn_from(record);
        }
        self.frontend.emit(Event::Session { records });
        self.close_interrupted_calls();
        self.report_warnings();
    }

    /// Gives a result to each call that a crash cut short. Nobody watched what those did to files,
    /// and undo must say so.
    fn close_interrupted_calls(&mut self) {
        use ToolKind::{Edit, Other, Shell, Subagent, Write};
        let interrupted = self.session().history().missing_results();
        let may_write =
            |result: &ToolResult| matches!(result.kind, Write | Edit | Shell | Subagent | Other);
        if interrupted.iter().any(may_write) {
            self.append(Entry::Changes { changes: Vec::new(), coverage: Coverage::Unwatched });
        }
        for result in interrupted {
            self.append(Message::Tool(result));
        }
    }

    /// Logs `entry` and tells the front end. This is the one door into the log, so secrets are
    /// masked here.
    pub fn append(&mut self, entry: impl Into<Entry>) {
        let mut entry = entry.into();
        self.secrets.mask_entry(&mut entry);
        let record = self.log.session_mut().append(entry);
        self.learn_from(&record);
        self.frontend.emit(Event::Entry { record });
        self.report_warnings();
    }

    pub fn name_after(&mut self, prompt: &str) {
        self.log.session_mut().name_after(&self.secrets.mask(prompt.into()));
    }

    /// Appends a message from the agent itself to the model, unless there is nothing to say.
    pub fn tell_model(&mut self, notes: Vec<Note>) {
        if !notes.is_empty() {
            self.append(Message::User(UserMessage::of_notes(notes)));
        }
    }

    /// Logs what something did to files and to git, so that undo takes it back.
    pub fn append_changes(&mut self, changes: Changes) -> Vec<FileChange> {
        let Changes { files, coverage, git, head } = changes;
        if !files.is_empty() {
            self.append(Entry::Changes { changes: files.clone(), coverage });
        }
        if !git.is_empty() {
            self.append(Entry::GitChanged { changes: git });
        }
        if let Some(from) = head {
            self.append(Entry::HeadMoved { from });
        }
        files
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// Waits for `work`, and meanwhile takes in what is sent to the mailbox.
    pub async fn receiving<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let output = loop {
            tokio::select! {
                output = &mut work => break output,
                Some(mail) = self.mail.recv() => self.receive(mail),
            }
        };
        self.take_mail();
        output
    }

    pub fn take_mail(&mut self) {
        while let Ok(mail) = self.mail.try_recv() {
            self.receive(mail);
        }
    }

    fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Entry(entry) => self.append(entry),
            Mail::Task(task) => {
                self.note_task(&task);
                self.frontend.status_changed();
            }
        }
    }

    fn report_warnings(&self) {
        let warnings = self.log.session_mut().take_warnings();
        for warning in warnings {
            self.frontend.warn(warning);
        }
    }

    fn learn_from(&mut self, record: &Record) {
        match (&record.entry, record.message()) {
            (Entry::Attempt { .. }, _) => {
                self.seen = Seen::default();
                self.set_todo(Some(&Vec::new()));
            }
            (Entry::Compact(compaction), _) => self.set_todo(compaction.todo.as_ref()),
            (_, Some(Message::User(user)))
                if self.is_the_users
                    && matches!(user.source, Source::Prompt | Source::Steering) =>
            {
                self.visits.vouch_for_typed(user);
            }
            (_, Some(Message::User(user))) => {
                for note in &user.notes {
                    if let Note::FilesChanged { versions, .. } = note {
                        for version in versions {
                            self.seen.expect(&version.path, &version.hash);
                        }
                    }
                }
            }
            (Entry::Changes { changes, .. }, _) => {
                for change in changes.iter().filter(|change| !change.not_ours) {
                    self.seen.expect(&change.path, change.after.hash().unwrap_or_default());
                }
            }
            (_, Some(Message::Tool(result))) => self.learn_from_result(result),
            _ => {}
        }
    }

    fn learn_from_result(&mut self, result: &ToolResult) {
        if result.kind == ToolKind::WebSearch && result.outcome == Outcome::Ok {
            self.visits.vouch_for(result.output());
        }
        self.set_todo(result.detail.todo.as_ref());
        for name in search::wanted_in(result) {
            self.wanted_tools.retain(|other| other != name);
            self.wanted_tools.push(name.into());
        }
        if let Some(task) = &result.detail.task {
            self.note_task(task);
        }
        for version in result.detail.seen.iter().chain(&result.detail.more_seen) {
            self.seen.note(version);
        }
    }

    fn set_todo(&mut self, todo: Option<&Vec<TodoItem>>) {
        if let Some(todo) = todo {
            self.log.derived.send_modify(|derived| derived.todo.clone_from(todo));
        }
    }

    /// Lists a subagent, or updates the one with the same id.
    fn note_task(&mut self, task: &WorkItem) {
        self.log.derived.send_modify(|Derived { tasks, .. }| {
            match tasks.iter_mut().find(|known| known.id == task.id) {
                Some(known) => known.clone_from(task),
                None => tasks.push(task.clone()),
            }
        });
    }

    pub fn wanted_tools(&self) -> &[String] {
        &self.wanted_tools
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub fn spill(&self) -> &Spill {
        &self.spill
    }

    pub fn visits(&self) -> &Visits {
        &self.visits
    }

    pub fn set_token_ratio(&mut self, ratio: f64) {
        self.log.derived.send_modify(|derived| derived.token_ratio = ratio);
    }

    /// Forgets what was learned from one model's replies.
    pub fn forget_estimate(&mut self) {
        self.set_token_ratio(1.0);
        self.summary_failed = false;
    }

    /// Whether the model has been sent nothing yet.
    pub fn is_empty(&self) -> bool {
        self.session().history().items().is_empty()
    }

    /// Whether `attachment` is among what the model is sent.
    pub fn holds(&self, attachment: &Attachment) -> bool {
        self.session().history().items().iter().any(|item| {
            matches!(&*item.message, Message::User(user) if user.attachments.contains(attachment))
        })
    }

    /// Some servers leave ids out, or number them from 0 in every reply.
    pub fn make_call_ids_unique(&self, reply: &mut AssistantMessage) {
        let session = self.session();
        let mut used = HashSet::new();
        for call in &mut reply.calls {
            let is_taken = session.history().has_call(&call.id) || !used.insert(call.id.clone());
            if is_taken || call.id.is_empty() {
                call.id = format!("c{}", host::random_id());
            }
        }
    }
}

fn spill_of(session: &Session, folders: &Folders) -> Spill {
    Spill::new(folders, if session.is_saved() { Some(session.id()) } else { None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::Attendance;
    use crate::protocol::{TodoStatus, ToolCall};
    use crate::testing::TestProject;
    use crate::workspace::Retention;

    fn conversation(project: &TestProject) -> Conversation {
        let (frontend, _) = Frontend::new(Attendance::Unattended);
        let services = Services::new(project.config.clone(), frontend, Retention::Temporary);
        Conversation::new(Session::unsaved(&project.config.folders), &services)
    }

    fn calling(ids: &[&str]) -> AssistantMessage {
        let call = |id: &&str| ToolCall {
            id: (*id).into(),
            ..ToolCall::new("bash", [].into_iter().collect())
        };
        AssistantMessage { calls: ids.iter().map(call).collect(), ..AssistantMessage::default() }
    }

    #[test]
    fn undoing_a_turn_takes_its_todo_list_back() {
        let mut conversation = conversation(&TestProject::new());
        conversation.append(Message::User(UserMessage::new(Source::Prompt, "Plan it")));
        let mut result = ToolResult::default();
        result.detail.todo = Some(vec![TodoItem { text: "a".into(), status: TodoStatus::Done }]);
        conversation.append(Message::Tool(result));
        assert_eq!(conversation.log().todo().len(), 1);
        conversation.append(Entry::Undo {
            turn: 1,
            conversation: true,
            files: false,
            changes: vec![],
        });
        conversation.replay();
        assert!(conversation.log().todo().is_empty());
    }

    #[test]
    fn an_interrupted_command_gets_a_result_and_is_marked_unwatched() {
        let mut conversation = conversation(&TestProject::new());
        conversation.append(Message::User(UserMessage::new(Source::Prompt, "Go")));
        conversation.append(Message::Assistant(calling(&["a"])));
        conversation.replay();
        let session = conversation.session();
        assert!(session.history().missing_results().is_empty());
        assert_eq!(session.timeline().turns()[0].coverage(), Coverage::Unwatched);
    }

    #[test]
    fn call_ids_are_made_unique_in_the_session() {
        let mut conversation = conversation(&TestProject::new());
        conversation.append(Message::Assistant(calling(&["a"])));
        let mut reply = calling(&["a", "b", "b", ""]);
        conversation.make_call_ids_unique(&mut reply);
        let ids: HashSet<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
        assert_eq!(ids.len(), 4);
        assert!(ids.contains("b") && !ids.contains("a") && !ids.contains(""));
    }
}
