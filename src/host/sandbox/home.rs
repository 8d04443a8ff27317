//! The home folder as sandboxed commands see it. Each hidden folder shows what the user's holds, but
//! what is written there goes to a layer of the project's own, where nothing unconfined will run it.
//!
//! A folder of ours is mounted in place of the home, so that a command can make a hidden folder that
//! the user does not have. Each real entry is then mounted on its namesake in there: a hidden folder
//! as an overlay, whose writes land in that namesake, and anything else read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::caches::{self, Cache, Content};
use super::enclosure::{Facilities, Graft};
use super::system::{self, Network};
use super::{HomeView, Sandbox};
use crate::host::file::{self, entries, real_path};
use crate::host::unix::{self, Stat};
use crate::host::{OrLog, lock};
use crate::text::short_hash;

/// How many agents can have a private home in one project at a time.
const MAX_SLOTS: usize = 16;
/// Each entry of the home is a mount for every command. With more, no new hidden folder can be made.
const MAX_ENTRIES: usize = 1000;
/// The mode of an empty file or folder that is only there to be mounted on. The sticky bit marks it.
const MOUNT_POINT: u32 = 0o1700;
/// Go's folder is the one common cache whose name has no dot.
const GO: &str = "go";

#[derive(Debug)]
pub struct PrivateHome {
    /// The user's home folder.
    real: PathBuf,
    /// Our folder for all of this.
    slot: PathBuf,
    network: Option<Arc<Network>>,
    /// An overlay would not show what is mounted inside its folder.
    mount_points: Vec<PathBuf>,
    /// The known caches, each with where the user's programs keep it.
    caches: Vec<(&'static Cache, PathBuf)>,
    /// Where the overlay of each folder is mounted, or `None` if it could not have one.
    layers: Mutex<BTreeMap<PathBuf, Option<PathBuf>>>,
    /// The entries of the home when [`Self::show_new_entries`] last looked.
    listed: Mutex<BTreeSet<PathBuf>>,
    /// What [`Self::for_the_user`] found when it was last asked.
    reported: Mutex<BTreeSet<(PathBuf, u64)>>,
    /// Two overlays must not share their upper folder, so this is held while they are in use.
    _lock: File,
}

impl PrivateHome {
    pub fn open(folder: &Path, home: &Path, network: Option<Arc<Network>>) -> io::Result<Self> {
        let (slot, lock) = free_slot(folder)?;
        file::create_private_dir(&slot.join("home"))?;
        let real = real_path(home);
        let caches = caches::KNOWN.iter().filter_map(|cache| Some((cache, cache.place(&real)?)));
        let home = Self {
            slot,
            network,
            mount_points: system::mount_points(),
            caches: caches.collect(),
            layers: Mutex::default(),
            listed: Mutex::new(entries(&real).collect()),
            reported: Mutex::default(),
            real,
            _lock: lock,
        };
        home.take_misplaced();
        Ok(home)
    }

    /// The folder that stands in for the home.
    fn top(&self) -> PathBuf {
        self.slot.join("home")
    }

    /// The folder that holds the caches that had to be moved.
    fn moved(&self) -> PathBuf {
        self.slot.join("moved")
    }

    fn mounts(&self) -> Option<&Network> {
        if system::HAS_PRIVATE_NETWORK { self.network.as_deref() } else { None }
    }

    /// Whether `path` is an entry of the home that gets a layer, if it is a folder.
    fn is_hidden_entry(&self, path: &Path) -> bool {
        let is_hidden = |name| has_dot(name) || name == GO;
        path.parent() == Some(&self.real) && path.file_name().is_some_and(is_hidden)
    }

    fn is_in_hidden_entry(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.is_hidden_entry(folder))
    }

    /// The folder that takes the writes to `place`.
    fn upper(&self, place: &Path) -> PathBuf {
        match place.file_name() {
            Some(name) if self.is_hidden_entry(place) => self.top().join(name),
            _ => self.slot.join("elsewhere").join(name_for(place)),
        }
    }

    /// Where the overlay of `place` is mounted. It is made at first need.
    fn layer(&self, place: &Path) -> Option<PathBuf> {
        let mount = || {
            if self.mount_points.iter().any(|point| point.starts_with(place) && point != place) {
                return Err(io::Error::other("something is mounted inside it"));
            }
            let network = self.mounts().ok_or(io::ErrorKind::Unsupported)?;
            let [work, merged] =
                ["work", "merged"].map(|part| self.slot.join(part).join(name_for(place)));
            let upper = self.upper(place);
            if upper.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                remove(&upper)?;
            }
            for folder in [&upper, &work, &merged] {
                file::create_private_dir(folder)?;
            }
            network.overlay(place, &upper, &work, &merged).map(|()| merged)
        };
        let mut layers = lock(&self.layers);
        layers.entry(place.into()).or_insert_with(|| mount().ok_or_log("layer a folder")).clone()
    }

    /// The folders to layer that are not in the home: where a variable or a hidden link leads.
    fn places_elsewhere(&self, listing: &[(PathBuf, fs::FileType)]) -> Vec<PathBuf> {
        let links =
            listing.iter().filter(|(path, kind)| kind.is_symlink() && self.is_hidden_entry(path));
        let caches = self.caches.iter().map(|(_, place)| place.clone());
        let mut places: Vec<_> = links.map(|(link, _)| real_path(link)).chain(caches).collect();
        places.retain(|place| {
            !self.is_in_hidden_entry(place) && !self.real.starts_with(place) && place.is_dir()
        });
        places.sort();
        places.dedup_by(|inner, outer| inner.starts_with(outer));
        places
    }

    fn listing(&self) -> Vec<(PathBuf, fs::FileType)> {
        let all = self.real.read_dir().into_iter().flatten().flatten();
        all.filter_map(|entry| Some((entry.path(), entry.file_type().ok()?))).collect()
    }

    /// Gives a command the view of the home that `sandbox` names.
    pub fn provide(&self, sandbox: &Sandbox, facilities: &mut Facilities) {
        let mut private = Vec::new();
        // What is mounted in these shows the secrets that are hidden at their real paths.
        facilities.hidden.extend([self.slot.join("merged"), self.top()]);
        match &sandbox.home {
            HomeView::Only(shown) => self.show_only(shown, sandbox, facilities),
            _ if self.mounts().is_some() => private = self.show_all(sandbox, facilities),
            _ => {}
        }
        for (path, text) in &sandbox.redacted {
            let copy = self.slot.join("redacted").join(name_for(path));
            if fs::read(&copy).is_ok_and(|old| old == text.as_bytes())
                || file::replace_private(&copy, text.as_bytes())
                    .ok_or_log("redact a file")
                    .is_some()
            {
                facilities.redacted.push(Graft { from: copy, ..Graft::read_only(path) });
            }
        }
        if !sandbox.is_read_only() {
            self.move_caches(&private, sandbox, facilities);
        }
    }

    /// Whether the user has opened `place` for real writes. A home in a temp folder is not opened.
    fn is_opened(&self, place: &Path, sandbox: &Sandbox) -> bool {
        let is_in_home = place.starts_with(&self.real);
        let opens = |folder: &PathBuf| {
            place.starts_with(folder) && (!is_in_home || folder.starts_with(&self.real))
        };
        sandbox.writable.iter().any(opens)
    }

    /// Returns the folders that the command can write to privately.
    fn show_all(&self, sandbox: &Sandbox, facilities: &mut Facilities) -> Vec<PathBuf> {
        let listing = self.listing();
        let can_write = !sandbox.is_read_only();
        let has_top = listing.len() <= MAX_ENTRIES
            && self.real.parent().is_some()
            && self.real.is_dir()
            && !self.is_opened(&self.real, sandbox)
            && self.mirror(&listing).ok_or_log("mirror the home folder").is_some();
        let mut private = Vec::new();
        if has_top {
            facilities.add(Graft { from: self.top(), to: self.real.clone(), can_write });
            facilities.followed = Some(self.top());
            private.push(self.real.clone());
        }
        let hidden =
            listing.iter().filter(|(path, kind)| kind.is_dir() && self.is_hidden_entry(path));
        for place in hidden.map(|(path, _)| path.clone()).chain(self.places_elsewhere(&listing)) {
            let is_real = self.is_opened(&place, sandbox) || sandbox.hidden.contains(&place);
            if !is_real && let Some(from) = self.layer(&place) {
                facilities.add(Graft { from, to: place.clone(), can_write });
                private.push(place);
            }
        }
        if has_top {
            let others = listing
                .into_iter()
                .filter(|(path, kind)| !kind.is_symlink() && !private.contains(path));
            facilities.grafts.extend(others.map(|(path, _)| Graft::read_only(&path)));
        }
        private
    }

    /// Gives each entry of the real home a namesake in ours, and removes those of former entries.
    fn mirror(&self, listing: &[(PathBuf, fs::FileType)]) -> io::Result<()> {
        let mut unmatched: BTreeMap<_, _> =
            self.top().read_dir()?.flatten().map(|own| (own.file_name(), own)).collect();
        for (path, kind) in listing {
            let Some(name) = path.file_name() else { continue };
            let own = self.top().join(name);
            let own_kind = unmatched.remove(name).and_then(|own| own.file_type().ok());
            if kind.is_symlink() {
                let target = path.read_link()?;
                if own.read_link().ok().as_ref() != Some(&target) {
                    remove(&own)?;
                    unix::symlink(target, own)?;
                }
            } else if own_kind.is_none_or(|own| own.is_symlink() || own.is_dir() != kind.is_dir()) {
                remove(&own)?;
                file::create_empty(&own, kind.is_dir(), self.mode_of_namesake(path, *kind))?;
            }
        }
        for own in unmatched.into_values() {
            let metadata = own.metadata()?;
            if metadata.is_symlink() || is_mount_point(&metadata) {
                remove(&own.path())?;
            }
        }
        Ok(())
    }

    /// Gives the running commands the files and folders that have appeared in the home. Hidden ones
    /// are left out, since they may be logins, and so are links, which may lead to one.
    pub fn show_new_entries(&self) {
        let Some(network) = self.mounts() else { return };
        let listing = self.listing();
        if listing.len() > MAX_ENTRIES {
            return;
        }
        let now = listing.iter().map(|(path, _)| path.clone()).collect();
        let before = std::mem::replace(&mut *lock(&self.listed), now);
        for (path, kind) in listing {
            let Some(name) = path.file_name() else { continue };
            let is_hidden = if kind.is_dir() { self.is_hidden_entry(&path) } else { has_dot(name) };
            if is_hidden || kind.is_symlink() || before.contains(&path) {
                continue;
            }
            let to = self.top().join(name);
            // A command that has started since has made it already.
            _ = file::create_empty(&to, kind.is_dir(), MOUNT_POINT);
            network.graft(&Graft { to, ..Graft::read_only(&path) }).or_log("show a new entry");
        }
    }

    fn mode_of_namesake(&self, path: &Path, kind: fs::FileType) -> u32 {
        if kind.is_dir() && self.is_hidden_entry(path) { 0o700 } else { MOUNT_POINT }
    }

    fn show_only(&self, shown: &[PathBuf], sandbox: &Sandbox, facilities: &mut Facilities) {
        facilities.emptied = Some(self.real.clone());
        for path in shown.iter().filter(|path| path.starts_with(&self.real) && **path != self.real)
        {
            let real = real_path(path);
            // A link that a command has made could lead to anything.
            if self.resolve(&real) != real || !self.stored(&real).exists() {
                continue;
            }
            let secrets = sandbox.unreadable().filter_map(|secret| secret.strip_prefix(&real).ok());
            facilities
                .hidden
                .extend(secrets.map(|inside| path.iter().chain(inside).collect::<PathBuf>()));
            let from = self.inside(&real).unwrap_or(real.clone());
            let is_folder = self.stored(&real).is_dir();
            facilities.shown.push((Graft { from, to: path.clone(), can_write: false }, is_folder));
        }
    }

    /// Points each known tool at a folder of ours, if its cache is not among the `private` folders.
    fn move_caches(&self, private: &[PathBuf], sandbox: &Sandbox, facilities: &mut Facilities) {
        for (cache, place) in &self.caches {
            let can_move = match cache.content {
                Content::Builds => true,
                Content::Downloads => self.network.is_some(),
                Content::Installations => false,
            };
            let is_private = |folder: &Path| {
                let is_new = self.is_hidden_entry(folder) && !folder.exists();
                private.iter().any(|own| if *own == self.real { is_new } else { own == folder })
            };
            if !can_move || self.is_opened(place, sandbox) || place.ancestors().any(is_private) {
                continue;
            }
            let own = self.moved().join(cache.variable);
            if own.symlink_metadata().is_err() {
                file::create_private_dir(&own).or_log("make a cache");
                for name in caches::SETTINGS.iter().filter(|name| place.join(name).exists()) {
                    unix::symlink(place.join(name), own.join(name))
                        .or_log("link a tool's settings");
                }
            }
            facilities.variables.push((cache.variable.into(), cache.value_for(&own)));
            facilities.add(Graft { from: own.clone(), to: own, can_write: true });
        }
    }

    /// Where the sandbox's mounts have what a command sees at `path`, unless that is the real file.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let place = match path.ancestors().find(|folder| self.is_hidden_entry(folder)) {
            Some(entry) => entry.to_owned(),
            None => {
                let places = self.places_elsewhere(&self.listing());
                places.into_iter().find(|place| path.starts_with(place))?
            }
        };
        self.mounts()?;
        let folder = match place.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => self.layer(&place)?,
            Ok(_) => return None,
            Err(_) => self.upper(&place),
        };
        Some(folder.iter().chain(path.strip_prefix(place).ok()?).collect())
    }

    /// The path by which this program opens what a command sees at `path`, which is free of links.
    pub fn stored(&self, path: &Path) -> PathBuf {
        match (self.mounts(), self.inside(path)) {
            (Some(network), Some(inside)) => network.reach(&inside),
            _ => path.into(),
        }
    }

    /// `path` with the links resolved that a command would meet.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        file::resolve_links(path, |step| self.stored(step).read_link().ok())
    }

    /// Whether a sandboxed command made what is at `path`, and the user has nothing there.
    pub fn owns(&self, path: &Path) -> bool {
        path.starts_with(self.moved())
            || (path.symlink_metadata().is_err() && self.stored(path).symlink_metadata().is_ok())
    }

    /// Has the overlays look at the user's folders again. They remember which names were missing.
    pub fn refresh(&self) {
        let Some(network) = self.mounts() else { return };
        let merged: Vec<_> = lock(&self.layers).values().flatten().cloned().collect();
        network.forget_names(&merged).or_log("refresh the private home");
    }

    /// What has landed here since the last call, and was probably meant for the user.
    pub fn take_misplaced(&self) -> Vec<PathBuf> {
        let now = self.for_the_user();
        let before = std::mem::replace(&mut *lock(&self.reported), now.clone());
        now.difference(&before).map(|(path, _)| path.clone()).collect()
    }

    /// Programs, settings and whatever is at the top but a hidden folder. A program comes with the
    /// time of its last change, since installing it again is news too.
    fn for_the_user(&self) -> BTreeSet<(PathBuf, u64)> {
        let mut found = BTreeSet::new();
        let mut uppers: BTreeMap<_, _> =
            lock(&self.layers).keys().map(|place| (place.clone(), self.upper(place))).collect();
        for own in self.top().read_dir().into_iter().flatten().flatten() {
            let path = self.real.join(own.file_name());
            let Ok(kind) = own.file_type() else { continue };
            if kind.is_dir() && self.is_hidden_entry(&path) {
                uppers.insert(path, own.path());
            } else if let Ok(metadata) = own.metadata()
                && !is_mount_point(&metadata)
                && path.symlink_metadata().is_err()
            {
                found.insert((path, Stat::from(&metadata).changed_ns));
            }
        }
        let search_path: Vec<_> =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        for (place, upper) in uppers {
            let on_path = search_path.iter().filter_map(|folder| folder.strip_prefix(&place).ok());
            let mut files: Vec<_> = on_path
                .chain([Path::new("bin")])
                .flat_map(|bin| entries(&upper.join(bin)))
                .collect();
            let programs = files.len();
            if place.ends_with(".config") {
                files.extend(entries(&upper).flat_map(|tool| entries(&tool).chain([tool])));
            }
            for (number, own) in files.iter().enumerate() {
                if let (Ok(metadata), Ok(inside)) =
                    (own.symlink_metadata(), own.strip_prefix(&upper))
                    && !metadata.is_dir()
                {
                    let changed =
                        if number < programs { Stat::from(&metadata).changed_ns } else { 0 };
                    found.insert((place.join(inside), changed));
                }
            }
        }
        found
    }
}

fn has_dot(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

fn name_for(place: &Path) -> String {
    short_hash(place.as_os_str().as_encoded_bytes(), 12)
}

fn is_mount_point(metadata: &fs::Metadata) -> bool {
    Stat::from(metadata).mode == MOUNT_POINT
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => file::remove_folder(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn free_slot(folder: &Path) -> io::Result<(PathBuf, File)> {
    for number in 0..MAX_SLOTS {
        let slot = folder.join(number.to_string());
        let lock = file::append_private(&slot.join("lock"))?;
        if lock.try_lock().is_ok() {
            return Ok((real_path(&slot), lock));
        }
    }
    Err(io::Error::other(format!("{MAX_SLOTS} agents are using them already")))
}
