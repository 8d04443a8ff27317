//! The models that an Ollama server holds, and adding to them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Body;
use ring::digest::{Context as Digest, SHA256};
use serde_json::{Value, json};
use tokio::fs::File;
use tokio::io::AsyncReadExt;

use super::{Progress, ProgressSink};
use crate::config::{ModelFacts, variable};
use crate::host::clock;
use crate::host::{Folders, http};
use crate::provider::endpoint::is_cloud;
use crate::provider::http::framing::Frame;
use crate::provider::{Inspector, Remote};

const CHUNK: usize = 1 << 20;
const VERSION_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Library(pub Remote);

impl Library {
    /// Whether an Ollama server answers.
    pub async fn is_there(&self) -> bool {
        let version =
            clock::timeout(VERSION_TIMEOUT, Inspector::new(&self.0).ask("api/version", None)).await;
        version.ok().flatten().is_some_and(|answer| answer["version"].is_string())
    }

    pub async fn has(&self, name: &str) -> bool {
        Inspector::new(&self.0).ask("api/show", Some(&json!({"model": name}))).await.is_some()
    }

    /// Whether Ollama would pass the requests for `name` on to its cloud.
    pub async fn is_in_cloud(&self, name: &str) -> bool {
        let shown = Inspector::new(&self.0).ask("api/show", Some(&json!({"model": name}))).await;
        ModelFacts::has_cloud_tag(name) || shown.as_ref().is_some_and(is_cloud)
    }

    /// Downloads from Ollama's registry. The server resumes what an earlier try left.
    pub async fn pull(&self, name: &str, report: &mut ProgressSink<'_>) -> Result<()> {
        self.follow("api/pull", json!({"model": name}), report)
            .await
            .with_context(|| format!("cannot download {name}"))
    }

    /// Makes a model from a GGUF file.
    pub async fn import(
        &self,
        name: &str,
        path: &Path,
        folders: &Folders,
        report: &mut ProgressSink<'_>,
    ) -> Result<()> {
        let digest = format!("sha256:{}", sha256(path, report).await?);
        let is_new = self.upload(path, &digest, report).await?;
        // Weights bring no sampling settings, and Ollama's 0.8 is too loose for writing calls.
        let mut request = json!({"model": name, "files": {}, "parameters": {"temperature": 0.3}});
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        request["files"][&*file_name] = digest.as_str().into();
        let created = self.follow("api/create", request, report).await;
        match created.context("Ollama cannot import this model") {
            Err(error) if is_new && !self.remove_blob(&digest, folders) => {
                bail!("{error:#} (Ollama deletes its copy of the file at a later start)")
            }
            created => created,
        }
    }

    /// Ollama has no request that deletes a file, and keeps unused ones until it next starts.
    /// Returns whether the file is gone.
    fn remove_blob(&self, digest: &str, folders: &Folders) -> bool {
        let usual = folders.home.as_ref().map(|home| home.join(".ollama/models"));
        let Some(store) = variable("OLLAMA_MODELS").map(PathBuf::from).or(usual) else {
            return false;
        };
        let blob = store.join("blobs").join(digest.replace(':', "-"));
        self.0.route.address.is_loopback() && std::fs::remove_file(blob).is_ok()
    }

    /// Returns whether the file was new to the server.
    async fn upload(
        &self,
        path: &Path,
        digest: &str,
        report: &mut ProgressSink<'_>,
    ) -> Result<bool> {
        let url = self.0.route.address.root_url(&format!("api/blobs/{digest}"));
        let client = http::client(&url)?;
        let is_new = !client.head(url.clone()).send().await?.status().is_success();
        if is_new {
            report(Progress { step: "handing the files to Ollama", done: 0, total: 0 });
            let chunks =
                futures_util::stream::try_unfold(File::open(path).await?, |mut file| async {
                    let chunk = read_chunk(&mut file).await?;
                    std::io::Result::Ok(if chunk.is_empty() { None } else { Some((chunk, file)) })
                });
            let status = client.post(url).body(Body::wrap_stream(chunks)).send().await?.status();
            ensure!(
                status.is_success(),
                "Ollama refused {} ({status}). Check its free disk space.",
                path.display()
            );
        }
        Ok(is_new)
    }

    async fn follow(
        &self,
        path: &str,
        request: Value,
        report: &mut ProgressSink<'_>,
    ) -> Result<()> {
        let url = self.0.route.address.root_url(path);
        let mut stream = self.0.transport.open(url, Some(&request.to_string())).await?;
        while let Some(Frame::Event(event)) = stream.next().await? {
            let [done, total] =
                ["completed", "total"].map(|name| event[name].as_u64().unwrap_or(0));
            match (event["error"].as_str(), event["status"].as_str()) {
                (Some(error), _) => bail!("{error}"),
                (_, Some("success")) => return Ok(()),
                (_, Some(step)) if !step.contains("sha256:") => {
                    report(Progress { step, done, total })
                }
                _ => {}
            }
        }
        bail!("Ollama stopped before it had finished. Run the command again to go on.")
    }
}

async fn read_chunk(file: &mut File) -> std::io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK);
    file.read_buf(&mut chunk).await?;
    Ok(chunk)
}

/// Returns the file's SHA-256 in hexadecimal.
pub(super) async fn sha256(path: &Path, report: &mut ProgressSink<'_>) -> Result<String> {
    let mut file =
        File::open(path).await.with_context(|| format!("cannot read {}", path.display()))?;
    let mut digest = Digest::new(&SHA256);
    let mut done = 0;
    let total = file.metadata().await?.len();
    loop {
        let chunk = read_chunk(&mut file).await?;
        if chunk.is_empty() {
            return Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect());
        }
        digest.update(&chunk);
        done += chunk.len() as u64;
        report(Progress { step: "checking", done, total });
    }
}
