//! Tells our changes from those of other agents in the same folder.
//!
//! While an agent changes files, it keeps a marker file that lists the paths which its call names.
//! Afterwards it appends what it changed to a list of claims that all agents share.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::host::{self, OrLog, file};
use crate::protocol::{FileChange, path};

const CLAIMS: &str = "claims";
/// A claim matters only to calls that are under way, so a longer list is emptied when none is.
const MAX_CLAIMS_BYTES: u64 = 100_000;

/// This agent among those that share a data folder.
#[derive(Debug, Clone)]
pub struct Writer {
    id: String,
    folder: PathBuf,
    /// An agent that saves nothing reads what the others say, and says nothing itself.
    is_silent: bool,
}

/// A call that is under way.
pub struct Writing {
    writer: Writer,
    named: BTreeSet<PathBuf>,
    /// Claims from before the call end here.
    offset: u64,
    _marker: Option<NamedTempFile>,
}

impl Writer {
    pub fn new(data: &Path, is_silent: bool) -> Self {
        Self { id: host::random_id(), folder: data.join("writers"), is_silent }
    }

    pub fn begin(&self, named: BTreeSet<PathBuf>) -> Writing {
        let claims = self.folder.join(CLAIMS);
        let mut offset = claims.metadata().map_or(0, |metadata| metadata.len());
        if offset > MAX_CLAIMS_BYTES && self.others().is_empty() && fs::remove_file(claims).is_ok()
        {
            offset = 0;
        }
        let marker = if self.is_silent { None } else { self.mark(&named).ok() };
        Writing { writer: self.clone(), named, offset, _marker: marker }
    }

    fn mark(&self, named: &BTreeSet<PathBuf>) -> io::Result<NamedTempFile> {
        file::create_private_dir(&self.folder)?;
        let mut marker = file::temp_in(&self.folder)?;
        let named: Vec<_> = named.iter().map(|name| path::to_text(name)).collect();
        marker.write_all(&serde_json::to_vec(&(&self.id, named))?)?;
        Ok(marker)
    }

    /// For each call of another agent that is under way, the paths that it names.
    fn others(&self) -> Vec<Vec<String>> {
        let markers = file::entries(&self.folder).filter(|path| file::sweep_temp(path));
        let read = |marker| serde_json::from_slice(&fs::read(marker).ok()?).ok();
        markers
            .filter_map(read)
            .filter(|(id, _): &(String, _)| *id != self.id)
            .map(|it| it.1)
            .collect()
    }

    /// Tells other agents that `changes` are ours.
    pub fn claim(&self, changes: &[FileChange]) {
        if !self.is_silent && !changes.is_empty() {
            let append = || -> io::Result<()> {
                let line = serde_json::to_string(&(&self.id, changes))? + "\n";
                file::append_private(&self.folder.join(CLAIMS))?.write_all(line.as_bytes())
            };
            append().or_log("claim the changes");
        }
    }

    fn claims_after(&self, offset: u64) -> io::Result<Vec<FileChange>> {
        let mut claims = File::open(self.folder.join(CLAIMS))?;
        claims.seek(SeekFrom::Start(offset))?;
        let lines = BufReader::new(claims).lines().map_while(Result::ok);
        let claims = lines.flat_map(|line| serde_json::from_str::<(String, Vec<_>)>(&line));
        Ok(claims.filter(|(id, _)| *id != self.id).flat_map(|(_, changes)| changes).collect())
    }
}

impl Writing {
    /// Takes what other agents did during the call out of the changes that were `seen`.
    pub fn drop_others_work(&self, seen: &mut Vec<FileChange>) {
        if seen.is_empty() {
            return;
        }
        // An agent claims before it removes its marker, so in this order neither can be missed.
        let others = self.writer.others();
        let theirs: BTreeSet<_> =
            others.iter().flatten().map(|text| path::from_text(text)).collect();
        let mut claims = HashMap::<_, Vec<_>>::new();
        for claim in self.writer.claims_after(self.offset).unwrap_or_default() {
            claims.entry(claim.path.clone()).or_default().push(claim);
        }
        seen.retain_mut(|change| {
            if theirs.contains(&change.path) && !self.named.contains(&change.path) {
                return false;
            }
            let Some(claims) = claims.get(&change.path) else { return true };
            for claim in claims {
                if claim.before.matches(&change.before) {
                    change.before = claim.after.clone();
                }
            }
            for claim in claims.iter().rev() {
                if claim.after.matches(&change.after) && !change.before.matches(&change.after) {
                    change.after = claim.before.clone();
                }
            }
            !change.before.matches(&change.after)
        });
    }
}
