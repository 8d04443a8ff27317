//! `todo`: the session's checklist. Each call gives all of it, so the log's last one is the state.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Arguments, Context, Output, Prepared, Tool, arguments};
use crate::protocol::{Intent, Tier, TodoItem, TodoStatus, ToolKind, ToolSpec};
use crate::text::truncate;

const MAX_ITEMS: usize = 50;
const MAX_ITEM_LENGTH: usize = 300;

pub struct Todo;

#[derive(Deserialize)]
struct Call {
    #[serde(alias = "todos")]
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(alias = "content")]
    text: String,
    #[serde(default)]
    status: TodoStatus,
}

impl Tool for Todo {
    fn spec(&self) -> ToolSpec {
        let status =
            json!({"type": "string", "enum": ["pending", "in_progress", "done", "dropped"]});
        let item = json!({
            "type": "object",
            "properties": {"text": {"type": "string"}, "status": status},
            "required": ["text", "status"],
        });
        let parameters = json!({
            "type": "object",
            "properties": {"items": {"type": "array", "items": item}},
            "required": ["items"],
        });
        let description =
            "Keep a checklist for a task of many steps. Give the whole list each time.";
        ToolSpec::new("todo", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Todo
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let Call { items } = arguments::parse(arguments)?;
        ensure!(items.len() <= MAX_ITEMS, "that is over {MAX_ITEMS} items. Merge some.");
        let items = items.into_iter().map(item).collect::<Result<Vec<_>>>()?;
        let count = |status| items.iter().filter(|item| item.status == status).count();
        let done = count(TodoStatus::Done);
        let all = items.len() - count(TodoStatus::Dropped);
        Ok(Prepared::new(Intent::about(format!("{done} of {all} done")), async |_| {
            let mut output = Output::text(checklist(&items));
            output.detail.todo = Some(items);
            Ok(output)
        }))
    }
}

fn item(value: Value) -> Result<TodoItem> {
    let Item { text, status } = match value {
        Value::Object(fields) => arguments::parse(fields)?,
        text => arguments::parse(Arguments::from_iter([("text".into(), text)]))?,
    };
    ensure!(!text.trim().is_empty(), "an item has no `text`. Give it some, or leave it out.");
    Ok(TodoItem { text: truncate::one_line(&text, MAX_ITEM_LENGTH), status })
}

pub fn checklist(items: &[TodoItem]) -> String {
    let line = |item: &TodoItem| match item.status {
        TodoStatus::Pending => format!("[ ] {}", item.text),
        TodoStatus::InProgress => format!("[>] {}", item.text),
        TodoStatus::Done => format!("[x] {}", item.text),
        TodoStatus::Dropped => format!("[-] {}", item.text),
    };
    match items {
        [] => "The checklist is empty.".into(),
        _ => items.iter().map(line).collect::<Vec<_>>().join("\n"),
    }
}
