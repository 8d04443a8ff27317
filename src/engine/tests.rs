use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Semaphore, mpsc};

use super::*;
use crate::channel::Update;
use crate::config::Mode;
use crate::context::Discovery;
use crate::protocol::{AssistantMessage, Message, Suggestion};
use crate::provider::{Provider, ProviderError, Request, Sink};
use crate::session::Start;
use crate::testing::TestProject;

/// A model that reports the user's words in each request, and answers when it is released.
struct HeldModel {
    requests: mpsc::UnboundedSender<Vec<String>>,
    release: Arc<Semaphore>,
}

#[async_trait]
impl Provider for HeldModel {
    async fn reply(
        &self,
        request: &Request,
        _: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        let words = request.messages.iter().filter_map(|message| match &**message {
            Message::User(user) => Some(user.text.clone()),
            _ => None,
        });
        self.requests.send(words.collect()).unwrap();
        self.release.acquire().await.unwrap().forget();
        Ok(AssistantMessage { text: "Done.".into(), ..AssistantMessage::default() })
    }
}

struct LookOnly;

impl Commands for LookOnly {
    fn find<'a>(&self, _: &View, line: &'a str) -> Option<(Handler, &'a str)> {
        let look = Handler::Look(|_, _| Box::pin(async { Response::text("Seen.") }));
        if line == "/look" { Some((look, "")) } else { None }
    }

    fn complete(&self, _: &View, _: &str) -> Vec<Suggestion> {
        Vec::new()
    }
}

/// An engine that is waiting for the model's answer to the prompt "old".
struct MidRun {
    handle: Handle,
    events: Events,
    requests: mpsc::UnboundedReceiver<Vec<String>>,
    release: Arc<Semaphore>,
    _project: TestProject,
}

impl MidRun {
    async fn start() -> Self {
        let project = TestProject::new();
        let (sender, mut requests) = mpsc::unbounded_channel();
        let release = Arc::new(Semaphore::new(0));
        let provider = Arc::new(HeldModel { requests: sender, release: release.clone() });
        let discovery = Discovery::Bare("Be brief.".into());
        let options = Options { session: Start::Unsaved, discovery, ..Options::default() };
        let model = Model::custom("m", provider, 100_000);
        let (handle, events) =
            Engine::start(project.config.clone(), options, model, &LookOnly).unwrap();
        handle.send(Op::prompt("old".into()));
        requests.recv().await.unwrap();
        Self { handle, events, requests, release, _project: project }
    }

    fn say(&self, line: &str) -> OpId {
        self.handle.submit(Op::Input { text: line.into() })
    }

    async fn next_request(&mut self) -> Vec<String> {
        self.release.add_permits(1);
        self.requests.recv().await.unwrap()
    }

    async fn report_of(&mut self, op: OpId) -> Report {
        loop {
            if let Update::Done(id, report) = self.events.next_update().await.unwrap()
                && id == op
            {
                return *report;
            }
        }
    }
}

#[tokio::test]
async fn words_steer_the_run_until_a_command_waits_and_then_follow_it() {
    let mut run = MidRun::start().await;
    run.say("also");
    run.handle.send(Op::Clear);
    run.say("new");
    assert_eq!(run.next_request().await, ["old", "also"]);
    assert_eq!(run.next_request().await, ["new"]);
}

#[tokio::test]
async fn a_look_and_a_change_of_mode_do_not_wait_for_the_run() {
    let mut run = MidRun::start().await;
    let look = run.say("/look");
    assert_eq!(run.report_of(look).await.text, "Seen.");
    run.handle.send(Op::SetMode(Mode::Plan));
    let Some(Event::Status(status)) = run.events.recv().await else { panic!("no status") };
    assert_eq!(status.mode, Mode::Plan);
}

#[tokio::test]
async fn work_that_never_began_is_reported_at_shutdown() {
    let mut run = MidRun::start().await;
    let waiting = run.handle.submit(Op::prompt("never".into()));
    run.handle.send(Op::Shutdown);
    assert_eq!(run.report_of(waiting).await, Report::aborted());
}
