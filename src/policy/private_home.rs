//! Which parts of the home folder hold tools and their downloads, and not the user's own files. A
//! folder that is missing here costs a question, or a tool that `plan` cannot run.

use std::path::{Path, PathBuf};

use super::Policy;
use super::places::{Concern, Places};
use crate::config::Mode;
use crate::host::file::{entries, real_path};
use crate::host::sandbox::{self, PrivateHome};
use crate::shell::{Access, FileUse};

/// These hold the source of dependencies and standard libraries.
#[rustfmt::skip]
const SOURCES: &[&str] = &[
    ".cargo/registry", ".cargo/git/checkouts", ".rustup/toolchains", "go/pkg/mod", ".m2/repository",
    ".gradle/caches/modules-2", ".ivy2/cache", ".nuget/packages", ".pub-cache/hosted",
    ".pyenv/versions", ".local/share/uv/python", ".cache/uv/archive-v0", ".cache/pypoetry/virtualenvs",
    ".local/share/virtualenvs", ".nvm/versions", ".bun/install/cache", ".rbenv/versions",
    ".local/share/mise/installs", ".asdf/installs", ".sdkman/candidates",
];
/// What tools need to start, besides their sources and the folders on `PATH`.
#[rustfmt::skip]
const SUPPORT: &[&str] = &[
    ".gitconfig", ".gitignore", ".gitignore_global", ".config/git", ".cargo", ".rustup",
    ".tool-versions", ".config/mise", ".config/go/env", ".cache/node/corepack", ".local/lib",
    ".local/share/uv/tools", ".local/share/pipx", ".local/share/pnpm", ".gradle/wrapper",
    ".m2/wrapper",
];
/// These hold the files of many programs, so a folder on `PATH` in them does not speak for the rest.
const SHARED: [&str; 3] = [".local", ".config", ".cache"];
const MAX_PROGRAMS: usize = 500;

impl Places {
    /// What a command needs of the home in order to run the user's tools.
    pub fn toolchains(&self) -> Vec<PathBuf> {
        let Some(home) = &self.home else { return Vec::new() };
        let mut all: Vec<_> = SOURCES.iter().chain(SUPPORT).map(|name| home.join(name)).collect();
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        for folder in std::env::split_paths(&search_path).filter(|folder| folder.starts_with(home))
        {
            let links = entries(&folder).take(MAX_PROGRAMS).filter(|program| program.is_symlink());
            let targets: Vec<_> = links.map(|link| real_path(&link)).collect();
            all.extend(targets.iter().chain([&folder]).map(|path| installation_of(path, home)));
        }
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(&*outer) && outer != home);
        all
    }
}

/// The folder that a program or a folder of programs was installed with: `~/.nvm` for `~/.nvm/x/bin`.
fn installation_of(path: &Path, home: &Path) -> PathBuf {
    let top = path.strip_prefix(home).ok().and_then(|inside| inside.iter().next()?.to_str());
    if let Some(top) = top.filter(|top| top.starts_with('.') && !SHARED.contains(top)) {
        return home.join(top);
    }
    let has_libraries = |folder: &&Path| {
        folder.join("lib").is_dir()
            && !home.starts_with(folder)
            && !SHARED.iter().any(|it| folder.ends_with(it))
    };
    path.ancestors().take(3).find(has_libraries).unwrap_or(path).into()
}

impl Policy {
    /// The home as this mode's commands see it, if that is not the user's own.
    pub fn private_home(&self) -> Option<&PrivateHome> {
        if self.has_private_home() { self.circumstances.enclosure.private_home() } else { None }
    }

    /// `plan` has it too, so that it sees what an earlier turn has fetched.
    pub(super) fn has_private_home(&self) -> bool {
        matches!(self.mode(), Mode::Auto | Mode::Plan) && self.sandbox_gap().is_none()
    }

    /// Whether `auto` lets any tool use this file unasked, although it is outside the project.
    pub(super) fn is_free_in_auto(&self, tool: &str, file: &FileUse) -> bool {
        if !self.confines_changes() || !self.is_only_outside(tool, file) {
            return false;
        }
        let path = &file.real;
        let holds = |home: &PathBuf| {
            SOURCES.iter().any(|usual| path.starts_with(sandbox::place_of(usual, home)))
        };
        let is_source = self.places.home.as_ref().is_some_and(holds);
        self.places.is_scratch(path)
            || (is_source && file.access != Access::Write)
            || self.is_private(path)
    }

    /// Whether only sandboxed commands have anything at `path`.
    pub(super) fn is_private(&self, path: &Path) -> bool {
        self.private_home().is_some_and(|home| home.owns(path))
    }

    fn is_only_outside(&self, tool: &str, file: &FileUse) -> bool {
        matches!(self.concern(tool, file), Some((Concern::Outside, _)))
    }
}
