//! Makes a call's checkpoint, and keeps a sandboxed command from what the checkpoint lacks.

use std::path::PathBuf;

use super::task::NotRun;
use crate::agent::services::Services;
use crate::gate::Grant;
use crate::host::OrCancel;
use crate::protocol::{Intent, Note, Outcome, Tier};
use crate::text::human;
use crate::tool::{Context, Output};
use crate::workspace::{Change, Reach};

const MAX_NAMED: usize = 8;
/// Only the wording of a hint depends on these.
const SIGNS: [&str; 4] = ["read-only", "readonly", "resource busy", "not permitted"];

/// Narrows the sandbox of `grant`, and asks if the command plainly needs more.
pub async fn begin_change<'a>(
    services: &'a Services,
    intent: &Intent,
    grant: &mut Grant,
    context: &Context,
) -> Result<Change<'a>, NotRun> {
    let reach = match &intent.command {
        Some(command) => Reach::Command(command),
        None if intent.tier == Tier::Write && !intent.paths.is_empty() => Reach::NamedFiles,
        None => Reach::Anything,
    };
    let begin = || services.workspace.begin_change(&intent.paths, reach, &context.cancel);
    let mut change = begin().await?;
    if grant.sandbox.is_some()
        && let Some(reason) = change.protection().question.clone()
    {
        // What the user changes while they decide is not the command's work.
        drop(change);
        let asking = services.gate.authorize(&context.call_id, intent, Some(&reason));
        *grant = asking.or_cancel(&context.cancel).await??;
        change = begin().await?;
    }
    change.protect(&mut grant.sandbox);
    Ok(change)
}

/// Says what the sandbox kept read-only, if that may be why the command failed.
pub fn explain_failure(services: &Services, change: &Change, output: &mut Output) {
    let folders = &services.config().folders;
    let paths = &change.protection().read_only;
    if output.outcome != Outcome::Failed {
        return;
    }
    let text = output.text.to_lowercase();
    // Nearly every project has a repository, so that is named only if the output has it too.
    let may_be_cause = |path: &&PathBuf| !path.ends_with(".git") || text.contains(".git");
    let names: Vec<_> = paths.iter().filter(may_be_cause).map(|path| folders.show(path)).collect();
    if !names.is_empty() && SIGNS.iter().any(|sign| text.contains(sign)) {
        let names = human::some_of(names, MAX_NAMED);
        services.frontend.warn_once([format!("Kept read-only, as undo has no copy: {names}")]);
        output.notes.push(Note::KeptReadOnly { names });
    }
}
