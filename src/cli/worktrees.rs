//! `-w NAME`, and `agent worktrees`.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::args::Args;
use super::dialog::{self, DefaultAnswer};
use super::launch::failed;
use super::{setup, trust};
use crate::config::Config;
use crate::config::trust::project_sets;
use crate::context::project;
use crate::host::process::{self, Progress, Running};
use crate::host::{Folders, OrLog, capture};
use crate::present::console;
use crate::secrets::hidden_at_start;
use crate::session::Session;
use crate::session::store::{self, Scope};
use crate::text::{human, sanitise, truncate};
use crate::workspace::worktree::Worktree;

const MAX_NAMED: usize = 5;

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Show each worktree with its latest task and its unmerged work
    List,
    /// Remove a worktree; one with unmerged work only if you agree
    Remove {
        /// Its name
        name: String,
        /// Discard its unmerged work without asking
        #[arg(long)]
        force: bool,
    },
}

/// Points `args` into the worktree that `-w` names, if it names one. It is made only if an agent
/// `is_to_work` there, and counts as in use for as long as the result lives.
pub async fn enter(args: &mut Args, is_to_work: bool) -> Result<Option<File>> {
    let Some(name) = &args.input.worktree.clone() else { return Ok(None) };
    let folders = Folders::find(args.input.cwd.as_deref())?;
    let mut worktree = match Worktree::find(&folders, name)? {
        None if is_to_work => create(args, &folders, name).await?,
        _ => Worktree::named(&folders, name)?,
    };
    let occupied = worktree.occupy()?;
    let inside =
        folders.cwd.strip_prefix(&folders.project).map(|inside| worktree.path.join(inside));
    args.input.cwd = Some(inside.ok().filter(|cwd| cwd.is_dir()).unwrap_or(worktree.path.clone()));
    // These were typed in the project, and must not come to mean something else.
    for path in args.permission.add_dir.iter_mut().chain(&mut args.input.image) {
        *path = folders.resolve(&*path);
    }
    if is_to_work && !worktree.is_set_up() {
        set_up(args, &mut worktree).await?;
    }
    Ok(Some(occupied))
}

fn listed(names: &[PathBuf]) -> String {
    human::some_of(names.iter().map(|name| name.display().to_string()), MAX_NAMED)
}

async fn create(args: &Args, folders: &Folders, name: &str) -> Result<Worktree> {
    let cancel = CancellationToken::new();
    let hidden = hidden_at_start(&Config::load(args.overrides())?);
    let (worktree, supplied) = Worktree::create(folders, name, hidden, &cancel).await?;
    let branch = project::branch(&worktree.path).unwrap_or_default();
    console::err(&format!(
        "Made the worktree {} on the branch {branch}.",
        folders.show_from_home(&worktree.path)
    ));
    for (verb, names) in [
        ("Copied", &supplied.copied),
        ("Cloned", &supplied.cloned),
        ("Not copied", &supplied.missing),
    ] {
        if !names.is_empty() {
            console::err(&format!("{verb}: {}", listed(names)));
        }
    }
    Ok(worktree)
}

/// Runs `worktree_setup`, if there is one. After a failure the agent starts all the same, since the
/// model can often mend the cause.
async fn set_up(args: &Args, worktree: &mut Worktree) -> Result<()> {
    let config = Config::load(args.overrides())?;
    let needs_trust = config.awaits_trust && project_sets(&config.folders, "worktree_setup");
    let config =
        if needs_trust && args.print.is_none() { trust::load_asking(args)? } else { config };
    let Some(script) = config.settings.worktree_setup.as_ref().filter(|it| !it.trim().is_empty())
    else {
        return Ok(());
    };
    console::err(&format!("Running worktree_setup: {script}"));
    let command = process::shell(script, &worktree.path);
    let mut running = Running::start(capture::without(command, &hidden_at_start(&config)))?;
    let show =
        |bytes: &[u8]| console::prompt(&sanitise::terminal_output(&String::from_utf8_lossy(bytes)));
    let code = setup::until_signal(async {
        loop {
            match running.next().await? {
                Progress::Output(bytes) => show(&bytes),
                Progress::Exited { code, rest } => {
                    show(&rest);
                    return Ok(code);
                }
            }
        }
    });
    match code.await? {
        0 => worktree.mark_set_up()?,
        code => console::err(&format!(
            "warning: worktree_setup failed with exit code {code}. It runs again at the next start."
        )),
    }
    Ok(())
}

pub fn run(args: &Args, action: Option<&Action>) -> Result<u8> {
    let folders = Folders::find(args.input.cwd.as_deref())?;
    match action {
        None | Some(Action::List) => list(&folders),
        Some(Action::Remove { name, force }) => {
            let worktree = Worktree::named(&folders, name)?;
            Ok(remove(&folders, worktree, *force).map_or_else(failed, |()| 0))
        }
    }
}

fn folders_in(worktree: &Worktree, folders: &Folders) -> Folders {
    Folders { project: worktree.path.clone(), former_project: None, ..folders.clone() }
}

fn latest_task(folders: &Folders) -> Option<String> {
    store::list(folders, Scope::Project).iter().find_map(|stored| {
        let session = Session::read(&stored.path).ok()?;
        let turn = session.timeline().turns().iter().rfind(|turn| turn.in_conversation)?;
        Some(truncate::one_line(turn.prompt(), 66))
    })
}

fn list(folders: &Folders) -> Result<u8> {
    let all = Worktree::all(folders)?;
    if all.is_empty() {
        console::out("This project has no worktrees. `agent -w NAME` makes one.")?;
    }
    for worktree in all {
        let branch = project::branch(&worktree.path).unwrap_or_default();
        let in_use = if worktree.is_in_use() { ", in use" } else { "" };
        let unmerged = match worktree.unmerged() {
            Ok(names) if names.is_empty() => "nothing".into(),
            Ok(names) => listed(&names),
            Err(error) => format!("not known. {error:#}"),
        };
        let task = latest_task(&folders_in(&worktree, folders)).unwrap_or("none yet".into());
        let path = folders.show_from_home(&worktree.path);
        let text = format!(
            "{} (on {branch}{in_use})\n  task      {task}\n  unmerged  {unmerged}\n  folder    {path}",
            worktree.name
        );
        console::out(&sanitise::reveal(&text))?;
    }
    Ok(0)
}

fn remove(folders: &Folders, worktree: Worktree, is_forced: bool) -> Result<()> {
    let name = worktree.name.clone();
    ensure!(!worktree.is_in_use(), "An agent is working in {name}. Quit it first.");
    if !is_forced {
        let problem = match worktree.unmerged() {
            Ok(names) if names.is_empty() => None,
            Ok(names) => {
                Some(format!("{name} has work that the project lacks: {}", listed(&names)))
            }
            Err(error) => Some(format!("{name} may have work that the project lacks. {error:#}")),
        };
        if let Some(problem) = problem {
            let agrees = dialog::is_possible()
                && dialog::agrees(&format!("{problem}\nDiscard it?"), DefaultAnswer::No)?;
            ensure!(
                agrees,
                "Nothing was removed. {problem}\nUse /merge in `agent -w {name}`, or --force to discard it."
            );
        }
    }
    let caches = folders_in(&worktree, folders).project_data().join("caches");
    let kept =
        worktree.remove()?.map(|branch| format!(" Its commits stay on the branch {branch}."));
    fs::remove_dir_all(caches).or_log("remove a worktree's caches");
    Ok(console::out(&format!("Removed the worktree {name}.{}", kept.unwrap_or_default()))?)
}
