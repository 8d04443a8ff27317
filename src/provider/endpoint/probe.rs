//! Finding out whether a model makes native calls, by asking it for one that runs nothing.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::inspection::{Inspector, LOADING_TIMEOUT};
use crate::config::{Config, Strategy};
use crate::host::clock::timeout;
use crate::protocol::{Message, Source, StopReason, ToolSpec, UserMessage};
use crate::provider::quirks::Quirk;
use crate::provider::{Provider, ProviderError, Remote, Request, quirks};

/// The answer is kept for weeks, so one reply in prose does not decide it.
const WORDINGS: [&str; 2] = [
    "Call the echo tool with the word \"ready\".",
    "Do not answer in text. Make one call to the function `echo`, with `word` set to \"ready\".",
];

impl Inspector<'_> {
    /// Finds out all that can be: from the server, and by a probe if that leaves tools in doubt.
    pub async fn examine(&self, config: &Config) -> Result<Remote> {
        self.remote.route.credential.check()?;
        let mut remote =
            if self.remote.inspected { self.remote.clone() } else { self.inspect().await };
        if remote.facts.tools.is_none()
            && config.settings.capability_probe
            && remote.strategy != Strategy::Universal
        {
            let works = Inspector::new(&remote)
                .probe()
                .await
                .context("the probe for native tools failed")?;
            remote.probed = Some(works);
            remote.cache.update(|learned| learned.probed = Some(works));
        }
        Ok(remote)
    }

    async fn probe(&self) -> Result<bool, ProviderError> {
        let mut native = self.remote.clone();
        native.strategy = Strategy::NativeOpenai;
        let late = |_| ProviderError::transient("the model did not answer in time");
        for wording in WORDINGS {
            let request = request(wording);
            let mut sink = |_| {};
            let asking = timeout(LOADING_TIMEOUT, native.reply(&request, &mut sink));
            let reply = match asking.await.map_err(late)? {
                Err(error) if refuses_tools(&error) => return Ok(false),
                outcome => outcome?,
            };
            if reply.calls.iter().any(|call| call.name == "echo") {
                return Ok(true);
            }
            if reply.calls.is_empty() && (reply.stop == StopReason::Length || reply.text.is_empty())
            {
                return Err(ProviderError::transient("the model gave no answer"));
            }
        }
        Ok(false)
    }
}

fn request(wording: &str) -> Request {
    let parameters =
        json!({"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]});
    Request {
        messages: vec![Message::User(UserMessage::new(Source::Agent, wording)).into()],
        tools: vec![ToolSpec::new("echo", "Repeats a word.", parameters)],
        ..Request::default()
    }
}

fn refuses_tools(error: &ProviderError) -> bool {
    let suspects = |refusal| quirks::suspects(refusal, &Request::default(), &Value::Null);
    error.refusal.as_deref().into_iter().flat_map(suspects).any(|quirk| quirk == Quirk::NoTools)
}
