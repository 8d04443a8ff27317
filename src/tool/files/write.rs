//! `write`: a whole file, or more at its end.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::change::Change;
use super::placeholder;
use super::target::{Target, stated_encoding};
use crate::guidance;
use crate::protocol::{Note, Tier, ToolKind, ToolSpec};
use crate::text::diff::Diff;
use crate::text::encoding::{line_ending, with_line_ending};
use crate::text::file::TextFile;
use crate::text::human;
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments};

const KEPT_CRLF: &str =
    " The file keeps its CRLF line ends. To change them, run perl -pi -e 's/\\r$//' on it.";

pub struct Write;

#[derive(Deserialize)]
struct Call {
    path: String,
    content: String,
    #[serde(default)]
    append: bool,
    encoding: Option<String>,
}

impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "content": {"type": "string"},
                "append": {"type": "boolean"},
                "encoding": {"type": "string"},
            },
            "required": ["path", "content"],
        });
        ToolSpec::new("write", "Create a file, or replace all of one.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Write
    }

    fn tier(&self) -> Tier {
        Tier::Write
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { path, content, append, encoding } = arguments::parse(arguments)?;
        ensure!(!path.ends_with('/'), "{path} names a folder. Name a file in it.");
        let target = Target::new(&path, &context.config.folders)?;
        let old = target.read_if_present()?;
        let refused = || format!("{} was not written", target.shown);
        let bytes = old.as_deref().unwrap_or_default();
        let encoding = stated_encoding(encoding.as_deref())?;
        let mut file = TextFile::parse(bytes, encoding).with_context(refused)?;
        let before = file.readable().into_owned();
        let lines = human::plural(content.lines().count(), "line");
        let mut report = Output::default();
        if append {
            let text = in_style_of(&file, &content).with_context(refused)?;
            file.text += &text;
            report.text = format!("Appended {lines} to {}.", target.shown);
        } else {
            report.notes.extend(replace(&mut file, &content, &target, old.as_deref(), context)?);
            report.text = format!("Wrote {lines} to {}.", target.shown);
            if file.text.contains("\r\n") && !content.contains("\r\n") {
                report.text += KEPT_CRLF;
            }
        }
        let diff = Diff::new(&target.shown, &before, &file.readable());
        Ok(Change::of_file(target, old, file.to_bytes(), diff, report))
    }
}

/// Puts `content` in the place of all of `file`, which was read from the bytes `old`. The note says
/// how much that replaces which the model has never seen.
pub(super) fn replace(
    file: &mut TextFile,
    content: &str,
    target: &Target,
    old: Option<&[u8]>,
    context: &Context,
) -> Result<Option<Note>> {
    let Target { real, shown, .. } = target;
    ensure!(
        !old.is_some_and(|old| context.seen.is_stale(real, old)),
        "{shown} has changed on disk since you read it. Read it again first."
    );
    let is_unread = !file.text.is_empty() && !context.seen.has(real);
    if is_unread && context.is_guided {
        return Err(guidance::refuse_unread_replacement(shown));
    }
    let refused = || format!("{shown} was not written");
    let text = in_style_of(file, content).with_context(refused)?;
    check_not_lazy(real, content, file).with_context(refused)?;
    let lines = std::mem::replace(&mut file.text, text).lines().count();
    Ok(if is_unread { Some(Note::ReplacedUnread { name: shown.clone(), lines }) } else { None })
}

/// `content` with the line ends of `file`, if that can hold it.
fn in_style_of(file: &TextFile, content: &str) -> Result<String> {
    check_not_misread(content, file)?;
    let text = with_line_ending(content, line_ending(file.text.as_bytes()).unwrap_or("\n"));
    file.check_fits(&text)?;
    Ok(text.into())
}

fn check_not_misread(content: &str, file: &TextFile) -> Result<()> {
    ensure!(
        !(file.is_misread() && content.contains(char::REPLACEMENT_CHARACTER)),
        "the content has U+FFFD, which `read` showed in place of bytes that are not UTF-8. \
         Use `edit`, which keeps those bytes."
    );
    Ok(())
}

/// Refuses content that stands for the rest of the file with a remark.
fn check_not_lazy(path: &Path, content: &str, file: &TextFile) -> Result<()> {
    if let Some(remark) = placeholder::find(path, &file.text, content) {
        bail!(
            "`{remark}` would replace real content. Use `edit` to change a part, or write it all."
        );
    }
    Ok(())
}
