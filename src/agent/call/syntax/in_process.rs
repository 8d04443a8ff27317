//! The parsers that are part of the program.

use serde::de::IgnoredAny;
use tree_sitter::Node;

use super::Parsed;
use crate::text::{self, line_at};

pub fn json(text: &str) -> Parsed {
    let Err(error) = serde_json::from_str::<IgnoredAny>(text) else { return Parsed::Valid };
    let message = error.to_string();
    let message = message.split(" at line ").next().unwrap_or_default().into();
    Parsed::Invalid { line: error.line(), message }
}

pub fn commented_json(text: &str) -> Parsed {
    let Err(error) = text::json::parse::<IgnoredAny>(text) else { return Parsed::Valid };
    Parsed::Invalid { line: error.line_display(), message: error.kind().to_string() }
}

/// Nothing tells what will read a new file, so comments in it are taken to be meant.
pub fn new_json(text: &str) -> Parsed {
    let has_comments = text.contains("/*") || text.replace("://", "").contains("//");
    if has_comments { commented_json(text) } else { json(text) }
}

pub fn toml(text: &str) -> Parsed {
    let Err(error) = toml_edit::Document::parse(text) else { return Parsed::Valid };
    let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
    Parsed::Invalid { line, message: error.message().into() }
}

pub fn shell(text: &str) -> Parsed {
    let mut parser = tree_sitter::Parser::new();
    let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
    let Some(tree) = language.ok().and_then(|()| parser.parse(text, None)) else {
        return Parsed::Unknown;
    };
    let mut node = tree.root_node();
    if !node.has_error() {
        return Parsed::Valid;
    }
    while let Some(inner) = node.children(&mut tree.walk()).find(Node::has_error) {
        node = inner;
    }
    let message = if node.is_missing() {
        format!("`{}` is missing", node.kind())
    } else {
        "syntax error, or something that starts here is not closed".into()
    };
    Parsed::Invalid { line: node.start_position().row + 1, message }
}
