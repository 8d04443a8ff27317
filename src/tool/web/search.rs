//! `web_search`: each provider that is set up, in turn, until one has results.

use anyhow::{Context as _, Result, bail, ensure};
use htmd::HtmlToMarkdown;
use htmd::node::Node;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{body, cause, html};
use crate::config::{self, variable};
use crate::host::clock;
use crate::host::http;
use crate::protocol::{Format, Intent, Tier, ToolKind, ToolSpec};
use crate::text::{human, truncate};
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments};

const MAX_HITS: usize = 8;
const MAX_SNIPPET_LENGTH: usize = 400;

pub struct WebSearch;

#[derive(Deserialize)]
struct Call {
    query: String,
}

#[derive(strum::Display)]
enum Provider {
    #[strum(to_string = "SearXNG")]
    Searxng,
    Tavily {
        key: String,
    },
    Brave {
        key: String,
    },
    DuckDuckGo,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Hit {
    title: Option<String>,
    url: Option<String>,
    #[serde(alias = "description")]
    content: Option<String>,
}

impl Tool for WebSearch {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        });
        ToolSpec::new("web_search", "Search the web.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::WebSearch
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { query } = arguments::parse(arguments)?;
        ensure!((1..=400).contains(&query.trim().chars().count()), "give 1 to 400 characters.");
        let mut intent =
            Intent { tool: self.spec().name, tier: Tier::Read, ..Intent::about(&query) };
        if !context.visits.is_search_approved() {
            let services = chain(&context.config.settings.web_search);
            let names: Vec<_> = services.iter().map(|(service, _)| service.to_string()).collect();
            intent.caution =
                Some(format!("searches send the model's words to {}", names.join(" or ")));
        }
        Ok(Prepared::new(intent.clone(), async move |context| {
            // Only the user's own yes counts for the conversation. A mode covers what it covers.
            if context.gate.would_ask(&intent) {
                context.visits.approve_search();
            }
            let searching = search(&query, &context.config.settings.web_search);
            let found = context.cancel.run_until_cancelled(searching).await;
            found.unwrap_or_else(|| Ok(Output::cancelled()))
        }))
    }
}

fn chain(settings: &config::WebSearch) -> Vec<(Provider, &str)> {
    let providers = [
        (Some(Provider::Searxng), &settings.searxng_url),
        (variable("TAVILY_API_KEY").map(|key| Provider::Tavily { key }), &settings.tavily_url),
        (variable("BRAVE_API_KEY").map(|key| Provider::Brave { key }), &settings.brave_url),
        (Some(Provider::DuckDuckGo), &settings.duckduckgo_url),
    ];
    let with_endpoint = providers.into_iter().filter(|(_, endpoint)| !endpoint.is_empty());
    with_endpoint.filter_map(|(provider, endpoint)| Some((provider?, endpoint.as_str()))).collect()
}

async fn search(query: &str, settings: &config::WebSearch) -> Result<Output> {
    let mut reasons = String::new();
    for (provider, endpoint) in chain(settings) {
        let asking = async {
            let request = provider.request(endpoint, query)?;
            let response = request.send().await.map_err(cause)?;
            // DuckDuckGo answers 202 with a puzzle when it takes the caller for a robot.
            ensure!(response.status() == 200, "the server says {}", response.status());
            provider.hits(&body(response).await?)
        };
        let hits = clock::timeout(settings.timeout.0, asking).await;
        match hits.unwrap_or_else(|late| Err(late.into())).and_then(|hits| report(&provider, hits))
        {
            Ok(output) => return Ok(output),
            Err(error) => reasons += &format!("\n- {provider}: {error:#}"),
        }
    }
    bail!("no search provider gave results.{reasons}\nTry other words, or `fetch` a URL you know.")
}

impl Provider {
    fn request(&self, endpoint: &str, query: &str) -> Result<RequestBuilder> {
        let mut url = Url::parse(endpoint).context("its URL setting is invalid")?;
        let client = http::client(&url)?;
        if matches!(self, Self::Searxng) && !url.path().ends_with("/search") {
            url.set_path(&format!("{}/search", url.path().trim_end_matches('/')));
        }
        let get = |more: &[(&str, &str)]| {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair("q", query).extend_pairs(more);
            client.get(url)
        };
        Ok(match self {
            Self::Searxng => get(&[("format", "json")]),
            Self::Tavily { key } => {
                let body = json!({"query": query, "max_results": MAX_HITS});
                client.post(url).bearer_auth(key).json(&body)
            }
            Self::Brave { key } => get(&[("text_decorations", "false")])
                .header("Accept", "application/json")
                .header("X-Subscription-Token", key),
            Self::DuckDuckGo => get(&[]),
        })
    }

    fn hits(&self, body: &[u8]) -> Result<Vec<Hit>> {
        let list = match self {
            Self::Searxng | Self::Tavily { .. } => "/results",
            Self::Brave { .. } => "/web/results",
            Self::DuckDuckGo => return duckduckgo_hits(&String::from_utf8_lossy(body)),
        };
        let reply: Value = serde_json::from_slice(body).context("the reply is not JSON")?;
        let hits = reply.pointer(list).and_then(Value::as_array).into_iter().flatten();
        Ok(hits.filter_map(|hit| Hit::deserialize(hit).ok()).collect())
    }
}

/// It has no API for web results, so this reads its page for browsers without JavaScript.
fn duckduckgo_hits(page: &str) -> Result<Vec<Hit>> {
    let has_class = |node: &Node, class| {
        node.attr("class").is_some_and(|classes| classes.split(' ').any(|name| name == class))
    };
    let tree = HtmlToMarkdown::new().html_to_tree(page)?;
    let mut hits = Vec::new();
    for (node, _) in html::nodes(&tree.root()) {
        if has_class(&node, "result__a") {
            let url = node.attr("href").and_then(|href| destination(&href));
            hits.push(Hit { title: Some(html::text(&node)), url, content: None });
        } else if let Some(hit) = hits.last_mut()
            && has_class(&node, "result__snippet")
        {
            hit.content = Some(html::text(&node));
        }
    }
    Ok(hits)
}

/// Where a link through DuckDuckGo leads. `None` for an advertisement.
fn destination(href: &str) -> Option<String> {
    let link = Url::parse("https://duckduckgo.com").ok()?.join(href).ok()?;
    let wrapped = link.query_pairs().find(|(name, _)| name == "uddg");
    let url = wrapped.map_or(Some(link.clone()), |(_, url)| Url::parse(&url).ok())?;
    if url.host_str() != Some("duckduckgo.com") { Some(url.into()) } else { None }
}

fn report(provider: &Provider, hits: Vec<Hit>) -> Result<Output> {
    let line = |text: Option<String>| {
        let text = text.unwrap_or_default();
        truncate::one_line(
            &text.split_whitespace().collect::<Vec<_>>().join(" "),
            MAX_SNIPPET_LENGTH,
        )
    };
    let entry = |Hit { title, url, content }| {
        let entry = format!("- {} <{}>\n  {}", line(title), Url::parse(&url?).ok()?, line(content));
        Some(entry.trim_end().to_owned())
    };
    let entries: Vec<_> = hits.into_iter().filter_map(entry).take(MAX_HITS).collect();
    ensure!(!entries.is_empty(), "no results");
    let gist = format!("{} from {provider}", human::plural(entries.len(), "result"));
    let mut output = Output::text(entries.join("\n")).with_gist(gist);
    output.detail.format = Format::Markdown;
    Ok(output)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn a_wrapped_link_gives_back_its_destination(path in "[a-z&=?%é]{0,12}") {
            let url = url::Url::parse(&format!("https://a.example/{path}")).unwrap().to_string();
            let wrapped: String = url::form_urlencoded::byte_serialize(url.as_bytes()).collect();
            let href = format!("//duckduckgo.com/l/?uddg={wrapped}&rut=1");
            prop_assert_eq!(super::destination(&href), Some(url));
        }
    }
}
