//! Tells a large model, with the first prompt, what it would spend its first steps on finding out.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use crate::agent::instructions;
use crate::agent::services::Services;
use crate::agent::view::View;
use crate::config::Config;
use crate::context::project;
use crate::host::{self, OrLog, capture, clock, process, walk};
use crate::policy::Policy;
use crate::protocol::ToolKind;
use crate::secrets::hidden_in_sandbox;
use crate::text::truncate;

/// The first request waits this long for git.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// The user may have changed files since an older answer.
const MAX_AGE: Duration = Duration::from_secs(30);
const GIT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_GIT_BYTES: usize = 1_000_000;
/// The bytes of each list. With their headings and the commands, they stay under 1 KB.
const UNCOMMITTED_BYTES: usize = 270;
const COMMITS_BYTES: usize = 190;
const TREE_BYTES: usize = 260;
const SUBJECT_BYTES: usize = 58;
/// No line of the status starts with the `@` that marks a commit.
const SCRIPT: &str = "git log -3 --no-show-signature --format='@%h %s'; \
                      git --no-optional-locks -c core.fsmonitor=false -c core.quotePath=false \
                      status --porcelain --no-renames --ignore-submodules=dirty";

/// Gathers the briefing in the background.
#[derive(Default)]
pub struct Briefing {
    gathering: Option<Gathering>,
}

struct Gathering {
    began: Instant,
    /// What git printed. Dropping this stops git.
    git: oneshot::Receiver<String>,
}

impl Briefing {
    /// Starts to ask git, if the next prompt will need its answer.
    pub fn prepare(&mut self, view: &View) {
        if is_due(view) {
            self.gathering = Some(Gathering::start(view));
        }
    }

    /// What goes with the next prompt, if that is the first.
    pub async fn take(&mut self, view: &View) -> Option<String> {
        let early = self.gathering.take().filter(|it| it.began.elapsed() < MAX_AGE);
        if !is_due(view) {
            return None;
        }
        let Gathering { git, .. } = early.unwrap_or_else(|| Gathering::start(view));
        let (config, gate) = (view.config(), view.services().gate.clone());
        let secrets = view.services().secrets.clone();
        // The folder is listed, and the secrets are collected, while git is still at work.
        let listing = host::blocking(move || {
            let policy = gate.policy();
            (secrets.mask(top_of_tree(&config, &policy)), policy)
        });
        let (git, (tree, policy)) = tokio::join!(clock::timeout(MAX_WAIT, git), listing);
        let git = git.ok_or_log("wait for git").and_then(Result::ok).unwrap_or_default();
        // Cutting could split a key, which could then not be masked.
        let git = view.services().secrets.mask(git);
        let config = view.config();
        let text = host::blocking(move || describe(&config, &policy, &git, tree));
        Some(text.await).filter(|text| !text.is_empty())
    }
}

fn is_due(view: &View) -> bool {
    let step = view.step();
    let tools = &step.preamble.tools;
    !step.is_bare
        && tools.has(ToolKind::Read)
        && view.session().history().environment().is_none()
        && instructions::audience(&step.config, &step.model, tools).takes_full_prompt()
}

impl Gathering {
    fn start(view: &View) -> Self {
        let (mut sender, git) = oneshot::channel();
        let services = view.services().clone();
        let config = services.config();
        if config.folders.project.join(".git").exists() {
            let hidden = hidden_in_sandbox(&view.model(), &config);
            tokio::spawn(async move {
                let printed = tokio::select! {
                    printed = ask_git(services, hidden) => printed.ok_or_log("ask git"),
                    () = sender.closed() => return,
                };
                _ = sender.send(printed.unwrap_or_default());
            });
        }
        Self { began: Instant::now(), git }
    }
}

/// A repository's settings can name programs for git to run, so it is asked only in a sandbox.
async fn ask_git(services: Services, hidden: Vec<String>) -> Result<String> {
    let command = host::blocking(move || {
        let sandbox = services.gate.read_only_sandbox().context("there is no sandbox")?;
        anyhow::Ok(process::confined_shell(SCRIPT, &services.config().folders.project, &sandbox)?)
    });
    let command = capture::without(command.await?, &hidden);
    Ok(capture::run(command, GIT_TIMEOUT, MAX_GIT_BYTES).await?.stdout)
}

fn top_of_tree(config: &Config, policy: &Policy) -> String {
    let folders = &config.folders;
    let mut names = walk::names(&folders.project, &folders.cwd);
    names.retain(|name| !policy.hides(&folders.cwd.join(name)));
    names.sort_by_key(|name| (name.starts_with('.'), !name.ends_with('/')));
    listed(&names, TREE_BYTES)
}

fn describe(config: &Config, policy: &Policy, git: &str, tree: String) -> String {
    let folders = &config.folders;
    let mut commits = Vec::new();
    let mut uncommitted = Vec::new();
    for line in git.lines() {
        if let Some(commit) = line.strip_prefix('@') {
            commits.push(truncate::one_line(commit, SUBJECT_BYTES));
        } else if let Some((state, name)) = line.trim_start().split_once(' ') {
            let path = folders.project.join(name.trim_start().trim_matches('"'));
            if !policy.hides(&path) {
                uncommitted.push(format!("{state} {}", show(config, &path)));
            }
        }
    }
    let managers = project::package_managers(&folders.cwd).join(", ");
    let facts = [
        ("The user's uncommitted files", listed(&uncommitted, UNCOMMITTED_BYTES)),
        ("Latest commits", listed(&commits, COMMITS_BYTES)),
        ("In the working folder", tree),
        ("Package manager", managers),
        ("Tests", project::test_command(&folders.cwd).unwrap_or_default().into()),
    ];
    let known = facts.iter().filter(|(_, fact)| !fact.is_empty());
    known.map(|(heading, fact)| format!("{heading}: {fact}")).collect::<Vec<_>>().join("\n")
}

/// The model gives paths from the working folder, which may lie below the project's root.
fn show(config: &Config, path: &Path) -> String {
    let folders = &config.folders;
    let up = folders.cwd.ancestors().zip(0..).find_map(|(folder, levels)| {
        Some(format!("{}{}", "../".repeat(levels), path.strip_prefix(folder).ok()?.display()))
    });
    up.unwrap_or_else(|| folders.show(path))
}

/// The items that fit into `bytes`, and the number of the rest.
fn listed(items: &[String], mut bytes: usize) -> String {
    let mut shown = Vec::new();
    for item in items {
        if let Some(left) = bytes.checked_sub(item.len() + 2) {
            bytes = left;
            shown.push(item.clone());
        }
    }
    if shown.len() < items.len() {
        shown.push(format!("{} more", items.len() - shown.len()));
    }
    shown.join(", ")
}
