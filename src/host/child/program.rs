//! Prepares a program in the parent, so that the child can run it without allocating.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::{env, ptr};

use rustix::io::Errno;

use super::Command;

/// Where programs are looked for if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// A program, its arguments and its environment, as `execve` takes them.
pub struct Program {
    /// The places where it may be, in order.
    paths: Vec<CString>,
    words: CStrings,
    /// What runs it if it is a script with no `#!` line. The second word is to be its path.
    shell_words: CStrings,
    environment: CStrings,
}

impl Program {
    pub fn of(command: &Command) -> io::Result<Self> {
        let Command { program, arguments, variables, .. } = command;
        let mut environment: BTreeMap<_, _> = env::vars_os().collect();
        for (name, value) in variables.clone() {
            match value {
                Some(value) => environment.insert(name, value),
                None => environment.remove(&name),
            };
        }
        let paths = if program.as_os_str().as_encoded_bytes().contains(&b'/') {
            vec![program.clone()]
        } else {
            let folders =
                environment.get(OsStr::new("PATH")).cloned().unwrap_or(DEFAULT_PATH.into());
            env::split_paths(&folders).map(|folder| folder.join(program)).collect()
        };
        let words = [&[program.into()], &arguments[..]].concat();
        let entries =
            environment.into_iter().map(|(name, value)| [name, value].join(OsStr::new("=")));
        Ok(Self {
            paths: paths
                .into_iter()
                .map(|path| c_string(path.into()))
                .collect::<io::Result<_>>()?,
            shell_words: CStrings::new([&["sh".into()], &words[..]].concat())?,
            words: CStrings::new(words)?,
            environment: CStrings::new(entries.collect())?,
        })
    }

    /// Does what `execvp` does, which would search our `PATH`. It returns only if nothing could run.
    pub fn execute(&mut self) -> io::Error {
        let mut failure = Errno::NOENT;
        for path in &self.paths {
            let mut error = execve(path, &self.words, &self.environment);
            if error.raw_os_error() == Some(libc::ENOEXEC) {
                self.shell_words.pointers[1] = path.as_ptr();
                error = execve(c"/bin/sh", &self.shell_words, &self.environment);
            }
            match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => {}
                ErrorKind::PermissionDenied => failure = Errno::ACCESS,
                _ => return error,
            }
        }
        failure.into()
    }
}

struct CStrings {
    /// The last one is null.
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(strings: Vec<OsString>) -> io::Result<Self> {
        let strings = strings.into_iter().map(c_string).collect::<io::Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

pub fn c_string(text: OsString) -> io::Result<CString> {
    Ok(CString::new(text.into_vec())?)
}

fn execve(path: &CStr, words: &CStrings, environment: &CStrings) -> io::Error {
    // SAFETY: each string ends in a NUL, and each list in a null pointer.
    unsafe { libc::execve(path.as_ptr(), words.pointers.as_ptr(), environment.pointers.as_ptr()) };
    io::Error::last_os_error()
}
