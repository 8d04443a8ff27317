//! Finds the processes that a command started, even those that left its process group. It reads
//! `/proc`, and so finds none on other systems than Linux.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use rustix::process::{Pid, Signal, kill_process};

use super::OrLog;

/// A process that is being killed may have just started another, so the search is repeated.
const MAX_ROUNDS: usize = 20;

/// Something that a process inherits, and by which it can be recognised.
#[derive(Debug, Clone)]
pub enum Mark {
    /// An entry of the environment, as `NAME=value`.
    Variable(String),
    /// A network namespace, as `/proc/PID/ns/net` names it.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has namespaces"))]
    Network(PathBuf),
}

impl Mark {
    fn is_on(&self, process: &Process) -> bool {
        match self {
            Self::Variable(entry) => fs::read(process.path("environ")).is_ok_and(|entries| {
                entries.split(|byte| *byte == 0).any(|found| found == entry.as_bytes())
            }),
            Self::Network(name) => process.path("ns/net").read_link().is_ok_and(|own| own == *name),
        }
    }
}

/// A living process.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    id: Pid,
    parent: Option<Pid>,
}

impl Process {
    fn read(id: &str) -> Option<Self> {
        let id = Pid::from_raw(id.parse().ok()?)?;
        let stat = fs::read(Self { id, parent: None }.path("stat")).ok()?;
        // The program's name comes first, in brackets, and may hold anything.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let mut fields = fields.split_ascii_whitespace();
        let is_alive = fields.next()? != "Z";
        let parent = Pid::from_raw(fields.next()?.parse().ok()?);
        if is_alive { Some(Self { id, parent }) } else { None }
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id.as_raw_nonzero()).into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.id, signal).or_log("signal a process");
    }

    /// The inodes of the sockets that it holds open.
    pub fn sockets(&self) -> Vec<u64> {
        let inode = |file: fs::DirEntry| {
            let target = file.path().read_link().ok()?;
            target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
        };
        self.path("fd").read_dir().into_iter().flatten().flatten().filter_map(inode).collect()
    }
}

/// The processes that have one of `marks`, and their descendants, which may have shed it.
pub fn find(marks: &[Mark]) -> Vec<Process> {
    if marks.is_empty() {
        return Vec::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Process::read(entry.file_name().to_str()?));
    let (mut found, mut others): (Vec<_>, Vec<_>) =
        all.partition(|process| marks.iter().any(|mark| mark.is_on(process)));
    loop {
        let ids: HashSet<_> = found.iter().map(|process| Some(process.id)).collect();
        found.extend(others.extract_if(.., |process| ids.contains(&process.parent)));
        if found.len() == ids.len() {
            return found;
        }
    }
}

/// Kills what [`find`] finds, until nothing new appears.
pub fn kill(marks: &[Mark]) {
    let mut killed = HashSet::new();
    for _ in 0..MAX_ROUNDS {
        let mut found = find(marks);
        found.retain(|process| killed.insert(process.id));
        if found.is_empty() {
            return;
        }
        for process in found.iter() {
            process.signal(Signal::KILL);
        }
    }
}
