//! Puts ops in order. The engine polls its inbox beside the work under way, so it always listens.

mod commands;
#[cfg(test)]
mod tests;
mod work;

use std::collections::VecDeque;

use anyhow::Result;
pub use commands::{Commands, Handler, Response};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use self::work::Work;
use crate::agent::{Agent, Options, View};
use crate::channel::{Attendance, Events, Handle, Inbox, OpId, Report};
use crate::config::{Config, keys};
use crate::protocol::{Event, Level, Op};
use crate::provider::Model;
use crate::text::truncate;

/// Jobs start at most this many runs in a row, since each may start another job.
const MAX_UNPROMPTED_RUNS: u32 = 5;

/// Owns the inbox and the one queue, and lends the agent to one piece of work at a time.
pub struct Engine {
    view: View,
    /// This is `None` while the current work has the agent.
    agent: Option<Agent>,
    current: Option<Current>,
    commands: &'static dyn Commands,
    inbox: Inbox,
    /// The work that waits for the current work to end, in the order it was sent.
    queue: VecDeque<(OpId, Op)>,
    /// Commands that only look, running beside the current work.
    looks: FuturesUnordered<BoxFuture<'static, (OpId, Report)>>,
    /// The runs that jobs have started since the user's last prompt.
    unprompted_runs: u32,
    is_closing: bool,
}

struct Current {
    /// This is `None` for work that no op asked for.
    id: Option<OpId>,
    cancel: CancellationToken,
    outcome: BoxFuture<'static, (Agent, Report)>,
}

impl Engine {
    /// Starts the engine's task. An error means that the configuration is wrong.
    pub fn start(
        config: Config,
        options: Options,
        model: Model,
        commands: &'static dyn Commands,
    ) -> Result<(Handle, Events)> {
        let (agent, events) = Agent::start(config, options, model)?;
        let (handle, inbox) = Handle::new();
        let engine = Self {
            view: View::clone(&agent),
            agent: Some(agent),
            current: None,
            commands,
            inbox,
            queue: VecDeque::new(),
            looks: FuturesUnordered::new(),
            unprompted_runs: 0,
            is_closing: false,
        };
        tokio::spawn(engine.serve());
        Ok((handle, events))
    }

    async fn serve(mut self) {
        while !self.is_closing || self.current.is_some() {
            let current = OptionFuture::from(self.current.as_mut().map(|work| &mut work.outcome));
            tokio::select! {
                biased;
                op = self.inbox.recv(), if !self.is_closing => match op {
                    Some((id, op)) => self.take(id, op),
                    None => self.close(),
                },
                Some((agent, report)) = current => self.finish_current(agent, report),
                Some((id, report)) = self.looks.next() => self.finish(id, report),
                () = self.view.frontend().next_status_change() => {
                    self.publish_status();
                    self.wake();
                }
            }
        }
        self.withdraw_queue();
        if let Some(agent) = self.agent.take() {
            agent.shut_down().await;
        }
    }

    fn take(&mut self, id: OpId, op: Op) {
        let view = &self.view;
        match op {
            Op::Cancel => self.cancel(),
            Op::CancelAll => {
                self.cancel();
                self.withdraw_queue();
            }
            Op::Shutdown => self.close(),
            Op::Answer { id, answer } => view.frontend().answer(id, answer),
            Op::NotTyped { text } => view.services().untyped.note(&text),
            Op::Describe => view.frontend().emit(Event::Overview(Box::new(view.overview()))),
            Op::Background => view.jobs().send_to_background(),
            Op::WatchJob(job) => view.jobs().watch(job),
            Op::TypeInJob { job, keys } => view.jobs().type_for_user(job, &keys),
            Op::Unqueue => view.services().steering.hand_back(),
            Op::Complete { line } => {
                let items = self.commands.complete(view, &line);
                view.frontend().emit(Event::Suggestions { line, items });
            }
            Op::SetMode(mode) => {
                view.gate().set_mode(mode);
                view.publish_status();
            }
            op if self.current.is_none() => self.begin(id, op),
            Op::Input { text } => self.take_line_while_busy(id, text),
            Op::Steer { text } => self.steer(id, text),
            op @ (Op::Prompt(_) | Op::Command { .. } | Op::Clear) => self.queue.push_back((id, op)),
        }
    }

    fn take_line_while_busy(&mut self, id: OpId, line: String) {
        match self.interpret(&line) {
            Work::Command(Handler::Now(handler), arguments) => {
                let report = work::respond(&self.view, handler(&self.view, &arguments));
                self.finish(id, report);
            }
            Work::Command(Handler::Look(handler), arguments) => {
                let view = self.view.clone();
                let look =
                    async move { (id, work::respond(&view, handler(&view, &arguments).await)) };
                self.looks.push(look.boxed());
            }
            Work::Prompt(_) => self.steer(id, line),
            _ => {
                self.announce_wait(&line);
                self.queue.push_back((id, Op::Input { text: line }));
            }
        }
    }

    /// Words that follow a waiting command are meant for after it, so they cannot steer.
    fn steer(&mut self, id: OpId, text: String) {
        if self.queue.iter().any(|(_, op)| matches!(op, Op::Input { .. } | Op::Clear)) {
            self.announce_wait(&text);
            self.queue.push_back((id, Op::prompt(text)));
        } else {
            self.view.services().steering.push(text);
            self.finish(id, Report::success());
        }
    }

    fn announce_wait(&self, line: &str) {
        let line = truncate::one_line(&keys::hide(line), 80);
        self.view.frontend().notify(Level::Info, format!("{line} will run after this."));
    }

    fn interpret(&self, line: &str) -> Work {
        if let Some(script) = line.strip_prefix('!') {
            return Work::Shell(script.into());
        }
        match self.commands.find(&self.view, line) {
            Some((handler, arguments)) => Work::Command(handler, arguments.into()),
            None => Work::prompt(line.into()),
        }
    }

    /// A line is interpreted only now, because a reload before it may have added a template.
    fn begin(&mut self, id: OpId, op: Op) {
        let work = match op {
            Op::Input { text } | Op::Command { text } => self.interpret(&text),
            Op::Steer { text } => Work::prompt(text),
            Op::Prompt(message) => Work::Prompt(message),
            Op::Clear => Work::Clear,
            other => return self.take(id, other),
        };
        if let Some(agent) = self.agent.take() {
            self.perform(Some(id), agent, work, Report::default());
        }
    }

    /// Starts a run if the engine is idle and a job has ended that the model was waiting for.
    /// Returns whether it did.
    fn wake(&mut self) -> bool {
        let frontend = self.view.frontend();
        if self.agent.is_none()
            || self.is_closing
            || frontend.attendance() != Attendance::AtKeyboard
            || !self.view.jobs().take_wake()
        {
            return false;
        }
        if self.unprompted_runs == MAX_UNPROMPTED_RUNS {
            let text = format!(
                "Jobs have woken the model {MAX_UNPROMPTED_RUNS} times in a row. It hears of this one \
                 with your next prompt."
            );
            frontend.notify(Level::Info, text);
            return false;
        }
        let Some(agent) = self.agent.take() else { return false };
        self.unprompted_runs += 1;
        self.perform(None, agent, Work::EndedJobs, Report::default());
        true
    }

    /// `earlier` reports on what has been done for this op already.
    fn perform(&mut self, id: Option<OpId>, mut agent: Agent, work: Work, earlier: Report) {
        if matches!(work, Work::Prompt(_)) {
            self.unprompted_runs = 0;
        }
        let cancel = CancellationToken::new();
        let token = cancel.clone();
        let outcome = async move {
            let report = work.perform(&mut agent, &token).await;
            (agent, earlier.followed_by(report))
        };
        self.current = Some(Current { id, cancel, outcome: outcome.boxed() });
    }

    fn finish_current(&mut self, agent: Agent, report: Report) {
        let Some(Current { id, cancel, .. }) = self.current.take() else { return };
        // Steering that no step took is never lost. It starts a run, or is handed back.
        let steering = &self.view.services().steering;
        if cancel.is_cancelled() {
            steering.hand_back();
        } else if !steering.is_empty() {
            let text = steering.take().join("\n\n");
            return self.perform(id, agent, Work::prompt(text), report);
        }
        // The model is not to go on by itself from a run that was stopped, or that hit a limit.
        if report.ran && !report.ok {
            self.view.jobs().stop_waking();
        }
        self.agent = Some(agent);
        self.publish_status();
        let next = if self.is_closing { None } else { self.queue.pop_front() };
        if next.is_none() && !self.wake() {
            self.view.frontend().emit(Event::Ready);
            self.view.frontend().repeat_open_question();
        }
        if let Some(id) = id {
            self.finish(id, report);
        }
        if let Some((id, op)) = next {
            self.begin(id, op);
        }
    }

    fn finish(&self, id: OpId, mut report: Report) {
        self.view.publish_status();
        report.session_id = Some(self.view.session().id().into());
        self.view.frontend().done(id, report);
    }

    /// The model and the tools are brought up to date only between pieces of work.
    fn publish_status(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.take_mail();
            agent.adopt_inspection();
            agent.refresh_step();
            if self.queue.is_empty() && !self.is_closing {
                agent.warm_up();
            }
        }
        self.view.publish_status();
    }

    fn cancel(&self) {
        self.view.jobs().stop_waking();
        match &self.current {
            Some(current) => current.cancel.cancel(),
            None => self.view.frontend().decline_open_question(),
        }
    }

    fn withdraw_queue(&mut self) {
        for (id, _) in self.queue.drain(..) {
            self.view.frontend().done(id, Report::aborted());
        }
    }

    /// The current work still gets to log how far it came.
    fn close(&mut self) {
        self.is_closing = true;
        self.cancel();
    }
}
