//! `/merge`: a worktree's work goes into its project.

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use super::definition::Command;
use crate::agent::{Agent, RunSpec, View};
use crate::channel::Chosen;
use crate::engine::Handler::Careful;
use crate::engine::Response;
use crate::host::{self, OrCancel};
use crate::protocol::{Entry, FileChange, FileState, QuestionKind, Source, UserMessage};
use crate::secrets::hidden_variables;
use crate::text::diff::Diff;
use crate::text::human;
use crate::workspace::worktree::Worktree;
use crate::workspace::worktree::merge::{Merge, Transfer};

pub const COMMANDS: &[Command] = &[Command::new(
    "/merge [NAME]",
    "Bring this worktree's work, or the named one's, into the project",
    Careful(|agent, name, cancel| Box::pin(merge(agent, name, cancel))),
)];

const MAX_NAMED: usize = 12;
const NOTHING: &str = "Nothing was merged.";

#[derive(Clone, Copy, strum::Display)]
enum NextStep {
    Merge,
    #[strum(to_string = "Only show the diff")]
    Show,
}

#[derive(Clone, Copy, strum::Display)]
enum Resolving {
    #[strum(to_string = "Have the model resolve it in the worktree")]
    ByModel,
    #[strum(to_string = "Put the conflict in the worktree, for me to resolve")]
    ByUser,
}

async fn merge(agent: &mut Agent, name: &str, cancel: &CancellationToken) -> Result<Response> {
    let config = agent.config();
    let folders = &config.folders;
    let worktree = if name.is_empty() {
        // Outside a repository, this gives the better error.
        Worktree::all(folders)?;
        Worktree::current(folders)
            .context("This is no worktree. Use /merge NAME, or start one with `agent -w NAME`.")?
    } else {
        Worktree::named(folders, name)?
    };
    agent.frontend().working("Comparing the worktree with the project");
    let hidden = hidden_variables(&agent.model(), &config);
    let source = worktree.clone();
    let merge = host::blocking(move || {
        let merge = Merge::of(&source, &hidden)?;
        merge.require_resolved()?;
        anyhow::Ok(merge)
    });
    let merge = merge.or_cancel(cancel).await??;
    if !merge.conflicts.is_empty() {
        return offer_to_resolve(agent, &worktree, merge, cancel).await;
    }

    let overwritten = merge.overwritten.clone();
    let transfer = agent.workspace().merge_into_project(merge).or_cancel(cancel).await??;
    let project = folders.show_from_home(worktree.project());
    let mut remark = String::new();
    for (names, heading) in [
        (&transfer.submodules, "Left out, as they are repositories of their own"),
        (&overwritten, "Merged before, and changed in the project since"),
    ] {
        if !names.is_empty() {
            let names = names.iter().map(|name| name.display().to_string());
            remark += &format!("\n{heading}: {}", human::some_of(names, MAX_NAMED));
        }
    }
    let diffs = diffs(agent, &worktree, &transfer.changes).await;
    if diffs.is_empty() && !remark.is_empty() {
        return Response::text(format!("There is nothing new to merge.{remark}"));
    }
    if diffs.is_empty() {
        return Response::text(format!("{project} has all of this work already."));
    }
    let files = human::plural(diffs.len(), "file");
    let preview = preview(&transfer.changes, &diffs);
    let question = format!("Merge {files} into {project}?{remark}\n{preview}");
    let choice =
        agent.frontend().choose(question, &[NextStep::Merge, NextStep::Show], QuestionKind::One);
    match choice.or_cancel(cancel).await? {
        Chosen::Option(NextStep::Merge) | Chosen::Unattended => {}
        Chosen::Option(NextStep::Show) => {
            return Response::text(diffs.iter().map(Diff::to_string).collect::<String>());
        }
        _ => return Response::text(NOTHING),
    }
    carry_out(
        agent,
        transfer,
        format!("The work of the worktree {} was merged into {project}", worktree.name),
    )
    .await?;
    Response::text(format!(
        "Merged {files} into {project}, uncommitted. /undo takes that back.{remark}"
    ))
}

/// The files are named from the top of the project.
async fn diffs(view: &View, worktree: &Worktree, changes: &[FileChange]) -> Vec<Diff> {
    let mut diffs = view.workspace().diffs(changes).await;
    let top = format!("{}/", view.config().folders.show(worktree.project()));
    for diff in &mut diffs {
        diff.path = diff.path.strip_prefix(&top).unwrap_or(&diff.path).into();
    }
    diffs
}

/// There is one of `diffs` for each file among `changes`, in the same order.
fn preview(changes: &[FileChange], diffs: &[Diff]) -> String {
    let files = changes.iter().filter(|change| !change.is_of_folder());
    let rows = files.zip(diffs).take(MAX_NAMED).map(|(change, diff)| {
        let verb = match (&change.before, &change.after) {
            (FileState::Absent, _) => "add",
            (_, FileState::Absent) => "delete",
            _ => "change",
        };
        [verb.into(), diff.path.clone(), format!("+{} -{}", diff.added, diff.removed)]
    });
    let mut text = human::columns(rows);
    if diffs.len() > MAX_NAMED {
        text += &format!("\nand {} more", diffs.len() - MAX_NAMED);
    }
    text
}

/// Makes the changes as one step that can be undone. If something is in the way, it makes none.
async fn carry_out(agent: &mut Agent, transfer: Transfer, text: String) -> Result<()> {
    let back: Vec<_> = transfer.changes.iter().map(FileChange::reversed).collect();
    let mut plan = agent.workspace().preview_undo(back.clone()).await;
    let folders = &agent.config().folders;
    // A folder that stays does no harm.
    plan.skipped.retain(|(path, _)| back.iter().any(|it| it.path == *path && !it.is_of_folder()));
    if let Some((path, why)) = plan.skipped.first() {
        bail!("{NOTHING} {} is in the way ({why}).", folders.show(path));
    }
    for change in &mut plan.changes {
        change.not_ours = true;
    }
    let done = agent.restore(plan, |changes| Entry::Revert { text, changes }).await;
    if let Some((path, why)) = done.skipped.iter().find(|(path, _)| !path.is_dir()) {
        bail!(
            "Only part was merged, as {} could not be changed ({why}). /undo takes that part back.",
            folders.show(path)
        );
    }
    let noted = agent.workspace().restore_git(vec![transfer.record]).await;
    agent.append(Entry::GitChanged { changes: noted.changes });
    Ok(())
}

async fn offer_to_resolve(
    agent: &mut Agent,
    worktree: &Worktree,
    merge: Merge,
    cancel: &CancellationToken,
) -> Result<Response> {
    let names =
        human::some_of(merge.conflicts.iter().map(|name| name.display().to_string()), MAX_NAMED);
    let problem = format!("The project and the worktree conflict in: {names}");
    let advice = format!("To resolve it, use /merge in `agent -w {}`.", worktree.name);
    if agent.config().folders.project != worktree.path {
        bail!("{NOTHING} {problem}\n{advice}");
    }
    let choice = agent.frontend().choose(
        &problem,
        &[Resolving::ByModel, Resolving::ByUser],
        QuestionKind::One,
    );
    let resolving = match choice.or_cancel(cancel).await? {
        Chosen::Option(resolving) => resolving,
        Chosen::Unattended => bail!("{NOTHING} {problem}\n{advice}"),
        _ => return Response::text(format!("{NOTHING} {problem}")),
    };
    let all: Vec<_> = merge
        .conflicts
        .iter()
        .map(|name| agent.config().folders.show(&worktree.path.join(name)))
        .collect();
    let transfer = agent.workspace().merge_into_worktree(merge).or_cancel(cancel).await??;
    carry_out(agent, transfer, "The project's changes were brought into this worktree".into())
        .await?;
    if let Resolving::ByModel = resolving {
        let task = format!(
            "Resolve the merge conflicts in {}. Between the markers, the project's version comes first \
             and yours second. Keep the intent of both, and remove the markers. A file without markers \
             was deleted or moved on one side, or is binary.",
            all.join(", ")
        );
        agent.run(RunSpec::for_user(UserMessage::new(Source::Prompt, task)), cancel).await;
    }
    Response::text(format!(
        "The project is as it was. With the conflict in {names} resolved here, use /merge again."
    ))
}
