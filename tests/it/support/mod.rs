//! A throwaway project with a scripted model.

mod dialogue;
mod screen;
mod server;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use dialogue::Dialogue;
#[allow(unused_imports, reason = "for the benchmark")]
pub use screen::Pty;
pub use screen::Screen;
use serde_json::Value;
pub use server::{Received, Reply, Server};
use tempfile::TempDir;

pub struct Project {
    root: TempDir,
    pub server: Server,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// The server plays `script`, then answers "Done." to everything.
    pub fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let root = TempDir::new().unwrap();
        let server = Server::start(script);
        let url = server.url();
        let project = Self { root, server, env: Vec::new() };
        fs::create_dir(project.path("")).unwrap();
        let home = project.home();
        let agent_home = project.agent_home();
        project
            .env("PATH", &search_path())
            .env("HOME", home.to_str().unwrap())
            .env("AGENT_HOME", agent_home.to_str().unwrap())
            .env("AGENT_BASE_URL", &url)
            .env("AGENT_DISCOVER", &url)
            .env("AGENT_MODEL", "m")
    }

    /// An empty value counts as unset.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Writes a file, relative to the project. `../.agent/` holds the user's settings.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Makes a file that is too large for undo to save. It takes no room on the disk.
    pub fn huge_file(self, name: &str) -> Self {
        fs::File::create(self.path(name)).unwrap().set_len(101 << 20).unwrap();
        self
    }

    /// Says more about the scripted model, as the fields of a TOML table.
    pub fn with_model(self, facts: &str) -> Self {
        let url = self.server.url();
        let provider =
            format!("[providers.custom.p]\nbase_url = '{url}'\nmodels = [{{ id = 'm', {facts} }}]");
        self.file("../.agent/config.toml", provider)
            .env("AGENT_BASE_URL", "")
            .env("AGENT_MODEL", "p/m")
    }

    /// Runs a script in the project as the user would, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", script]).current_dir(self.path("")).env_clear().envs(self.env.clone());
        let finished = Finished::from(shell.output().unwrap());
        assert_eq!(finished.status, 0, "{finished:?}");
        finished.stdout
    }

    /// Makes it a repository, with everything committed.
    pub fn git(self) -> Self {
        self.sh("git init -qb main; git config user.name A; git config user.email a@example.com");
        self.sh("git add -A; git commit -q --allow-empty -m first");
        self
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().canonicalize().unwrap()
    }

    pub fn agent_home(&self) -> PathBuf {
        self.home().join(".agent")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home().join("project").join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(program());
        command.args(args).current_dir(self.path("")).env_clear().envs(self.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        self.command(args).output().unwrap().into()
    }

    /// Runs a task to success in `full` mode, and returns the tool results that the model got.
    pub fn results(&self) -> Vec<String> {
        let finished = self.run(&["-p", "Do it", "--mode", "full"]);
        assert_eq!(finished.status, 0, "{finished:?}");
        self.server.sent("tool")
    }

    pub fn session_files(&self) -> Vec<PathBuf> {
        let projects = fs::read_dir(self.agent_home().join("projects")).into_iter().flatten();
        let files = projects.flat_map(|dir| fs::read_dir(dir.unwrap().path().join("sessions")));
        let paths = files.flatten().map(|file| file.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|end| end == "jsonl")).collect()
    }
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Finished {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// On macOS it starts with a `sed` that takes `-i` as GNU's does.
fn search_path() -> String {
    let path = std::env::var("PATH").unwrap();
    if cfg!(target_os = "macos") {
        format!("{}/tests/it/support/macos:{path}", env!("CARGO_MANIFEST_DIR"))
    } else {
        path
    }
}

/// The release check tests an installed copy.
fn program() -> std::ffi::OsString {
    std::env::var_os("AGENT_UNDER_TEST").unwrap_or(env!("CARGO_BIN_EXE_agent").into())
}

/// The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process whose id a command wrote to a file still runs.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap();
    state.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
