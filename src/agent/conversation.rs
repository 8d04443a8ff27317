//! The log of the current conversation, and everything that follows from it.

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::{Mutex, PoisonError, RwLock, RwLockWriteGuard};

use crate::frontend::Frontend;
use crate::host::{self, Folders, lock};
use crate::protocol::{
    AssistantMessage, Attachment, Coverage, Entry, Event, Message, Outcome, Record, Source, Tier,
    TodoItem, ToolResult, UserMessage, WorkItem,
};
use crate::session::Session;
use crate::tool::budget::Spill;
use crate::tool::mcp::search;
use crate::tool::{Registry, Seen, Visits};

/// Owns the session. All other state here is derived from the log as entries are appended, so
/// resuming a session restores it by the same code.
pub struct Conversation {
    folders: Folders,
    frontend: Frontend,
    session: RwLock<Session>,
    state: Mutex<State>,
    visits: Visits,
    /// Whether the prompts come from the user. A subagent's are written by a model.
    has_user_prompts: bool,
}

struct State {
    todo: Vec<TodoItem>,
    tasks: Vec<WorkItem>,
    /// The MCP tools that the model has found or used, the latest last.
    wanted_tools: Vec<String>,
    seen: Seen,
    spill: Spill,
    estimate: TokenEstimate,
}

/// Corrects our rough count of tokens by what the server last reported.
#[derive(Debug, Clone, Copy)]
pub struct TokenEstimate {
    /// Real tokens for each rough one.
    pub ratio: f64,
    /// The last summary failed, so the next waits until it is urgent.
    pub summary_failed: bool,
}

impl Default for TokenEstimate {
    fn default() -> Self {
        Self { ratio: 1.0, summary_failed: false }
    }
}

impl State {
    fn new(spill: Spill) -> Self {
        Self {
            todo: Vec::new(),
            tasks: Vec::new(),
            wanted_tools: Vec::new(),
            seen: Seen::default(),
            spill,
            estimate: TokenEstimate::default(),
        }
    }
}

impl Conversation {
    /// Call [`Conversation::replay`] next if `session` is not empty.
    pub fn new(session: Session, folders: Folders, frontend: Frontend) -> Self {
        Self {
            state: Mutex::new(State::new(spill_of(&session, &folders))),
            session: RwLock::new(session),
            visits: Visits::default(),
            has_user_prompts: true,
            folders,
            frontend,
        }
    }

    /// Makes an unsaved conversation that shares this one's spilled output and approved sites.
    pub fn for_subagent(&self, frontend: Frontend) -> Self {
        Self {
            state: Mutex::new(State::new(self.spill())),
            session: RwLock::new(Session::unsaved(&self.folders)),
            visits: self.visits.clone(),
            has_user_prompts: false,
            folders: self.folders.clone(),
            frontend,
        }
    }

    /// Lends the session for reading. Drop the result before anything is appended.
    pub fn session(&self) -> impl Deref<Target = Session> + '_ {
        self.session.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn session_mut(&self) -> RwLockWriteGuard<'_, Session> {
        self.session.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Goes on in `session`. The old one stays on disk.
    pub fn switch_to(&self, session: Session) {
        *lock(&self.state) = State::new(spill_of(&session, &self.folders));
        *self.session_mut() = session;
    }

    /// Derives all state from the log again, and has the front end do the same.
    pub fn replay(&self) {
        {
            let mut state = lock(&self.state);
            *state = State { estimate: state.estimate, ..State::new(state.spill.clone()) };
        }
        self.visits.forget();
        let records = self.session().records().to_vec();
        records.iter().for_each(|record| self.learn_from(record));
        self.frontend.emit(Event::Session { records });
        self.close_interrupted_calls();
        self.report_warnings();
    }

    /// Gives a result to each call that a crash cut short. Nobody watched what those did to files,
    /// and undo must say so.
    fn close_interrupted_calls(&self) {
        let interrupted = self.session().history().missing_results();
        let only_reads = |result: &ToolResult| {
            let tool = Registry::built_in(&Default::default()).find(&result.tool);
            tool.is_ok_and(|found| found.tool.tier() == Tier::Read)
        };
        if !interrupted.iter().all(only_reads) {
            self.append(Entry::Changes { changes: Vec::new(), coverage: Coverage::Unwatched });
        }
        interrupted.into_iter().for_each(|result| self.append(Message::Tool(result)));
    }

    /// Logs `entry` and tells the front end.
    pub fn append(&self, entry: impl Into<Entry>) {
        let record = self.session_mut().append(entry.into());
        self.learn_from(&record);
        self.frontend.emit(Event::Entry { record });
        self.report_warnings();
    }

    /// Appends words from the agent itself to the model.
    pub fn tell_model(&self, text: impl Into<String>) {
        self.append(Message::User(UserMessage::new(Source::Agent, text)));
    }

    fn report_warnings(&self) {
        let warnings = self.session_mut().take_warnings();
        warnings.into_iter().for_each(|warning| self.frontend.warn(warning));
    }

    fn learn_from(&self, record: &Record) {
        match (&record.entry, record.message()) {
            (Entry::Attempt { .. }, _) => {
                let mut state = lock(&self.state);
                state.seen = Seen::default();
                state.todo.clear();
            }
            (Entry::Compact(compaction), _) => self.set_todo(compaction.todo.as_ref()),
            (_, Some(Message::User(user)))
                if self.has_user_prompts
                    && matches!(user.source, Source::Prompt | Source::Steering) =>
            {
                self.visits.vouch_for(&user.text);
            }
            (_, Some(Message::Tool(result))) => {
                if result.tool == "web_search" && result.outcome == Outcome::Ok {
                    self.visits.vouch_for(&result.text);
                }
                self.set_todo(result.detail.todo.as_ref());
                for name in search::wanted_in(result) {
                    let wanted = &mut lock(&self.state).wanted_tools;
                    wanted.retain(|other| other != name);
                    wanted.push(name.into());
                }
                result.detail.task.iter().for_each(|task| self.note_task(task));
                result.detail.seen.iter().for_each(|version| self.seen().note(version));
            }
            _ => {}
        }
    }

    fn set_todo(&self, todo: Option<&Vec<TodoItem>>) {
        if let Some(todo) = todo {
            lock(&self.state).todo.clone_from(todo);
        }
    }

    /// Lists a subagent, or updates the one with the same id.
    pub fn note_task(&self, task: &WorkItem) {
        let tasks = &mut lock(&self.state).tasks;
        match tasks.iter_mut().find(|known| known.id == task.id) {
            Some(known) => known.clone_from(task),
            None => tasks.push(task.clone()),
        }
    }

    pub fn todo(&self) -> Vec<TodoItem> {
        lock(&self.state).todo.clone()
    }

    pub fn tasks(&self) -> Vec<WorkItem> {
        lock(&self.state).tasks.clone()
    }

    pub fn wanted_tools(&self) -> Vec<String> {
        lock(&self.state).wanted_tools.clone()
    }

    pub fn seen(&self) -> Seen {
        lock(&self.state).seen.clone()
    }

    pub fn spill(&self) -> Spill {
        lock(&self.state).spill.clone()
    }

    pub fn visits(&self) -> Visits {
        self.visits.clone()
    }

    pub fn estimate(&self) -> TokenEstimate {
        lock(&self.state).estimate
    }

    pub fn update_estimate(&self, change: impl FnOnce(&mut TokenEstimate)) {
        change(&mut lock(&self.state).estimate);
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
    Spill::new(folders, session.is_saved().then(|| session.id()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frontend::Attendance;
    use crate::protocol::{TodoStatus, ToolCall};
    use crate::testing::TestProject;

    fn conversation(project: &TestProject) -> Conversation {
        let folders = project.config.folders.clone();
        let (frontend, _) = Frontend::new(Attendance::Unattended);
        Conversation::new(Session::unsaved(&folders), folders, frontend)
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
        let conversation = conversation(&TestProject::new());
        conversation.append(Message::User(UserMessage::new(Source::Prompt, "Plan it")));
        let mut result = ToolResult::default();
        result.detail.todo = Some(vec![TodoItem { text: "a".into(), status: TodoStatus::Done }]);
        conversation.append(Message::Tool(result));
        assert_eq!(conversation.todo().len(), 1);
        conversation.append(Entry::Undo {
            turn: 1,
            conversation: true,
            files: false,
            changes: vec![],
        });
        conversation.replay();
        assert!(conversation.todo().is_empty());
    }

    #[test]
    fn an_interrupted_command_gets_a_result_and_is_marked_unwatched() {
        let conversation = conversation(&TestProject::new());
        conversation.append(Message::User(UserMessage::new(Source::Prompt, "Go")));
        conversation.append(Message::Assistant(calling(&["a"])));
        conversation.replay();
        let session = conversation.session();
        assert!(session.history().missing_results().is_empty());
        assert_eq!(session.timeline().turns()[0].coverage(), Coverage::Unwatched);
    }

    #[test]
    fn call_ids_are_made_unique_in_the_session() {
        let conversation = conversation(&TestProject::new());
        conversation.append(Message::Assistant(calling(&["a"])));
        let mut reply = calling(&["a", "b", "b", ""]);
        conversation.make_call_ids_unique(&mut reply);
        let ids: HashSet<_> = reply.calls.iter().map(|call| call.id.as_str()).collect();
        assert_eq!(ids.len(), 4);
        assert!(ids.contains("b") && !ids.contains("a") && !ids.contains(""));
    }
}
