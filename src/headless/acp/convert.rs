//! What the editor sends, in our terms.

use agent_client_protocol::v1::schema as acp;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::host::image;
use crate::protocol::{Attachment, Op};
use crate::tool::mcp::{Server, Transport};

pub fn task(blocks: Vec<acp::ContentBlock>) -> Result<Op> {
    let mut text = String::new();
    let mut attached = String::new();
    let mut images = Vec::new();
    for block in blocks {
        match block {
            acp::ContentBlock::Text(block) => text.push_str(&block.text),
            acp::ContentBlock::ResourceLink(link) => match path(&link.uri) {
                Some(path) => text.push_str(&format!(" @\"{path}\" ")),
                None => text.push_str(&format!(" {} ", link.uri)),
            },
            acp::ContentBlock::Resource(acp::EmbeddedResource {
                resource: acp::EmbeddedResourceResource::TextResourceContents(resource),
                ..
            }) => {
                let name = path(&resource.uri).unwrap_or(resource.uri);
                text.push_str(&format!(" {name} "));
                attached.push_str(&Attachment { name, text: resource.text }.as_sent());
            }
            acp::ContentBlock::Image(block) => {
                let bytes =
                    BASE64_STANDARD.decode(block.data).context("the image is not in base64")?;
                images.push(image::prepare(&bytes)?.into());
            }
            _ => bail!("only text, text files and images can be sent"),
        }
    }
    let text = text.trim().to_owned() + &attached;
    ensure!(!text.is_empty() || !images.is_empty(), "the prompt is empty");
    Ok(if images.is_empty() { Op::task(text) } else { Op::Prompt { text, images } })
}

fn path(uri: &str) -> Option<String> {
    Some(url::Url::parse(uri).ok()?.to_file_path().ok()?.display().to_string())
}

/// Converts the servers that use one of the two transports that we announce.
pub fn mcp_servers(servers: Vec<acp::McpServer>) -> Vec<Server> {
    let server = |server| match server {
        acp::McpServer::Stdio(server) => {
            let command = std::iter::once(server.command.display().to_string()).chain(server.args);
            let env =
                server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some(Server::new(
                server.name,
                Transport::Stdio { command: command.collect(), env, cwd: None },
            ))
        }
        acp::McpServer::Http(server) => {
            let headers =
                server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some(Server::new(server.name, Transport::Http { url: server.url, headers }))
        }
        _ => None,
    };
    servers.into_iter().filter_map(server).collect()
}
