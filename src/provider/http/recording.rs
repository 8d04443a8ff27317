//! The `record` setting: every exchange is saved as a fixture that the tests can replay.
//! No header but the content type is kept, nor the URL's query, and the key is masked.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response, Url};
use serde_json::{Value, json};

use crate::config::keys::Key;
use crate::host::{OrLog, file};
use crate::provider::ProviderError;

const MAX_RECORDING_BYTES: usize = 64_000_000;

/// A response on its way to disk. It is written when dropped, so a cancelled one is kept too.
pub struct Recording {
    path: PathBuf,
    bytes: Vec<u8>,
    key: Option<Key>,
}

impl Recording {
    pub fn start(
        folder: &Path,
        (method, url, body): (&Method, &Url, Option<&str>),
        response: &Response,
        key: Option<Key>,
    ) -> Result<Self, ProviderError> {
        static SERIAL: AtomicU32 = AtomicU32::new(1);
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let name = format!("{time}-{:03}", SERIAL.fetch_add(1, Ordering::Relaxed));
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let head =
            format!("HTTP/1.1 {}\nContent-Type: {}\n\n", response.status(), kind.unwrap_or(""));
        let recording = Self { path: folder.join(format!("{name}.txt")), bytes: head.into(), key };
        let body = body.and_then(|body| serde_json::from_str::<Value>(body).ok());
        let request = json!({"method": method.as_str(), "path": url.path(), "body": body});
        recording
            .save(&folder.join(format!("{name}.request.json")), &format!("{request}\n"))
            .map_err(|error| {
                ProviderError::fatal(format!("cannot record in {}: {error}", folder.display()))
            })?;
        Ok(recording)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.bytes.len() < MAX_RECORDING_BYTES {
            self.bytes.extend_from_slice(bytes);
        }
    }

    fn save(&self, path: &Path, text: &str) -> std::io::Result<()> {
        let text = self.key.as_ref().map_or_else(|| text.into(), |key| key.mask(text));
        file::replace_private(path, text.as_bytes())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.save(&self.path, &String::from_utf8_lossy(&self.bytes)).or_log("save the recording");
    }
}
