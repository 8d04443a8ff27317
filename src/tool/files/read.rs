//! `read`: a window of a text file, numbered as `cat -n` does, or a picture.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::target::{Target, stated_encoding};
use crate::guidance;
use crate::host::image;
use crate::protocol::{Note, Tier, ToolKind, ToolSpec};
use crate::text::human;
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments};

const MAX_LINES: usize = 2000;
const MAX_CHARACTERS: usize = 50_000;
/// From this window up, the caps above hold whatever else is going on.
const ROOMY_WINDOW: u64 = 64_000;

pub struct Read;

#[derive(Deserialize)]
struct Call {
    path: String,
    offset: Option<i64>,
    limit: Option<i64>,
    encoding: Option<String>,
}

struct Window {
    offset: usize,
    lines: usize,
    characters: usize,
    is_numbered: bool,
}

impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First line, from 1"},
                "limit": {"type": "integer", "description": format!("Lines, at most {MAX_LINES}")},
                "encoding": {"type": "string"},
            },
            "required": ["path"],
        });
        ToolSpec::new(
            "read",
            "View a file, with line numbers, or an image. Use this, not cat.",
            parameters,
        )
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Read
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: Call = arguments::parse(arguments)?;
        let offset = call.offset.unwrap_or(1);
        let limit = call.limit.unwrap_or(i64::MAX);
        ensure!(offset >= 1, "offset is {offset}, but lines count from 1. Use 1 or more.");
        ensure!(limit >= 1, "limit is {limit}. Use 1 or more, or leave it out.");
        let stated = stated_encoding(call.encoding.as_deref())?;
        let roomy = context.model.context_window >= ROOMY_WINDOW;
        let window = Window {
            offset: offset as usize,
            lines: MAX_LINES.min(limit as usize),
            characters: if roomy { MAX_CHARACTERS } else { context.budget },
            // A small model copies the numbers into the file.
            is_numbered: !context.is_guided,
        };
        let folders = &context.config.folders;
        let target = Target::to_read(&call.path, context)?;
        // Said now, so that nobody is asked to approve a path that the model made up.
        if !target.real.starts_with(&folders.project)
            && !target.stored.exists()
            && guidance::without_invented_prefix(folders, &target.given).is_some()
        {
            return Err(target.missing(folders));
        }
        Ok(Prepared::blocking(target.intent(), move |context| {
            let bytes = target.read(&context.config.folders)?;
            if context.model.vision
                && let Ok(picture) = image::prepare(&bytes)
            {
                let output = Output::text(format!("{} is this picture.", target.shown));
                let gist = picture.media_type.into();
                return Ok(Output { images: vec![picture.into()], ..output.with_gist(gist) });
            }
            target.require_text(&bytes, stated)?;
            let (text, used, is_lossy) = stated.unwrap_or(encoding_rs::UTF_8).decode(&bytes);
            let mut output = page(&text, &window, &target)?;
            if is_lossy {
                output.notes.push(Note::Undecodable { encoding: used.name().into() });
            }
            output.detail.seen = Some(target.version(&bytes));
            Ok(output)
        }))
    }
}

fn page(text: &str, window: &Window, target: &Target) -> Result<Output> {
    let lines = || text.split_terminator('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
    let first = window.offset;
    let total = lines().count();
    if total == 0 && first == 1 {
        return Ok(Output::text("(empty file)"));
    }
    ensure!(
        first <= total,
        "offset {first} is past the end: {} has {}. Use a smaller offset.",
        target.shown,
        human::plural(total, "line")
    );
    let mut rows = Vec::new();
    // One more than the cap, as the last row has no newline.
    let mut room = window.characters + 1;
    for (line, number) in lines().zip(1..).skip(first - 1).take(window.lines) {
        let row = if window.is_numbered { format!("{number:6}\t{line}") } else { line.into() };
        let Some(left) = room.checked_sub(row.chars().count() + 1) else { break };
        room = left;
        rows.push(row);
    }
    if rows.is_empty() {
        let path = target.given.to_string_lossy();
        bail!(
            "line {first} is too long to show. See its start with bash: \
             sed -n '{first}p' -- {} | cut -c 1-2000",
            shlex::try_quote(&path)?
        );
    }
    let last = first + rows.len() - 1;
    let gist = match rows.len() {
        count if count == total => human::plural(total, "line"),
        _ => format!("lines {first}-{last} of {total}"),
    };
    let mut output = Output { paged: true, ..Output::text(rows.join("\n")) };
    if last < total {
        output.notes.push(Note::MoreLines { first, last, total });
    }
    output.detail.gist = Some(gist);
    Ok(output)
}
