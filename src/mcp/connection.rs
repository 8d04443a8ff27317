//! One connection to a server, from the handshake to the end of its process.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningServiceCancellationToken,
    ServiceError, Subscription,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::unix::pipe;

use super::handler::Handler;
use super::repair::{self, MAX_MESSAGE_BYTES};
use super::{Account, Server, Transport, http};
use crate::host::child::Command;
use crate::host::clock::timeout;
use crate::host::process::{ProcessGroup, exit_code};
use crate::host::{OrLog, capture, lock};
use crate::text::{sanitise, truncate};
use crate::tool::Launch;

/// How long a server has to leave by itself once its input is closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);
const PIPE_BYTES: usize = 1 << 16;
const MAX_STDERR_BYTES: usize = 4096;
const MAX_STDERR_LINES: usize = 5;

/// One attempt to talk to an MCP server, and its process if it has one.
#[derive(Default)]
pub struct Connection {
    process: Option<ProcessGroup>,
    /// Stops the client, and something that ends when it has stopped.
    client: Option<(RunningServiceCancellationToken, BoxFuture<'static, ()>)>,
    /// How a current server tells of changes. An older one calls the [`Handler`].
    subscription: Option<Subscription>,
}

impl Connection {
    /// The older handshake goes first: a current server refuses it politely, whereas older ones
    /// ignore the current one or crash on it.
    pub async fn open(
        &mut self,
        server: &Server,
        handler: &Handler,
        launch: &Launch,
        stderr: &Stderr,
    ) -> Result<Peer<RoleClient>> {
        let first =
            self.handshake(server, handler, ClientLifecycleMode::Initialize, launch, stderr).await;
        let may_be_current = |error: &anyhow::Error| match error.downcast_ref() {
            Some(ClientInitializeError::JsonRpcError(_)) => true,
            Some(_) => matches!(server.transport, Transport::Http { .. }),
            None => false,
        };
        let refusal = match first {
            Err(error) if may_be_current(&error) => error,
            first => return first.map_err(explain),
        };
        self.close().await;
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let mode = ClientLifecycleMode::Discover { preferred_versions };
        let peer = self
            .handshake(server, handler, mode, launch, stderr)
            .await
            .map_err(|_| explain(refusal))?;
        let offers = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let mut changes = SubscriptionFilter::default();
        changes.tools_list_changed = offers.tools.and_then(|tools| tools.list_changed);
        changes.prompts_list_changed = offers.prompts.and_then(|prompts| prompts.list_changed);
        if [changes.tools_list_changed, changes.prompts_list_changed].contains(&Some(true)) {
            self.subscription = peer.listen(changes).await.ok();
        }
        Ok(peer)
    }

    async fn handshake(
        &mut self,
        server: &Server,
        handler: &Handler,
        mode: ClientLifecycleMode,
        launch: &Launch,
        stderr: &Stderr,
    ) -> Result<Peer<RoleClient>> {
        let handler = handler.clone();
        let service = match &server.transport {
            Transport::Http { headers, .. } => {
                let account = Account::of(server, &launch.config.folders)?;
                handler.serve_with_lifecycle(over_http(account, headers)?, mode).await?
            }
            Transport::Stdio { command, env, cwd } => {
                let (program, arguments) = command.split_first().context("`command` is empty")?;
                let folders = &launch.config.folders;
                let cwd = folders.resolve(cwd.clone().unwrap_or_default());
                let path = if program.starts_with('~') {
                    folders.resolve(program)
                } else {
                    program.into()
                };
                let mut command = capture::program(path, &cwd, &launch.hidden);
                command.args(arguments).envs(env);
                let started = self.start(command, stderr);
                let pipes = started.with_context(|| format!("cannot start `{program}`"))?;
                handler.serve_with_lifecycle(pipes, mode).await?
            }
        };
        let peer = service.peer().clone();
        let token = service.cancellation_token();
        self.client = Some((token, service.waiting().map(drop).boxed()));
        Ok(peer)
    }

    fn start(
        &mut self,
        mut command: Command,
        stderr: &Stderr,
    ) -> Result<(DuplexStream, pipe::Sender)> {
        let (stdin, servers_end) = pipe::pipe()?;
        let [stdout, errors] = command.stdin(servers_end.into_blocking_fd()?).pipe_output()?;
        self.process = Some(ProcessGroup::spawn(command)?);
        tokio::spawn(stderr.clone().follow(errors));
        let (repaired, writer) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(repair_lines(stdout, writer));
        Ok((repaired, stdin))
    }

    /// Waits until the server has announced more than `known` changes. An error means that the
    /// connection is over.
    pub async fn next_change(&mut self, handler: &Handler, known: u64) -> Result<()> {
        let Self { process, client, subscription } = self;
        let mut announcements = handler.announcements.subscribe();
        let (_, stopped) = client.as_mut().context("it is not connected")?;
        let exited = async {
            let Some(process) = process else { return pending().await };
            process.child.wait().await.or_log("wait for an MCP server");
            // Its last reply may still be on its way.
            tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
        };
        let announced = async {
            match subscription {
                Some(subscription) => subscription.next().await.ok().flatten(),
                None => None,
            }
        };
        tokio::select! {
            _ = announcements.wait_for(|count| *count > known) => return Ok(()),
            Some(_) = announced => {
                handler.note_change();
                return Ok(());
            }
            () = exited => {}
            () = stopped => *client = None,
        }
        bail!("it closed the connection")
    }

    /// Returns the exit code, if the server's process failed by itself.
    pub async fn close(&mut self) -> Option<i32> {
        self.subscription = None;
        if let Some((stop, stopped)) = self.client.take() {
            stop.cancel();
            timeout(SHUTDOWN_TIMEOUT, stopped).await.or_log("close an MCP connection");
        }
        let mut process = self.process.take()?;
        let status = timeout(SHUTDOWN_TIMEOUT, process.child.wait()).await;
        process.end().await;
        Some(exit_code(status.ok()?.ok()?)).filter(|code| *code != 0)
    }
}

/// A line that is too long is passed on as it is, for the client library to fail its request.
async fn repair_lines(stdout: pipe::Receiver, mut repaired: DuplexStream) -> std::io::Result<()> {
    let mut stdout = BufReader::new(stdout);
    let mut is_overlong = false;
    loop {
        let mut line = Vec::new();
        let length =
            (&mut stdout).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await?;
        if length == 0 {
            return Ok(());
        }
        if is_overlong || length == MAX_MESSAGE_BYTES {
            is_overlong = !line.ends_with(b"\n");
            repaired.write_all(&line).await?;
            continue;
        }
        for message in repair::messages(&String::from_utf8_lossy(&line)) {
            repaired.write_all(format!("{message}\n").as_bytes()).await?;
        }
        // Lines that are buffered and give no message would otherwise never yield.
        tokio::task::coop::consume_budget().await;
    }
}

fn over_http(
    account: Account,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<http::Client>> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(account.url.as_str());
    let client = http::Client(account.into());
    for (name, value) in headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        config
            .custom_headers
            .extend([header.with_context(|| format!("header {name} is invalid"))?]);
    }
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// The client's own messages are full of type names.
pub fn explain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => error,
        (Some(ClientInitializeError::JsonRpcError(said)), _)
        | (_, Some(ServiceError::McpError(said))) => {
            let data =
                said.data.iter().filter(|data| !data.is_null()).map(|data| format!(" {data}"));
            return anyhow!("{}{}", said.message, data.collect::<String>());
        }
        (Some(ClientInitializeError::ConnectionClosed(_)), _)
        | (_, Some(ServiceError::TransportClosed)) => return anyhow!("it closed the connection"),
        (_, Some(ServiceError::ResponseTooLarge { .. })) => {
            return anyhow!("its reply is over 16 MB");
        }
        _ => return error,
    };
    let cause = anyhow::Chain::new(&*transport.error).last().map(ToString::to_string);
    anyhow!("{}", cause.unwrap_or_default())
}

/// The end of what a server wrote to stderr.
#[derive(Clone, Default)]
pub struct Stderr(Arc<Mutex<Vec<u8>>>);

impl Stderr {
    async fn follow(self, mut pipe: pipe::Receiver) {
        let mut chunk = vec![0; 1 << 16];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            self.push(&chunk[..length]);
            // Paces a flood, which would otherwise take a whole core.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn push(&self, bytes: &[u8]) {
        let mut kept = lock(&self.0);
        kept.extend(bytes);
        let excess = kept.len().saturating_sub(MAX_STDERR_BYTES);
        kept.drain(..excess);
    }

    pub fn last_lines(&self) -> Vec<String> {
        let text = sanitise::terminal_output(&String::from_utf8_lossy(&lock(&self.0)));
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let mut lines: Vec<_> = lines.map(|line| truncate::one_line(line, 200)).collect();
        lines.split_off(lines.len().saturating_sub(MAX_STDERR_LINES))
    }
}
