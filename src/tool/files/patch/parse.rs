//! Reads a patch in the format that OpenAI's models are trained on.

use anyhow::{Context, Result, bail, ensure};

use crate::text::truncate;

pub const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";
const MAX_BYTES: usize = 2_000_000;
const MAX_FILES: usize = 200;
const MAX_HUNKS: usize = 1000;

/// What a patch does to one file.
#[derive(Debug, Clone, PartialEq)]
pub struct Section {
    pub path: String,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Add { content: String },
    Delete,
    Update { move_to: Option<String>, hunks: Vec<Hunk> },
}

/// A run of lines and what replaces it. Each line ends in `\n`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hunk {
    /// The lines that lead to its place, such as that of a class and then that of a method.
    pub anchors: Vec<String>,
    pub old: String,
    pub new: String,
    /// Whether its lines are the last of the file.
    pub is_at_end: bool,
}

impl Hunk {
    fn has_lines(&self) -> bool {
        !self.old.is_empty() || !self.new.is_empty()
    }
}

pub fn parse(text: &str) -> Result<Vec<Section>> {
    ensure!(text.len() <= MAX_BYTES, "the patch is over 2 MB. Send it in several parts.");
    // Models wrap a patch in a code fence or a here-document, whose lines mean nothing.
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().zip(1..).collect();
    let begin = lines.iter().position(|(line, _)| line.trim() == BEGIN);
    let begin = begin.with_context(|| format!("the patch must start with the line `{BEGIN}`."))?;
    let end = lines.iter().rposition(|(line, _)| line.trim() == END).filter(|end| *end > begin);
    let end = end.with_context(|| format!("the patch must end with the line `{END}`."))?;
    let mut outside = lines[..begin].iter().chain(&lines[end + 1..]);
    if let Some((_, number)) = outside.find(|(line, _)| line.starts_with("*** ")) {
        bail!("line {number} is outside `{BEGIN}` and `{END}`. Put it between them.");
    }

    let mut sections = Vec::new();
    let mut blank_lines = 0;
    for (line, number) in &lines[begin + 1..end] {
        // An empty line has lost its mark if more lines follow, and is otherwise only a gap.
        if line.is_empty() {
            blank_lines += 1;
            continue;
        }
        take(&mut sections, line, std::mem::take(&mut blank_lines)).with_context(|| {
            format!("line {number} of the patch is wrong (`{}`)", truncate::head(line, 80))
        })?;
    }
    check(&mut sections)?;
    Ok(sections)
}

fn take(sections: &mut Vec<Section>, line: &str, blank_lines: usize) -> Result<()> {
    if let Some(section) = header(line)? {
        sections.push(section);
        return Ok(());
    }
    // Several patches in a row are read as one.
    if [BEGIN, END].contains(&line.trim_end()) {
        return Ok(());
    }
    match sections.last_mut().map(|section| &mut section.action) {
        Some(Action::Add { content }) => {
            let line = line.strip_prefix('+').context("start each line of a new file with `+`.")?;
            content.extend([&"\n".repeat(blank_lines), line, "\n"]);
            Ok(())
        }
        Some(Action::Update { move_to, hunks }) => match line.strip_prefix("*** Move to:") {
            Some(to) => {
                ensure!(move_to.replace(path(to)?).is_none(), "a file can move only once.");
                Ok(())
            }
            None => take_into_hunks(hunks, line, blank_lines),
        },
        Some(Action::Delete) | None => {
            bail!(
                "expected `*** Add File: `, `*** Update File: ` or `*** Delete File: ` and a path."
            )
        }
    }
}

fn header(line: &str) -> Result<Option<Section>> {
    let (name, action) = match line.split_once(':') {
        Some(("*** Add File", name)) => (name, Action::Add { content: String::new() }),
        Some(("*** Delete File", name)) => (name, Action::Delete),
        Some(("*** Update File", name)) => {
            (name, Action::Update { move_to: None, hunks: Vec::new() })
        }
        _ => return Ok(None),
    };
    Ok(Some(Section { path: path(name)?, action }))
}

fn path(name: &str) -> Result<String> {
    let name = name.trim();
    ensure!(!name.is_empty() && !name.ends_with('/'), "name a file after the colon.");
    Ok(name.into())
}

fn take_into_hunks(hunks: &mut Vec<Hunk>, line: &str, blank_lines: usize) -> Result<()> {
    let header = line.strip_prefix("@@");
    if hunks.last().is_none_or(|last| last.is_at_end || (header.is_some() && last.has_lines())) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return Ok(()) };
    if let Some(header) = header {
        hunk.anchors.extend(anchor(header).map(String::from));
        return Ok(());
    }
    if line.trim_end() == "*** End of File" {
        hunk.is_at_end = true;
        return Ok(());
    }
    let (is_old, is_new, text) = match line.split_at_checked(1) {
        Some((" ", text)) => (true, true, text),
        Some(("-", text)) => (true, false, text),
        Some(("+", text)) => (false, true, text),
        // The file keeps its last line end, or its lack of one.
        Some(("\\", _)) => return Ok(()),
        _ => bail!("start each line with a space, `-` or `+`, and each hunk with `@@`."),
    };
    let blanks = if hunk.has_lines() { "\n".repeat(blank_lines) } else { String::new() };
    for (side, has_line) in [(&mut hunk.old, is_old), (&mut hunk.new, is_new)] {
        side.push_str(&blanks);
        if has_line {
            side.extend([text, "\n"]);
        }
    }
    Ok(())
}

/// The numbers of a unified diff, as in `@@ -1,3 +1,4 @@`, are too often wrong to go by.
fn anchor(header: &str) -> Option<&str> {
    let is_numbers = |text: &str| text.chars().all(|c| c.is_ascii_digit() || " ,+-".contains(c));
    let text = match header.split_once("@@") {
        Some((numbers, rest)) if is_numbers(numbers) => rest,
        _ => header.trim_end().trim_end_matches("@@"),
    };
    Some(text.trim()).filter(|text| !text.is_empty())
}

fn check(sections: &mut [Section]) -> Result<()> {
    ensure!(!sections.is_empty(), "the patch names no file. Add `*** Update File: ` and a path.");
    let mut hunk_count = 0;
    for Section { path, action } in sections.iter_mut() {
        if let Action::Update { move_to, hunks } = action {
            hunks.retain(Hunk::has_lines);
            hunk_count += hunks.len();
            ensure!(
                move_to.is_some() || !hunks.is_empty(),
                "the patch has no lines for {path}. Add a hunk, or leave the file out."
            );
        }
    }
    ensure!(
        sections.len() <= MAX_FILES && hunk_count <= MAX_HUNKS,
        "the patch has over {MAX_FILES} files or {MAX_HUNKS} hunks. Send it in several parts."
    );
    Ok(())
}
