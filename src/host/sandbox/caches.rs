//! Where common tools keep their downloads. The private home needs no such list, but for two cases: a
//! variable may put a cache outside the home, and a system without overlays has to move each one.

use std::path::{Path, PathBuf};

use crate::host::file::real_path;

/// A folder that a variable can move.
#[derive(Debug)]
pub struct Cache {
    pub variable: &'static str,
    /// Its place in the home folder if the variable is unset. Without one, it lies in another cache.
    usual: Option<&'static str>,
    pub content: Content,
}

/// What a tool would miss if it were given an empty folder.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Content {
    /// What it can make again.
    Builds,
    /// What it can get again, given a network.
    Downloads,
    /// What the user has installed or set.
    Installations,
}

const fn cache(variable: &'static str, usual: Option<&'static str>, content: Content) -> Cache {
    Cache { variable, usual, content }
}

pub static KNOWN: [Cache; 16] = [
    cache("GOCACHE", Some(".cache/go-build"), Content::Builds),
    cache("CARGO_HOME", Some(".cargo"), Content::Downloads),
    cache("npm_config_cache", Some(".npm"), Content::Downloads),
    cache("XDG_CACHE_HOME", Some(".cache"), Content::Downloads),
    cache("GOPATH", Some("go"), Content::Downloads),
    cache("GOMODCACHE", None, Content::Downloads),
    cache("PIP_CACHE_DIR", None, Content::Downloads),
    cache("UV_CACHE_DIR", None, Content::Downloads),
    cache("GRADLE_USER_HOME", Some(".gradle"), Content::Downloads),
    cache("BUN_INSTALL_CACHE_DIR", Some(".bun/install/cache"), Content::Downloads),
    cache(MAVEN, Some(".m2/repository"), Content::Downloads),
    cache("XDG_DATA_HOME", Some(".local/share"), Content::Installations),
    cache("XDG_STATE_HOME", None, Content::Installations),
    cache("XDG_CONFIG_HOME", None, Content::Installations),
    cache("RUSTUP_HOME", Some(".rustup"), Content::Installations),
    cache("PNPM_HOME", None, Content::Installations),
];
/// Maven has no variable for its repository, but takes an option in this one.
const MAVEN: &str = "MAVEN_OPTS";
/// The settings that a tool keeps with its cache, and would lose if that moved.
pub const SETTINGS: [&str; 3] = ["config.toml", "gradle.properties", "init.d"];

impl Cache {
    /// Where the user's programs keep it.
    pub fn place(&self, home: &Path) -> Option<PathBuf> {
        let chosen =
            [self.variable, &self.variable.to_uppercase()].into_iter().find_map(std::env::var_os);
        let chosen = chosen.and_then(|list| std::env::split_paths(&list).next());
        let chosen = chosen.filter(|path| path.is_absolute());
        Some(real_path(&chosen.or_else(|| Some(home.join(self.usual?)))?))
    }

    /// The value of its variable that moves it to `folder`.
    pub fn value_for(&self, folder: &Path) -> std::ffi::OsString {
        if self.variable != MAVEN {
            return folder.into();
        }
        let users = std::env::var(MAVEN).unwrap_or_default();
        format!("{users} -Dmaven.repo.local={}", folder.display()).into()
    }
}

/// Where the user really has what is `usual`ly in the home folder, as `.cargo/registry` is.
pub fn place_of(usual: &str, home: &Path) -> PathBuf {
    let moved = |cache: &Cache| {
        let inside = Path::new(usual).strip_prefix(cache.usual?).ok()?;
        Some(cache.place(home)?.join(inside))
    };
    KNOWN.iter().find_map(moved).unwrap_or_else(|| real_path(&home.join(usual)))
}
