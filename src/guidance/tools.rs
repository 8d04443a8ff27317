//! The core tools as a small model is told about them. It fills in optional parameters with
//! guesses, so there are none.

use serde_json::{Value, json};

use crate::protocol::{ToolKind, ToolSpec};

/// Returns `None` for a built-in tool that a small model does better without.
pub fn simple_spec(spec: &ToolSpec, kind: ToolKind) -> Option<ToolSpec> {
    let (description, required): (_, &[_]) = match kind {
        ToolKind::Shell => {
            ("Run a shell command in the working folder. A cd does not last.", &["command"])
        }
        ToolKind::Read => ("View a file.", &["path"]),
        ToolKind::Write => {
            ("Create a file, or replace all of one with content.", &["path", "content"])
        }
        ToolKind::Edit => (
            "Replace old_text, copied exactly from the file, with new_text.",
            &["path", "old_text", "new_text"],
        ),
        _ => return None,
    };
    let properties: Value =
        required.iter().map(|name| (*name, json!({"type": "string"}))).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    Some(ToolSpec::new(&spec.name, description, parameters))
}
