//! `agent acp`: the Agent Client Protocol on stdio, so that an editor can host us. Each of the
//! editor's sessions is an engine of its own.

mod convert;
mod session;
mod updates;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::{ConnectionTo, Responder, schema as acp};
use agent_client_protocol::{
    Agent, Client, Error, Lines, on_receive_notification, on_receive_request,
};
use anyhow::Result;
use futures_util::future::BoxFuture;
use futures_util::{sink, stream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::session::{Hosted, Order};
use super::stdin;
use crate::channel::{Events, Handle};
use crate::config::Config;
use crate::host::signal::Signals;
use crate::host::{OrLog, lock};
use crate::mcp;
use crate::present::console;

/// What the editor decides about a session.
pub struct Opening {
    pub cwd: PathBuf,
    /// The id of the session to load.
    pub resume: Option<String>,
    pub mcp_servers: Vec<mcp::Server>,
}

/// An engine that was started for the editor.
pub struct Opened {
    pub engine: Handle,
    pub events: Events,
    pub config: Config,
    /// Whether its conversations are written to disk.
    pub is_saved: bool,
}

type Starting<'a> = BoxFuture<'a, Result<Opened>>;

struct Sessions<F> {
    start: F,
    open: Mutex<HashMap<acp::SessionId, Open>>,
}

struct Open {
    orders: mpsc::UnboundedSender<Order>,
    task: JoinHandle<()>,
}

/// Returns the exit status.
pub async fn serve<'a>(start: impl Fn(Opening) -> Starting<'a> + Send + Sync) -> Result<u8> {
    let sessions = Sessions { start, open: Mutex::default() };
    let mut signals = Signals::listen()?;
    let serving = Agent
        .v1()
        .on_receive_request(
            async |_: acp::InitializeRequest, responder, _| responder.respond(introduction()),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder, editor| sessions.create(request, responder, editor).await,
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder, editor| sessions.load(request, responder, editor).await,
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder, _| sessions.prompt(request, responder),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request, responder: Responder<_>, _| {
                responder.respond_with_result(sessions.set_mode(request))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |cancel: acp::CancelNotification, _| {
                _ = sessions.orders(&cancel.session_id).map(|orders| orders.send(Order::Cancel));
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_to(stdio());
    let ended = tokio::select! {
        ended = serving => ended.map(|()| 0),
        stop = signals.next() => Ok(stop.exit_status()),
    };
    let still_open = std::mem::take(&mut *lock(&sessions.open));
    for open in still_open.into_values() {
        open.close().await;
    }
    Ok(ended?)
}

fn introduction() -> acp::InitializeResponse {
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true));
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(acp::Implementation::new("agent", env!("CARGO_PKG_VERSION")))
}

/// The library's own stdio would take a line of any length.
fn stdio() -> impl agent_client_protocol::ConnectTo<Agent> {
    let outgoing = sink::unfold((), async |(), line: String| console::json_text(&line));
    let mut lines = stdin::lines(1);
    // An overlong line is passed on as its own complaint, which is answered as bad JSON.
    let line = |line: Result<_, stdin::LineTooLong>| {
        io::Result::Ok(line.unwrap_or_else(|e| e.to_string()))
    };
    let incoming = stream::poll_fn(move |task| lines.poll_recv(task).map(|next| next.map(line)));
    Lines::new(Box::pin(outgoing), incoming)
}

/// Editors show the message, and seldom the data.
fn failure(mut kind: Error, message: impl std::fmt::Display) -> Error {
    kind.message = format!("{message:#}");
    kind
}

impl Open {
    async fn close(self) {
        drop(self.orders);
        self.task.await.or_log("end the session");
    }
}

impl<'a, F: Fn(Opening) -> Starting<'a>> Sessions<F> {
    async fn create(
        &self,
        request: acp::NewSessionRequest,
        responder: Responder<acp::NewSessionResponse>,
        editor: ConnectionTo<Client>,
    ) -> Result<(), Error> {
        let mcp_servers = convert::mcp_servers(request.mcp_servers);
        match (self.start)(Opening { cwd: request.cwd, resume: None, mcp_servers }).await {
            Ok(opened) => {
                let hosted = Hosted::new(opened, None, editor);
                responder
                    .respond(acp::NewSessionResponse::new(hosted.id()).modes(hosted.modes()))?;
                self.host(hosted);
                Ok(())
            }
            Err(error) => responder.respond_with_error(failure(Error::internal_error(), error)),
        }
    }

    async fn load(
        &self,
        request: acp::LoadSessionRequest,
        responder: Responder<acp::LoadSessionResponse>,
        editor: ConnectionTo<Client>,
    ) -> Result<(), Error> {
        // One that is open already must let go of its log first.
        let open = lock(&self.open).remove(&request.session_id);
        if let Some(open) = open {
            open.close().await;
        }
        let resume = Some(request.session_id.to_string());
        let mcp_servers = convert::mcp_servers(request.mcp_servers);
        match (self.start)(Opening { cwd: request.cwd, resume, mcp_servers }).await {
            Ok(opened) => {
                let hosted = Hosted::new(opened, Some(request.session_id), editor);
                hosted.replay();
                responder.respond(acp::LoadSessionResponse::new().modes(hosted.modes()))?;
                self.host(hosted);
                Ok(())
            }
            Err(error) => responder.respond_with_error(failure(Error::invalid_params(), error)),
        }
    }

    fn host(&self, hosted: Hosted) {
        let (orders, inbox) = mpsc::unbounded_channel();
        lock(&self.open)
            .insert(hosted.id(), Open { orders, task: tokio::spawn(hosted.serve(inbox)) });
    }

    fn orders(&self, id: &acp::SessionId) -> Result<mpsc::UnboundedSender<Order>, Error> {
        let unknown =
            || failure(Error::invalid_params(), format!("session {id} is not open; load it first"));
        lock(&self.open).get(id).map(|open| open.orders.clone()).ok_or_else(unknown)
    }

    fn prompt(
        &self,
        request: acp::PromptRequest,
        responder: Responder<acp::PromptResponse>,
    ) -> Result<(), Error> {
        match self.orders(&request.session_id) {
            Ok(orders) => _ = orders.send(Order::Prompt(request.prompt, Box::new(responder))),
            Err(error) => responder.respond_with_error(error)?,
        }
        Ok(())
    }

    fn set_mode(
        &self,
        request: acp::SetSessionModeRequest,
    ) -> Result<acp::SetSessionModeResponse, Error> {
        let mode = request.mode_id.0.parse().map_err(|_| {
            failure(Error::invalid_params(), "the modes are plan, ask, auto and full")
        })?;
        _ = self.orders(&request.session_id)?.send(Order::SetMode(mode));
        Ok(acp::SetSessionModeResponse::new())
    }
}
