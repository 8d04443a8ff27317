//! Web pages as text.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use htmd::element_handler::{Element, HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{HtmlToMarkdown, HtmlToMarkdownBuilder};
use url::Url;

/// The converter recurses, and a thread's stack holds this many levels with room to spare.
const MAX_DEPTH: usize = 200;
/// A page names its charset within this many bytes, or not at all.
const MAX_PRESCAN_BYTES: usize = 2048;
const MAX_OPEN_TAGS: usize = 5 * MAX_DEPTH;
/// These have no content, or are ended by the next of their kind.
const NEVER_NESTED: [&str; 22] = [
    "a", "area", "base", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link",
    "meta", "option", "p", "param", "source", "td", "th", "tr", "wbr",
];
const UNREADABLE: [&str; 11] = [
    "head", "script", "style", "noscript", "template", "svg", "iframe", "nav", "footer", "button",
    "select",
];

/// By byte-order mark, else the header, else the page's own word, else UTF-8.
pub fn decode(bytes: &[u8], content_type: &str) -> String {
    let start = String::from_utf8_lossy(bytes.get(..MAX_PRESCAN_BYTES).unwrap_or(bytes));
    let own = if content_type.contains("html") { charset(&start) } else { None };
    let encoding = charset(content_type).or(own.map(Encoding::output_encoding));
    encoding.unwrap_or(UTF_8).decode(bytes).0.into_owned()
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(value.split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

/// The readable part of a page, with its links made absolute.
pub fn markdown(html: &str, base: &Url) -> Result<String> {
    let too_deep =
        || format!("the page is nested over {MAX_DEPTH} deep; get it with bash and curl");
    ensure!(!has_too_many_open_tags(html), too_deep());
    let converter = converter(base.clone()).build();
    let tree = converter.html_to_tree(html)?;
    let root = tree.root();
    ensure!(nodes(&root).all(|(_, depth)| depth <= MAX_DEPTH), too_deep());
    let tagged = |tag| root.find(|node| node.tag_name() == Some(tag));
    let body = converter.convert(tagged("main").unwrap_or_else(|| tree.root()))?;
    Ok(match tagged("title").map(|title| text(&title)) {
        Some(title) if !title.is_empty() && !body.starts_with("# ") => {
            format!("# {title}\n\n{body}")
        }
        _ => body,
    })
}

/// For each tag the parser may look at all that are open, so a page that is nested far too deeply
/// must be refused before it is parsed. This only counts, and so leaves room for sloppy pages.
fn has_too_many_open_tags(html: &str) -> bool {
    let mut open = HashMap::<String, usize>::new();
    let mut total = 0;
    for tag in html.split('<').skip(1) {
        let closes = tag.starts_with('/');
        let name = tag
            .trim_start_matches('/')
            .split(|c: char| c.is_whitespace() || "/>".contains(c))
            .next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let is_name = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-:".contains(c));
        let ends_itself = tag.split_once('>').is_none_or(|(inside, _)| inside.ends_with('/'));
        if !is_name || ends_itself || NEVER_NESTED.contains(&name.as_str()) {
            continue;
        }
        let count = open.entry(name).or_default();
        if !closes {
            (*count, total) = (*count + 1, total + 1);
        } else if *count > 0 {
            (*count, total) = (*count - 1, total - 1);
        }
        if total > MAX_OPEN_TAGS {
            return true;
        }
    }
    false
}

fn converter(base: Url) -> HtmlToMarkdownBuilder {
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let label = handlers.walk_children_content(element.node, element.context);
        let target = element.node.attr("href").filter(|href| !href.starts_with('#'));
        let target = target.and_then(|href| base.join(&href).ok());
        Some(HandlerResult::from(match target.filter(|url| url.scheme().starts_with("http")) {
            Some(url) if !label.trim().is_empty() => format!("[{}]({url})", label.trim()),
            _ => label,
        }))
    };
    // A picture's address is of no use here, and may be the whole picture.
    let picture = |_: &dyn Handlers, element: &Element| {
        element.node.attr("alt").map(|alt| HandlerResult::from(alt.to_string()))
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let builder = HtmlToMarkdown::builder().options(options).skip_tags(UNREADABLE.to_vec());
    builder.add_handler(vec!["a"], link).add_handler(vec!["img"], picture)
}

/// `root` and all inside it, in the order of the document, each with its depth.
pub fn nodes<'a>(root: &Node<'a>) -> impl Iterator<Item = (Node<'a>, usize)> + use<'a> {
    let mut pending = vec![(root.clone(), 0)];
    std::iter::from_fn(move || {
        let (node, depth) = pending.pop()?;
        if depth > 0 {
            pending.extend(node.next_sibling().map(|next| (next, depth)));
        }
        pending.extend(node.first_child().map(|child| (child, depth + 1)));
        Some((node, depth))
    })
}

/// The words in `node`, on one line.
pub fn text(node: &Node) -> String {
    let text: String = nodes(node).filter_map(|(node, _)| Some(node.text()?.to_string())).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nesting_is_converted_up_to_the_limit_and_refused_past_it() {
        let base = Url::parse("https://a.example/").unwrap();
        let nested = |depth| markdown(&format!("{}deep", "<ul><li>".repeat(depth)), &base);
        assert!(nested(MAX_DEPTH / 2 - 2).unwrap().ends_with("- deep"));
        assert!(nested(MAX_DEPTH).is_err());
        assert!(has_too_many_open_tags(&"<div></span>".repeat(MAX_OPEN_TAGS + 1)));
        assert!(!has_too_many_open_tags(&"<p>a < b<br><b>c</b><path/>".repeat(2 * MAX_OPEN_TAGS)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn an_unknown_charset_leaves_utf8_alone(label in "x[\"'; >é=]{0,5}", body in "\\PC{0,9}") {
            let page = format!("<meta charset={label}>{body}");
            prop_assert_eq!(decode(page.as_bytes(), &format!("text/html; charset={label}")), page);
        }
    }
}
