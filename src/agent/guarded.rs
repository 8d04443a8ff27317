//! Notices when something sandboxed changes a file that git or the agent would later run or obey.

use super::services::Services;
use crate::gate::Grant;
use crate::host;

/// The watch lasts from the first sandboxed command that may write, until something runs that the
/// user let out of the sandbox.
pub async fn before_call(services: &Services, grant: &Grant) {
    if grant.sandbox.is_some() {
        services.workspace.watch_guarded(|| services.gate.policy().guarded()).await;
    } else {
        report_changes(services).await;
        services.workspace.stop_watching_guarded();
    }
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

/// Warns the user of each change since the last look, and returns the files' names.
pub async fn report_changes(services: &Services) -> Vec<String> {
    let folders = &services.config().folders;
    let changed = services.workspace.changed_guarded().await;
    let names: Vec<_> = changed.iter().map(|path| folders.show(path)).collect();
    for name in &names {
        services.frontend.warn(format!(
            "{name} changed while a sandboxed command was running. Look at it before you run git \
             or trust this project again."
        ));
    }
    names
}
