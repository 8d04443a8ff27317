//! Suggests a project's test command as its check, once. It never runs it.

use tokio::sync::mpsc::UnboundedSender;

use super::app::News;
use crate::config::Config;
use crate::context::project::test_command;
use crate::host::{OrLog, file};
use crate::protocol::Level;

pub fn start(config: &Config, inbox: UnboundedSender<News>) {
    if config.settings.check.is_some() {
        return;
    }
    let folder = config.folders.cwd.clone();
    let marker = config.folders.project_data().join("check-suggested");
    tokio::task::spawn_blocking(move || {
        if marker.exists() {
            return;
        }
        let Some(command) = test_command(&folder) else { return };
        let hint =
            format!("Tip: after `/check {command}`, a change is done only when that passes.");
        inbox.send(News::Notice(Level::Info, hint)).or_log("suggest a check");
        file::replace_private(&marker, b"").or_log("remember the suggestion");
    });
}
