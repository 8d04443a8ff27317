//! Commands about what fills the model's window.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::definition::{Command, typed_path};
use crate::agent::window::compaction::{self, Compacted};
use crate::agent::window::handoff::{hand_off, take_over};
use crate::agent::{Agent, View};
use crate::engine::Handler::{Careful, Now};
use crate::engine::Response;
use crate::host::OrCancel;
use crate::protocol::Message;
use crate::session::History;
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new("/context", "Show what fills the window, by source", Now(context)),
    Command::new(
        "/compact [FOCUS]",
        "Summarise the conversation to make room",
        Careful(|agent, focus, cancel| Box::pin(compact(agent, focus, cancel))),
    ),
    Command::new(
        "/handoff [PATH]",
        "Write a snapshot to go on from, or start afresh from one",
        Careful(|agent, path, cancel| Box::pin(handoff(agent, path, cancel))),
    ),
];

fn context(view: &View, _: &str) -> Result<Response> {
    let step = view.step();
    let preamble = &step.preamble;
    let budget = view.budget();
    let mut rows = Vec::<(String, String, u64)>::new();
    let mut count = |source: &str, scope: &str, tokens| match rows
        .iter_mut()
        .find(|row| row.0 == source && row.1 == scope)
    {
        Some(row) => row.2 += tokens,
        None => rows.push((source.into(), scope.into(), tokens)),
    };
    for part in &preamble.parts {
        count(&part.name, &part.scope.to_string(), History::tokens_in(part.text.len()));
    }
    for spec in preamble.tools.specs() {
        let server = spec.name.strip_prefix("mcp__").and_then(|name| name.split("__").next());
        let source =
            server.map_or("descriptions".into(), |server| format!("descriptions from {server}"));
        count(&source, "tools", History::tokens_in(serde_json::to_vec(&spec)?.len()));
    }
    let session = view.session();
    let history = session.history();
    for (place, item) in history.items().iter().enumerate() {
        let mut tokens = item.tokens;
        let source = match &*item.message {
            _ if place == 0 && history.summary().is_some() => "summary".into(),
            Message::User(user) => {
                for attached in &user.attachments {
                    let size = History::tokens_in(attached.text.len()).min(tokens);
                    count(&attached.name, "attached", size);
                    tokens -= size;
                }
                "prompts".into()
            }
            Message::Assistant(_) => "replies".into(),
            Message::Tool(result) => format!("{} output", result.tool),
        };
        count(&source, "conversation", tokens);
    }
    let used = budget.used();
    let window = budget.window;
    let row = |source: String, scope: String, tokens: u64| {
        let share = 100.0 * tokens as f64 / window as f64;
        [source, scope, format!("{:>6}", human::count(tokens)), format!("{share:>5.1}%")]
    };
    let rows =
        rows.into_iter().map(|(source, scope, rough)| row(source, scope, budget.corrected(rough)));
    let table = human::columns(rows.chain([row(
        "free".into(),
        String::new(),
        window.saturating_sub(used),
    )]));
    let used = human::count(used);
    let window = human::count(window);
    Response::text(format!("About {used} of {window} tokens:\n{table}"))
}

async fn compact(agent: &mut Agent, focus: &str, cancel: &CancellationToken) -> Result<Response> {
    agent.inspect_model().or_cancel(cancel).await?;
    let compacted = compaction::compact(&mut agent.context(cancel), focus).await?;
    let Some(Compacted { summary, tokens_saved }) = compacted else { return Ok(Response::Nothing) };
    let saved = human::count(tokens_saved);
    let used = human::count(agent.budget().used());
    Response::text(format!("{summary}\n\nSaved {saved} tokens; {used} are in use."))
}

async fn handoff(agent: &mut Agent, path: &str, cancel: &CancellationToken) -> Result<Response> {
    if path.is_empty() {
        let path = hand_off(agent, cancel).await?;
        return Response::text(format!(
            "Wrote {0}\nTo go on from it: /handoff {0}",
            path.display()
        ));
    }
    let snapshot = typed_path(agent, path);
    take_over(agent, &snapshot)?;
    Response::text(format!("This new session goes on from {path}."))
}
