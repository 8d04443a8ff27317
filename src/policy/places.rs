//! Which paths need a second thought, and the sandboxes that follow from that.

use std::path::{Path, PathBuf};

use super::Access;
use super::shell::read_only::among;
use crate::config::{self, Config};
use crate::host::file::real_path;
use crate::host::sandbox::{self, Sandbox};

const SECRET_NAMES: &str = "id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk .netrc \
    .pgpass .pypirc .git-credentials .envrc .env";
const SECRET_ENDINGS: &str = "pem key p12 pfx ppk jks keystore env";
/// `.env.example` and its like hold no real values.
const SAMPLE_ENDINGS: &str = "example sample template dist defaults";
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
/// In the project, what git or the agent would later run or obey.
const GUARDED: [&str; 6] =
    [".git/hooks", ".git/config", ".git/config.worktree", ".git/commondir", ".agents", ".mcp.json"];
/// How far a shell search is cleared of secret files.
const SECRET_SEARCH: (usize, usize) = (4, 3000);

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
    /// Where sandboxed commands may write, besides the project.
    scratch: Vec<PathBuf>,
}

impl Places {
    pub fn new(config: &Config, also_readable: &[PathBuf]) -> Self {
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
        Self {
            roots: folders.roots.clone(),
            project: folders.project.clone(),
            own: [&folders.settings, &folders.data].map(|folder| real_path(folder)),
            readable: readable
                .iter()
                .chain(also_readable)
                .chain(&in_home(".agents/skills"))
                .map(locate)
                .collect(),
            keys: keys.map(|path| real_path(&path)).collect(),
            scratch: sandbox::temp_folders().into_iter().chain(more).collect(),
            home,
        }
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
        let by_name = among(&name, SECRET_NAMES)
            || among(ending, SECRET_ENDINGS)
            || (name.starts_with(".env.") && !among(ending, SAMPLE_ENDINGS));
        // A Python environment is often a folder named `.env`.
        (by_name && !path.is_dir()) || self.keys.iter().any(|key| path.starts_with(key))
    }

    pub fn concern(&self, path: &Path, access: Access) -> Option<Concern> {
        let within = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        // Case is ignored because macOS ignores it.
        let is_guarded = |name: &std::ffi::OsStr| {
            [".git", ".agents", ".mcp.json"].iter().any(|ours| name.eq_ignore_ascii_case(ours))
        };
        let inside = self.roots.iter().find_map(|root| path.strip_prefix(root).ok());
        let guarded = || {
            let own = self.own.iter().filter(|own| !self.project.starts_with(own));
            inside.unwrap_or(path).iter().any(is_guarded)
                || own.chain(&self.guarded()).any(|guarded| path.starts_with(guarded))
        };
        match access {
            Access::Read | Access::Write if self.is_secret(path) => Some(Concern::Secret),
            Access::Write if guarded() => Some(Concern::Guarded),
            Access::Read | Access::List if within(&self.readable) => None,
            _ => inside.is_none().then_some(Concern::Outside),
        }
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
        !self.home.as_ref().is_some_and(|home| self.roots.iter().any(|root| home.starts_with(root)))
    }

    /// What a sandboxed command must not change in the project.
    pub fn guarded(&self) -> Vec<PathBuf> {
        // In a worktree, `.git` is a file that says where the repository is.
        let pointer = Some(self.project.join(".git")).filter(|git| git.is_file());
        GUARDED.iter().map(|name| real_path(&self.project.join(name))).chain(pointer).collect()
    }

    /// In the project, keys are hidden one by one: git would take a hidden `.gitignore` for deleted.
    fn hidden(&self) -> Vec<PathBuf> {
        let narrow = |key: &PathBuf| match key.read_dir() {
            Ok(entries) if key.starts_with(&self.project) => {
                let paths = entries.flatten().map(|entry| entry.path());
                paths.filter(|path| !path.ends_with(".gitignore")).map(|p| real_path(&p)).collect()
            }
            _ => vec![key.clone()],
        };
        self.keys.iter().flat_map(narrow).collect()
    }

    pub fn project_sandbox(&self) -> Sandbox {
        let own = self.own.iter().filter(|own| !self.project.starts_with(own)).cloned();
        Sandbox {
            writable: [self.roots.clone(), self.scratch.clone()].concat(),
            frozen: self.guarded().into_iter().chain(own).collect(),
            hidden: self.hidden(),
        }
    }

    /// The files in `named` have been judged already, so they stay readable.
    pub fn read_only_sandbox(&self, named: &[(PathBuf, Access)], searches: bool) -> Sandbox {
        let mut hidden = self.hidden();
        if searches {
            let (depth, entries) = SECRET_SEARCH;
            hidden.extend(self.secrets_near_root(depth, entries));
        }
        hidden.retain(|secret| !named.iter().any(|(path, _)| path.starts_with(secret)));
        Sandbox { hidden, ..Sandbox::default() }
    }

    /// Level by level, since secrets sit near the top and dependencies run deep.
    fn secrets_near_root(&self, depth: usize, mut entries: usize) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut level = self.roots.clone();
        for _ in 0..depth {
            let folders = std::mem::take(&mut level);
            for entry in folders.iter().flat_map(|f| f.read_dir()).flatten().flatten().take(entries)
            {
                entries -= 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() && entry.file_name() != ".git" => {
                        level.push(entry.path())
                    }
                    Ok(kind) if kind.is_file() && self.is_secret(&entry.path()) => {
                        found.push(entry.path())
                    }
                    _ => {}
                }
            }
        }
        found
    }
}
