//! What the file tools share: finding a file, and opening it with helpful errors.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use encoding_rs::Encoding;

use super::seen::{MAX_FILE_BYTES, Seen};
use crate::guidance;
use crate::host::{Folders, file, walk};
use crate::protocol::{FileVersion, Intent};
use crate::text::{encoding, nearest};
use crate::tool::Context;

/// The `encoding` parameter of a call. Some models fill in every parameter, if only with nothing.
pub fn stated_encoding(label: Option<&str>) -> Result<Option<&'static Encoding>> {
    label.filter(|label| !matches!(label.trim(), "" | "auto")).map(encoding::named).transpose()
}

/// A file that a call names.
#[derive(Debug, Clone)]
pub struct Target {
    /// Absolute, with `~` expanded and links as they are.
    pub given: PathBuf,
    /// Where the links lead.
    pub real: PathBuf,
    /// Where this program finds the content, which may be in the sandbox's private home.
    pub stored: PathBuf,
    pub shown: String,
}

impl Target {
    pub fn new(path: &str, folders: &Folders) -> Result<Self> {
        ensure!(!path.trim().is_empty(), "`path` is empty. Name a file.");
        let given = folders.resolve(path);
        let real = file::real_path(&given);
        Ok(Self { stored: real.clone(), real, shown: folders.show(&given), given })
    }

    /// The file as this mode's commands see it, for a call that only reads.
    pub fn to_read(path: &str, context: &Context) -> Result<Self> {
        let folders = &context.config.folders;
        let mut target = Self::new(path, folders)?;
        if !folders.is_in_roots(&target.real)
            && let Some(home) = context.gate.policy().private_home()
        {
            target.real = home.resolve(&target.given);
            let is_real =
                folders.is_in_roots(&target.real) || target.real.starts_with(&folders.data);
            target.stored = if is_real { target.real.clone() } else { home.stored(&target.real) };
        }
        Ok(target)
    }

    pub fn intent(&self) -> Intent {
        let mut intent = Intent::on_file(&self.shown, &self.given);
        // A link in the private home leads somewhere that the name alone does not tell.
        if !intent.paths.contains(&self.real) {
            intent.paths = vec![self.real.clone()];
            intent.given.push(self.real.clone());
        }
        intent
    }

    pub fn version(&self, bytes: &[u8]) -> FileVersion {
        Seen::version(&self.real, bytes)
    }

    /// The bytes of a file that must exist.
    pub fn read(&self, folders: &Folders) -> Result<Vec<u8>> {
        if self.real.is_dir() && self.real.starts_with(&folders.project) {
            let shown = &self.shown;
            let names = walk::overview(&folders.project, &self.real);
            bail!("{shown} is a directory. It holds: {names}");
        }
        self.read_if_present()?.ok_or_else(|| self.missing(folders))
    }

    pub fn read_if_present(&self) -> Result<Option<Vec<u8>>> {
        match file::read(&self.stored, MAX_FILE_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.explain(&error)),
        }
    }

    pub fn require_text(&self, bytes: &[u8], stated: Option<&'static Encoding>) -> Result<()> {
        let shown = &self.shown;
        // UTF-16 without a byte-order mark looks binary.
        ensure!(
            !encoding::is_binary(bytes) || stated.is_some_and(|it| !it.is_ascii_compatible()),
            "{shown} is binary, not text. Use bash for it, for example `file` or `xxd | head`."
        );
        Ok(())
    }

    fn explain(&self, error: &io::Error) -> anyhow::Error {
        let shown = &self.shown;
        match error.kind() {
            ErrorKind::IsADirectory => {
                anyhow!("{shown} is a directory. List it with `ls` in bash.")
            }
            ErrorKind::FileTooLarge => {
                anyhow!("{shown} is over 10 MB. Use bash for it, for example head, grep or sed.")
            }
            ErrorKind::InvalidInput => {
                anyhow!("{shown} is not a regular file. Check the path with `ls -l` in bash.")
            }
            _ => anyhow!("cannot open {shown}: {error}. Check the path with `ls -l` in bash."),
        }
    }

    pub fn missing(&self, folders: &Folders) -> anyhow::Error {
        // This may run before anyone has approved a look outside the project.
        let folder = self.real.ancestors().find(|folder| folder.is_dir());
        let folder = folder.filter(|folder| folder.starts_with(&folders.project));
        let advice = match (self.near_name(folders), folder) {
            (Some(near), _) => format!("Did you mean {near}? If so, use that path."),
            (_, Some(folder)) if folder != folders.cwd => {
                format!(
                    "{} holds: {}",
                    folders.show(folder),
                    walk::overview(&folders.project, folder)
                )
            }
            _ => format!(
                "The working folder holds: {}",
                walk::overview(&folders.project, &folders.cwd)
            ),
        };
        anyhow!("{} does not exist. {advice}", self.shown)
    }

    fn near_name(&self, folders: &Folders) -> Option<String> {
        let found =
            guidance::without_invented_prefix(folders, &self.given).or_else(|| self.near_sibling());
        Some(folders.show(&found.or_else(|| walk::namesake(&folders.cwd, &self.given))?))
    }

    fn near_sibling(&self) -> Option<PathBuf> {
        let folder = self.given.parent()?;
        let siblings = folder.read_dir().ok()?.flatten().take(5000);
        let names: Vec<_> =
            siblings.filter_map(|file| file.file_name().into_string().ok()).collect();
        let near = nearest(self.given.file_name()?.to_str()?, names.iter().map(String::as_str))?;
        Some(folder.join(near))
    }
}
