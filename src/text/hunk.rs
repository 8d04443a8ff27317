//! The hunks of a diff, and the unified format in which they are stored.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};
use similar::{ChangeTag, DiffOp, DiffableStr};

const NO_LINE_END: &str = "\\ No newline at end of file\n";

/// All that changed in one file. It displays in the unified format, without the file header.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct Hunks {
    pub(crate) list: Vec<Hunk>,
}

/// Changed lines that are close together, with some of the lines around them.
#[derive(Debug, Clone, PartialEq)]
pub struct Hunk {
    /// The number of lines before it in the old text.
    pub old_start: usize,
    pub new_start: usize,
    pub lines: Vec<Line>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub sign: Sign,
    /// The text includes the line's ending, if it has one.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
pub enum Sign {
    #[strum(to_string = " ")]
    Same,
    #[strum(to_string = "-")]
    Removed,
    #[strum(to_string = "+")]
    Added,
}

impl Line {
    pub fn lacks_ending(&self) -> bool {
        !self.text.ends_with(['\n', '\r'])
    }

    pub fn without_ending(&self) -> &str {
        self.text.trim_end_matches(['\n', '\r'])
    }
}

impl Hunk {
    pub(super) fn of(old: &[&str], new: &[&str], ops: &[DiffOp]) -> Self {
        let line = |change: similar::Change<&str>| Line {
            sign: match change.tag() {
                ChangeTag::Equal => Sign::Same,
                ChangeTag::Delete => Sign::Removed,
                ChangeTag::Insert => Sign::Added,
            },
            text: change.value().into(),
        };
        Self {
            old_start: ops.first().map_or(0, |op| op.old_range().start),
            new_start: ops.first().map_or(0, |op| op.new_range().start),
            lines: ops.iter().flat_map(|op| op.iter_changes(old, new)).map(line).collect(),
        }
    }

    fn without(&self, sign: Sign) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |line| line.sign != sign).map(|line| line.text.as_str())
    }

    pub fn old_text(&self) -> String {
        self.without(Sign::Added).collect()
    }

    pub fn new_text(&self) -> String {
        self.without(Sign::Removed).collect()
    }

    /// Its lines in the old text, counted from 0.
    pub fn old_range(&self) -> Range<usize> {
        self.old_start..self.old_start + self.without(Sign::Added).count()
    }

    pub fn new_range(&self) -> Range<usize> {
        self.new_start..self.new_start + self.without(Sign::Removed).count()
    }

    /// The line that opens it: `@@ -3,2 +4,5 @@`.
    pub fn header(&self) -> String {
        // An empty range is written as the line before it.
        let write = |range: Range<usize>| match range.len() {
            0 => format!("{},0", range.start),
            1 => range.end.to_string(),
            count => format!("{},{count}", range.start + 1),
        };
        format!("@@ -{} +{} @@", write(self.old_range()), write(self.new_range()))
    }

    /// An empty hunk that starts where `line` says, if that is a header.
    fn opened_by(line: &str) -> Option<Self> {
        let start = |range: &str| {
            let (first, count) = range.split_once(',').unwrap_or((range, "1"));
            (first.parse::<u32>().ok()? as usize).checked_sub(usize::from(count != "0"))
        };
        let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
        Some(Self { old_start: start(old)?, new_start: start(new)?, lines: Vec::new() })
    }
}

impl fmt::Display for Hunks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for hunk in &self.list {
            writeln!(f, "{}", hunk.header())?;
            for line in &hunk.lines {
                write!(f, "{}{}", line.sign, line.text)?;
                if line.lacks_ending() {
                    write!(f, "\n{NO_LINE_END}")?;
                }
            }
        }
        Ok(())
    }
}

impl From<String> for Hunks {
    fn from(text: String) -> Self {
        let mut hunks = Self::default();
        for line in text.tokenize_lines() {
            if let Some(hunk) = Hunk::opened_by(line) {
                hunks.list.push(hunk);
            } else if let Some(Hunk { lines, .. }) = hunks.list.last_mut() {
                let (sign, text) = line.split_at_checked(1).unwrap_or_default();
                match (sign.parse(), lines.last_mut()) {
                    (Ok(sign), _) => lines.push(Line { sign, text: text.into() }),
                    (_, Some(last)) if line == NO_LINE_END => drop(last.text.pop()),
                    // Masking a secret of several lines may have taken a sign with it.
                    _ => lines.push(Line { sign: Sign::Same, text: line.into() }),
                }
            }
        }
        hunks
    }
}

impl Serialize for Hunks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
