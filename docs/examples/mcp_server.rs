//! Gives a model the tools of an MCP server, and approves their calls from code.
//!
//!     cargo run --example mcp_server -- http://localhost:8080/v1 MODEL "List this folder" \
//!         npx -y @modelcontextprotocol/server-filesystem .

use agent::{Agent, Answer, McpServer, McpTransport, Model};
use anyhow::{Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, model, task, command @ ..] = arguments.as_slice() else {
        bail!("give a URL, a model, a task and the server's command")
    };

    let transport =
        McpTransport::Stdio { command: command.into(), env: Default::default(), cwd: None };
    let agent = Agent::builder(Model::at(url, model), "Use the tools to do what is asked.")
        .mcp_server(McpServer::new("files", transport))
        .on_approval(async |approval| {
            // Tools that the server marks as read-only never get here.
            println!("allowing {} {}", approval.intent.tool, approval.intent.subject);
            Answer::Yes
        })
        .build()
        .await?;

    let report = agent.prompt(task).await;
    agent.shutdown().await;
    println!("{}", report.error.unwrap_or(report.text));
    Ok(())
}
