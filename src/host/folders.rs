//! Where things are: the project, the user's settings and stored data.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::gitignore::GitignoreBuilder;

use super::file::real_path;
use super::git::GitFolders;
use super::spelling;
use crate::text::short_hash;

/// The folders that the program works with.
#[derive(Debug, Clone)]
pub struct Folders {
    /// Where commands run and relative paths start. Free of symlinks.
    pub cwd: PathBuf,
    /// The git root, or `cwd` if there is no repository that it really belongs to.
    pub project: PathBuf,
    /// A git root above `cwd` that is not the project. Version 0.1 stored data under it.
    pub former_project: Option<PathBuf>,
    /// What counts as the project for the policy, the sandbox and undo: `project` or the
    /// `sandbox_root` setting, and then each added folder. They are free of symlinks.
    pub roots: Vec<PathBuf>,
    pub settings: PathBuf,
    pub data: PathBuf,
    pub home: Option<PathBuf>,
}

impl Folders {
    pub fn find(cwd: Option<&Path>) -> Result<Self> {
        let cwd = match cwd {
            Some(path) => path
                .canonicalize()
                .with_context(|| format!("cannot work in {}; check --cwd", path.display()))?,
            None => env::current_dir()
                .context("the working folder is gone; change to one that exists")?,
        };
        ensure!(cwd.is_dir(), "{} is not a folder; check --cwd", cwd.display());
        let variable = |name| {
            let value = env::var_os(name).filter(|value| !value.is_empty())?;
            std::path::absolute(value).ok()
        };
        let home = env::home_dir().filter(|home| home.is_absolute());
        let folder = |xdg, usual: &str| {
            let standard = || variable(xdg).or_else(|| Some(home.as_ref()?.join(usual)));
            variable("AGENT_HOME").or_else(|| Some(standard()?.join("agent"))).context(
                "there is no home folder; set AGENT_HOME to a folder for settings and data",
            )
        };
        let settings = folder("XDG_CONFIG_HOME", ".config")?;
        let data = folder("XDG_DATA_HOME", ".local/share")?;
        let git_root = cwd.ancestors().find(|folder| folder.join(".git").exists());
        let former_project = git_root.filter(|root| is_unrelated(root, &cwd, home.as_deref()));
        let project = match git_root {
            Some(root) if former_project.is_none() => root.to_owned(),
            _ => cwd.clone(),
        };
        Ok(Self {
            former_project: former_project.map(Into::into),
            roots: vec![project.clone()],
            cwd,
            project,
            settings,
            data,
            home,
        })
    }

    /// Makes the folder at `path` count as the project too.
    pub fn add_root(&mut self, path: &Path) -> Result<()> {
        let shown = self.show_from_home(path);
        let root = path.canonicalize().with_context(|| format!("cannot add {shown}"))?;
        ensure!(root.is_dir(), "cannot add {shown}: it is not a folder");
        if !self.is_in_roots(&root) {
            self.roots.push(root);
        }
        Ok(())
    }

    pub fn is_in_roots(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// The folders as version 0.1 found them, if it took another folder for the project.
    pub fn former(&self) -> Option<Self> {
        let project = self.former_project.clone()?;
        Some(Self { project, former_project: None, ..self.clone() })
    }

    /// The project's own settings.
    pub fn project_settings(&self) -> PathBuf {
        self.project.join(".agents")
    }

    /// The repository's first working tree, if the project is a worktree that was added to it.
    pub fn main_worktree(&self) -> Option<PathBuf> {
        let GitFolders { own, common } = GitFolders::of(&self.project)?;
        if own != common && common.ends_with(".git") {
            common.parent().map(Into::into)
        } else {
            None
        }
    }

    /// What is stored about the project for all of its worktrees together.
    pub fn repository_data(&self) -> PathBuf {
        self.data_about(self.main_worktree().as_ref().unwrap_or(&self.project))
    }

    /// Where the user's answer `name` is stored. Worktrees share it, unless one has its own.
    pub fn shared_answer(&self, name: &str) -> PathBuf {
        let own = self.project_data().join(name);
        if own.exists() { own } else { self.repository_data().join(name) }
    }

    /// What is stored about this project.
    pub fn project_data(&self) -> PathBuf {
        self.data_about(&self.project)
    }

    /// The name helps people; the hash tells namesakes apart.
    fn data_about(&self, project: &Path) -> PathBuf {
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let hash = short_hash(project.as_os_str().as_encoded_bytes(), 12);
        self.data.join("projects").join(format!("{name}-{hash}"))
    }

    /// A path as someone typed it, made absolute, with `~` expanded.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.join(path),
        };
        spelling::as_stored(joined.components().collect())
    }

    /// The same for a path in the settings, which starts at the project's root.
    pub fn resolve_in_project(&self, path: &Path) -> PathBuf {
        if path.starts_with("~") {
            self.resolve(path)
        } else {
            self.resolve(self.project.join(path))
        }
    }

    /// The shortest way to write `path` that `resolve` understands.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.cwd) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            Ok(inside) => inside.display().to_string(),
            Err(_) => self.show_from_home(path),
        }
    }

    pub fn show_from_home(&self, path: &Path) -> String {
        match self.home.as_ref().and_then(|home| path.strip_prefix(home).ok()) {
            Some(inside) if inside.as_os_str().is_empty() => "~".into(),
            Some(inside) => format!("~/{}", inside.display()),
            None => path.display().to_string(),
        }
    }
}

/// Whether the repository at `root` merely lies above `cwd`, as one for dotfiles does.
fn is_unrelated(root: &Path, cwd: &Path, home: Option<&Path>) -> bool {
    let holds_home = || home.is_some_and(|home| real_path(home).starts_with(root));
    let is_ignored = || {
        let above = cwd.ancestors().skip(1).take_while(|folder| folder.starts_with(root));
        let files = above.map(|folder| (folder, folder.join(".gitignore")));
        let files = files.chain([(root, root.join(".git/info/exclude"))]);
        // The nearest file that has an opinion decides.
        let mut opinions = files.filter(|(_, file)| file.is_file()).filter_map(|(folder, file)| {
            let mut rules = GitignoreBuilder::new(folder);
            rules.add(file);
            let rules = rules.build().ok()?;
            let found = rules.matched_path_or_any_parents(cwd, true);
            if found.is_none() { None } else { Some(found.is_ignore()) }
        });
        opinions.next().unwrap_or(false)
    };
    root != cwd && (holds_home() || is_ignored())
}
