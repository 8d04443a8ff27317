//! Has a local server read the prompt while the user is typing, so that the first answer comes from
//! its cache.

use std::sync::Mutex;

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Agent;
use crate::guidance;
use crate::host::{OrLog, lock};
use crate::protocol::{Message, Source, ToolSpec, UserMessage};
use crate::provider::{Delta, Request};

/// Remembers what the server has been given to read.
#[derive(Default)]
pub struct WarmUp(Mutex<State>);

#[derive(Default)]
struct State {
    is_enabled: bool,
    prefix: Option<Prefix>,
    reading: Option<Reading>,
}

/// What decides how every request starts.
#[derive(PartialEq)]
struct Prefix {
    model: String,
    session: String,
    system: String,
    tools: Vec<ToolSpec>,
}

struct Reading {
    /// The server's latest word on its progress. The channel closes when it has finished.
    progress: watch::Receiver<Option<String>>,
    _stop: DropGuard,
}

impl Prefix {
    fn of(agent: &Agent) -> Self {
        let preamble = agent.preamble();
        let session = agent.conversation.session().id().into();
        let system = preamble.system_prompt.clone();
        Self { model: agent.model().id, session, system, tools: preamble.tools.specs() }
    }
}

impl WarmUp {
    pub fn enable(&self) {
        lock(&self.0).is_enabled = true;
    }

    /// Sends the prompt in the background, unless the server has it already or would charge for it.
    pub fn start(&self, agent: &Agent) {
        let mut state = lock(&self.0);
        let remote = agent.model().remote.filter(|remote| remote.facts.server.is_some());
        let Some(remote) = remote.filter(|_| state.is_enabled) else { return };
        let prefix = Some(Prefix::of(agent));
        if state.prefix == prefix {
            return;
        }
        let request = next_request(agent);
        let (sender, progress) = watch::channel(None);
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut sink = |delta| {
                if let Delta::Progress(what) = delta {
                    sender.send_replace(Some(what));
                }
            };
            remote.preload(&request, &mut sink).await.or_log("preload the prompt");
        }));
        state.prefix = prefix;
        state.reading = Some(Reading { progress, _stop: stop.drop_guard() });
    }

    /// Waits for a reading that the next request builds on, and ends any other. A request that
    /// overtook it would get another of llama.cpp's slots, and be read from the start.
    pub async fn finish(&self, agent: &Agent) {
        let mut progress = {
            let mut state = lock(&self.0);
            if !state.is_enabled {
                return;
            }
            let prefix = Some(Prefix::of(agent));
            if state.prefix != prefix {
                state.prefix = prefix;
                state.reading = None;
            }
            let Some(reading) = &state.reading else { return };
            reading.progress.clone()
        };
        while progress.has_changed().is_ok() {
            let what = progress.borrow_and_update().clone();
            agent.frontend.working(what.unwrap_or_else(|| "Reading the prompt".into()));
            _ = progress.changed().await;
        }
    }

    /// Ends the reading, in case it is the server that hangs.
    pub fn abandon(&self) {
        lock(&self.0).reading = None;
    }
}

/// The next request as far as it is known. Chat templates demand a prompt, so one stands in.
fn next_request(agent: &Agent) -> Request {
    let mut request = agent.request();
    if agent.is_shown_files() && agent.conversation.is_empty() {
        let listing = guidance::folder_listing(&agent.config().folders);
        request.messages.push(Message::User(listing).into());
    }
    request.messages.push(Message::User(UserMessage::new(Source::Agent, "Hello")).into());
    request
}
