//! The blocks of a result, a prompt or a resource, as a model can take them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::host::image;
use crate::protocol::Image;
use crate::text::encoding;

const MAX_PICTURES: usize = 10;

#[derive(Default)]
pub struct Content {
    pub text: String,
    pub images: Vec<Image>,
}

impl Content {
    /// Pictures are decoded, so this may take a while.
    pub(super) fn of<'a>(blocks: impl Iterator<Item = &'a Value>, vision: bool) -> Self {
        let mut content = Self::default();
        let texts: Vec<_> = blocks.map(|block| content.take(block, vision)).collect();
        Self { text: texts.join("\n"), ..content }
    }

    /// Keeps the block's picture, and returns its text.
    fn take(&mut self, block: &Value, vision: bool) -> String {
        let block = block.get("resource").unwrap_or(block);
        let field = |name: &str| block[name].as_str();
        if let Some(text) = field("text") {
            return text.into();
        }
        let Some(data) = field("data").or(field("blob")) else {
            let about = ["name", "uri", "description"].into_iter().filter_map(field);
            return format!("[link: {}]", about.collect::<Vec<_>>().join(", "));
        };
        let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
        if field("blob").is_some() && !bytes.is_empty() && !encoding::is_binary(&bytes) {
            return encoding::decode(&bytes).into();
        }
        let is_wanted = vision && self.images.len() < MAX_PICTURES;
        let picture = if is_wanted { image::prepare(&bytes).ok() } else { None };
        let shown = if picture.is_some() { "attached" } else { "not shown" };
        self.images.extend(picture.map(Into::into));
        format!("[{}, {shown}]", field("mimeType").unwrap_or("binary"))
    }
}
