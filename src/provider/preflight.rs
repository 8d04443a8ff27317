//! Checks made before a request is sent, so that a fault is named here and not by a server.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::endpoint::remote::Remote;
use super::{Model, Request};
use crate::config::{Settings, Strategy};
use crate::protocol::{Message, ToolSpec};

impl Remote {
    /// Fails if there is a limit on the cost, and no price to count with.
    pub fn require_price(&self, settings: &Settings) -> Result<()> {
        if settings.max_cost.is_none() || self.facts.price.is_some() {
            return Ok(());
        }
        let id = &self.facts.id;
        let table = match &self.route.provider {
            Some(entry) if entry.packaged => format!("[providers.{}]", entry.name),
            Some(entry) => format!("[providers.custom.{}]", entry.name),
            None => format!("[providers.custom.NAME] with base_url = \"{}\"", self.route.address),
        };
        bail!(
            "--max-cost cannot hold, as the price of {id} is unknown. State it in config.toml, in \
             US dollars for a million tokens, under {table}: \
             models = [{{ id = \"{id}\", price = {{ input = 1.0, output = 5.0 }} }}]"
        )
    }

    /// Whether the set-up could work at all. The URL was checked when the route was made.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.facts.id.is_empty(),
            "no model is chosen. Name one with --model, AGENT_MODEL or /model."
        );
        self.route.credential.check()?;
        if self.strategy != Strategy::NativeOpenai {
            return Ok(());
        }
        let id = &self.facts.id;
        let other = "set execution_strategy to \"auto\"";
        match self.native_tools() {
            Some(true) => Ok(()),
            Some(false) => bail!(
                "{id} has no native tools, which \"native_openai\" demands. To use it, {other}."
            ),
            None => bail!(
                "native tools are not verified for {id}, which \"native_openai\" demands. \
                 Run `agent doctor` to probe for them, set native_tools = true, or {other}."
            ),
        }
    }
}

impl Model {
    pub fn preflight(&self, request: &Request) -> Result<()> {
        self.remote.as_deref().map_or(Ok(()), Remote::check)?;
        check_tools(&request.tools)?;
        check_messages(request)
    }

    pub fn require_vision(&self) -> Result<()> {
        ensure!(
            self.vision,
            "{} cannot see images. Switch to a model with vision, or leave them out.",
            self.id
        );
        Ok(())
    }
}

fn check_tools(tools: &[ToolSpec]) -> Result<()> {
    let mut names = HashSet::new();
    for ToolSpec { name, parameters, .. } in tools {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let problem = match name.len() {
            _ if !names.insert(name) => "there are two of that name",
            1..=64 if name.bytes().all(is_legal) && parameters["type"] == "object" => continue,
            1..=64 if name.bytes().all(is_legal) => {
                "its parameters must be a JSON schema of type \"object\""
            }
            _ => "a name must be 1 to 64 letters, digits, `_` or `-`",
        };
        bail!(
            "the tool `{name}` cannot be offered: {problem}. Correct it, or leave it out with --tools."
        );
    }
    Ok(())
}

fn check_messages(request: &Request) -> Result<()> {
    let damaged =
        "the conversation is damaged: a call and its result do not match. Start anew with /clear.";
    let mut open = Vec::<&String>::new();
    for message in &request.messages {
        match &**message {
            Message::Tool(result) => {
                let call = open.iter().position(|id| **id == result.call_id).context(damaged)?;
                open.swap_remove(call);
            }
            _ if !open.is_empty() => bail!(damaged),
            Message::Assistant(reply) => open.extend(reply.calls.iter().map(|call| &call.id)),
            Message::User(_) => {}
        }
    }
    ensure!(open.is_empty(), damaged);
    ensure!(!request.messages.is_empty(), "there is nothing to send. Write a prompt first.");
    Ok(())
}
