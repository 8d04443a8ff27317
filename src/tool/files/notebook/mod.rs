//! `notebook_read` and `notebook_edit`: a Jupyter notebook as numbered cells.

mod file;
mod show;

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::file::Notebook;
use super::change::Change;
use super::page::Page;
use super::target::Target;
use crate::host;
use crate::protocol::{Tier, ToolKind, ToolSpec};
use crate::text::diff::Diff;
use crate::text::encoding;
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments, budget};

pub struct NotebookRead;

#[derive(Deserialize)]
struct ReadCall {
    path: String,
    offset: Option<usize>,
}

impl Tool for NotebookRead {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "First cell, from 1"},
            },
            "required": ["path"],
        });
        ToolSpec::new("notebook_read", "View an .ipynb file as numbered cells.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Read
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let ReadCall { path, offset } = arguments::parse(arguments)?;
        let target = Target::new(&path, &context.config.folders)?;
        Ok(Prepared::blocking(target.intent(), move |context| {
            let bytes = target.read(&context.config.folders)?;
            let notebook = open(&bytes, &target)?;
            let page = Page::new(offset, usize::MAX, context.budget);
            let shown = notebook.cells().zip(1..).map(|(cell, number)| {
                // Only a cell that is larger than a page gets cut.
                let mut cell = Output::text(show::cell(&cell, number));
                budget::fit(&mut cell, page.bytes, &context);
                cell.text
            });
            let mut output = page.show(shown, "cell")?;
            if output.text.is_empty() {
                output.text = "(no cells)".into();
            }
            output.detail.seen = Some(target.version(&bytes));
            Ok(output)
        }))
    }
}

fn open<'a>(bytes: &'a [u8], target: &Target) -> Result<Notebook<'a>> {
    Notebook::parse(bytes).with_context(|| {
        format!("{} is not a version 4 notebook; look at it with `read`", target.shown)
    })
}

pub struct NotebookEdit;

#[derive(Deserialize)]
struct EditCall {
    path: String,
    cell: usize,
    #[serde(default)]
    action: Action,
    source: Option<String>,
    cell_type: Option<CellType>,
}

#[derive(Deserialize, Clone, Copy, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Replace,
    Insert,
    Delete,
}

#[derive(Serialize, Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum CellType {
    Code,
    Markdown,
    Raw,
}

impl Tool for NotebookEdit {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "action": {"type": "string", "enum": ["replace", "insert", "delete"]},
                "cell": {"type": "integer", "description": "From 1; an inserted cell gets this number"},
                "source": {"type": "string"},
                "cell_type": {"type": "string", "enum": ["code", "markdown", "raw"]},
            },
            "required": ["path", "cell"],
        });
        ToolSpec::new("notebook_edit", "Change one cell of an .ipynb file.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Edit
    }

    fn tier(&self) -> Tier {
        Tier::Write
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: EditCall = arguments::parse(arguments)?;
        let target = Target::new(&call.path, &context.config.folders)?;
        let old = match call.action {
            Action::Insert => target.read_if_present()?,
            _ => Some(target.read(&context.config.folders)?),
        };
        // A number means another cell once someone has added or moved one.
        ensure!(
            !old.as_ref().is_some_and(|old| context.seen.is_stale(&target.real, old)),
            "{} has changed on disk since you read it. Read it again first.",
            target.shown
        );
        let notebook = open(old.as_deref().unwrap_or(file::EMPTY.as_bytes()), &target)?;
        let (new, report) = apply(&notebook, call)?;
        let before = encoding::decode(old.as_deref().unwrap_or_default());
        let diff = Diff::new(&target.shown, &before, &encoding::decode(new.as_bytes()));
        Ok(Change::of_file(target, old, new.into_bytes(), diff, Output::text(report)))
    }
}

/// The notebook's new text, and what to tell the model.
fn apply(notebook: &Notebook, call: EditCall) -> Result<(String, String)> {
    let EditCall { cell: number, action, source, cell_type, .. } = call;
    let count = notebook.count();
    let last = count + usize::from(action == Action::Insert);
    ensure!(last > 0, "the notebook has no cells. Insert cell 1.");
    ensure!((1..=last).contains(&number), "`cell` is {number}. Give one from 1 to {last}.");
    let at = number - 1;
    Ok(match (action, source) {
        (Action::Delete, _) => (
            notebook.delete(at),
            format!("Deleted cell {number}; later cells moved up. {} left.", count - 1),
        ),
        (Action::Insert, Some(source)) => {
            let mut cell = json!({"metadata": {}});
            if notebook.has_ids() {
                cell["id"] = host::random_id().into();
            }
            rewrite(&mut cell, Some(cell_type.unwrap_or(CellType::Code)), Some(&source));
            (notebook.insert(at, &cell)?, format!("Inserted cell {number} of {}.", count + 1))
        }
        (Action::Replace, source) if source.is_some() || cell_type.is_some() => {
            let mut cell = notebook.cells().nth(at).unwrap_or_default();
            rewrite(&mut cell, cell_type, source.as_deref());
            (notebook.replace(at, &cell)?, format!("Replaced cell {number}."))
        }
        _ => bail!("`source` is missing. Give the cell's whole text."),
    })
}

/// Leaves `cell` with just the fields that its type may have, and with no stale output.
fn rewrite(cell: &mut Value, kind: Option<CellType>, source: Option<&str>) {
    let Some(fields) = cell.as_object_mut() else { return };
    let sorted = fields.len() <= 2 || fields.keys().is_sorted();
    if let Some(kind) = kind {
        fields.insert("cell_type".into(), json!(kind));
    }
    if let Some(source) = source {
        let as_one_string = fields.get("source").is_some_and(Value::is_string);
        let lines = || source.split_inclusive('\n').collect();
        fields.insert("source".into(), if as_one_string { source.into() } else { lines() });
    }
    if fields.get("cell_type").is_some_and(|kind| kind == "code") {
        fields.shift_remove("attachments");
        fields.insert("execution_count".into(), Value::Null);
        fields.insert("outputs".into(), json!([]));
    } else {
        fields.shift_remove("execution_count");
        fields.shift_remove("outputs");
    }
    // Jupyter sorts them, and would undo any other order at its next save.
    if sorted {
        fields.sort_keys();
    }
}
