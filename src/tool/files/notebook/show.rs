//! A cell as the model reads it.

use serde_json::Value;

use crate::text::{sanitise, truncate};

/// This many bytes are shown of all the outputs of one cell.
const MAX_OUTPUT_BYTES: usize = 1500;

pub fn cell(cell: &Value, number: usize) -> String {
    let kind = joined(&cell["cell_type"]);
    let source = joined(&cell["source"]);
    let mut text = format!("[cell {number}: {kind}]\n{}", source.trim_end());
    let outputs = cell["outputs"].as_array().into_iter().flatten().map(output);
    let outputs: String = outputs.map(|output| format!("\n{}", output.trim_end())).collect();
    if !outputs.is_empty() {
        text += "\n[output]";
        text += &truncate::middle(&sanitise::terminal_output(&outputs), MAX_OUTPUT_BYTES);
    }
    text
}

fn output(output: &Value) -> String {
    if output["output_type"] == "error" {
        let lines = output["traceback"].as_array().into_iter().flatten().map(joined);
        let last = format!("{}: {}", joined(&output["ename"]), joined(&output["evalue"]));
        return lines.chain([last]).collect::<Vec<_>>().join("\n");
    }
    let Some(data) = output["data"].as_object() else { return joined(&output["text"]) };
    let others = data.keys().filter(|kind| *kind != "text/plain").map(|kind| format!(" ({kind})"));
    joined(&output["data"]["text/plain"]) + &others.collect::<String>()
}

/// The format lets any text be a string or a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        _ => text.as_str().unwrap_or_default().into(),
    }
}
