//! HTTP to one endpoint. The only timeout is on silence.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, Response, Url};
use serde_json::Value;

use super::framing::{Frame, Frames, MAX_EVENT_BYTES};
use super::recording::Recording;
use crate::config::keys::{self, Key};
use crate::config::{Adapter, Settings};
use crate::host::clock::timeout;
use crate::host::{http, tls};
use crate::provider::select::{Issuer, Route};
use crate::provider::{ErrorKind, ProviderError};

const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// A local server says nothing while it reads the prompt, which on a CPU takes long.
const LOCAL_READ_TIMEOUT: Duration = Duration::from_secs(1800);
/// How long to wait for the tail of a reply that is known to be complete.
const TRAILING_EVENT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_ERROR_BYTES: usize = 64_000;
const AUTHORIZATION: &str = "authorization";

/// Sends requests to one endpoint, with its key and headers.
#[derive(Debug, Clone)]
pub struct Transport {
    server: String,
    headers: Vec<(String, String)>,
    /// A header that must name the conversation.
    session_header: Option<String>,
    key_header: String,
    key: Option<Key>,
    issuer: Option<Issuer>,
    silence: Duration,
    record: Option<std::path::PathBuf>,
}

impl Transport {
    pub fn new(route: &Route, settings: &Settings) -> Self {
        let adapter = route.adapter();
        let version = ("anthropic-version".into(), "2023-06-01".into());
        let version = if adapter == Adapter::Anthropic { Some(version) } else { None };
        let key_header = route.key_header.as_deref().unwrap_or(match adapter {
            Adapter::Anthropic => "x-api-key",
            Adapter::Gemini => "x-goog-api-key",
            _ => AUTHORIZATION,
        });
        let provider = route.provider.as_ref();
        let distant =
            provider.and_then(|entry| entry.request_timeout).map_or(READ_TIMEOUT, |s| s.0);
        let usual = if route.address.is_nearby() { LOCAL_READ_TIMEOUT } else { distant };
        let session_header = provider.and_then(|entry| entry.session_header.clone());
        let silence = settings.request_timeout.map(|seconds| seconds.0).filter(|s| !s.is_zero());
        Self {
            server: route.address.server(),
            headers: version.into_iter().chain(route.headers.clone()).collect(),
            session_header,
            key_header: key_header.to_lowercase(),
            key: route.credential.key().cloned(),
            issuer: route.credential.issuer.clone(),
            silence: silence.unwrap_or(usual),
            record: settings.record.clone(),
        }
    }

    /// The key to send. Getting it can take long, as when a password manager must be unlocked.
    pub async fn key(&self) -> Result<Option<Key>, ProviderError> {
        match &self.issuer {
            Some(issuer) => issuer.key(None).await.map(Some),
            None => Ok(self.key.clone()),
        }
    }

    /// The same, naming the conversation by `key` to a server that wants that.
    pub fn in_conversation(&self, key: Option<String>) -> Self {
        let mut transport = self.clone();
        transport.headers.extend(self.session_header.clone().zip(key));
        transport
    }

    /// Asks for one JSON document, with a POST if there is a `body`.
    pub async fn fetch(&self, url: Url, body: Option<&Value>) -> Result<Value, ProviderError> {
        let body = body.map(Value::to_string);
        let bytes = self.open(url, body.as_deref()).await?.bytes(MAX_EVENT_BYTES).await?;
        serde_json::from_slice(&bytes)
            .map_err(|_| ProviderError::fatal("the answer is not JSON. Check the base URL."))
    }

    /// Sends a request, with JSON for a `body`. A status other than success is an error.
    pub async fn open(&self, url: Url, body: Option<&str>) -> Result<Stream, ProviderError> {
        let key = self.key().await?;
        let outcome = self.send(url.clone(), body, key.as_ref()).await;
        if let Some(issuer) = &self.issuer
            && outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Auth)
        {
            let renewed = Some(issuer.key(key.as_ref()).await?);
            if renewed != key {
                return self.send(url, body, renewed.as_ref()).await;
            }
        }
        outcome
    }

    async fn send(
        &self,
        url: Url,
        body: Option<&str>,
        key: Option<&Key>,
    ) -> Result<Stream, ProviderError> {
        let client = http::client(&url).map_err(|e| ProviderError::fatal(format!("{e:#}")))?;
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = client.request(method.clone(), url.clone());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.to_owned());
        }
        let request = request.headers(self.header_map(key)?);
        let response = unless_silent(&self.server, self.silence, request.send()).await?;
        let status = response.status();
        let headers = response.headers();
        let after = retry_after(headers);
        let location = headers.get(LOCATION).cloned();
        let recording = self
            .record
            .as_ref()
            .map(|folder| Recording::start(folder, (&method, &url, body), &response, key.cloned()));
        let mut stream = Stream {
            recording: recording.transpose()?,
            response: Some(response),
            server: self.server.clone(),
            silence: self.silence,
            frames: Frames::default(),
            ready: VecDeque::new(),
            failure: None,
        };
        if status.is_success() {
            return Ok(stream);
        }
        if let Some(location) = location
            && status.is_redirection()
        {
            let location = String::from_utf8_lossy(location.as_bytes());
            return Err(ProviderError::fatal(self.mask(&format!(
                "the server redirects to {location}. If you trust that address, make it the base URL."
            ))));
        }
        let body = stream.bytes(MAX_ERROR_BYTES).await.unwrap_or_default();
        let body = self.mask(&String::from_utf8_lossy(&body));
        Err(ProviderError::from_response(status.as_u16(), &body, after))
    }

    /// Servers sometimes repeat the key in an error.
    pub fn mask(&self, text: &str) -> String {
        keys::issued().iter().chain(&self.key).fold(text.into(), |text, key| key.mask(&text))
    }

    fn authorisation(&self, key: &Key) -> (String, String) {
        // Azure takes a key in `api-key`, but an Entra token, which is a JWT, only as a bearer token.
        let is_entra_token = self.key_header == "api-key" && key.expose().starts_with("eyJ");
        if self.key_header == AUTHORIZATION || is_entra_token {
            (AUTHORIZATION.into(), format!("Bearer {}", key.expose()))
        } else {
            (self.key_header.clone(), key.expose().into())
        }
    }

    fn header_map(&self, key: Option<&Key>) -> Result<HeaderMap, ProviderError> {
        let mut map = HeaderMap::new();
        let authorisation = key.map(|key| self.authorisation(key));
        for (name, value) in authorisation.iter().chain(&self.headers) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(|| {
                ProviderError::fatal(format!("the header `{name}` is not valid HTTP. Correct it."))
            })?;
            value.set_sensitive(true);
            map.insert(name, value);
        }
        Ok(map)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds =
        |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let date = |text| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let precise = text("retry-after-ms").and_then(|text| seconds(text, 0.001));
    precise
        .or_else(|| text("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| date(text))))
}

async fn unless_silent<T>(
    server: &str,
    silence: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, ProviderError> {
    let error = match timeout(silence, step).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error,
        Err(_) => {
            return Err(ProviderError::transient(format!(
                "{server} was silent for {silence:?} (the request_timeout setting)"
            )));
        }
    };
    let connecting = error.is_connect();
    if connecting && let Some(explanation) = tls::explain(&error) {
        return Err(ProviderError::fatal(format!("cannot connect to {server}: {explanation}")));
    }
    let cause = anyhow::Error::new(error.without_url()).root_cause().to_string();
    Err(ProviderError::transient(if connecting {
        format!(
            "cannot connect to {server}: {cause}. Check that it is running, and the base URL and proxy"
        )
    } else {
        format!("the connection to {server} broke: {cause}")
    }))
}

/// A response whose body is still arriving. Dropping it hangs up.
pub struct Stream {
    /// `None` once the body has ended.
    response: Option<Response>,
    server: String,
    silence: Duration,
    frames: Frames,
    ready: VecDeque<Frame>,
    /// Comes after the frames that were read before it.
    failure: Option<ProviderError>,
    recording: Option<Recording>,
}

impl Stream {
    pub async fn next(&mut self) -> Result<Option<Frame>, ProviderError> {
        while self.ready.is_empty() && self.response.is_some() && self.failure.is_none() {
            let mut frames = Vec::new();
            let read = match self.chunk().await? {
                Some(chunk) => self.frames.push(chunk.as_ref(), &mut frames),
                None => self.frames.finish(&mut frames),
            };
            self.ready = frames.into();
            self.failure = read.err();
        }
        match self.ready.pop_front() {
            Some(frame) => Ok(Some(frame)),
            None => self.failure.take().map_or(Ok(None), Err),
        }
    }

    /// Nothing that matters is still to come, so silence need not be sat out.
    pub fn expect_end(&mut self) {
        self.silence = self.silence.min(TRAILING_EVENT_TIMEOUT);
    }

    /// Reads the last bytes in the background, so that the connection can be used again.
    pub fn release(self) {
        if let Some(mut response) = self.response {
            tokio::spawn(timeout(TRAILING_EVENT_TIMEOUT, async move {
                while let Ok(Some(_)) = response.chunk().await {}
            }));
        }
    }

    async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, ProviderError> {
        let Some(response) = &mut self.response else { return Ok(None) };
        let chunk = unless_silent(&self.server, self.silence, response.chunk()).await?;
        match (&chunk, &mut self.recording) {
            (None, _) => self.response = None,
            (Some(chunk), Some(recording)) => recording.push(chunk),
            (Some(_), None) => {}
        }
        Ok(chunk)
    }

    /// The body, or as much of it as `limit` allows.
    async fn bytes(&mut self, limit: usize) -> Result<Vec<u8>, ProviderError> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(chunk) = self.chunk().await?
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        Ok(bytes)
    }
}
