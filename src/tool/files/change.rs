//! Carries out the changes of one call: all of them, or none.

use std::fs::{self, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::target::Target;
use crate::host::file;
use crate::protocol::Intent;
use crate::text::diff::Diff;
use crate::tool::{Context, Output, Prepared};

/// One file going from one content to another. `None` stands for no file.
pub struct Change {
    pub target: Target,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
    pub diff: Option<Diff>,
    /// The permissions that a moved file brings along.
    pub permissions: Option<Permissions>,
}

impl Change {
    /// The call that gives one file the content `new`, and then says `report`.
    pub fn of_file(
        target: Target,
        old: Option<Vec<u8>>,
        new: Vec<u8>,
        diff: Diff,
        report: Output,
    ) -> Prepared {
        let subject = target.shown.clone();
        let change = Self { target, old, new: Some(new), diff: Some(diff), permissions: None };
        Self::of_files(vec![change], subject, report)
    }

    /// The call that makes `changes`, unless someone else changes one of the files first.
    pub fn of_files(changes: Vec<Self>, subject: String, mut report: Output) -> Prepared {
        let mut intent = Intent::about(subject);
        for change in &changes {
            let Intent { paths, given, .. } = change.target.intent();
            intent.paths.extend(paths);
            intent.given.extend(given);
        }
        let mut diffs = changes.iter().filter_map(|change| change.diff.clone());
        intent.diff = diffs.next();
        intent.more_diffs = diffs.collect();
        report.detail.diff.clone_from(&intent.diff);
        report.detail.more_diffs.clone_from(&intent.more_diffs);
        let prepared = Prepared::blocking(intent, move |context: Context| {
            carry_out(&changes)?;
            let mut versions = changes.iter().filter_map(|Self { target, old, new, .. }| {
                // An edit does not show the model what others have changed.
                if old.as_ref().is_some_and(|old| context.seen.is_stale(&target.real, old)) {
                    return None;
                }
                Some(target.version(new.as_ref()?))
            });
            report.detail.seen = versions.next();
            report.detail.more_seen = versions.collect();
            Ok(report)
        });
        // The checkpoint must not be taken while only some of the files are written.
        Prepared { must_finish: true, ..prepared }
    }
}

fn carry_out(changes: &[Change]) -> Result<()> {
    for Change { target, old, .. } in changes {
        ensure!(
            target.read_if_present()? == *old,
            "{} changed on disk just now. Read it again, then redo the change.",
            target.shown
        );
    }
    // Deletions come last, so that a kill during a move leaves the content in one place at least.
    let (writes, deletions): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.new.is_some());
    let mut done = Vec::new();
    for change in writes.into_iter().chain(deletions) {
        let Target { real, shown, .. } = &change.target;
        let before = Before::of(change);
        let Err(error) = set_content(real, change.new.as_deref(), change.permissions.clone())
        else {
            done.push(before);
            continue;
        };
        before.remove_new_folders();
        let mut message = format!("cannot write {shown}; check it with `ls -l` in bash: {error}");
        for before in done.iter().rev() {
            if let Err(error) = before.restore() {
                message += &format!("\n{} stays changed: {error}", before.change.target.shown);
            }
        }
        return Err(anyhow!(message));
    }
    Ok(())
}

/// What it takes to put a change back.
struct Before<'a> {
    change: &'a Change,
    permissions: Option<Permissions>,
    /// The folders above the file that do not exist, the deepest first.
    missing_folders: Vec<PathBuf>,
}

impl<'a> Before<'a> {
    fn of(change: &'a Change) -> Self {
        let path = &change.target.real;
        let missing = path.ancestors().skip(1).take_while(|folder| !folder.exists());
        Self {
            change,
            permissions: path.metadata().ok().map(|metadata| metadata.permissions()),
            missing_folders: missing.map(PathBuf::from).collect(),
        }
    }

    fn restore(&self) -> io::Result<()> {
        let Change { target, old, .. } = self.change;
        set_content(&target.real, old.as_deref(), self.permissions.clone())?;
        self.remove_new_folders();
        Ok(())
    }

    fn remove_new_folders(&self) {
        for folder in &self.missing_folders {
            // One that was never made, or that has been filled meanwhile, is right as it is.
            _ = fs::remove_dir(folder);
        }
    }
}

fn set_content(
    path: &Path,
    content: Option<&[u8]>,
    permissions: Option<Permissions>,
) -> io::Result<()> {
    let Some(content) = content else { return fs::remove_file(path) };
    file::replace(path, content)?;
    if let Some(permissions) = permissions
        && path.metadata()?.permissions() != permissions
    {
        fs::set_permissions(path, permissions)?;
    }
    Ok(())
}
