//! A notebook's text. Changes are spliced in, so that no byte outside the one cell moves.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub const EMPTY: &str =
    "{\n \"cells\": [],\n \"metadata\": {},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}\n";

pub struct Notebook<'a> {
    text: &'a str,
    /// The array, and each cell in it, as slices of `text`.
    array: &'a str,
    cells: Vec<&'a str>,
    minor_version: u32,
}

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    #[serde(default)]
    nbformat_minor: u32,
}

impl<'a> Notebook<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let text = str::from_utf8(bytes)?;
        let outline: Outline = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let array = outline.cells.get();
        let cells: Vec<&RawValue> = serde_json::from_str(array)?;
        let cells: Vec<_> = cells.into_iter().map(RawValue::get).collect();
        for (cell, number) in cells.iter().zip(1..) {
            ensure!(serde_json::from_str::<Map<_, _>>(cell).is_ok(), "cell {number} is damaged");
        }
        Ok(Self { text, array, cells, minor_version: outline.nbformat_minor })
    }

    pub fn count(&self) -> usize {
        self.cells.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = Value> {
        self.cells.iter().map(|cell| serde_json::from_str(cell).unwrap_or_default())
    }

    /// From version 4.5 a cell must have an id, and before it must not.
    pub fn has_ids(&self) -> bool {
        self.minor_version >= 5
    }

    pub fn replace(&self, at: usize, cell: &Value) -> Result<String> {
        Ok(self.splice(self.span(self.cells[at]), &self.write(cell)?))
    }

    pub fn insert(&self, at: usize, cell: &Value) -> Result<String> {
        let cell = self.write(cell)?;
        let gap = self.line_break(2);
        Ok(match (self.cells.get(at), self.cells.last()) {
            (Some(next), _) => self.splice(self.span(next), &format!("{cell},{gap}{next}")),
            (None, Some(last)) => self.splice(self.span(last), &format!("{last},{gap}{cell}")),
            (None, None) => {
                self.splice(self.span(self.array), &format!("[{gap}{cell}{}]", self.line_break(1)))
            }
        })
    }

    pub fn delete(&self, at: usize) -> String {
        let cell = self.span(self.cells[at]);
        match (self.cells.get(at + 1), self.cells[..at].last()) {
            (Some(next), _) => self.splice(cell.start..self.span(next).start, ""),
            (None, Some(previous)) => self.splice(self.span(previous).end..cell.end, ""),
            (None, None) => self.splice(self.span(self.array), "[]"),
        }
    }

    fn span(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.len()
    }

    fn splice(&self, span: Range<usize>, new: &str) -> String {
        let mut text = self.text.to_owned();
        text.replace_range(span, new);
        text
    }

    /// One level of the file's indent. `None` if it is all on one line.
    fn indent(&self) -> Option<&str> {
        let second = self.text.trim().lines().nth(1)?;
        second.strip_suffix(second.trim_start())
    }

    fn line_break(&self, level: usize) -> String {
        let ending = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        self.indent().map(|indent| format!("{ending}{}", indent.repeat(level))).unwrap_or_default()
    }

    fn write(&self, cell: &Value) -> Result<String> {
        let Some(indent) = self.indent() else { return Ok(cell.to_string()) };
        let mut json = Vec::new();
        let style = PrettyFormatter::with_indent(indent.as_bytes());
        cell.serialize(&mut Serializer::with_formatter(&mut json, style))?;
        Ok(String::from_utf8(json)?.replace('\n', &self.line_break(2)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn deleting_an_inserted_cell_restores_every_byte(
            sources in prop::collection::vec("[é\"\\\\\n\\]},a]{0,6}", 0..4),
            at in 0..5usize,
            style in 0..3,
        ) {
            let cells: Vec<_> = sources.iter().map(|source| json!({"source": [source]})).collect();
            let value = json!({"cells": cells, "metadata": {}});
            let old = match style {
                0 => format!("{value}"),
                1 => format!("{value:#}\n"),
                _ => format!("\u{feff}{value:#}").replace('\n', "\r\n"),
            };
            let at = at.min(cells.len());
            let cell = json!({"source": ["new\n"]});
            let new = Notebook::parse(old.as_bytes()).unwrap().insert(at, &cell).unwrap();
            let new = Notebook::parse(new.as_bytes()).unwrap();
            prop_assert_eq!(new.cells().nth(at), Some(cell));
            prop_assert_eq!(new.delete(at), old);
        }
    }
}
