//! One command in its sandbox: its way out to the network, and what is known to have been stopped.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Gate;
use super::connections::Connections;
use crate::host::child::Command;
use crate::host::sandbox::{Enclosure, HomeView, Sandbox};
use crate::host::{clock, process};
use crate::protocol::{Note, ShellCommand};
use crate::text::human;

const MAX_NAMED: usize = 5;
const HOME_INTERVAL: Duration = Duration::from_secs(1);
/// How a registry answers a login that is wrong. Only a hint depends on these.
const REFUSED_LOGIN: [&str; 2] = ["401", "403"];

/// The sandbox of one command. Its proxy serves until this is dropped.
pub struct Confinement {
    sandbox: Sandbox,
    connections: Arc<Connections>,
    /// Whether the command searches, so that it matters what was hidden from it.
    searches: bool,
    _tasks: JoinSet<()>,
}

impl Confinement {
    pub fn new(
        gate: &Gate,
        call_id: &str,
        shell: &ShellCommand,
        mut sandbox: Sandbox,
    ) -> io::Result<Self> {
        let connections = Arc::new(Connections::new(gate, call_id, shell));
        let mut tasks = JoinSet::new();
        if sandbox.may_connect()
            && let Some(listener) = sandbox.enclosure.listen((Ipv4Addr::LOCALHOST, 0).into())?
        {
            sandbox.proxy_port = Some(listener.local_addr()?.port());
            connections.open_ports();
            tasks.spawn(connections.clone().serve(listener));
            tasks.spawn(connections.clone().watch_ports());
        }
        if sandbox.home == HomeView::Private {
            tasks.spawn(watch_home(sandbox.enclosure.clone()));
        }
        let searches = shell.parsed.parts.iter().any(|part| part.walk().is_some());
        Ok(Self { sandbox, connections, searches, _tasks: tasks })
    }

    pub fn command(&self, script: &str, cwd: &Path) -> io::Result<Command> {
        process::confined_shell(script, cwd, &self.sandbox)
    }

    pub fn is_read_only(&self) -> bool {
        self.sandbox.is_read_only()
    }

    /// Ends after `limit`, not counting the time for which a question is open.
    pub async fn run_out(&self, mut limit: Duration) {
        let mut is_held = self.connections.is_held.subscribe();
        loop {
            _ = is_held.wait_for(|is_held| !is_held).await;
            let began = Instant::now();
            if clock::timeout(limit, is_held.wait_for(|is_held| *is_held)).await.is_err() {
                return;
            }
            limit = limit.saturating_sub(began.elapsed());
        }
    }

    /// Call this when the command has ended. It ends once the user has answered all that it raised.
    pub async fn settle(&self) {
        // The sender lives as long as `self`, so waiting cannot fail.
        _ = self.connections.is_held.subscribe().wait_for(|is_held| !is_held).await;
        if self.sandbox.proxy_port.is_some() {
            self.connections.offer_ports().await;
        }
    }

    /// What was stopped since the last call. If nothing is known to have been, `output` may still
    /// suggest it.
    pub fn take_notes(&self, output: &str, has_failed: bool) -> Vec<Note> {
        let mut notes = self.connections.take_notes();
        if notes.is_empty()
            && let Some(hint) = self.sandbox.hint(output, has_failed)
        {
            notes.push(Note::Sandbox { hint });
        }
        let count = self.sandbox.blanked.len();
        if count > 0 && self.searches {
            notes.push(Note::PathsHidden { count });
        }
        let folders = &self.connections.gate.controls.config().folders;
        let mut words = output.split(|c: char| !c.is_ascii_digit());
        if !self.sandbox.redacted.is_empty()
            && has_failed
            && words.any(|number| REFUSED_LOGIN.contains(&number))
        {
            let names = self.sandbox.redacted.iter().map(|(path, _)| folders.show_from_home(path));
            notes.push(Note::LoginsHidden { names: names.collect() });
        }
        if !self.sandbox.is_read_only()
            && let Some(home) = self.sandbox.enclosure.private_home()
        {
            let paths = home.take_misplaced();
            if !paths.is_empty() {
                let names = paths.iter().map(|path| folders.show_from_home(path));
                notes.push(Note::KeptPrivate { names: human::some_of(names, MAX_NAMED) });
            }
        }
        notes
    }
}

/// A job may run for hours, and be given a file that the user has saved meanwhile.
async fn watch_home(enclosure: Enclosure) {
    loop {
        tokio::time::sleep(HOME_INTERVAL).await;
        let Some(home) = enclosure.private_home() else { return };
        home.show_new_entries();
    }
}
