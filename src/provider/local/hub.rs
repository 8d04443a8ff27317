//! Downloading a model from Hugging Face.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::RANGE;
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::choose::{self, HubFile};
use super::library::sha256;
use super::{Progress, ProgressSink};
use crate::config::variable;
use crate::host::{file, http, unix};

const PREFIXES: [&str; 4] =
    ["https://huggingface.co/", "https://hf.co/", "huggingface.co/", "hf.co/"];
const MAX_JSON_BYTES: usize = 16_000_000;
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// `OWNER/NAME`, and perhaps a quantisation after a colon.
#[derive(Debug, PartialEq)]
pub struct Repository {
    pub id: String,
    quantisation: Option<String>,
}

impl Repository {
    pub fn parse(text: &str) -> Option<Self> {
        let text = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let (id, quantisation) =
            text.split_once(':').map_or((text, None), |(id, q)| (id, Some(q.to_lowercase())));
        let (owner, name) = id.trim_end_matches('/').split_once('/')?;
        if is_plain(owner) && is_plain(name) {
            Some(Self { id: format!("{owner}/{name}"), quantisation })
        } else {
            None
        }
    }

    /// What the model is called in Ollama.
    pub fn model_name(&self) -> String {
        let tag = self.quantisation.as_ref().map(|tag| format!(":{tag}"));
        self.id.to_lowercase() + &tag.unwrap_or_default()
    }

    /// The file that holds the model. `None` if there is no such repository.
    pub async fn file(&self) -> Result<Option<HubFile>> {
        let response = get(&format!("api/models/{}/tree/main", self.id))?.send().await;
        let response = response.context("cannot reach Hugging Face")?;
        ensure!(
            response.status() != StatusCode::TOO_MANY_REQUESTS,
            "Hugging Face is limiting your requests. Wait a few minutes, or set HF_TOKEN."
        );
        if response.status().is_client_error() {
            return Ok(None);
        }
        let listing = json(response.error_for_status()?).await;
        let mut all: Vec<HubFile> = listing.context("Hugging Face sent no list of files")?;
        all.retain(|file| is_plain(&file.path));
        let unusable = |why: anyhow::Error| {
            anyhow!("{} cannot be used: {why}. {}", self.id, self.alternatives())
        };
        choose::model_file(&all, self.quantisation.as_deref()).map(Some).map_err(unusable)
    }

    /// What may work when this repository does not.
    pub fn alternatives(&self) -> String {
        let example = if self.id.to_lowercase().contains("gguf") {
            String::new()
        } else {
            format!(" (often named like {}-GGUF)", self.id)
        };
        format!(
            "Give `agent local` a repository with the model as one GGUF file{example}, such a file \
             itself, or a name from https://ollama.com/library."
        )
    }

    /// Fetches `wanted` into `folder`, going on from whatever is there, and returns its path.
    pub async fn download(
        &self,
        wanted: &HubFile,
        folder: &Path,
        report: &mut ProgressSink<'_>,
    ) -> Result<PathBuf> {
        check_room(wanted, folder)?;
        let path = folder.join(&wanted.path);
        let mut count = |done| report(Progress { step: "downloading", done, total: wanted.size });
        self.fetch(wanted, &path, &mut count).await.with_context(|| {
            format!("cannot download {}; run the command again to go on", wanted.path)
        })?;
        if let Some(large) = &wanted.lfs
            && sha256(&path, &mut |_| {}).await? != large.oid
        {
            fs::remove_file(&path)?;
            bail!("{} arrived damaged. Run the command again to fetch it anew.", wanted.path);
        }
        Ok(path)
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
        let mut response = permitted(request.send().await?)?;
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

async fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    Ok(serde_json::from_slice(&http::body(response, MAX_JSON_BYTES).await?)?)
}

fn permitted(response: Response) -> Result<Response> {
    ensure!(
        !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
        "access is refused. Accept the model's terms on its page, and set HF_TOKEN"
    );
    Ok(response.error_for_status()?)
}

/// Ollama's own copy may go to another disk, so only the download is counted.
fn check_room(wanted: &HubFile, folder: &Path) -> Result<()> {
    file::create_private_dir(folder)?;
    let have = folder.join(&wanted.path).metadata().map_or(0, |have| have.len());
    let needed = wanted.size.saturating_sub(have);
    let free = unix::free_space(folder)?;
    ensure!(
        needed <= free,
        "the download needs {:.1} GB, and {} has {:.1} GB free. Make room, or choose a smaller model.",
        needed as f64 / 1e9,
        folder.display(),
        free as f64 / 1e9
    );
    Ok(())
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
