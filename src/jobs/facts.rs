//! What a job starts from, and what is known of it afterwards.

use std::time::Duration;

use crate::host::process::Running;
use crate::host::pty::Pty;
use crate::host::sandbox::Enclosure;
use crate::protocol::{Note, ShellCommand};
use crate::secrets::Secrets;

/// A command that has started, and is to become a job.
pub struct Started {
    pub command: ShellCommand,
    pub origin: Origin,
    pub running: Running,
    pub pty: Option<Pty>,
    pub confined: Option<Confined>,
    /// What it has printed so far.
    pub printed: String,
    /// The time that it has left.
    pub timeout: Option<Duration>,
    /// Whether its end may start a turn.
    pub may_wake: bool,
    pub secrets: Secrets,
}

/// How a job came about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Origin {
    /// The model asked for the background, as it does for a server.
    Background,
    /// It is a command that the model is waiting for, or talking to.
    Foreground,
    /// It is the user's `!command`.
    User,
}

/// What a job in the sandbox has beyond its process.
pub struct Confined {
    pub enclosure: Enclosure,
    pub is_read_only: bool,
    pub notes: Notes,
}

/// Says what the sandbox stopped, from the output and whether the job has failed. The job
/// keeps its way to the network for as long as this lives.
pub type Notes = Box<dyn Fn(&str, bool) -> Vec<Note> + Send>;

/// How a job ended.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Ending {
    #[strum(to_string = "exit code {0}")]
    Exited(i32),
    #[strum(to_string = "killed")]
    Killed,
    #[strum(to_string = "timed out")]
    TimedOut,
}

impl Ending {
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(code),
            Self::Killed | Self::TimedOut => None,
        }
    }
}

/// How likely a change to a file is a job's, when no call of ours made it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Share {
    #[default]
    Unlikely,
    /// The user is not waiting for a run, and so may have made it too.
    Possible,
    Likely,
}

/// What the model is told when it looks in on a job.
pub struct Report {
    pub text: String,
    pub notes: Vec<Note>,
    pub ending: Option<Ending>,
}
