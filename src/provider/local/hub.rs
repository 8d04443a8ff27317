//! Downloading a model from Hugging Face.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::RANGE;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::Deserialize;

use super::library::sha256;
use super::{Progress, ProgressSink};
use crate::config::variable;
use crate::host::{file, http};

const PREFIXES: [&str; 4] =
    ["https://huggingface.co/", "https://hf.co/", "huggingface.co/", "hf.co/"];
/// The usual choice among a repository's GGUF files, best first.
const QUANTISATIONS: [&str; 4] = ["q4_k_m", "q4_0", "q8_0", ""];
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// `OWNER/NAME`, and perhaps a quantisation after a colon.
#[derive(Debug, PartialEq)]
pub struct Repository {
    pub id: String,
    quantisation: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct HubFile {
    path: String,
    #[serde(default)]
    pub size: u64,
    lfs: Option<LargeFile>,
}

#[derive(Debug, Clone, Deserialize)]
struct LargeFile {
    /// The SHA-256 of the content.
    oid: String,
}

impl Repository {
    pub fn parse(text: &str) -> Option<Self> {
        let text = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let (id, quantisation) =
            text.split_once(':').map_or((text, None), |(id, q)| (id, Some(q.to_lowercase())));
        let (owner, name) = id.trim_end_matches('/').split_once('/')?;
        (is_plain(owner) && is_plain(name))
            .then(|| Self { id: format!("{owner}/{name}"), quantisation })
    }

    /// What the model is called in Ollama.
    pub fn model_name(&self) -> String {
        let tag = self.quantisation.as_ref().map(|tag| format!(":{tag}"));
        self.id.to_lowercase() + &tag.unwrap_or_default()
    }

    /// The files that make up the model. `None` if there is no such repository.
    pub async fn files(&self) -> Result<Option<Vec<HubFile>>> {
        let response = get(&format!("api/models/{}/tree/main", self.id))?.send().await;
        let response = response.context("cannot reach Hugging Face")?;
        if response.status().is_client_error() {
            return Ok(None);
        }
        let all = response
            .error_for_status()?
            .json()
            .await
            .context("Hugging Face sent no list of files")?;
        self.choose(all).map(Some)
    }

    fn choose(&self, mut all: Vec<HubFile>) -> Result<Vec<HubFile>> {
        all.retain(|file| is_plain(&file.path));
        let gguf = |part: &str| {
            all.iter().find(|file| {
                let name = file.path.to_lowercase();
                name.ends_with(".gguf")
                    && name.contains(part)
                    && !name.contains("mmproj")
                    && !name.contains("-of-")
            })
        };
        if let Some(wanted) = &self.quantisation {
            let found = gguf(wanted)
                .with_context(|| format!("{} has no GGUF file for {wanted}", self.id))?;
            return Ok(vec![found.clone()]);
        }
        if let Some(found) = QUANTISATIONS.into_iter().find_map(gguf) {
            return Ok(vec![found.clone()]);
        }
        let is_weights =
            |file: &HubFile| file.path.starts_with("model") && file.path.ends_with(".safetensors");
        ensure!(
            all.iter().any(is_weights),
            "{} has neither safetensors nor a single-file GGUF. Choose another.",
            self.id
        );
        all.retain(|file| {
            is_weights(file) || file.path.ends_with(".json") || file.path == "tokenizer.model"
        });
        Ok(all)
    }

    /// Fetches `files` into `folder`, going on from whatever is there, and returns their paths.
    pub async fn download(
        &self,
        files: &[HubFile],
        folder: &Path,
        report: &mut ProgressSink<'_>,
    ) -> Result<Vec<PathBuf>> {
        let total = files.iter().map(|file| file.size).sum();
        let mut before = 0;
        let mut paths = Vec::new();
        for wanted in files {
            let path = folder.join(&wanted.path);
            let mut count =
                |bytes| report(Progress { step: "downloading", done: before + bytes, total });
            let fetched = self.fetch(wanted, &path, &mut count).await;
            fetched.with_context(|| {
                format!("cannot download {}; run the command again to go on", wanted.path)
            })?;
            if let Some(large) = &wanted.lfs
                && sha256(&path, &mut |_| {}).await? != large.oid
            {
                fs::remove_file(&path)?;
                bail!("{} arrived damaged. Run the command again to fetch it anew.", wanted.path);
            }
            before += wanted.size;
            paths.push(path);
        }
        Ok(paths)
    }

    async fn fetch(&self, wanted: &HubFile, path: &Path, count: &mut dyn FnMut(u64)) -> Result<()> {
        let mut output = file::append_private(path)?;
        let mut have = output.metadata()?.len();
        if have == wanted.size {
            return Ok(());
        }
        let mut request = get(&format!("{}/resolve/main/{}", self.id, wanted.path))?;
        if (1..wanted.size).contains(&have) {
            request = request.header(RANGE, format!("bytes={have}-"));
        }
        let response = request.send().await?;
        let is_gated =
            matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        ensure!(
            !is_gated,
            "access is refused. Accept the model's terms on its page, and set HF_TOKEN"
        );
        let mut response = response.error_for_status()?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            output.set_len(0)?;
            have = 0;
        }
        while let Some(chunk) = response.chunk().await? {
            have += chunk.len() as u64;
            ensure!(have <= wanted.size, "it is larger than listed");
            output.write_all(&chunk)?;
            count(have);
        }
        ensure!(have == wanted.size, "the download stopped short");
        Ok(())
    }
}

/// Whether `name` is safe as one part of a URL and of a path.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn get(path: &str) -> Result<RequestBuilder> {
    let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = Url::parse(&format!("{}/{path}", hub.trim_end_matches('/')))
        .context("HF_ENDPOINT is not a URL")?;
    // Files come from another host, to which reqwest does not pass the token on.
    let request = http::builder(&url)
        .redirect(Policy::limited(5))
        .read_timeout(READ_TIMEOUT)
        .build()?
        .get(url);
    Ok(match variable("HF_TOKEN") {
        Some(token) => request.bearer_auth(token),
        None => request,
    })
}
