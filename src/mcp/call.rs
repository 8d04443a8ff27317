//! Calling one of a server's tools.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::{Peer, RoleClient};
use serde_json::{Value, json};

use super::connection::explain;
use super::content::Content;
use super::handler::Handler;
use super::link::Link;
use super::listing::Listed;
use crate::protocol::{Intent, Outcome, Tier, ToolSpec};
use crate::tool::{Arguments, Context, Origin, Output, Prepared, Registry, Tool};

/// How often a current server may answer one call with questions.
const MAX_ROUNDS: usize = 10;

struct McpTool {
    link: Arc<Link>,
    listed: Arc<Listed>,
}

pub fn register(link: &Arc<Link>, registry: &mut Registry) {
    for listed in &link.listing().unwrap_or_default().tools {
        let tool = McpTool { link: link.clone(), listed: listed.clone() };
        registry.add(Arc::new(tool), Origin::Mcp(link.server.name.clone()));
    }
}

impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.listed.spec.clone()
    }

    fn tier(&self) -> Tier {
        if self.listed.read_only { Tier::Read } else { Tier::Exec }
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let link = self.link.clone();
        let name = self.listed.name.clone();
        Ok(Prepared::new(Intent::about(json!(arguments).to_string()), async move |context| {
            // A request that is dropped tells the server to stop.
            let params = CallToolRequestParams::new(name).with_arguments(arguments);
            let calling = link.request(|peer| call(peer, &link.handler, params));
            let result = context.cancel.run_until_cancelled(calling).await;
            let Some(result) = result else { return Ok(Output::cancelled()) };
            let server = &link.server.name;
            let failed = || format!("MCP server {server} gave no result, so try another way");
            let result = result.with_context(failed)?;
            let vision = context.model.vision;
            Ok(tokio::task::spawn_blocking(move || output(&result, vision)).await?)
        }))
    }
}

async fn call(
    peer: Peer<RoleClient>,
    handler: &Handler,
    mut params: CallToolRequestParams,
) -> Result<Value> {
    for _ in 0..MAX_ROUNDS {
        let wanted = match peer.call_tool_once(params.clone()).await.map_err(explain)? {
            CallToolResponse::Complete(result) => return Ok(json!(result)),
            CallToolResponse::InputRequired(wanted) => wanted,
            _ => bail!("it made a background task of the call, which is not supported"),
        };
        params.request_state = wanted.request_state;
        params.input_responses = None;
        for (key, request) in wanted.input_requests.unwrap_or_default() {
            let request = json!(request);
            let answer =
                handler.answer(request["method"].as_str().unwrap_or_default(), &request["params"]);
            let answer = answer.await.map_err(|error| anyhow!("{}", error.message))?;
            params.input_responses.get_or_insert_default().insert(key, answer);
        }
    }
    bail!("it still wants more input after {MAX_ROUNDS} rounds")
}

fn output(result: &Value, vision: bool) -> Output {
    let blocks = || result["content"].as_array().into_iter().flatten();
    let Content { mut text, images } = Content::of(blocks(), vision);
    // Most servers give the same data as text too, or wrap that text in an object of one field.
    let repeats = |data: &Value, text: &str| {
        let parsed = serde_json::from_str::<Value>(text).unwrap_or(text.into());
        let wrapped = data.as_object().filter(|fields| fields.len() == 1);
        *data == parsed
            || wrapped.is_some_and(|one| one.values().all(|v| v == text || *v == parsed))
    };
    let is_new = |data: &&Value| {
        !data.is_null()
            && !blocks().filter_map(|b| b["text"].as_str()).any(|text| repeats(data, text))
    };
    if let Some(data) = result.get("structuredContent").filter(is_new) {
        text += &format!("{}{data}", if text.is_empty() { "" } else { "\n" });
    }
    let outcome = if result["isError"] == true { Outcome::Failed } else { Outcome::Ok };
    let text = if text.is_empty() { "(no output)".into() } else { text };
    Output { images, ..Output::with_outcome(outcome, text) }
}
