//! Which paths need a second thought, and the sandboxes that follow from that.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{Circumstances, guarded, secret_files};
use crate::config::{self, Config};
use crate::host::file::{entries, real_path};
use crate::host::git::GitFolders;
use crate::host::sandbox::{self, Enclosure, HomeView, Sandbox};
use crate::host::{git_hooks, spelling};
use crate::shell::{Access, FileUse};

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
            Self::Guarded => {
                format!("it changes {shown}, which git or another program runs or obeys")
            }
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
    /// Those of the keys that commands see without their logins.
    redacted: Vec<(PathBuf, String)>,
    /// The keys that a rule allows reading, which sandboxes leave readable.
    pub allowed_keys: Vec<PathBuf>,
    /// The hooks that lie in the project. Git is asked when something is first to be changed.
    hooks: Arc<OnceLock<Vec<PathBuf>>>,
    /// Only the copy [`Self::for_one_decision`] has this, since a command can add or move a link.
    frozen_cache: Option<OnceLock<Vec<PathBuf>>>,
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
        let keys = keys.chain(home.iter().flat_map(|home| secret_files::logins(home)));
        let more = settings.sandbox_writable.iter().map(locate);
        let trees = folders.roots.iter().chain([&folders.project]).collect::<BTreeSet<_>>();
        let git = trees.iter().filter_map(|tree| GitFolders::of(tree));
        let mut git: Vec<_> = git.flat_map(|git| [git.common, git.own]).collect();
        git.dedup();
        let tops = trees.into_iter().chain([&folders.cwd]).collect::<BTreeSet<_>>();
        Self {
            linked_secrets: tops.into_iter().flat_map(|top| linked_secrets(top)).collect(),
            git,
            allowed_keys: Vec::new(),
            hooks: Arc::default(),
            frozen_cache: None,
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
            redacted: home.as_deref().map(secret_files::registry_settings).unwrap_or_default(),
            scratch: sandbox::temp_folders().into_iter().chain(more).collect(),
            home,
        }
    }

    /// A copy that looks for the guarded paths once, and not again for each file that is judged.
    pub fn for_one_decision(&self) -> Self {
        Self { frozen_cache: Some(OnceLock::new()), ..self.clone() }
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        secret_files::is_secret(path)
            || self.is_key(path)
            || self.linked_secrets.iter().any(|s| s == path)
    }

    fn is_key(&self, path: &Path) -> bool {
        let holds =
            |key: &PathBuf| starts_alike(path, key) && spelling::strip_folder(path, key).is_some();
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
        // These names count at any depth, and in any case, since a project may go to a Mac.
        let inside = self.roots.iter().find_map(|root| path.strip_prefix(root).ok());
        let inside = format!("/{}/", inside.unwrap_or(path).display()).to_lowercase();
        let has = |name: &&str| inside.contains(&format!("/{}/", name.to_lowercase()));
        let holds = |frozen: &PathBuf| {
            // An accent can be spelled with other bytes.
            (starts_alike(path, frozen) || !path.as_os_str().is_ascii())
                && spelling::strip_folder(path, frozen).is_some()
        };
        guarded::IN_PROJECT.iter().chain(&[".git"]).any(has) || self.frozen().iter().any(holds)
    }

    /// Whether a sandboxed command could have made one of the links on the way to `path`.
    pub fn has_doubtful_link(&self, path: &Path) -> bool {
        let links = path.ancestors().filter(|step| step.is_symlink());
        let mut folders = links.filter_map(Path::parent).map(real_path);
        folders.any(|folder| self.is_writable(&folder))
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root)) || self.is_scratch(path)
    }

    /// Whether the sandbox of `auto` is meant to stop this use of a file.
    pub fn sandbox_forbids(&self, file: &FileUse) -> bool {
        let path = &file.real;
        file.access == Access::Write
            && (!self.is_writable(path) || self.is_guarded(path) || self.is_key(path))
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
        let in_git = self.git.iter().flat_map(|git| guarded::IN_GIT.map(|name| follow(git, name)));
        in_git.chain(pointers).chain(self.trackable_guarded()).collect()
    }

    /// The guarded paths that a repository may track.
    pub fn trackable_guarded(&self) -> Vec<PathBuf> {
        let in_tree = |tree: &PathBuf| {
            guarded::IN_PROJECT.iter().map(|name| follow(tree, name)).collect::<Vec<_>>()
        };
        self.trees().flat_map(in_tree).chain(self.hooks().iter().cloned()).collect()
    }

    fn hooks(&self) -> &[PathBuf] {
        self.hooks.get_or_init(|| {
            let is_part = |hook: &PathBuf| {
                self.trees().any(|tree| hook.starts_with(tree) && hook != tree)
                    && !self.git.iter().any(|git| hook.starts_with(git.join("hooks")))
            };
            let repositories = self.trees().filter(|tree| tree.join(".git").exists());
            repositories.flat_map(|tree| git_hooks::in_force(tree)).filter(is_part).collect()
        })
    }

    fn trees(&self) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(|root| **root != self.project).chain([&self.project])
    }

    fn frozen(&self) -> Cow<'_, [PathBuf]> {
        let find = || {
            let own = self.own.iter().filter(|own| !self.project.starts_with(own)).cloned();
            self.guarded().into_iter().chain(own).collect()
        };
        match &self.frozen_cache {
            Some(cache) => cache.get_or_init(find).into(),
            None => find().into(),
        }
    }

    /// In the project, keys are hidden one by one: git would take a hidden `.gitignore` for deleted.
    /// Those that are among `named` have been judged already, so they stay readable.
    fn hidden(&self, named: &[FileUse]) -> Vec<PathBuf> {
        let narrow = |key: &PathBuf| {
            if !key.starts_with(&self.project) || !key.is_dir() {
                return vec![key.clone()];
            }
            let paths = entries(key).filter(|path| !path.ends_with(".gitignore"));
            paths.map(|path| real_path(&path)).collect()
        };
        let read: Vec<_> = named
            .iter()
            .filter(|file| file.access == Access::Read)
            .map(|file| &*file.real)
            .chain(self.allowed_keys.iter().map(PathBuf::as_path))
            .collect();
        self.keys.iter().flat_map(narrow).flat_map(|key| all_except(key, &read)).collect()
    }

    pub fn project_sandbox(&self, named: &[FileUse]) -> Sandbox {
        let writable = [&self.roots[..], &self.git, &self.scratch].concat();
        let read_only = self.read_only_sandbox(named);
        let mut redacted = self.redacted.clone();
        redacted.retain(|(path, _)| read_only.hidden.contains(path));
        let frozen = self.frozen().into_owned();
        Sandbox { writable, frozen, home: HomeView::Private, redacted, ..read_only }
    }

    /// What a command that only reads must see as it is, whatever it sees of the home around it.
    pub fn meant_for_reading(&self) -> Vec<PathBuf> {
        [&self.roots[..], &self.git, &self.readable].concat()
    }

    pub fn read_only_sandbox(&self, named: &[FileUse]) -> Sandbox {
        let enclosure = self.enclosure.clone();
        Sandbox { hidden: self.hidden(named), enclosure, ..Sandbox::default() }
    }
}

/// Comparing bytes is much quicker than comparing paths, and rules out nearly every pair.
fn starts_alike(path: &Path, folder: &Path) -> bool {
    let [path, folder] = [path, folder].map(|path| path.as_os_str().as_encoded_bytes());
    path.get(..folder.len()).is_some_and(|start| start.eq_ignore_ascii_case(folder))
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

fn linked_secrets(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().take(MAX_TOP_NAMES);
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let links = links.map(|link| link.path()).filter(|link| secret_files::has_secret_name(link));
    links.map(|link| real_path(&link)).filter(|target| target.is_file()).collect()
}

/// Where `name` in `folder` really is. The folder is free of symlinks, so it needs no look.
fn follow(folder: &Path, name: &str) -> PathBuf {
    let path = folder.join(name);
    if path.ancestors().take(name.split('/').count()).any(Path::is_symlink) {
        real_path(&path)
    } else {
        path
    }
}
