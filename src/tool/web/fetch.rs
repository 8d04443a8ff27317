//! `fetch`: a URL as text. Each hop is judged before its name is looked up, since that alone can
//! carry data out, and again by the addresses found, which are then the only ones connected to.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::address::{self, Concern};
use super::{body, cause, html};
use crate::host::address::{as_resolved, look_up};
use crate::host::clock;
use crate::host::{http, lock};
use crate::protocol::Refusal;
use crate::protocol::{Format, Intent, Tier, ToolKind, ToolSpec};
use crate::text::encoding;
use crate::tool::files::page::Page;
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments, budget};

const MAX_REDIRECTS: usize = 5;
const ACCEPTED: &str = "text/markdown, text/html;q=0.9, */*;q=0.8";

#[derive(Default)]
pub struct Fetch {
    /// The latest page, so that reading on neither fetches it again nor finds it changed.
    latest: Arc<Mutex<Option<(Url, Document)>>>,
}

#[derive(Clone)]
struct Document {
    text: Arc<str>,
    format: Format,
}

#[derive(Deserialize)]
struct Call {
    url: String,
    offset: Option<usize>,
}

impl Tool for Fetch {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"url": {"type": "string"}, "offset": {"type": "integer"}},
            "required": ["url"],
        });
        ToolSpec::new("fetch", "Get a web page as Markdown.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Fetch
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { url, offset } = arguments::parse(arguments)?;
        let url = address::parse(&url, None)?;
        let concern = concern_about(&url, &[], context);
        let latest = self.latest.clone();
        Ok(Prepared::new(intent(&url, concern), async move |context| {
            let page = Page::new(offset, usize::MAX, context.budget);
            let kept = lock(&latest).clone().filter(|(kept, _)| page.skip > 0 && *kept == url);
            let document = match kept {
                Some((_, document)) => document,
                None => {
                    match context.cancel.run_until_cancelled(get(&url, concern, &context)).await {
                        Some(Ok(document)) => document,
                        Some(Err(error)) => match error.downcast() {
                            Ok(Stopped(output)) => return Ok(*output),
                            Err(error) => bail!("cannot fetch {url}: {error:#}."),
                        },
                        None => return Ok(Output::cancelled()),
                    }
                }
            };
            let mut output = page.show(document.text.lines().map(String::from), "line")?;
            output.detail.format = document.format;
            *lock(&latest) = Some((url, document));
            Ok(output)
        }))
    }
}

/// A job's address leads into the sandbox, which commands reach anyway.
fn concern_about(url: &Url, resolved: &[IpAddr], context: &Context) -> Option<Concern> {
    let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if is_loopback && url.port().is_some_and(|port| context.jobs.serves(port)) {
        return None;
    }
    context.visits.concern(url, resolved)
}

fn intent(url: &Url, concern: Option<Concern>) -> Intent {
    let caution = concern.map(|concern| concern.to_string());
    Intent { tool: "fetch".into(), tier: Tier::Read, caution, ..Intent::about(url.as_str()) }
}

/// `granted` is the concern with which the call was let through.
async fn get(first: &Url, mut granted: Option<Concern>, context: &Context) -> Result<Document> {
    let visits = &context.visits;
    let limit = context.config.settings.fetch.timeout.0;
    let mut url = first.clone();
    for hop in 0..=MAX_REDIRECTS {
        if hop > 0 {
            granted = concern_about(&url, &[], context);
            authorize(intent(&url, granted), context).await?;
        }
        remember(&url, granted, &intent(&url, granted), context);
        let addresses = look_up(&url, limit).await;
        let resolved: Vec<IpAddr> = addresses.iter().map(SocketAddr::ip).collect();
        let concern = concern_about(&url, &resolved, context);
        if concern == Some(Concern::Private) && granted != concern {
            let intent = intent(&as_resolved(&url, &resolved), concern);
            authorize(intent.clone(), context).await?;
            remember(&url, concern, &intent, context);
        }
        let late = |_| anyhow!("no answer in {limit:?}; try another source");
        let response = clock::timeout(limit, request(&url, &addresses)).await.map_err(late)??;
        let location = if response.status().is_redirection() {
            response.headers().get(LOCATION)
        } else {
            None
        };
        let Some(location) = location else {
            return clock::timeout(limit, read(response, url)).await.map_err(late)?;
        };
        let next = address::parse(&String::from_utf8_lossy(location.as_bytes()), Some(&url))?;
        visits.redirected(&url, &next);
        url = next;
    }
    bail!("it redirects over {MAX_REDIRECTS} times; try another source")
}

/// The result of a fetch that may not take its next hop.
#[derive(Debug, thiserror::Error)]
#[error("the fetch was stopped")]
struct Stopped(Box<Output>);

async fn authorize(intent: Intent, context: &Context) -> Result<(), Stopped> {
    let stopped = |refusal: Refusal| {
        let text = format!("Stopped before {}.", intent.subject);
        Stopped(Box::new(Output { text, ..Output::refused(refusal) }))
    };
    context.gate.authorize(&context.call_id, &intent, None).await.map(drop).map_err(stopped)
}

/// Only the user's own yes counts for the whole host. A rule or a mode covers what it covers.
fn remember(url: &Url, granted: Option<Concern>, judged: &Intent, context: &Context) {
    if let Some(concern) = granted
        && context.gate.would_ask(judged)
    {
        context.visits.approve(url, concern);
    }
}

async fn request(url: &Url, addresses: &[SocketAddr]) -> Result<Response> {
    let pinned = http::builder(url).resolve_to_addrs(url.host_str().unwrap_or_default(), addresses);
    let client = pinned.build().map_err(cause)?;
    client.get(url.clone()).header(ACCEPT, ACCEPTED).send().await.map_err(|error| {
        if addresses.is_empty() {
            anyhow!("the host was not found; check its name")
        } else {
            anyhow!("{}; check the address, or try another source", cause(error))
        }
    })
}

async fn read(response: Response, url: Url) -> Result<Document> {
    let status = response.status();
    ensure!(status.is_success(), "the server says {status}; check the URL, or try another source");
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let kind = kind.unwrap_or_default().to_ascii_lowercase();
    let bytes = body(response).await?;
    let convert = move || {
        let text = html::decode(&bytes, &kind);
        ensure!(
            !encoding::is_binary(text.as_bytes()) && !text.starts_with("%PDF-"),
            "it is not text ({kind}); download it with bash and curl"
        );
        let is_html = kind.contains("html") || (kind.is_empty() && text.trim().starts_with("<!"));
        let text = if is_html { html::markdown(&text, &url)? } else { text };
        ensure!(!text.trim().is_empty(), "it has no text without JavaScript; try another source");
        let is_prose = is_html || kind.contains("markdown");
        let format = if is_prose { Format::Markdown } else { Format::Plain };
        Ok(Document { text: budget::fold(&text).into(), format })
    };
    tokio::task::spawn_blocking(convert).await.context("the page cannot be converted")?
}
