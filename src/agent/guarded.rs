//! Notices when something sandboxed changes a file that git or the agent would later run or obey.

use super::services::Services;
use crate::host;
use crate::host::sandbox::{self, Sandbox};
use crate::protocol::Note;
use crate::workspace::Fate;

/// Call this before anything that may change files. The watch lasts from the first sandboxed command
/// that may write, until something runs that the user let out of the sandbox.
pub async fn before_command(services: &Services, sandbox: Option<&Sandbox>) {
    let Some(sandbox) = sandbox else {
        report_changes(services).await;
        services.workspace.stop_watching_guarded();
        services.gate.enclosure().expect_changes();
        return;
    };
    let can_freeze = sandbox.enclosure.has_network() || sandbox::can_hide_anywhere();
    let to_put_back = if can_freeze { None } else { Some(&sandbox.frozen[..]) };
    services.workspace.watch_guarded(|| services.gate.policy().guarded(), to_put_back).await;
}

/// Between runs the user may change those files, so the watch goes on only while a job could too.
pub async fn while_idle(services: &Services) {
    if services.workspace.is_watching_guarded() {
        let enclosure = services.gate.enclosure().clone();
        let is_occupied = host::blocking(move || enclosure.is_occupied()).await;
        report_changes(services).await;
        if !is_occupied && services.jobs.items().iter().all(|job| job.ended.is_some()) {
            services.workspace.stop_watching_guarded();
        }
    }
}

/// Warns the user of each change since the last look, and returns what to tell the model.
pub async fn report_changes(services: &Services) -> Vec<Note> {
    let folders = &services.config().folders;
    let mut notes = Vec::new();
    for (path, fate) in services.workspace.changed_guarded().await {
        let name = folders.show(&path);
        let fact = format!("{name} changed while a sandboxed command was running");
        let (warning, note) = match fate {
            Fate::Changed => (
                format!("{fact}. Look at it before you run git or trust this project again."),
                Note::ProtectedFileChanged { name },
            ),
            Fate::PutBack(aside) if aside.exists() => (
                format!("{fact}, and was put back. The changed one is {}.", folders.show(&aside)),
                Note::ProtectedFileRestored { name },
            ),
            Fate::PutBack(_) => {
                (format!("{fact}, and was put back."), Note::ProtectedFileRestored { name })
            }
        };
        services.frontend.warn(warning);
        notes.push(note);
    }
    notes
}
