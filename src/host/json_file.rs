//! Settings files in JSON.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::file;
use crate::text::json;

/// Returns `None` if the file is absent or blank.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = file::read_text(path)?.filter(|text| !text.trim().is_empty());
    let parsed = text.map(|text| json::parse(&text)).transpose();
    parsed.map_err(|error| anyhow!("{}: {error}. Correct the JSON there.", path.display()))
}

/// A file that is being edited in place, so that its comments and layout are kept.
pub struct Document {
    path: PathBuf,
    root: CstRootNode,
}

impl Document {
    /// An absent file is an empty one.
    pub fn open(path: &Path) -> Result<Self> {
        let text = file::read_text(path)?.unwrap_or_default();
        let root = CstRootNode::parse(&text, &Default::default())
            .map_err(|error| anyhow!("{}: {error}. Correct the JSON there.", path.display()))?;
        Ok(Self { path: path.into(), root })
    }

    /// Sets the field `name` of the object that `parents` lead to, which is made if need be.
    pub fn set(&self, parents: &[&str], name: &str, value: Value) {
        let top = self.root.object_value_or_set();
        set(
            &parents.iter().fold(top, |object, name| object.object_value_or_set(name)),
            name,
            value,
        );
    }

    /// Removes the field `name` of the object that `parents` lead to, if there is one.
    pub fn remove(&self, parents: &[&str], name: &str) {
        let top = self.root.object_value();
        let object = parents.iter().fold(top, |object, name| object?.object_value(name));
        if let Some(field) = object.and_then(|object| object.get(name)) {
            field.remove();
        }
    }

    /// Writes it back, with the mode that it had.
    pub fn save(self) -> Result<()> {
        self.save_with(file::replace)
    }

    /// Writes it back, for the user's eyes only.
    pub fn save_private(self) -> Result<()> {
        self.save_with(file::replace_private)
    }

    fn save_with(self, replace: fn(&Path, &[u8]) -> std::io::Result<()>) -> Result<()> {
        let text = format!("{}\n", self.root.to_string().trim_end());
        replace(&file::real_path(&self.path), text.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// An object is changed field by field, which keeps the comments within it.
fn set(object: &CstObject, name: &str, value: Value) {
    match (object.get(name), object.object_value(name), value) {
        (_, Some(old), Value::Object(fields)) => {
            for field in old.properties() {
                let name = field.name().and_then(|name| name.decoded_value().ok());
                if !name.is_some_and(|name| fields.contains_key(&name)) {
                    field.remove();
                }
            }
            for (name, value) in fields {
                set(&old, &name, value);
            }
        }
        (Some(field), _, value) => field.set_value(input(value)),
        (None, _, value) => drop(object.append(name, input(value))),
    }
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => value.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(name, v)| (name, input(v))).collect())
        }
    }
}
