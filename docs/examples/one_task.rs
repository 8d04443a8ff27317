//! Runs one task and prints the answer as it streams.
//!
//!     cargo run --example one_task -- http://localhost:8080/v1 MODEL "What does this project do?"

use agent::{Agent, Event, Mode, Model};
use anyhow::{Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, model, task] = arguments.as_slice() else { bail!("give a URL, a model and a task") };

    let agent = Agent::builder(Model::at(url, model), "Answer from the files in this folder.")
        .built_in_tools("read,grep,ls")
        .mode(Mode::Plan)
        .build()
        .await?;

    let mut events = agent.subscribe();
    let printer = tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Event::Text { text } => print!("{text}"),
                Event::ToolStart { intent, .. } => println!("[{}] {}", intent.tool, intent.subject),
                _ => {}
            }
        }
    });

    let report = agent.prompt(task).await;
    agent.shutdown().await;
    printer.await?;
    if let Some(error) = report.error {
        bail!(error);
    }
    println!("\n({} turns)", report.turns);
    Ok(())
}
