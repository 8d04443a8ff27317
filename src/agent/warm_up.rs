//! Has a local server read the prompt while the user is typing, so that the first answer comes from
//! its cache.

use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::view::View;
use crate::guidance;
use crate::host::OrLog;
use crate::protocol::{Message, Source, ToolSpec, UserMessage};
use crate::provider::{Delta, Provider, Request};

/// Remembers what the server has been given to read.
#[derive(Default)]
pub struct WarmUp {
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
    fn of(view: &View) -> Self {
        let step = view.step();
        Self {
            model: step.model.id.clone(),
            session: view.session().id().into(),
            system: step.preamble.system_prompt.clone(),
            tools: step.preamble.tools.specs(),
        }
    }
}

impl WarmUp {
    pub fn enable(&mut self) {
        self.is_enabled = true;
    }

    /// Sends the prompt in the background, unless the server has it already or would charge for it.
    pub fn start(&mut self, view: &View) {
        let Some(remote) = view.model().remote else { return };
        if !self.is_enabled || remote.facts.server.is_none() {
            return;
        }
        let prefix = Some(Prefix::of(view));
        if self.prefix == prefix {
            return;
        }
        let request = next_request(view);
        let (sender, progress) = watch::channel(None);
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut sink = |delta| {
                if let Delta::Progress(what) = delta {
                    sender.send_replace(Some(what));
                }
            };
            remote.reply(&request, &mut sink).await.or_log("preload the prompt");
        }));
        self.prefix = prefix;
        self.reading = Some(Reading { progress, _stop: stop.drop_guard() });
    }

    /// Waits for a reading that the next request builds on, and ends any other. A request that
    /// overtook it would get another of llama.cpp's slots, and be read from the start.
    pub async fn finish(&mut self, view: &View) {
        if !self.is_enabled {
            return;
        }
        let prefix = Some(Prefix::of(view));
        if self.prefix != prefix {
            self.prefix = prefix;
            self.reading = None;
        }
        let Some(Reading { progress, .. }) = &mut self.reading else { return };
        while progress.has_changed().is_ok() {
            let what = progress.borrow_and_update().clone();
            view.frontend().working(what.unwrap_or_else(|| "Reading the prompt".into()));
            _ = progress.changed().await;
        }
    }

    /// Ends the reading, in case it is the server that hangs.
    pub fn abandon(&mut self) {
        self.reading = None;
    }
}

/// The next request as far as it is known. Chat templates demand a prompt, so one stands in.
fn next_request(view: &View) -> Request {
    // It is asked for one token, since none would mean no limit.
    let mut request = Request { max_tokens: Some(1), ..view.request() };
    if view.step().shows_files() && request.messages.is_empty() {
        let listing = guidance::folder_listing(&view.config().folders);
        request.messages.push(Message::User(listing).into());
    }
    request.messages.push(Message::User(UserMessage::new(Source::Agent, "Hello")).into());
    request
}
