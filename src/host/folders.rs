//! Where things are: the project, the user's settings and stored data.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The folders that the program works with.
#[derive(Debug, Clone)]
pub struct Folders {
    /// Where commands run and relative paths start. Free of symlinks.
    pub cwd: PathBuf,
    /// The git root, else `cwd`.
    pub project: PathBuf,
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
        let project = cwd.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&cwd).into();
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
        Ok(Self { cwd, project, settings, data, home })
    }

    /// The project's own settings.
    pub fn project_settings(&self) -> PathBuf {
        self.project.join(".agents")
    }

    /// What is stored about this project. The name helps people; the hash tells namesakes apart.
    pub fn project_data(&self) -> PathBuf {
        let name = self.project.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        let hash = blake3::hash(self.project.as_os_str().as_encoded_bytes());
        self.data.join("projects").join(format!("{name}-{:.12}", hash.to_hex().as_str()))
    }

    /// A path as someone typed it, made absolute, with `~` expanded.
    pub fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.join(path),
        };
        joined.components().collect()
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
