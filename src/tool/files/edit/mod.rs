//! `edit`: replace text in a file, and leave every other byte as it was.

pub(super) mod find;
pub(super) mod splice;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;

use super::change::Change;
use super::target::{Target, stated_encoding};
use crate::guidance;
use crate::protocol::{Tier, ToolKind, ToolSpec};
use crate::text::diff::{self, Diff};
use crate::text::file::TextFile;
use crate::text::{human, line_at, unicode};
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments};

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
    encoding: Option<String>,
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
                "encoding": text,
            },
            "required": ["path"],
        });
        let description = "Replace old_text, which must occur once, with new_text in a file. \
                           Leave out read's line numbers.";
        ToolSpec::new("edit", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Edit
    }

    fn tier(&self) -> Tier {
        Tier::Write
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let prepared = prepare(arguments, context);
        if context.is_guided { prepared.map_err(guidance::suggest_whole_file) } else { prepared }
    }
}

fn prepare(arguments: Arguments, context: &Context) -> Result<Prepared> {
    let Call { path, old_text, new_text, replace_all, mut edits, encoding } =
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
    let encoding = stated_encoding(encoding.as_deref())?;
    target.require_text(&old, encoding)?;
    let unchanged = || format!("{} is unchanged", target.shown);
    let mut file = TextFile::parse(&old, encoding).with_context(unchanged)?;
    let before = file.readable().into_owned();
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
    let diff = Diff::new(&target.shown, &before, &file.readable());
    Ok(Change::of_file(target, Some(old), new, diff, Output::text(report)))
}

/// Returns the number of places that it changed.
fn apply(file: &mut TextFile, edit: &Replacement, replace_all: bool) -> Result<usize> {
    ensure!(
        !edit.old_text.is_empty(),
        "old_text is empty. To insert, give a line of the file as old_text, and that line with the \
         addition as new_text.{} To add to the end, call `write` with \"append\": true.",
        insertion_example(&file.readable(), &edit.new_text)
    );
    let has_replacement = |text: &str| text.contains(char::REPLACEMENT_CHARACTER);
    ensure!(
        !(file.is_misread()
            && (has_replacement(&edit.old_text) || has_replacement(&edit.new_text))),
        "U+FFFD is not in the file: `read` showed it for bytes that are not UTF-8. Leave those \
         characters out, or read the file with its `encoding` and use the real ones."
    );
    let mut matches = find::matches(&file.text, &edit.old_text);
    for form in [unicode::decomposed, unicode::composed] {
        let old_text = form(&edit.old_text);
        if matches.is_empty()
            && old_text != edit.old_text
            && !find::matches(&file.text, &old_text).is_empty()
        {
            let new_text = form(&edit.new_text).into();
            return apply(file, &Replacement { old_text: old_text.into(), new_text }, replace_all);
        }
    }
    if matches.is_empty()
        && let Some(real) = find::despite_blank_lines(&file.text, &edit.old_text)
    {
        // The merge keeps the file's own blank lines, where the edit leaves them alone.
        let old = edit.old_text.trim_matches('\n');
        let new = edit.new_text.trim_matches('\n');
        let merged = diff::merge(old.as_bytes(), real.as_bytes(), new.as_bytes());
        let new_text = merged.and_then(|it| String::from_utf8(it).ok()).unwrap_or(new.into());
        return apply(file, &Replacement { old_text: real, new_text }, false);
    }
    if matches.is_empty() {
        let hint = if file.is_misread() { " Check the file's `encoding` too." } else { "" };
        let advice = find::nearest_lines(&file.readable(), &edit.old_text);
        bail!("old_text was not found.{hint} {advice}");
    }
    if matches.len() > 1 && !replace_all {
        let line =
            |found: &find::Match| line_at(file.text.as_bytes(), found.span.start).to_string();
        let lines: Vec<_> = matches.iter().take(20).map(line).collect();
        bail!(
            "old_text matches {} places, at lines {}. Add neighbouring lines to single one out, \
             or set replace_all.",
            matches.len(),
            lines.join(", ")
        );
    }
    matches.dedup_by(|later, earlier| later.span.start < earlier.span.end);
    ensure!(
        matches.iter().all(|found| file.is_certain(found.span.clone())),
        "the file is not UTF-8, so old_text may match only part of a character. Call again with \
         its `encoding`."
    );
    file.check_fits(&edit.new_text)?;
    splice::splice(&mut file.text, &matches, &edit.old_text, &edit.new_text);
    Ok(matches.len())
}

/// Shows the call that puts a short `addition` before the first line of `text`.
fn insertion_example(text: &str, addition: &str) -> String {
    const MAX_BYTES: usize = 300;
    let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    if first.is_empty() || first.len() + addition.len() > MAX_BYTES {
        return String::new();
    }
    let new_text = format!("{}\n{first}", addition.trim_end());
    format!(" This puts it first: {}.", json!({"old_text": first, "new_text": new_text}))
}

#[cfg(test)]
mod tests;
