//! Embeds the whole application: the user's settings, model, skills, MCP servers and sessions.
//! Each argument is a prompt or a slash command.
//!
//!     cargo run --example embed -- "Fix the failing test" /diff

use agent::{Agent, Event, Mode};
use anyhow::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let agent = Agent::application().mode(Mode::Auto).setting("max_iterations", 30).build().await?;

    let mut events = agent.subscribe();
    tokio::spawn(async move {
        while let Some(event) = events.next().await {
            if let Event::Notice { level, text } = event {
                eprintln!("{level}: {text}");
            }
        }
    });

    let mut session = None;
    for line in std::env::args().skip(1) {
        let report = if line.starts_with('/') {
            agent.command(&line).await
        } else {
            agent.prompt(line).await
        };
        println!("{}", report.error.unwrap_or(report.text));
        session = report.session_id;
    }
    agent.shutdown().await;
    println!("To go on: agent --resume {}", session.unwrap_or_default());
    Ok(())
}
