//! Finding, listing, moving and deleting sessions on disk.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::log::{self, Header};
use super::{Session, choices, name_from};
use crate::host::file::{self, entries};
use crate::host::{self, Folders, OrLog, clock};

/// The files beside a log, by what follows its id.
const ENDINGS: [&str; 4] = ["txt", "name", "handoff.json", choices::ENDING];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope {
    Project,
    Everywhere,
}

/// A session that has been found and not opened.
#[derive(Debug, Clone)]
pub struct Stored {
    pub path: PathBuf,
    pub used: SystemTime,
}

impl Stored {
    pub fn id(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// Its name and its folder, from the first line alone.
    fn heading(&self) -> (String, String) {
        let (name, cwd) = Header::read(&self.path).map(|h| (h.name, h.cwd)).unwrap_or_default();
        let renamed = file::read_text(&self.path.with_extension("name")).ok().flatten();
        (name_from(&renamed.unwrap_or(name)), cwd)
    }

    /// Whether only scripts have cared for it: nobody has opened it at the keyboard, or named it.
    pub fn is_headless(&self) -> bool {
        Header::read(&self.path).is_some_and(|header| header.headless)
            && choices::Choices::read(&self.path).ok().flatten().is_none_or(|it| it.is_scripted)
            && !self.path.with_extension("name").exists()
    }

    /// What `agent sessions list --json` says of it.
    pub fn to_json(&self) -> Value {
        let (name, cwd) = self.heading();
        json!({
            "id": self.id(),
            "name": name,
            "cwd": cwd,
            "path": self.path.to_string_lossy(),
            "used": Timestamp::try_from(self.used).unwrap_or_default(),
            "headless": self.is_headless(),
        })
    }

    /// When it was last used, where if that is not plain, and its name.
    pub fn describe(&self, scope: Scope, folders: &Folders) -> String {
        let (name, cwd) = self.heading();
        let used = clock::local(Timestamp::try_from(self.used).unwrap_or_default());
        let place = match scope {
            Scope::Project => String::new(),
            Scope::Everywhere => folders.show_from_home(cwd.as_ref()) + "  ",
        };
        format!("{}  {place}{name}", used.strftime("%Y-%m-%d %H:%M"))
    }
}

fn folder(folders: &Folders) -> PathBuf {
    folders.project_data().join("sessions")
}

pub fn path_of(folders: &Folders, id: &str) -> PathBuf {
    folder(folders).join(format!("{id}.jsonl"))
}

pub(super) fn unused_id(folders: &Folders) -> String {
    let mut ids = std::iter::repeat_with(host::random_id);
    ids.find(|id| !path_of(folders, id).exists()).unwrap_or_default()
}

/// A listing cannot afford to look for a new name in the log.
pub(super) fn note_name(log: &Path, name: &str) {
    file::replace_private(&log.with_extension("name"), name.as_bytes())
        .or_log("save the session's name");
}

/// The sessions of this project that version 0.1 stored under the repository above it.
fn under_former_key(folders: &Folders) -> impl Iterator<Item = PathBuf> {
    let began_here = |log: &PathBuf| {
        Header::read(log).is_some_and(|header| Path::new(&header.cwd).starts_with(&folders.project))
    };
    folders.former().into_iter().flat_map(|former| entries(&folder(&former))).filter(began_here)
}

/// The most recently used first. Only files under a former key are opened.
pub fn list(folders: &Folders, scope: Scope) -> Vec<Stored> {
    let places = match scope {
        Scope::Project => vec![folder(folders)],
        Scope::Everywhere => {
            entries(&folders.data.join("projects")).map(|p| p.join("sessions")).collect()
        }
    };
    let stored = |path: PathBuf| {
        // A kill can leave a file that was created and never written.
        let metadata = path.metadata().ok().filter(|m| m.is_file() && m.len() > 0)?;
        Some(Stored { used: metadata.modified().ok()?, path })
    };
    let former = if scope == Scope::Project { Some(under_former_key(folders)) } else { None };
    let logs = places.iter().flat_map(|place| entries(place)).chain(former.into_iter().flatten());
    let logs = logs.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
    let mut found: Vec<_> = logs.filter_map(stored).collect();
    found.sort_by_key(|stored| Reverse(stored.used));
    found
}

/// The log that `target` means: `latest` within `scope`, a path, an id or its start, or a name.
pub fn find(folders: &Folders, target: &str, scope: Scope) -> Result<PathBuf> {
    if target == "latest" {
        let latest = list(folders, scope).into_iter().next().map(|stored| stored.path);
        return latest.context("this project has no session yet; run `agent` to start one");
    }
    let is_path = target.contains('/') || target.ends_with(".jsonl");
    let path = if is_path { folders.resolve(target) } else { path_of(folders, target) };
    if path.is_file() {
        return Ok(path);
    }
    let by_id = |stored: &Stored| target.len() >= 3 && stored.id().starts_with(target);
    let by_name = |stored: &Stored| stored.heading().0 == target;
    for (scope, is_name) in [(Scope::Project, false), (scope, true), (Scope::Everywhere, false)] {
        let fits = |stored: &Stored| if is_name { by_name(stored) } else { by_id(stored) };
        let found: Vec<_> = list(folders, scope).into_iter().filter(fits).collect();
        match &found[..] {
            [] => {}
            [only] => return Ok(only.path.clone()),
            [a, b, ..] => bail!("`{target}` could be {} or {}; give the id", a.id(), b.id()),
        }
    }
    bail!("there is no session `{target}`; `agent sessions list` shows them")
}

/// Moves a session to the trash folder, and returns where it is now.
pub fn delete(folders: &Folders, path: &Path) -> Result<PathBuf> {
    let id = path.file_stem().unwrap_or_default().to_string_lossy();
    let project = path.ancestors().nth(2).filter(|p| p.starts_with(&folders.data));
    let project = project.with_context(|| format!("{} is not one of ours", path.display()))?;
    let trash = project.join("trash");
    let mut to = trash.join(format!("{id}.jsonl"));
    if to.exists() {
        to = trash.join(format!("{id}-{}.jsonl", host::random_id()));
    }
    relocate(path, &to)?;
    let is_its = |spilled: &PathBuf| {
        spilled
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&format!("{id}-")))
    };
    for spilled in entries(&project.join("spill")).filter(is_its) {
        fs::rename(&spilled, trash.join(spilled.file_name().unwrap_or_default()))
            .or_log("move spilled output");
    }
    Ok(to)
}

/// Moves the session at `path` into this project, and returns its id.
pub fn adopt(folders: &Folders, path: &Path) -> Result<String> {
    let session = Session::read(path)?;
    let id = session.id();
    let is_plain = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    ensure!(is_plain, "the session's id `{id}` cannot be a file name; correct its first line");
    let to = path_of(folders, id);
    ensure!(!to.exists(), "this project already has a session {id}; --resume {id} opens it");
    relocate(path, &to)?;
    note_name(&to, session.name());
    Ok(id.into())
}

fn relocate(from: &Path, to: &Path) -> Result<()> {
    ensure!(
        !log::is_in_use(from),
        "{} is in use by another agent; quit that first",
        from.display()
    );
    let failed = || format!("cannot move {} to {}", from.display(), to.display());
    file::create_private_dir(to.parent().unwrap_or(to)).with_context(failed)?;
    let carry = |from: &Path, to: &Path| {
        fs::rename(from, to).or_else(|_| fs::copy(from, to).and_then(|_| fs::remove_file(from)))
    };
    carry(from, to).with_context(failed)?;
    // Elsewhere, a file with the same stem may be anything.
    if from.parent().is_some_and(|folder| folder.ends_with("sessions") || folder.ends_with("trash"))
    {
        for ending in ENDINGS {
            carry(&from.with_extension(ending), &to.with_extension(ending))
                .or_log("move a file beside the session");
        }
    }
    Ok(())
}
