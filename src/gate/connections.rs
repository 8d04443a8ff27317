//! Judges the connections of one sandboxed command: to hosts through its proxy, and to the user's own
//! ports.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use url::Url;

use super::Gate;
use super::question::Question;
use crate::host::sandbox::Bridge;
use crate::host::{OrLog, address, lock, proxy};
use crate::policy::{Decision, Verdict};
use crate::protocol::{Intent, Note, Refusal, ShellCommand};

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_NOTES: usize = 5;
/// A refused port is offered after up to this long, by when a server inside may have taken it.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(2);

/// What the commands of an agent may reach beyond the rules.
#[derive(Default)]
pub struct Openings {
    /// The rules that the questions offered to which the user has said yes in this turn.
    approved: Mutex<HashSet<Vec<String>>>,
    /// The ports of the user's that are open. A command that was given one holds it too.
    bridges: Mutex<BTreeMap<u16, Arc<Bridge>>>,
    /// The answers about ports in this turn. Every running command sees every refusal, so this is
    /// locked during a question.
    ports: Mutex<Arc<PortAnswers>>,
}

type PortAnswers = tokio::sync::Mutex<BTreeMap<u16, Result<(), Note>>>;

impl Openings {
    pub fn end_turn(&self) {
        lock(&self.approved).clear();
        *lock(&self.ports) = Arc::default();
    }
}

pub struct Connections {
    pub gate: Gate,
    call_id: String,
    intent: Intent,
    /// The user's answers, by the rule that each question offered. It is locked during a question.
    answers: tokio::sync::Mutex<HashMap<Vec<String>, Result<(), Refusal>>>,
    /// Whether a question is open, so that the command cannot go on.
    pub is_held: watch::Sender<bool>,
    bridges: Mutex<Vec<Arc<Bridge>>>,
    /// Refusals from before this have been dealt with, or are not this command's.
    refusals_from: Mutex<Instant>,
    notes: Mutex<Vec<Note>>,
}

impl Connections {
    pub fn new(gate: &Gate, call_id: &str, shell: &ShellCommand) -> Self {
        Self {
            gate: gate.clone(),
            call_id: call_id.into(),
            intent: Intent::to_run(shell),
            answers: Default::default(),
            is_held: watch::Sender::new(false),
            bridges: Mutex::default(),
            refusals_from: Mutex::new(Instant::now()),
            notes: Mutex::default(),
        }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        proxy::serve(listener, |client| self.clone().pass_on(client)).await;
    }

    async fn pass_on(self: Arc<Self>, client: TcpStream) {
        let Some(request) = proxy::Request::read(client).await else { return };
        let host = address::host_and_port(request.url());
        match self.resolve(&request).await {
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
    async fn resolve(&self, request: &proxy::Request) -> Result<Vec<SocketAddr>, Note> {
        let url = request.url();
        self.authorize_request(request, url, None).await?;
        let addresses = address::look_up(url, LOOK_UP_TIMEOUT).await;
        let resolved: Vec<IpAddr> = addresses.iter().map(SocketAddr::ip).collect();
        if !address::leads_to_private(url, &[]) && address::leads_to_private(url, &resolved) {
            let private = address::as_resolved(url, &resolved);
            self.authorize_request(request, &private, url.host_str()).await?;
        }
        Ok(addresses)
    }

    async fn authorize_request(
        &self,
        request: &proxy::Request,
        url: &Url,
        name: Option<&str>,
    ) -> Result<(), Note> {
        let host = address::host_and_port(url);
        let was_asked =
            self.authorize(&host, name, || self.gate.policy().decide_connection(url)).await?;
        if was_asked && request.is_abandoned() {
            return Err(Note::ConnectionLate { host });
        }
        Ok(())
    }

    /// `name` is the name that has led to `host`. Returns whether the user was asked.
    async fn authorize(
        &self,
        host: &str,
        name: Option<&str>,
        decide: impl Fn() -> Decision,
    ) -> Result<bool, Note> {
        if self.is_allowed(&decide()) {
            return Ok(false);
        }
        let host = host.to_owned();
        let mut answers = self.answers.lock().await;
        // The answer that this connection has waited for may have added a rule.
        let decision = decide();
        let rules = match &decision.verdict {
            Verdict::Deny => {
                let refusal = Refusal::Denied(decision.reason);
                return Err(Note::ConnectionRefused { host, refusal });
            }
            Verdict::Ask(rules) if !self.is_allowed(&decision) => rules,
            _ => return Ok(false),
        };
        let flag = format!("--allow '{}'", rules.concat());
        let is_new = !answers.contains_key(rules);
        if is_new {
            let mut question = Question::about(&self.call_id, &self.intent, &decision);
            question.reason.extend(name.map(|name| format!(", which is where {name} leads")));
            self.is_held.send_replace(true);
            let answer = self.gate.ask(question, || flag.clone()).await;
            if answer.is_ok() {
                lock(&self.gate.openings.approved).insert(rules.clone());
            }
            answers.insert(rules.clone(), answer);
            self.is_held.send_replace(false);
        }
        match &answers[rules] {
            Ok(()) => Ok(is_new),
            Err(Refusal::Unattended(_)) => Err(Note::ConnectionUnapproved { host, flag }),
            Err(refusal) => Err(Note::ConnectionRefused { host, refusal: refusal.clone() }),
        }
    }

    fn is_allowed(&self, decision: &Decision) -> bool {
        match &decision.verdict {
            Verdict::Allow => true,
            Verdict::Ask(rules) => lock(&self.gate.openings.approved).contains(rules),
            Verdict::Deny => false,
        }
    }

    /// Opens the ports that rules name, and closes those that are no longer allowed or in use.
    pub fn open_ports(&self) {
        let policy = self.gate.policy();
        let mut ports = policy.allowed_ports();
        lock(&self.gate.openings.bridges).retain(|port, bridge| {
            let is_allowed = self.is_allowed(&policy.decide_port(*port));
            if is_allowed {
                ports.push(*port);
            }
            is_allowed || Arc::strong_count(bridge) > 1
        });
        for port in ports {
            self.open_port(port);
        }
        *lock(&self.refusals_from) = self.gate.enclosure.dismiss_refusals();
    }

    /// Returns whether it is open.
    fn open_port(&self, port: u16) -> bool {
        let mut bridges = lock(&self.gate.openings.bridges);
        let open =
            || Bridge::open(&self.gate.enclosure, port).ok_or_log("open a port").map(Arc::new);
        let Some(bridge) = bridges.get(&port).cloned().or_else(open) else { return false };
        bridges.insert(port, bridge.clone());
        lock(&self.bridges).push(bridge);
        true
    }

    /// A program may try again and again, so the offer does not wait for its end.
    pub async fn watch_ports(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REFUSAL_INTERVAL).await;
            self.offer_ports().await;
        }
    }

    /// Asks about each port of the user's that the command has failed to reach.
    pub async fn offer_ports(&self) {
        let start = *lock(&self.refusals_from);
        let wanted = self.gate.enclosure.wanted_ports(start);
        if wanted.is_empty() {
            return;
        }
        let shared = lock(&self.gate.openings.ports).clone();
        let mut answers = shared.lock().await;
        for port in wanted {
            let host = format!("localhost:{port}");
            let decide = || self.gate.policy().decide_port(port);
            let answer = match answers.get(&port) {
                Some(answer) if !self.is_allowed(&decide()) => answer.clone(),
                _ => self.authorize(&host, None, decide).await.map(drop),
            };
            match &answer {
                Ok(()) if self.open_port(port) => self.note(Note::ConnectionLate { host }),
                Ok(()) => {}
                Err(note) => self.note(note.clone()),
            }
            answers.insert(port, answer);
        }
        *lock(&self.refusals_from) = self.gate.enclosure.dismiss_refusals();
    }

    fn note(&self, note: Note) {
        let notes = &mut *lock(&self.notes);
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<Note> {
        std::mem::take(&mut *lock(&self.notes))
    }
}
