//! `agent clean`: shows what the data folder holds, and frees what is no longer needed.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::args::Args;
use super::dialog::{self, DefaultAnswer};
use crate::host::scratch::ScratchFolder;
use crate::host::{Folders, file};
use crate::present::console;
use crate::text::human;
use crate::workspace::checkpoint::cleanup;
use crate::workspace::worktree;

#[derive(Debug, clap::Args)]
pub struct Clean {
    /// Only show what would be freed
    #[arg(long)]
    dry_run: bool,
}

impl Clean {
    pub fn run(&self, args: &Args) -> Result<u8> {
        let folders = Folders::find(args.input.cwd.as_deref())?;
        let mut rows = vec![["PROJECT", "SESSIONS", "COPIES", "OTHER", ""].map(String::from)];
        let mut unneeded: Vec<_> = ScratchFolder::abandoned().collect();
        let mut of_gone_projects = Vec::new();
        let mut stores = Vec::new();
        let mut projects: Vec<PathBuf> = file::entries(&folders.data.join("projects")).collect();
        projects.sort();
        for project in projects {
            let (store, roots) = cleanup::store_in(&project, &folders.data);
            let sessions = file::size_of_all(&project.join("sessions"));
            let copies = file::size_of_all(store.folder());
            let other = file::size_of_all(&project).saturating_sub(sessions + copies);
            let is_gone = cleanup::are_gone(&roots);
            let is_its_own = |root: &&PathBuf| {
                Folders { project: root.into(), ..folders.clone() }.project_data() == project
            };
            let name = match roots.iter().find(is_its_own) {
                Some(root) => folders.show_from_home(root),
                None => project.file_name().unwrap_or_default().display().to_string(),
            };
            let remark = if is_gone { "gone" } else { "" }.into();
            rows.push([name, size(sessions), size(copies), size(other), remark]);
            if is_gone {
                of_gone_projects.extend([store.folder().to_owned(), project.join("caches")]);
            } else {
                stores.push(store);
            }
        }
        console::out(&format!("The data folder is {}.", folders.show_from_home(&folders.data)))?;
        if rows.len() > 1 {
            console::out(&human::columns(rows))?;
        }
        let worktrees = file::size_of_all(&folders.data.join(worktree::FOLDER_NAME));
        if worktrees > 0 {
            let size = size(worktrees);
            console::out(&format!("Worktrees take {size}. `agent worktrees remove` frees that."))?;
        }

        let question = "Free the copies of the projects that are gone? If one was only moved, its \
                        sessions can then no longer undo.";
        if of_gone_projects.is_empty()
            || self.dry_run
            || !dialog::is_possible()
            || dialog::agrees(question, DefaultAnswer::Yes)?
        {
            unneeded.extend(of_gone_projects);
        }
        let mut freed = 0;
        for folder in unneeded.iter().filter(|folder| folder.exists()) {
            freed += file::size_of_all(folder);
            if !self.dry_run {
                file::remove_folder(folder)
                    .with_context(|| format!("cannot remove {}", folder.display()))?;
            }
        }
        for store in stores {
            let surplus = store.outdated();
            freed += surplus.iter().map(|(_, size)| size).sum::<u64>();
            if !self.dry_run {
                store.sweep_temps();
                for (path, _) in surplus {
                    fs::remove_file(&path)
                        .with_context(|| format!("cannot remove {}", path.display()))?;
                }
            }
        }
        let verb = if self.dry_run { "Would free" } else { "Freed" };
        console::out(&format!("{verb} {}. Sessions are never touched.", size(freed)))?;
        Ok(0)
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000 => format!("{} KB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
