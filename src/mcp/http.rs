//! The requests of the streamable HTTP transport, with the user's token and with repaired replies.

use std::collections::HashMap;
use std::io::{self, Cursor};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use super::account::Account;
use super::repair::{self, MAX_MESSAGE_BYTES};
use super::request::{EVENT_STREAM, header, send};
use crate::host::http;
use crate::text::truncate;

const SESSION_HEADER: &str = "mcp-session-id";

type Error = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// Makes the requests to one server.
#[derive(Clone)]
pub struct Client(pub Arc<Account>);

fn fault(why: impl std::fmt::Display) -> Error {
    io::Error::other(format!("{why:#}")).into()
}

impl Client {
    /// A token that is refused is refreshed, once. A header of the user's own takes its place.
    async fn request(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        body: Option<&Value>,
    ) -> Result<Response, Error> {
        let mut headers = HeaderMap::from_iter(headers);
        if let Some(session) = session {
            headers.insert(SESSION_HEADER, session.try_into().map_err(fault)?);
        }
        let Self(account) = self;
        let uses_account = !headers.contains_key(AUTHORIZATION);
        let mut refused = None;
        loop {
            let mut token = None;
            if uses_account {
                token = account.token(refused.as_ref()).await.map_err(fault)?;
            }
            if let Some(token) = &token {
                let value = format!("Bearer {}", token.expose());
                headers.insert(AUTHORIZATION, value.try_into().map_err(fault)?);
            }
            let response =
                send(method.clone(), &account.url, &headers, body).await.map_err(fault)?;
            match response.status() {
                StatusCode::UNAUTHORIZED if token.is_some() && refused.is_none() => refused = token,
                StatusCode::NOT_FOUND if session.is_some() => return Err(Error::SessionExpired),
                _ => {
                    let demand = if uses_account { account.demand_in(&response) } else { None };
                    return demand.map_or(Ok(response), |demand| Err(fault(demand)));
                }
            }
        }
    }
}

impl StreamableHttpClient for Client {
    type Error = io::Error;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let awaits_reply = matches!(message, ClientJsonRpcMessage::Request(_));
        let message = json!(message);
        let response =
            self.request(Method::POST, session.as_deref(), headers, Some(&message)).await?;
        let status = response.status();
        let session = header(&response, SESSION_HEADER);
        if status == StatusCode::ACCEPTED || (status.is_success() && !awaits_reply) {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if status.is_success() && is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response), session));
        }
        let body = body(response).await?;
        let mut replies = repair::messages(&body);
        let is_answer = |reply: &Value| reply["id"] == message["id"] && reply["method"].is_null();
        if awaits_reply && status.is_success() && replies.iter().any(is_answer) {
            return Ok(match &mut replies[..] {
                [only] => {
                    StreamableHttpPostResponse::Json(serde_json::from_value(only.take())?, session)
                }
                _ => {
                    let batch =
                        replies.into_iter().map(|one| Ok(Sse::default().data(one.to_string())));
                    StreamableHttpPostResponse::Sse(stream::iter(batch).boxed(), session)
                }
            });
        }
        // What refuses a request before reading it cannot repeat its id.
        match replies.pop().filter(|reply| reply["error"].is_object()) {
            Some(mut refusal) if awaits_reply && !matches!(status.as_u16(), 401 | 403) => {
                refusal["id"] = message["id"].clone();
                Ok(StreamableHttpPostResponse::Json(serde_json::from_value(refusal)?, session))
            }
            _ => {
                Err(fault(format!("it answered HTTP {status}: {}", truncate::one_line(&body, 300))))
            }
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.request(Method::DELETE, Some(&session), headers, None).await.map(drop)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, Error> {
        if let Some(id) = last_event {
            headers.insert(HeaderName::from_static("last-event-id"), id.try_into().map_err(fault)?);
        }
        let response = self.request(Method::GET, session.as_deref(), headers, None).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => Ok(events(response)),
            status if status.is_server_error() => Err(fault(format!("it answered HTTP {status}"))),
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

fn is_event_stream(response: &Response) -> bool {
    let kind = header(response, CONTENT_TYPE.as_str());
    kind.is_some_and(|kind| kind.to_lowercase().starts_with(EVENT_STREAM))
}

async fn body(response: Response) -> Result<String, Error> {
    let body = http::body(response, MAX_MESSAGE_BYTES).await.map_err(fault)?;
    Ok(String::from_utf8_lossy(&body).into())
}

fn events(response: Response) -> Events {
    // The bytes since the last whole event.
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = pending.clone();
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let text = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        if counted.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("it sent an event of over 16 MB"));
        }
        let room = decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        _ = decoder.decode_to_string(&chunk, &mut text, false);
        Ok(Cursor::new(text))
    });
    let repaired = SseStream::from_bytes_stream(text).map_ok(move |event| {
        pending.store(0, Ordering::Relaxed);
        let messages = repair::messages(event.data.as_deref().unwrap_or_default());
        let mut data: Vec<_> = messages.iter().map(|message| Some(message.to_string())).collect();
        // An event without a message still says where and when to resume.
        data.resize(data.len().max(1), None);
        let event = Sse { data: None, ..event };
        stream::iter(data.into_iter().map(move |data| Ok(Sse { data, ..event.clone() })))
    });
    repaired.try_flatten().boxed()
}
