//! Runs the check on other versions of the files, in a copy of the project.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::judges::{CheckWords, Comparison};
use crate::agent::step::StepContext;
use crate::context::project::is_test;
use crate::host::{self, Cancelled, OrLog, sandbox, walk};
use crate::protocol::{CheckStatus, FileChange, Outcome, ShellCommand};
use crate::tool::{self, Access, Output};
use crate::workspace::checkpoint::{self, mentions};
use crate::workspace::copy::{Content, ProjectCopy};

/// The contents of the changed files are held in memory, up to this much.
const MAX_CHANGED_BYTES: usize = 50_000_000;
/// A project has no tests if none is among this many of its entries.
const MAX_SEARCHED: usize = 20_000;

/// A state of the changed files.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Version {
    #[strum(to_string = "the files from before")]
    Before,
    #[strum(to_string = "the new code with the old tests")]
    OldJudges,
    #[strum(to_string = "the old code with the new tests")]
    OldCode,
    /// This shows whether the check can pass in a copy at all.
    #[strum(to_string = "a copy of the files")]
    Now,
}

/// The files that some work changed, and a place in which to try their versions.
pub struct Trial {
    command: String,
    files: Arc<[ChangedFile]>,
    /// Why the files cannot be put as they were, if they cannot.
    obstacle: Option<String>,
    copy: Option<Arc<ProjectCopy>>,
}

struct ChangedFile {
    path: PathBuf,
    before: Content,
    now: Content,
    with_old_judges: Content,
    with_old_code: Content,
    changes_judges: bool,
    has_new_tests: bool,
    is_new_runner_file: bool,
}

impl ChangedFile {
    fn new(path: PathBuf, name: &str, before: Content, now: Content, check: &CheckWords) -> Self {
        let comparison = Comparison::new(name, before.bytes(), now.bytes(), check);
        // Where the lines say nothing, as of a link or a mode, it is the code's version that counts.
        let content = |bytes: Vec<u8>, code: &Content, other: &Content| match (code, other) {
            _ if bytes == code.bytes() => code.clone(),
            _ if bytes == other.bytes() => other.clone(),
            (Content::File { mode, .. }, _) | (_, Content::File { mode, .. }) => {
                Content::File { bytes, mode: *mode }
            }
            _ => code.clone(),
        };
        let is_new = matches!(before, Content::Absent);
        let is_new_runner_file = is_new && comparison.has_runner_settings();
        Self {
            with_old_judges: content(comparison.with_old_judges(), &now, &before),
            with_old_code: content(comparison.with_old_code(), &before, &now),
            changes_judges: !is_new && comparison.changes_judges(),
            has_new_tests: comparison.has_new_tests(),
            is_new_runner_file,
            path,
            before,
            now,
        }
    }

    fn content(&self, version: Version) -> &Content {
        match version {
            Version::Before => &self.before,
            Version::OldJudges => &self.with_old_judges,
            Version::OldCode => &self.with_old_code,
            Version::Now => &self.now,
        }
    }
}

impl Trial {
    /// It copies nothing until it is first run.
    pub async fn new(work: &StepContext<'_>, command: &str, changes: &[FileChange]) -> Self {
        let folders = &work.step.config.folders;
        let shell = ShellCommand::new(command, &folders.cwd, folders.home.as_deref());
        let mut obstacle = None;
        let mut versions = Vec::new();
        let mut size = 0;
        for FileChange { path, before, after, .. } in checkpoint::net(changes) {
            let Ok(name) = path.strip_prefix(&folders.project) else {
                if folders.roots.iter().any(|root| path.starts_with(root)) {
                    obstacle = Some(format!("{} is outside the project", folders.show(&path)));
                }
                continue;
            };
            let name = name.to_string_lossy().into_owned();
            let before = Content::of(&before, work.services.workspace.content(&before).await);
            let now = Content::of(&after, work.services.workspace.content(&after).await);
            let Some((before, now)) = before.zip(now) else {
                obstacle = Some(format!("there is no snapshot of {name}"));
                continue;
            };
            size += before.bytes().len() + now.bytes().len();
            if size > MAX_CHANGED_BYTES {
                obstacle = Some("too much has changed".into());
                break;
            }
            versions.push((path, name, before, now));
        }
        let folders = folders.clone();
        let files = host::blocking(move || {
            let scripts = mentions::scripts_in(&shell, &folders);
            let words = CheckWords::of(scripts.iter().chain([&*shell.parsed]));
            let mut files = Vec::new();
            for (path, name, old, new) in versions {
                files.push(ChangedFile::new(path, &name, old, new, &words));
            }
            // The settings that come with a project's first tests set those up, and weaken nothing.
            if files.iter().any(|file| file.is_new_runner_file)
                && (!files.iter().any(|file| file.has_new_tests)
                    || had_tests(&folders.project, &files))
            {
                for file in &mut files {
                    file.changes_judges |= file.is_new_runner_file;
                }
            }
            files.into()
        });
        Self { command: command.into(), files: files.await, obstacle, copy: None }
    }

    /// The files in which something that judges the work was changed or removed.
    pub fn changed_judges(&self) -> Vec<PathBuf> {
        let judges = self.files.iter().filter(|file| file.changes_judges);
        judges.map(|file| file.path.clone()).collect()
    }

    pub fn has_new_tests(&self) -> bool {
        self.files.iter().any(|file| file.has_new_tests)
    }

    /// Whether the two versions are the same, so that one result stands for both.
    pub fn is_same(&self, one: Version, other: Version) -> bool {
        let is_same = |file: &ChangedFile| file.content(one) == file.content(other);
        self.obstacle.is_none() && self.files.iter().all(is_same)
    }

    /// Returns `None`, and tells the user why, if the check could not be run.
    pub async fn run(
        &mut self,
        work: &StepContext<'_>,
        version: Version,
    ) -> Result<Option<CheckStatus>, Cancelled> {
        let frontend = &work.services.frontend;
        frontend.working(format!("Running the check on {version}"));
        let ran = self.run_in_copy(work, version).await;
        tracing::debug!(?version, output = ?ran.as_ref().map(|it| &it.text), "tried the check");
        match ran {
            _ if work.cancel.is_cancelled() => Err(Cancelled),
            Ok(output) if has_passed(&output) => Ok(Some(CheckStatus::Passed)),
            Ok(_) => Ok(Some(CheckStatus::Failed)),
            Err(error) => {
                frontend.warn(format!("The check was not run on {version}: {error:#}."));
                Ok(None)
            }
        }
    }

    async fn run_in_copy(&mut self, work: &StepContext<'_>, version: Version) -> Result<Output> {
        ensure!(self.obstacle.is_none(), "{}", self.obstacle.clone().unwrap_or_default());
        let folders = &work.step.config.folders;
        let (project, cancel) = (folders.project.clone(), work.cancel.clone());
        let (copy, files) = (self.copy.take(), self.files.clone());
        let preparing = host::blocking(move || {
            let copy = match copy {
                Some(copy) => copy,
                None => Arc::new(ProjectCopy::of(&project, &cancel)?),
            };
            for file in files.iter() {
                copy.put(&file.path, file.content(version))?;
            }
            anyhow::Ok(copy)
        });
        let copy = self.copy.insert(preparing.await?);

        let mut context = work.tool_context("check", 1, Access::Full);
        context.sandbox = work.services.gate.sandbox_for_check();
        let root = copy.root().to_str().context("the temp folder's name is not UTF-8")?;
        let script = moved(&self.command, &folders.project.to_string_lossy(), root);
        // An editable install leads to the project itself, and this comes before it.
        let sources = shlex::try_quote(&format!("{root}/src:{root}"))?.into_owned();
        let script = format!("export PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{sources}; {script}");
        let mut shell = context.command(&script, &copy.place_of(&folders.cwd));
        if let Some(sandbox) = &mut context.sandbox {
            // At the project's own path, editable installs and `../sibling` lead where they should.
            if sandbox::can_stand_in() {
                sandbox.stand_in = Some((copy.root().into(), folders.project.clone()));
                shell = ShellCommand::new(&self.command, &folders.cwd, folders.home.as_deref());
            }
            sandbox.writable.retain(|folder| !folder.starts_with(&folders.project));
            sandbox.writable.push(copy.root().into());
            let hidden: Vec<_> = sandbox.hidden.iter().map(|path| copy.place_of(path)).collect();
            sandbox.hidden.extend(hidden);
        }
        let limit = context.config.settings.check_timeout.0;
        let ran = tool::run_to_end(shell, limit, &context).await;
        self.mark_as_newer();
        ran
    }

    /// A build folder outside the project may now hold what was built from another version.
    fn mark_as_newer(&self) {
        for file in self.files.iter().filter(|file| matches!(file.now, Content::File { .. })) {
            let touched = File::open(&file.path).and_then(|it| it.set_modified(SystemTime::now()));
            touched.or_log("mark a file as newer than its build output");
        }
    }
}

fn had_tests(project: &Path, changed: &[ChangedFile]) -> bool {
    let is_new =
        |path: &Path| changed.iter().any(|it| it.path == path && it.before == Content::Absent);
    let mut entries = walk::builder(project, project).build().flatten().take(MAX_SEARCHED);
    entries.any(|entry| {
        let name = entry.path().strip_prefix(project).unwrap_or(entry.path());
        is_test(&name.to_string_lossy()) && entry.path().is_file() && !is_new(entry.path())
    })
}

/// `script` with `root` wherever it names `project`, but not where it names a longer neighbour.
fn moved(script: &str, project: &str, root: &str) -> String {
    let mut pieces = script.split(project);
    let mut moved = pieces.next().unwrap_or_default().to_owned();
    let is_of_name = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    for piece in pieces {
        let is_other = moved.ends_with(is_of_name) || piece.starts_with(is_of_name);
        moved.extend([if is_other { project } else { root }, piece]);
    }
    moved
}

/// A stage of a pipeline that fails counts, although the shell goes by the last.
pub fn has_passed(output: &Output) -> bool {
    output.outcome == Outcome::Ok && output.detail.pipeline.is_empty()
}

#[test]
fn only_the_projects_own_path_leads_to_the_copy() {
    let script = "/app-env/bin/test /app/tests /srv/app '/app'";
    assert_eq!(moved(script, "/app", "/copy"), "/app-env/bin/test /copy/tests /srv/app '/copy'");
}
