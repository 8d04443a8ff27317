//! `edit`: replace text in a file, and leave every other byte as it was.

mod find;
mod splice;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::target::Target;
use crate::protocol::{Tier, ToolSpec};
use crate::text::encoding::TextFile;
use crate::text::{human, line_at};
use crate::tool::{Arguments, Context, Prepared, Tool, arguments};

pub struct Edit;

#[derive(Deserialize)]
struct Call {
    path: String,
    old_text: Option<String>,
    new_text: Option<String>,
    #[serde(default)]
    replace_all: bool,
    #[serde(default)]
    edits: Vec<Replacement>,
}

#[derive(Deserialize, PartialEq)]
struct Replacement {
    old_text: String,
    new_text: String,
}

impl Tool for Edit {
    fn spec(&self) -> ToolSpec {
        let text = json!({"type": "string"});
        let pair = json!({"type": "object", "properties": {"old_text": text, "new_text": text}});
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": text,
                "old_text": text,
                "new_text": text,
                "replace_all": {"type": "boolean"},
                "edits": {"type": "array", "items": pair, "description": "Several at once"},
            },
            "required": ["path"],
        });
        let description = "Replace old_text, which must occur once, with new_text in a file. \
                           Leave out read's line numbers.";
        ToolSpec::new("edit", description, parameters)
    }

    fn tier(&self) -> Tier {
        Tier::Write
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { path, old_text, new_text, replace_all, mut edits } =
            arguments::parse(arguments)?;
        match (old_text, new_text) {
            // Some models fill in every parameter, the unused ones with nothing.
            (old, _) if old.as_deref().is_none_or(str::is_empty) && !edits.is_empty() => {}
            (Some(old_text), Some(new_text)) => {
                let single = Replacement { old_text, new_text };
                if !edits.contains(&single) {
                    edits.insert(0, single);
                }
            }
            _ => bail!(
                "give both `old_text` and `new_text`, or a list of `edits`. To move or delete a file, \
                 use `bash`."
            ),
        }
        let target = Target::new(&path, &context.config.folders)?;
        let old = target.read(&context.config.folders)?;
        target.require_text(&old)?;
        let unchanged = || format!("{} is unchanged", target.shown);
        let mut file = TextFile::parse(&old).with_context(unchanged)?;
        let mut places = 0;
        for (edit, number) in edits.iter().zip(1..) {
            places += apply(&mut file, edit, replace_all).with_context(|| match edits.len() {
                1 => unchanged(),
                count => format!("{}, as edit {number} of {count} failed", unchanged()),
            })?;
        }
        let new = file.to_bytes();
        ensure!(new != old, "{}: new_text is what the file has already.", unchanged());
        let report = format!("Edited {} in {}.", human::plural(places, "place"), target.shown);
        Ok(target.change(Some(old), new, report))
    }
}

/// Returns the number of places that it changed.
fn apply(file: &mut TextFile, edit: &Replacement, replace_all: bool) -> Result<usize> {
    ensure!(
        !edit.old_text.is_empty(),
        "old_text is empty. To add to the end, call `write` with \"append\": true."
    );
    // Spell old_text as `read` shows this file, so that `é` finds a Latin-1 `é`.
    let old_bytes = file.encode(&edit.old_text).unwrap_or(edit.old_text.as_bytes().into());
    let old = String::from_utf8_lossy(&old_bytes);
    let mut matches = find::matches(&file.body, &old);
    if matches.is_empty() {
        bail!("old_text was not found. {}", find::nearest_lines(&file.body, &old));
    }
    if matches.len() > 1 && !replace_all {
        let line = |found: &find::Match| line_at(&file.body, found.span.start).to_string();
        let lines: Vec<_> = matches.iter().take(20).map(line).collect();
        bail!(
            "old_text matches {} places, at lines {}. Add neighbouring lines to single one out, \
             or set replace_all.",
            matches.len(),
            lines.join(", ")
        );
    }
    matches.dedup_by(|later, earlier| later.span.start < earlier.span.end);
    file.body = splice::splice(file, &matches, &edit.old_text, &edit.new_text)?;
    Ok(matches.len())
}

#[cfg(test)]
mod tests;
