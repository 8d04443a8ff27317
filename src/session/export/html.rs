//! One page that needs nothing else, runs nothing and loads nothing.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::protocol::{Outcome, ToolResult, UserMessage};
use crate::session::Session;
use crate::session::transcript::{self, Block};
use crate::text::diff::Sign;
use crate::text::sanitise;

const STYLE: &str = include_str!("page.css");
/// A second line of defence, behind the escaping.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub fn page(session: &Session) -> String {
    let blocks = session.records().iter().flat_map(|record| transcript::blocks(record));
    let body = blocks.map(|block| match block {
        Block::User(user) => prompt(user),
        Block::Reasoning(text) => folded("", "reasoning", &pre(text)),
        Block::Answer(text) => rendered(text),
        Block::Call(result) => call(result),
        Block::Note(text) => format!("<p class=\"note\">{}</p>\n", escape(&text)),
    });
    let name = escape(session.name());
    let header = &session.header;
    let about = escape(&format!("{} · {:.0} · {}", header.id, header.created, header.cwd));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <title>{name}</title>\n<style>\n{STYLE}</style>\n\
         <h1>{name}</h1>\n<p class=\"note\">{about}</p>\n{}</html>\n",
        body.collect::<String>()
    )
}

fn escape(text: &str) -> String {
    let text = sanitise::strip(text).replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn pre(text: &str) -> String {
    format!("<pre>{}</pre>", escape(text))
}

fn folded(attributes: &str, heading: &str, html: &str) -> String {
    format!("<details{attributes}><summary>{}</summary>{html}</details>\n", escape(heading))
}

fn prompt(user: &UserMessage) -> String {
    let attached = user.attachments.iter().map(|a| folded("", &a.name, &pre(&a.text)));
    let images = user.images.iter().map(|image| {
        let source = escape(&format!("data:{};base64,{}", image.media_type, image.data));
        format!("<img alt=\"attached image\" src=\"{source}\">\n")
    });
    let extras: String = attached.chain(images).collect();
    format!("<div class=\"user\">{}</div>\n{extras}", escape(&user.text))
}

fn call(result: &ToolResult) -> String {
    let heading = transcript::call_line(result);
    let diffs = result.detail.diffs();
    if diffs.is_empty() {
        let class = if result.outcome == Outcome::Ok { "" } else { " class=\"failed\"" };
        return folded(class, &heading, &pre(&result.text));
    }
    let span = |class: &str, text: &str| format!("<span class=\"{class}\">{}</span>", escape(text));
    let mut html = String::new();
    for (diff, hunk) in
        diffs.iter().flat_map(|diff| diff.hunks.list.iter().map(move |it| (diff, it)))
    {
        let name = if diffs.len() > 1 { format!(" {}", diff.path) } else { String::new() };
        html += &span("hunk", &(hunk.header() + &name));
        for line in &hunk.lines {
            let class = match line.sign {
                Sign::Added => "added",
                Sign::Removed => "removed",
                Sign::Same => "same",
            };
            html += &span(class, &format!("{}{}", line.sign, line.without_ending()));
        }
    }
    folded(" open", &heading, &format!("<pre class=\"diff\">{html}</pre>"))
}

/// Markdown as HTML. Tags in it stay text, pictures become links, and links lead only to the web.
fn rendered(markdown: &str) -> String {
    let markdown = sanitise::strip(markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let events = Parser::new_ext(&markdown, options).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            let kind = if is_web { "href" } else { "title" };
            Event::InlineHtml(format!("<a {kind}=\"{}\">", escape(&dest_url)).into())
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        other => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}
