//! One command in its sandbox: its way out to the network, and what is known to have been stopped.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use url::Url;

use super::Gate;
use super::question::Question;
use crate::host::sandbox::Sandbox;
use crate::host::{address, clock, lock, process, proxy};
use crate::policy::Verdict;
use crate::protocol::{Intent, Note, Refusal, ShellCommand};

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NOTES: usize = 5;

/// The sandbox of one command. Its proxy serves until this is dropped.
pub struct Confinement {
    sandbox: Sandbox,
    connections: Arc<Connections>,
    _proxy: JoinSet<()>,
}

/// Judges the connections of one command.
struct Connections {
    gate: Gate,
    call_id: String,
    intent: Intent,
    /// The user's answers, by the rule that each question offered. It is locked during a question.
    answers: tokio::sync::Mutex<HashMap<Vec<String>, Result<(), Refusal>>>,
    /// Whether a question is open, so that the command cannot go on.
    is_held: watch::Sender<bool>,
    notes: Mutex<Vec<Note>>,
}

impl Confinement {
    pub fn new(
        gate: &Gate,
        call_id: &str,
        shell: &ShellCommand,
        mut sandbox: Sandbox,
    ) -> io::Result<Self> {
        let command = Some(shell.clone());
        let connections = Arc::new(Connections {
            gate: gate.clone(),
            call_id: call_id.into(),
            intent: Intent { tool: "bash".into(), command, ..Intent::about(&shell.script) },
            answers: Default::default(),
            is_held: watch::Sender::new(false),
            notes: Mutex::default(),
        });
        let mut proxy = JoinSet::new();
        if !sandbox.is_read_only()
            && let Some(listener) = sandbox.enclosure.listen()?
        {
            sandbox.proxy_port = Some(listener.local_addr()?.port());
            proxy.spawn(connections.clone().serve(listener));
        }
        Ok(Self { sandbox, connections, _proxy: proxy })
    }

    pub fn command(&self, script: &str, cwd: &Path) -> io::Result<Command> {
        process::confined_shell(script, cwd, &self.sandbox)
    }

    /// Ends after `limit`, not counting the time for which a question is open.
    pub async fn run_out(&self, mut limit: Duration) {
        let mut is_held = self.connections.is_held.subscribe();
        loop {
            self.answered().await;
            let began = Instant::now();
            if clock::timeout(limit, is_held.wait_for(|is_held| *is_held)).await.is_err() {
                return;
            }
            limit = limit.saturating_sub(began.elapsed());
        }
    }

    /// Ends once no question is open.
    pub async fn answered(&self) {
        // The sender lives as long as `self`, so waiting cannot fail.
        _ = self.connections.is_held.subscribe().wait_for(|is_held| !is_held).await;
    }

    /// What was stopped since the last call. If nothing is known to have been, `output` may still
    /// suggest it.
    pub fn take_notes(&self, output: &str, has_failed: bool) -> Vec<Note> {
        let mut notes = std::mem::take(&mut *lock(&self.connections.notes));
        let count = self.sandbox.blanked.len();
        if count > 0 {
            notes.push(Note::PathsHidden { count });
        }
        // A command that only reads often prints a log, in which any error may occur.
        if notes.is_empty()
            && (has_failed || !self.sandbox.is_read_only())
            && let Some(hint) = self.sandbox.hint(output)
        {
            notes.push(Note::Sandbox { hint });
        }
        notes
    }
}

impl Connections {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        proxy::serve(listener, |client| self.clone().pass_on(client)).await;
    }

    async fn pass_on(self: Arc<Self>, client: TcpStream) {
        let Some(request) = proxy::Request::read(client).await else { return };
        let host = address::host_and_port(request.url());
        match self.resolve(request.url()).await {
            Ok(addresses) => {
                if let Err(error) = request.relay(&addresses).await {
                    self.note(Note::Unreachable { host, error: format!("{error:#}") });
                }
            }
            Err(note) => {
                let text = note.to_string();
                self.note(note);
                request.refuse(&text).await;
            }
        }
    }

    /// The name is judged before it is looked up, since a lookup already sends it out.
    async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, Note> {
        self.authorize(url, None).await?;
        let addresses = address::look_up(url, LOOK_UP_TIMEOUT).await;
        let resolved: Vec<IpAddr> = addresses.iter().map(SocketAddr::ip).collect();
        if !address::leads_to_private(url, &[]) && address::leads_to_private(url, &resolved) {
            self.authorize(&address::as_resolved(url, &resolved), url.host_str()).await?;
        }
        Ok(addresses)
    }

    /// `name` is the host that has led to `url`.
    async fn authorize(&self, url: &Url, name: Option<&str>) -> Result<(), Note> {
        let host = address::host_and_port(url);
        let decide = || self.gate.policy().decide_connection(url);
        if decide().verdict == Verdict::Allow {
            return Ok(());
        }
        let mut answers = self.answers.lock().await;
        // The answer that this connection has waited for may have added a rule.
        let decision = decide();
        let rules = match &decision.verdict {
            Verdict::Allow => return Ok(()),
            Verdict::Deny => {
                return Err(Note::ConnectionRefused {
                    host,
                    refusal: Refusal::Denied(decision.reason),
                });
            }
            Verdict::Ask(rules) => rules,
        };
        let flag = format!("--allow '{}'", rules.concat());
        if !answers.contains_key(rules) {
            let mut question = Question::about(&self.call_id, &self.intent, &decision);
            question.reason.extend(name.map(|name| format!(", which is where {name} leads")));
            self.is_held.send_replace(true);
            answers.insert(rules.clone(), self.gate.ask(question, || flag.clone()).await);
            self.is_held.send_replace(false);
        }
        match &answers[rules] {
            Ok(()) => Ok(()),
            Err(Refusal::Unattended(_)) => Err(Note::ConnectionUnapproved { host, flag }),
            Err(refusal) => Err(Note::ConnectionRefused { host, refusal: refusal.clone() }),
        }
    }

    fn note(&self, note: Note) {
        let notes = &mut *lock(&self.notes);
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }
}
