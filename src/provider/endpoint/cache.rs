//! What has been learned about a model at an endpoint, kept between runs. It is only a cache:
//! when it cannot be read or written, the same things are learned again.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::config::ModelFacts;
use crate::host::{Folders, OrLog, file};
use crate::provider::quirks::Quirks;
use crate::provider::select::route::Route;
use crate::text::short_hash;

/// Servers are upgraded, so what was learned is let go after this long.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What earlier runs found out about a model at an endpoint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    since: Option<Timestamp>,
    /// What was stored as `quirks` is not read, as it may have come from a passing error.
    #[serde(rename = "refusals")]
    pub quirks: Quirks,
    /// Whether the probe got a native call.
    pub probed: Option<bool>,
    /// What a distant server said of the model.
    pub reported: Option<ModelFacts>,
    /// Whether the server has no list of models.
    pub is_unlisted: bool,
}

/// The file that keeps what was learned about one endpoint.
#[derive(Debug, Clone)]
pub struct EndpointCache {
    path: PathBuf,
}

impl EndpointCache {
    pub fn of(route: &Route, folders: &Folders) -> Self {
        let key = format!("{} {} {}", route.address, route.adapter(), route.model());
        Self { path: folders.data.join(format!("endpoints/{}.json", short_hash(key, 16))) }
    }

    pub fn recall(&self) -> Learned {
        let text = file::read_text(&self.path).ok().flatten().unwrap_or_default();
        let is_fresh = |since| Timestamp::now().duration_since(since) < MAX_AGE;
        let learned = serde_json::from_str::<Learned>(&text).ok();
        learned.filter(|learned| learned.since.is_some_and(is_fresh)).unwrap_or_default()
    }

    pub fn update(&self, change: impl FnOnce(&mut Learned)) {
        let before = self.recall();
        let mut learned = before.clone();
        change(&mut learned);
        if learned != before {
            learned.since.get_or_insert_with(Timestamp::now);
            file::replace_private(&self.path, &serde_json::to_vec(&learned).unwrap_or_default())
                .or_log("cache what is known of the endpoint");
        }
    }
}
