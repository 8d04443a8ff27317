//! One connection to a server, from the handshake to the end of its process.

use std::collections::BTreeMap;
use std::future::pending;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningServiceCancellationToken, ServiceError, Subscription,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Notify;
use tokio::time::timeout;
use url::Url;

use super::Transport;
use crate::host::process::{ProcessGroup, exit_code};
use crate::host::{OrLog, capture, http, lock};
use crate::text::{sanitise, truncate};
use crate::tool::Launch;

/// How long a server has to leave by itself once its input is closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);
const STDERR_KEPT: usize = 4096;
const STDERR_LINES: usize = 5;

/// One attempt to talk to an MCP server, and its process if it has one.
#[derive(Default)]
pub struct Connection {
    process: Option<ProcessGroup>,
    /// Stops the client, and something that ends when it has stopped.
    client: Option<(RunningServiceCancellationToken, BoxFuture<'static, ()>)>,
    /// How a current server tells of changes. An older one calls the [`Handler`].
    subscription: Option<Subscription>,
    changed: Arc<Notify>,
}

struct Handler(Arc<Notify>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("agent", env!("CARGO_PKG_VERSION"));
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }
}

impl Connection {
    /// The older handshake goes first: a current server refuses it politely, whereas older ones
    /// ignore the current one or crash on it.
    pub async fn open(
        &mut self,
        transport: &Transport,
        launch: &Launch,
        stderr: &Stderr,
    ) -> Result<Peer<RoleClient>> {
        let first =
            self.handshake(transport, ClientLifecycleMode::Initialize, launch, stderr).await;
        let may_be_current = |error: &anyhow::Error| match error.downcast_ref() {
            Some(ClientInitializeError::JsonRpcError(_)) => true,
            Some(_) => matches!(transport, Transport::Http { .. }),
            None => false,
        };
        let refusal = match first {
            Err(error) if may_be_current(&error) => error,
            first => return first.map_err(explain),
        };
        self.close().await;
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let mode = ClientLifecycleMode::Discover { preferred_versions };
        let peer =
            self.handshake(transport, mode, launch, stderr).await.map_err(|_| explain(refusal))?;
        let tools = peer.peer_info().and_then(|info| info.capabilities.tools.clone());
        if tools.is_some_and(|tools| tools.list_changed == Some(true)) {
            let changes = SubscriptionFilter::builder().tools_list_changed().build();
            self.subscription = peer.listen(changes).await.ok();
        }
        Ok(peer)
    }

    async fn handshake(
        &mut self,
        transport: &Transport,
        mode: ClientLifecycleMode,
        launch: &Launch,
        stderr: &Stderr,
    ) -> Result<Peer<RoleClient>> {
        let handler = Handler(self.changed.clone());
        let service = match transport {
            Transport::Http { url, headers } => {
                handler.serve_with_lifecycle(over_http(url, headers)?, mode).await?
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
        mut command: tokio::process::Command,
        stderr: &Stderr,
    ) -> Result<(ChildStdout, ChildStdin)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = &mut self.process.insert(ProcessGroup::spawn(command)?).child;
        tokio::spawn(stderr.clone().follow(child.stderr.take().context("no pipe")?));
        child.stdout.take().zip(child.stdin.take()).context("no pipe")
    }

    /// Waits until the server says so. An error means that the connection is over.
    pub async fn tools_changed(&mut self) -> Result<()> {
        let Self { process, client, subscription, changed } = self;
        let (_, stopped) = client.as_mut().context("it is not connected")?;
        let exited = async {
            match process {
                Some(process) => process.child.wait().await,
                None => pending().await,
            }
        };
        let announced = async {
            match subscription {
                Some(subscription) => subscription.next().await.ok().flatten(),
                None => None,
            }
        };
        tokio::select! {
            () = changed.notified() => return Ok(()),
            Some(_) = announced => return Ok(()),
            _ = exited => {}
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

fn over_http(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
    let client = http::client(&Url::parse(url).context("`url` is invalid")?)?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    for (name, value) in headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        config
            .custom_headers
            .extend([header.with_context(|| format!("header {name} is invalid"))?]);
    }
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

/// The client's own messages are full of type names, and its URLs may hold a key.
pub fn explain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let transport = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(ClientInitializeError::TransportError { error, .. }), _)
        | (_, Some(ServiceError::TransportSend(error))) => error,
        (Some(ClientInitializeError::JsonRpcError(said)), _)
        | (_, Some(ServiceError::McpError(said))) => return anyhow!("{}", said.message),
        (Some(ClientInitializeError::ConnectionClosed(_)), _)
        | (_, Some(ServiceError::TransportClosed)) => return anyhow!("it closed the connection"),
        _ => return error,
    };
    let cause = anyhow::Chain::new(&*transport.error).last().map(ToString::to_string);
    let cause = cause.unwrap_or_default();
    anyhow!("{}", cause.split(" for url (").next().unwrap_or_default())
}

/// The end of what a server wrote to stderr.
#[derive(Clone, Default)]
pub struct Stderr(Arc<Mutex<Vec<u8>>>);

impl Stderr {
    async fn follow(self, mut pipe: ChildStderr) {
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
        let excess = kept.len().saturating_sub(STDERR_KEPT);
        kept.drain(..excess);
    }

    pub fn last_lines(&self) -> Vec<String> {
        let text = sanitise::terminal_output(&String::from_utf8_lossy(&lock(&self.0)));
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let mut lines: Vec<_> = lines.map(|line| truncate::one_line(line, 200)).collect();
        lines.split_off(lines.len().saturating_sub(STDERR_LINES))
    }
}
