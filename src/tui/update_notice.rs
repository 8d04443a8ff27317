//! One quiet line when there is a newer release, at most once a day.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc;

use super::app::News;
use crate::config::{Config, variable};
use crate::host::{file, http};
use crate::protocol::Level;

/// Set by the packager: the URL of a JSON object with the latest `version` or `tag_name`.
const FEED: Option<&str> = option_env!("AGENT_RELEASE_FEED");
const DAY: Duration = Duration::from_secs(24 * 3600);
const MAX_FEED_BYTES: usize = 1_000_000;

pub fn start(config: &Config, inbox: mpsc::UnboundedSender<News>) {
    let is_refused = variable("AGENT_NO_UPDATE_CHECK").is_some_and(|value| value != "0");
    if is_refused || !config.settings.update_check {
        return;
    }
    let Some(feed) = FEED else { return };
    let data = config.folders.data.clone();
    tokio::spawn(async move {
        if let Some(line) = check(feed, env!("CARGO_PKG_VERSION"), &data).await {
            _ = inbox.send(News::Notice(Level::Info, line));
        }
    });
}

/// Any failure is silent, and counts as the day's check.
async fn check(feed: &str, current: &str, data: &Path) -> Option<String> {
    let stamp = data.join("update-check");
    let age =
        stamp.metadata().and_then(|stamp| stamp.modified()).ok().and_then(|t| t.elapsed().ok());
    if age.is_some_and(|age| age < DAY) {
        return None;
    }
    file::create_private_dir(data).and_then(|()| file::replace(&stamp, b"")).ok()?;
    let url = feed.parse().ok()?;
    let request = http::client(&url).ok()?.get(url).timeout(Duration::from_secs(10));
    let mut response = request.send().await.ok()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.ok()?
        && body.len() < MAX_FEED_BYTES
    {
        body.extend(chunk);
    }
    let release: Value = serde_json::from_slice(&body).ok()?;
    let latest =
        release["version"].as_str().or(release["tag_name"].as_str())?.trim_start_matches('v');
    if numbers(latest)? <= numbers(current)? {
        return None;
    }
    Some(format!("agent {latest} is out; this is {current}."))
}

/// Returns `None` for a pre-release.
fn numbers(version: &str) -> Option<Vec<u64>> {
    version.split('.').map(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tokio::test]
    async fn a_newer_release_is_mentioned_once_a_day() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let feed = format!("http://{}/latest", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                _ = connection.read(&mut [0; 4096]);
                _ = connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"tag_name\": \"v0.10.0\"}");
            }
        });
        let [old, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let line = check(&feed, "0.9.0", old.path()).await;
        assert_eq!(line.as_deref(), Some("agent 0.10.0 is out; this is 0.9.0."));
        assert_eq!(check(&feed, "0.9.0", old.path()).await, None);
        assert_eq!(check(&feed, "0.10.0", new.path()).await, None);
    }
}
