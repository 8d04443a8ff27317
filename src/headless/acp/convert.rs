//! What the editor sends, in our terms.

use agent_client_protocol::v1::schema as acp;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::config::Settings;
use crate::context::attach;
use crate::host::image;
use crate::mcp::{Server, Transport};
use crate::protocol::{Attachment, Image, Op, UserMessage};
use crate::text::encoding;

/// A prompt in the making.
#[derive(Default)]
struct Prompt {
    text: String,
    /// Each embedded text, and where it is from.
    files: Vec<(Place, String)>,
    images: Vec<Image>,
}

/// Returns the op, and a warning for each file that had to be cut.
pub fn task(
    blocks: Vec<acp::ContentBlock>,
    settings: &Settings,
    window: u64,
) -> Result<(Op, Vec<String>)> {
    let mut prompt = Prompt::default();
    blocks.into_iter().try_for_each(|block| prompt.add(block))?;
    let Prompt { text, files, images } = prompt;
    let text = text.trim().to_owned();
    let mut attachments = Vec::new();
    let mut warnings = Vec::new();
    let limit = attach::limit(settings, window, files.len());
    for (place, mut content) in files {
        let name = place.name.clone() + &place.range();
        let first = place.lines.map_or(1, |(first, _)| first as usize);
        let last = (first + content.lines().count()).saturating_sub(1);
        let cut = attach::cut(&mut content, limit, first, last);
        warnings.extend(cut.map(|cut| format!("{name} was {cut}.")));
        attachments.push(Attachment { name, text: content });
    }
    ensure!(!text.is_empty() || !images.is_empty(), "the prompt is empty");
    if images.is_empty() && attachments.is_empty() {
        return Ok((Op::task(text), warnings));
    }
    Ok((Op::Prompt(UserMessage { text, attachments, images, ..UserMessage::default() }), warnings))
}

impl Prompt {
    fn add(&mut self, block: acp::ContentBlock) -> Result<()> {
        match block {
            acp::ContentBlock::Text(block) => self.text += &block.text,
            acp::ContentBlock::ResourceLink(link) => match Place::of_file(&link.uri) {
                Some(place) => self.text += &format!(" @\"{}\"{} ", place.name, place.range()),
                None => self.text += &format!(" {} ", link.uri),
            },
            acp::ContentBlock::Resource(embedded) => self.add_resource(embedded.resource)?,
            acp::ContentBlock::Image(block) => {
                let bytes =
                    BASE64_STANDARD.decode(block.data).context("the image is not in base64")?;
                self.images.push(image::prepare(&bytes)?.into());
            }
            _ => bail!("only text, text files and images can be sent"),
        }
        Ok(())
    }

    fn add_resource(&mut self, resource: acp::EmbeddedResourceResource) -> Result<()> {
        match resource {
            acp::EmbeddedResourceResource::TextResourceContents(file) => {
                self.add_file(file.uri, file.text);
            }
            acp::EmbeddedResourceResource::BlobResourceContents(file) => {
                let uri = file.uri;
                let bytes = BASE64_STANDARD.decode(file.blob);
                let bytes = bytes.with_context(|| format!("{uri} is not in base64"))?;
                if encoding::is_binary(&bytes) {
                    let picture = image::prepare(&bytes);
                    let picture =
                        picture.with_context(|| format!("{uri} is not text or a picture"));
                    self.images.push(picture?.into());
                } else {
                    self.add_file(uri, encoding::decode(&bytes).into_owned());
                }
            }
            _ => bail!("only text, text files and images can be sent"),
        }
        Ok(())
    }

    fn add_file(&mut self, uri: String, content: String) {
        let place = Place::of_file(&uri).unwrap_or(Place { name: uri, lines: None });
        self.text += &format!(" {}{} ", place.name, place.range());
        self.files.push((place, content));
    }
}

/// A file, and the first and last line of a selection in it.
struct Place {
    name: String,
    lines: Option<(u32, u32)>,
}

impl Place {
    /// Editors write a selection as `#L3:4`, `#L3-L4` or `#L3`, some with columns as in `#L3C2`.
    fn of_file(uri: &str) -> Option<Self> {
        let url = url::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
        let line = |text: &str| text.trim_start_matches('L').split(['C', ',']).next()?.parse().ok();
        let lines = url.fragment().and_then(|range| {
            let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
            line(first).zip(line(last))
        });
        Some(Self { name: url.to_file_path().ok()?.display().to_string(), lines })
    }

    /// The lines as they follow a path after `@`.
    fn range(&self) -> String {
        self.lines.map(|(first, last)| format!(":{first}-{last}")).unwrap_or_default()
    }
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

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_selection_is_read_in_each_editors_form(name in "/a[a é#%?]{0,8}", first: u32, last: u32) {
        let uri = url::Url::from_file_path(&name).unwrap();
        for range in [format!("L{first}:{last}"), format!("L{first}-L{last}"), format!("L{first}C2-L{last}C9")] {
            let place = Place::of_file(&format!("{uri}#{range}")).unwrap();
            proptest::prop_assert_eq!((&place.name, place.lines), (&name, Some((first, last))));
        }
    }
}
