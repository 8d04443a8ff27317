//! Notices when something sandboxed changes a file that git or the agent would later run or obey.

use super::Agent;
use crate::gate::Grant;
use crate::host;

/// The watch lasts from the first sandboxed command that may write, until something runs that the
/// user let out of the sandbox.
pub async fn before_call(agent: &Agent, grant: &Grant) {
    if grant.sandbox.is_some() {
        agent.workspace.watch_guarded(|| agent.gate.policy().guarded()).await;
    } else {
        report_changes(agent).await;
        agent.workspace.stop_watching_guarded();
    }
}

/// Between runs the user may change those files, so the watch goes on only while a job could too.
pub async fn while_idle(agent: &Agent) {
    if agent.workspace.is_watching_guarded() {
        let enclosure = agent.gate.enclosure().clone();
        let is_occupied = host::blocking(move || enclosure.is_occupied()).await;
        report_changes(agent).await;
        if !is_occupied && agent.workspace.jobs().items().iter().all(|job| job.ended.is_some()) {
            agent.workspace.stop_watching_guarded();
        }
    }
}

/// Warns the user of each change since the last look, and returns the files' names.
pub async fn report_changes(agent: &Agent) -> Vec<String> {
    let folders = &agent.config().folders;
    let changed = agent.workspace.changed_guarded().await;
    let names: Vec<_> = changed.iter().map(|path| folders.show(path)).collect();
    for name in &names {
        agent.frontend.warn(format!(
            "{name} changed while a sandboxed command was running. Look at it before you run git \
             or trust this project again."
        ));
    }
    names
}
