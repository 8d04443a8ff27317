//! Which paths need a second thought, and the sandboxes that follow from that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Circumstances;
use crate::config::{self, Config};
use crate::host::file::{entries, real_path};
use crate::host::git::GitFolders;
use crate::host::sandbox::{self, Enclosure, Sandbox};
use crate::shell::{Access, FileUse};

#[rustfmt::skip]
const SECRET_NAMES: &[&str] = &[
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", ".netrc",
    ".pgpass", ".pypirc", ".git-credentials", ".envrc", ".env",
];
const SECRET_ENDINGS: &[&str] = &["pem", "key", "p12", "pfx", "ppk", "jks", "keystore", "env"];
/// `.env.example` and its like hold no real values.
const SAMPLE_ENDINGS: &[&str] = &["example", "sample", "template", "dist", "defaults"];
const HOME_SECRETS: [&str; 8] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".netrc",
    ".git-credentials",
    ".kube/config",
    ".docker/config.json",
    ".config/gh/hosts.yml",
];
/// In a root, what the agent would later run or obey.
const GUARDED: [&str; 2] = [".agents", ".mcp.json"];
/// In git's folders, what git would later run or obey.
const GUARDED_IN_GIT: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];
/// This many names at the top of a root are checked for links that stand for a secret.
const MAX_TOP_NAMES: usize = 2000;

/// Why touching a path asks.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Concern {
    Secret,
    Guarded,
    Outside,
}

impl Concern {
    pub fn explain(self, access: Access, shown: &str) -> String {
        let verb = if access == Access::Write { "changes" } else { "reads" };
        match self {
            Self::Secret => format!("it {verb} {shown}, which may hold secrets"),
            Self::Guarded => format!("it changes {shown}, which belongs to git or to the agent"),
            Self::Outside => format!("it {verb} {shown}, outside the project"),
        }
    }
}

/// The folders that matter, free of symlinks.
#[derive(Debug, Clone)]
pub struct Places {
    pub roots: Vec<PathBuf>,
    pub home: Option<PathBuf>,
    project: PathBuf,
    /// The user's settings and our stored data.
    own: [PathBuf; 2],
    /// Folders outside the project that the model is meant to read.
    readable: Vec<PathBuf>,
    keys: Vec<PathBuf>,
    /// Where a `.env` or its like leads, if it is a link at the top of a root.
    linked_secrets: Vec<PathBuf>,
    /// The git folders of the roots. Those of a linked worktree lie outside it.
    git: Vec<PathBuf>,
    enclosure: Enclosure,
    /// Where sandboxed commands may write, besides the project.
    scratch: Vec<PathBuf>,
}

impl Places {
    pub fn new(config: &Config, circumstances: &Circumstances) -> Self {
        let folders = &config.folders;
        let settings = &config.settings;
        let locate = |path: &PathBuf| real_path(&folders.resolve_in_project(path));
        let home = folders.home.as_deref().map(real_path);
        let in_home = |name| home.as_ref().map(|home| home.join(name));
        let readable = [folders.settings.join("skills"), folders.project_data().join("spill")];
        let keys = ["keys", "mcp.json"].map(|name| folders.settings.join(name));
        let keys = keys.into_iter().chain([folders.project_settings().join("secrets")]);
        let keys = keys.chain(config::keys::named_files(config));
        let keys = keys.chain(HOME_SECRETS.into_iter().filter_map(in_home));
        let more = settings.sandbox_writable.iter().map(locate);
        let trees = folders.roots.iter().chain([&folders.project]).collect::<BTreeSet<_>>();
        let git = trees.iter().filter_map(|tree| GitFolders::of(tree));
        let mut git: Vec<_> = git.flat_map(|git| [git.common, git.own]).collect();
        git.dedup();
        let tops = trees.into_iter().chain([&folders.cwd]).collect::<BTreeSet<_>>();
        Self {
            linked_secrets: tops.into_iter().flat_map(|top| linked_secrets(top)).collect(),
            git,
            enclosure: circumstances.enclosure.clone(),
            roots: folders.roots.clone(),
            project: folders.project.clone(),
            own: [&folders.settings, &folders.data].map(|folder| real_path(folder)),
            readable: readable
                .iter()
                .chain(&circumstances.readable)
                .chain(&in_home(".agents/skills"))
                .chain(&in_home(".claude/skills"))
                .map(locate)
                .collect(),
            keys: keys.map(|path| real_path(&path)).collect(),
            scratch: sandbox::temp_folders().into_iter().chain(more).collect(),
            home,
        }
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        has_secret_name(path) || self.is_key(path) || self.linked_secrets.iter().any(|s| s == path)
    }

    fn is_key(&self, path: &Path) -> bool {
        // Comparing the bytes first is much quicker, and a search asks about every file.
        let bytes = path.as_os_str().as_encoded_bytes();
        let holds = |key: &PathBuf| {
            bytes.starts_with(key.as_os_str().as_encoded_bytes()) && path.starts_with(key)
        };
        self.keys.iter().any(holds)
    }

    pub fn concern(&self, path: &Path, access: Access) -> Option<Concern> {
        let within = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        match access {
            Access::Read | Access::Write if self.is_secret(path) => Some(Concern::Secret),
            Access::Write if self.is_guarded(path) => Some(Concern::Guarded),
            Access::Read | Access::List if within(&self.readable) => None,
            _ => {
                if !within(&self.roots) {
                    Some(Concern::Outside)
                } else {
                    None
                }
            }
        }
    }

    fn is_guarded(&self, path: &Path) -> bool {
        // Case is ignored because macOS ignores it.
        let is_ours = |name: &std::ffi::OsStr| {
            GUARDED.iter().chain(&[".git"]).any(|ours| name.eq_ignore_ascii_case(ours))
        };
        let inside = self.roots.iter().find_map(|root| path.strip_prefix(root).ok());
        inside.unwrap_or(path).iter().any(is_ours)
            || self.frozen().iter().any(|frozen| path.starts_with(frozen))
    }

    /// Whether the sandbox of `auto` is meant to stop this use of a file.
    pub fn sandbox_forbids(&self, file: &FileUse) -> bool {
        let path = &file.real;
        let is_writable =
            self.roots.iter().any(|root| path.starts_with(root)) || self.is_scratch(path);
        file.access == Access::Write && (!is_writable || self.is_guarded(path) || self.is_key(path))
    }

    pub fn holds_home(&self, folder: &Path) -> bool {
        folder.parent().is_none() || self.home.as_ref().is_some_and(|home| home.starts_with(folder))
    }

    /// Whether sandboxed commands may use `path` freely, although it is outside the project.
    pub fn is_scratch(&self, path: &Path) -> bool {
        // A home folder that lies in a temp folder is still a home folder.
        let home = self.home.as_ref().filter(|home| path.starts_with(home));
        let holds = |folder: &PathBuf| {
            path.starts_with(folder) && !home.is_some_and(|home| home.starts_with(folder))
        };
        self.scratch.iter().any(holds)
    }

    /// A sandbox that could write to the whole home folder would protect nothing.
    pub fn can_confine(&self) -> bool {
        !self.roots.iter().any(|root| self.holds_home(root))
    }

    /// What a sandboxed command must not change in the project.
    pub fn guarded(&self) -> Vec<PathBuf> {
        // In a worktree, `.git` is a file that says where the repository is.
        let pointers = self.trees().map(|tree| tree.join(".git")).filter(|git| git.is_file());
        let in_git = self.git.iter().flat_map(|git| GUARDED_IN_GIT.map(|name| follow(git, name)));
        in_git.chain(pointers).chain(self.trackable_guarded()).collect()
    }

    /// The guarded paths that a repository may track.
    pub fn trackable_guarded(&self) -> Vec<PathBuf> {
        self.trees().flat_map(|tree| GUARDED.map(|name| follow(tree, name))).collect()
    }

    fn trees(&self) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(|root| **root != self.project).chain([&self.project])
    }

    fn frozen(&self) -> Vec<PathBuf> {
        let own = self.own.iter().filter(|own| !self.project.starts_with(own)).cloned();
        self.guarded().into_iter().chain(own).collect()
    }

    /// In the project, keys are hidden one by one: git would take a hidden `.gitignore` for deleted.
    /// Those that are among `named` have been judged already, so they stay readable.
    fn hidden(&self, named: &[FileUse]) -> Vec<PathBuf> {
        let narrow = |key: &PathBuf| match key.read_dir() {
            Ok(entries) if key.starts_with(&self.project) => {
                let paths = entries.flatten().map(|entry| entry.path());
                paths.filter(|path| !path.ends_with(".gitignore")).map(|p| real_path(&p)).collect()
            }
            _ => vec![key.clone()],
        };
        let read: Vec<_> = named
            .iter()
            .filter(|file| file.access == Access::Read)
            .map(|file| &*file.real)
            .collect();
        self.keys.iter().flat_map(narrow).flat_map(|key| all_except(key, &read)).collect()
    }

    pub fn project_sandbox(&self, named: &[FileUse]) -> Sandbox {
        let writable = [&self.roots[..], &self.git, &self.scratch].concat();
        Sandbox { writable, frozen: self.frozen(), ..self.read_only_sandbox(named) }
    }

    pub fn read_only_sandbox(&self, named: &[FileUse]) -> Sandbox {
        let enclosure = self.enclosure.clone();
        Sandbox { hidden: self.hidden(named), enclosure, ..Sandbox::default() }
    }
}

/// Paths that cover everything at `path`, apart from what is `spared`.
fn all_except(path: PathBuf, spared: &[&Path]) -> Vec<PathBuf> {
    if spared.contains(&&*path) {
        return Vec::new();
    }
    if !spared.iter().any(|inner| inner.starts_with(&path)) {
        return vec![path];
    }
    entries(&path)
        .filter(|entry| !entry.is_symlink())
        .flat_map(|entry| all_except(entry, spared))
        .collect()
}

fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let by_name = SECRET_NAMES.contains(&name.as_str())
        || SECRET_ENDINGS.contains(&ending)
        || (name.starts_with(".env.") && !SAMPLE_ENDINGS.contains(&ending));
    // A Python environment is often a folder named `.env`.
    by_name && !path.is_dir()
}

fn linked_secrets(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_TOP_NAMES);
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links = links.map(|link| link.path()).filter(|link| has_secret_name(link));
    links.map(|link| real_path(&link)).filter(|target| target.is_file()).collect()
}

/// Where `name` in `folder` really is. The folder is free of symlinks, so one look is enough.
fn follow(folder: &Path, name: &str) -> PathBuf {
    let path = folder.join(name);
    if path.is_symlink() { real_path(&path) } else { path }
}
