//! Drives `agent rpc` as any language could: JSON lines in and out. It approves edits only.
//!
//!     cargo run --example rpc_client -- agent "Add a title to README.md"

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [program, task] = arguments.as_slice() else { bail!("give the agent's path and a task") };

    let mut agent =
        Command::new(program).arg("rpc").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut requests = agent.stdin.take().context("no stdin")?;
    let replies = BufReader::new(agent.stdout.take().context("no stdout")?);
    let mut send = |request: Value| writeln!(requests, "{request}");

    send(json!({"type": "prompt", "id": "task", "text": task}))?;
    for line in replies.lines() {
        let reply: Value = serde_json::from_str(&line?)?;
        let event = &reply["event"];
        match (reply["type"].as_str(), event["type"].as_str()) {
            (_, Some("text")) => print!("{}", event["text"].as_str().unwrap_or_default()),
            (_, Some("approval" | "questions")) => {
                let is_edit = event["approval"]["intent"]["tier"] == "write";
                let answer = if is_edit { "yes" } else { "no" };
                send(
                    json!({"type": "answer", "id": "answer", "to": event["id"], "answer": answer}),
                )?;
            }
            (Some("result"), _) if reply["id"] == "task" => {
                println!(
                    "\nended with {}, changing {}",
                    reply["termination"], reply["changed_files"]
                );
                send(json!({"type": "shutdown", "id": "bye"}))?;
            }
            (Some("error"), _) => bail!("{}", reply["message"]),
            _ => {}
        }
    }
    anyhow::ensure!(agent.wait()?.success(), "the agent failed");
    Ok(())
}
