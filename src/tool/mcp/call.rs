//! Calling one of a server's tools.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};

use super::connection::explain;
use super::link::{Health, Link, Listed};
use crate::host::image;
use crate::protocol::{Intent, Outcome, Tier, ToolSpec};
use crate::tool::{Arguments, Context, Origin, Output, Prepared, Registry, Tool};

const MAX_PICTURES: usize = 10;

struct Remote {
    link: Arc<Link>,
    listed: Arc<Listed>,
}

pub fn register(link: &Arc<Link>, registry: &mut Registry) {
    for listed in &link.listing().unwrap_or_default().tools {
        let tool = Remote { link: link.clone(), listed: listed.clone() };
        registry.add(Arc::new(tool), Origin::Mcp(link.server.name.clone()));
    }
}

impl Tool for Remote {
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
            let result = context.cancel.run_until_cancelled(call(&link, name, arguments)).await;
            let Some(result) = result else { return Ok(Output::cancelled()) };
            let server = &link.server.name;
            let failed = || format!("MCP server {server} gave no result, so try another way");
            let result = result.with_context(failed)?;
            let vision = context.model.vision;
            Ok(tokio::task::spawn_blocking(move || output(&result, vision)).await?)
        }))
    }
}

async fn call(link: &Link, name: String, arguments: Arguments) -> Result<Value> {
    let peer = match link.settled().await {
        Health::Ready { peer, .. } => peer,
        Health::Failed(why) => bail!("{why}"),
        Health::Connecting => bail!("it is not connected"),
    };
    let calling = peer.call_tool(CallToolRequestParams::new(name).with_arguments(arguments));
    let limit = link.server.timeout;
    let result = tokio::time::timeout(limit, calling).await.ok();
    Ok(json!(result.with_context(|| format!("it timed out after {limit:?}"))?.map_err(explain)?))
}

fn output(result: &Value, vision: bool) -> Output {
    let mut output = Output::default();
    let mut texts = Vec::new();
    for block in result["content"].as_array().into_iter().flatten() {
        let block = block.get("resource").unwrap_or(block);
        let field = |name: &str| block[name].as_str();
        texts.push(match (field("text"), field("data").or(field("blob"))) {
            (Some(text), _) => text.to_owned(),
            (None, Some(data)) => {
                let kind = field("mimeType").unwrap_or("binary");
                let wanted = vision && output.images.len() < MAX_PICTURES;
                let bytes = wanted.then(|| BASE64_STANDARD.decode(data).ok()).flatten();
                let picture = bytes.and_then(|bytes| image::prepare(&bytes).ok());
                let shown = if picture.is_some() { "attached" } else { "not shown" };
                output.images.extend(picture.map(Into::into));
                format!("[{kind}, {shown}]")
            }
            (None, None) => {
                let about = ["name", "uri", "description"].into_iter().filter_map(field);
                format!("[link: {}]", about.collect::<Vec<_>>().join(", "))
            }
        });
    }
    if texts.is_empty() {
        texts.push(result.get("structuredContent").map_or("(no output)".into(), Value::to_string));
    }
    output.text = texts.join("\n");
    output.outcome = if result["isError"] == true { Outcome::Failed } else { Outcome::Ok };
    output
}
