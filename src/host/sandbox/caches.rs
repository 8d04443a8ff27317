//! Package caches for sandboxed commands. A command sees what the user's caches hold, but what it adds
//! goes to a folder of the project's own, where nothing unconfined will ever run it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Sandbox;
use super::enclosure::Facilities;
use super::system::Network;
use crate::host::{OrLog, file};

/// How many agents can use caches in one project at a time.
const MAX_SLOTS: usize = 16;
/// The variable that moves each cache, and its usual place in the home folder.
const KNOWN: [(&str, Option<&str>); 6] = [
    ("CARGO_HOME", Some(".cargo")),
    ("npm_config_cache", Some(".npm")),
    ("XDG_CACHE_HOME", Some(".cache")),
    ("GOMODCACHE", Some("go/pkg/mod")),
    ("PIP_CACHE_DIR", None),
    ("UV_CACHE_DIR", None),
];

#[derive(Debug)]
pub struct Caches {
    caches: Vec<Cache>,
    /// Two overlays must not share their upper folder, so this is held while they are in use.
    _lock: File,
}

#[derive(Debug)]
struct Cache {
    variable: &'static str,
    /// Where the user's programs keep it.
    place: PathBuf,
    /// Our folder, which takes the writes.
    own: PathBuf,
    /// Whether `own` is an overlay on `place`. If not, the variable points commands at it.
    is_overlay: bool,
}

impl Caches {
    pub fn open(folder: &Path, home: Option<&Path>, network: &Network) -> io::Result<Self> {
        let (slot, lock) = free_slot(folder)?;
        let mut caches = Vec::new();
        for (variable, usual) in KNOWN {
            let chosen =
                [variable, &variable.to_uppercase()].into_iter().find_map(std::env::var_os);
            let chosen = chosen.map(PathBuf::from).filter(|path| path.is_absolute());
            let Some(place) = chosen.or_else(|| Some(home?.join(usual?))) else { continue };
            let place = file::real_path(&place);
            let [upper, work, merged] =
                ["upper", "work", "merged"].map(|part| slot.join(variable).join(part));
            [&upper, &work, &merged].into_iter().try_for_each(fs::create_dir_all)?;
            let overlay =
                || network.overlay(&place, &upper, &work, &merged).ok_or_log("layer a cache");
            let is_overlay = place.is_dir() && overlay().is_some();
            // Cargo keeps its settings with its cache, and would lose them if it were moved.
            if is_overlay || !place.is_dir() || variable != "CARGO_HOME" {
                let own = if is_overlay { merged } else { upper };
                caches.push(Cache { variable, place, own, is_overlay });
            }
        }
        Ok(Self { caches, _lock: lock })
    }

    pub fn provide(&self, sandbox: &Sandbox, facilities: &mut Facilities) {
        for Cache { variable, place, own, is_overlay } in &self.caches {
            if sandbox.writable.iter().any(|writable| writable == place) {
                continue;
            }
            // An overlay on a writable folder would swallow the writes that are meant for it.
            let covers_writable = sandbox.writable.iter().any(|path| path.starts_with(place));
            if *is_overlay && !covers_writable {
                facilities.folders.push((own.clone(), place.clone()));
            } else {
                facilities.folders.push((own.clone(), own.clone()));
                facilities.variables.push((variable.to_string(), own.into()));
            }
        }
    }
}

fn free_slot(folder: &Path) -> io::Result<(PathBuf, File)> {
    for number in 0..MAX_SLOTS {
        let slot = folder.join(number.to_string());
        let lock = file::append_private(&slot.join("lock"))?;
        if lock.try_lock().is_ok() {
            return Ok((file::real_path(&slot), lock));
        }
    }
    Err(io::Error::other(format!("{MAX_SLOTS} agents are using them already")))
}
