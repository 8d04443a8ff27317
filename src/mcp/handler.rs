//! What a server may ask of us, and tell us, unprompted.
#![expect(deprecated, reason = "the newest protocol drops roots, which most servers still use")]

use std::convert::Infallible;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, Implementation, ListRootsResult,
    ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::watch;
use url::Url;

use super::elicitation;
use crate::host::OrLog;
use crate::host::clock;
use crate::tool::Launch;

/// Our side of the connections to one server.
#[derive(Clone)]
pub struct Handler {
    server: Arc<str>,
    launch: Launch,
    /// The number of the server's questions that are open. Progress marks it as changed.
    questions: watch::Sender<usize>,
    /// How often the server has said that its tools or prompts have changed.
    pub announcements: watch::Sender<u64>,
    /// The project and the folders that were added to it.
    pub roots: watch::Sender<Vec<PathBuf>>,
}

/// Counts as an open question until it is dropped.
struct Asking<'a>(&'a watch::Sender<usize>);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}

impl Handler {
    pub fn new(server: &str, launch: Launch) -> Self {
        let questions = watch::Sender::new(0);
        let roots = watch::Sender::new(launch.config.folders.roots.clone());
        Self {
            server: server.into(),
            launch,
            questions,
            roots,
            announcements: watch::Sender::new(0),
        }
    }

    pub fn note_change(&self) {
        self.announcements.send_modify(|count| *count += 1);
    }

    /// Tells the server whenever the roots change. A current server asks each time it needs them.
    pub async fn announce_roots(&self, peer: &Peer<RoleClient>) -> Infallible {
        let mut roots = self.roots.subscribe();
        let version = peer.peer_info().map(|info| info.protocol_version.clone());
        while version != Some(ProtocolVersion::LATEST) && roots.changed().await.is_ok() {
            peer.notify_roots_list_changed().await.or_log("announce new roots");
        }
        pending().await
    }

    /// Ends once the server has gone for `limit` without reporting progress or waiting for the user.
    /// Progress on any call counts, since many servers keep the other calls waiting behind it.
    pub async fn silence(&self, limit: Duration) {
        let mut questions = self.questions.subscribe();
        loop {
            let is_asking = *questions.borrow_and_update() > 0;
            if clock::timeout(limit, questions.changed()).await.is_err() && !is_asking {
                return;
            }
        }
    }

    pub async fn answer(&self, method: &str, params: &Value) -> Result<Value, ErrorData> {
        match method {
            "roots/list" => {
                let roots = self.roots.borrow();
                let roots = roots.iter().filter_map(|root| {
                    let name = root.file_name().unwrap_or_default().to_string_lossy();
                    Some(json!({"uri": Url::from_file_path(root).ok()?.as_str(), "name": name}))
                });
                Ok(json!({"roots": roots.collect::<Value>()}))
            }
            "elicitation/create" => {
                self.questions.send_modify(|open| *open += 1);
                let _asking = Asking(&self.questions);
                Ok(elicitation::ask(&self.launch.frontend, &self.server, params).await)
            }
            _ => Err(ErrorData::invalid_request(format!("{method} is not supported"), None)),
        }
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({"roots": {"listChanged": true}, "elicitation": {"form": {}}});
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("agent", env!("CARGO_PKG_VERSION"));
        info.capabilities = typed(capabilities).unwrap_or_default();
        info
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        typed(self.answer("roots/list", &Value::Null).await?)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let params = json!(request);
        let answer =
            context.ct.run_until_cancelled(self.answer("elicitation/create", &params)).await;
        typed(answer.unwrap_or(Ok(json!({"action": "cancel"})))?)
    }

    async fn on_progress(&self, _: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.questions.send_modify(|_| ());
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }
}
