//! An Ollama server as our own child.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpStream;

use crate::host::process::{self, ProcessGroup};
use crate::host::{Folders, file, lock};
use crate::provider::select::address::Address;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

static CHILD: Mutex<Option<ProcessGroup>> = Mutex::new(None);

/// Installs and starts Ollama.
#[derive(Debug, Clone)]
pub struct Launcher {
    folders: Folders,
}

impl Launcher {
    pub fn new(folders: &Folders) -> Self {
        Self { folders: folders.clone() }
    }

    /// Where a package manager without a place of its own is told to install Ollama.
    fn prefix(&self) -> PathBuf {
        self.folders.data.join("ollama")
    }

    pub fn program(&self) -> Option<PathBuf> {
        let pixi = self.folders.home.as_ref().map(|home| home.join(".pixi"));
        let mut installed =
            pixi.into_iter().chain([self.prefix()]).map(|prefix| prefix.join("bin/ollama"));
        process::find_program("ollama").or_else(|| installed.find(|path| path.is_file()))
    }

    /// The command that installs Ollama with the package manager at hand.
    pub fn install_command(&self) -> Option<String> {
        let prefix = self.prefix();
        let prefix = shlex::try_quote(prefix.to_str()?).ok()?;
        let create = format!("create -y -p {prefix} --override-channels -c conda-forge ollama");
        let managers = [
            ("brew", "install ollama"),
            ("pixi", "global install ollama"),
            ("micromamba", &create),
            ("conda", &create),
        ];
        let (manager, arguments) =
            managers.into_iter().find(|(name, _)| process::find_program(name).is_some())?;
        Some(format!("{manager} {arguments}"))
    }

    pub async fn install(&self, command: &str) -> Result<()> {
        let mut shell = process::shell(command, &self.folders.cwd);
        shell.output_to(std::io::stderr().as_fd().try_clone_to_owned()?)?;
        let status = ProcessGroup::spawn(shell)?.wait().await?;
        ensure!(
            status.success(),
            "`{command}` failed. Install Ollama from https://ollama.com/download."
        );
        Ok(())
    }

    /// Starts a server at `address`, unless something listens there already.
    pub async fn ensure_running(&self, address: &Address) -> Result<()> {
        let server = address.server();
        if !address.is_loopback() || TcpStream::connect(&server).await.is_ok() {
            return Ok(());
        }
        let log = self.folders.data.join("ollama.log");
        if !is_child_alive() {
            let program = self
                .program()
                .context("Ollama is not installed. Run `agent local` to set it up.")?;
            let script = format!("exec {} serve", shlex::try_quote(&program.to_string_lossy())?);
            let output = file::append_private(&log)
                .with_context(|| format!("cannot write {}", log.display()))?;
            output.set_len(0)?;
            let mut command = process::shell(&script, &self.folders.data);
            command.env("OLLAMA_HOST", &server).env("OLLAMA_NO_CLOUD", "1");
            command.output_to(output)?;
            *lock(&CHILD) = Some(ProcessGroup::spawn(command).context("cannot start Ollama")?);
        }
        let began = Instant::now();
        while TcpStream::connect(&server).await.is_err() {
            if !is_child_alive() || began.elapsed() > START_TIMEOUT {
                bail!("Ollama did not start on {server}. Its log is {}.", log.display());
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

fn is_child_alive() -> bool {
    lock(&CHILD).as_mut().is_some_and(|group| matches!(group.child.try_wait(), Ok(None)))
}
