//! `write`: a whole file, or more at its end.

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::target::Target;
use crate::config::keys;
use crate::guidance;
use crate::protocol::{Tier, ToolSpec};
use crate::text::diff::Diff;
use crate::text::encoding::{line_ending, with_line_ending};
use crate::text::file::TextFile;
use crate::text::human;
use crate::tool::{Arguments, Context, Prepared, Tool, arguments};

pub struct Write;

#[derive(Deserialize)]
struct Call {
    path: String,
    content: String,
    #[serde(default)]
    append: bool,
}

impl Tool for Write {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "content": {"type": "string"},
                "append": {"type": "boolean"},
            },
            "required": ["path", "content"],
        });
        ToolSpec::new("write", "Create a file, or replace all of one.", parameters)
    }

    fn tier(&self) -> Tier {
        Tier::Write
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { path, content, append } = arguments::parse(arguments)?;
        ensure!(!path.ends_with('/'), "{path} names a folder. Name a file in it.");
        let target = Target::new(&path, &context.config.folders)?;
        let old = target.read_if_present()?;
        let refused = || format!("{} was not written", target.shown);
        let bytes = old.as_deref().unwrap_or_default();
        let mut file = TextFile::parse(bytes, None).with_context(refused)?;
        if !append && old.is_some() {
            ensure!(
                !context.seen.is_stale(&target.real, bytes),
                "{} has changed on disk since you read it. Read it again first.",
                target.shown
            );
            let is_unread = !bytes.is_empty() && !context.seen.has(&target.real);
            if is_unread && context.model.needs_guidance(&context.config.settings) {
                return Err(guidance::refuse_unread_replacement(&target.shown));
            }
        }
        check_whole(&content, &file).with_context(refused)?;
        let text = with_line_ending(&content, line_ending(file.text.as_bytes()).unwrap_or("\n"));
        file.check_fits(&text).with_context(refused)?;
        let before = file.readable().into_owned();
        if !append {
            check_not_lazy(&content, &file).with_context(refused)?;
            check_keys_kept(&content, &file, context).with_context(refused)?;
            file.text.clear();
        }
        file.text += &text;
        let verb = if append { "Appended" } else { "Wrote" };
        let lines = human::plural(content.lines().count(), "line");
        let report = format!("{verb} {lines} to {}.", target.shown);
        let diff = Diff::new(&target.shown, &before, &file.readable());
        Ok(target.change(old, file.to_bytes(), diff, report))
    }
}

/// Refuses content that is only what `read` showed of the file.
fn check_whole(content: &str, file: &TextFile) -> Result<()> {
    let old = &file.text;
    let is_page_end = |line: &&str| {
        line.starts_with("[showing lines ") && line.contains("; continue with offset=")
    };
    ensure!(
        content.lines().filter(is_page_end).all(|line| old.contains(line)),
        "the content is one page from `read`, not the whole file. Use `edit` to change a part."
    );
    ensure!(
        !(file.is_misread() && content.contains(char::REPLACEMENT_CHARACTER)),
        "the content has U+FFFD, which `read` showed in place of bytes that are not UTF-8. \
         Use `edit`, which keeps those bytes."
    );
    Ok(())
}

/// Refuses to replace a key with the mask that the model was shown in its place.
fn check_keys_kept(content: &str, file: &TextFile, context: &Context) -> Result<()> {
    let old = &file.text;
    ensure!(
        !content.contains(keys::MASK) || context.mask_keys(old.clone()) == *old,
        "`{}` stands for a key that would be lost. Use `edit` on the other lines.",
        keys::MASK
    );
    Ok(())
}

/// Refuses content that stands for the rest of the file with a remark.
fn check_not_lazy(content: &str, file: &TextFile) -> Result<()> {
    let old = &file.text;
    let remark = content.lines().map(str::trim).find(|l| is_placeholder(l) && !old.contains(l));
    match remark {
        Some(remark) if content.len() < old.len() => anyhow::bail!(
            "`{remark}` would replace real content. Use `edit` to change a part, or write it all."
        ),
        _ => Ok(()),
    }
}

fn is_placeholder(line: &str) -> bool {
    const OPENERS: [&str; 10] = ["#", "//", "/*", "<!--", "--", "{/*", "...", "…", "[", "("];
    const PARTS: [&str; 6] = ["rest of", "remaining", "remainder", "existing", "previous", "other"];
    const CLAIMS: [&str; 5] = ["unchanged", "the same", "as before", "omitted", "goes here"];
    let line = line.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
    let signs = [has(&PARTS), has(&CLAIMS), has(&["...", "…"])];
    OPENERS.iter().any(|opener| line.starts_with(opener))
        && signs.into_iter().filter(|sign| *sign).count() >= 2
}

#[cfg(test)]
mod tests {
    use super::is_placeholder;

    #[test]
    fn placeholders_are_told_from_comments() {
        for line in ["// ... existing code ...", "# rest of file unchanged", "<!-- … omitted -->"]
        {
            assert!(is_placeholder(line), "{line}");
        }
        for line in ["// Skip the rest of the line.", "# loading...", "keep(existing, ...rest)"] {
            assert!(!is_placeholder(line), "{line}");
        }
    }
}
