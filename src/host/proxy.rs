//! An HTTP proxy, one request to a connection. It goes on through the user's own proxy if they have
//! one. Whether a request may pass is for the caller to decide.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustix::net::RecvFlags;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Position, Url};

use super::OrLog;
use super::clock::timeout;

const MAX_HEAD_BYTES: u64 = 64 * 1024;
const MAX_HEADERS: usize = 128;
/// More clients wait for their turn.
const MAX_CLIENTS: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// These concern one hop, so they are not passed on as they came.
const HOP_HEADERS: [&str; 4] = ["connection", "proxy-connection", "proxy-authorization", "host"];
const OWN_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0";
/// Each client takes two descriptors, and macOS starts programs with a limit of 256. It allows no
/// more than this.
const OPEN_FILES: u64 = 10_240;

/// The variables that send a program's requests to the proxy at `port`.
pub fn variables(port: u16) -> Vec<(String, String)> {
    let proxy = format!("http://127.0.0.1:{port}");
    let mut all = vec![("NODE_USE_ENV_PROXY".into(), "1".into())];
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        let value = if name == "no_proxy" { OWN_HOSTS } else { &proxy };
        all.extend([name.into(), name.to_uppercase()].map(|name| (name, value.into())));
    }
    // The JVM ignores those, and Maven ignores the JVM's own settings unless it is told not to.
    let mut options = std::env::var("JAVA_TOOL_OPTIONS").unwrap_or_default();
    for scheme in ["http", "https"] {
        options += &format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}");
    }
    options += " -Daether.connector.http.useSystemProperties=true";
    all.push(("JAVA_TOOL_OPTIONS".into(), options.trim_start().into()));
    all
}

pub fn raise_limit_on_open_files() {
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(wanted);
        setrlimit(Resource::Nofile, limit).or_log("raise the limit on open files");
    }
}

/// Runs `handle` for each client. Dropping the future ends them all.
pub async fn serve<F>(listener: TcpListener, handle: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut clients = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if clients.len() < MAX_CLIENTS => match accepted {
                Ok((client, _)) => drop(clients.spawn(handle(client))),
                // Descriptors have run out, most likely, and some will soon be free again.
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
            Some(_) = clients.join_next() => {}
        }
    }
}

/// A client's request, read as far as its head.
pub struct Request {
    client: BufReader<TcpStream>,
    head: Head,
}

#[derive(Debug, PartialEq)]
struct Head {
    url: Url,
    method: String,
    /// The lines of the headers that are passed on.
    headers: Vec<u8>,
    body_bytes: u64,
}

impl Head {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        ensure!(request.parse(bytes)?.is_complete(), "the request's head is cut off or over 64 KB");
        let method = request.method.unwrap_or_default();
        let target = request.path.unwrap_or_default();
        let url = match method {
            "CONNECT" => Url::parse(&format!("https://{target}"))?,
            _ if target.starts_with("http://") => Url::parse(target)?,
            _ => bail!("only CONNECT and whole http:// addresses can be passed on"),
        };
        let mut head = Self { url, method: method.into(), headers: Vec::new(), body_bytes: 0 };
        for header in request.headers {
            match header.name.to_lowercase().as_str() {
                name if HOP_HEADERS.contains(&name) => continue,
                "content-length" => head.body_bytes = str::from_utf8(header.value)?.parse()?,
                "transfer-encoding" => bail!("a body needs a Content-Length, or else https"),
                _ => {}
            }
            head.headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        Ok(head)
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    /// The head as the server gets it, or the user's proxy if there is one.
    fn onward(&self, proxy: Option<&Intercept>) -> Vec<u8> {
        let Self { url, method, .. } = self;
        let host = &url[Position::BeforeHost..Position::AfterPort];
        let target = match proxy {
            _ if self.is_tunnel() => super::address::host_and_port(url),
            Some(_) => url[..Position::AfterQuery].into(),
            None => url[Position::BeforePath..Position::AfterQuery].into(),
        };
        let mut lines = format!("{method} {target} HTTP/1.1\r\nHost: {host}\r\n");
        if let Some(credentials) = proxy.and_then(|proxy| proxy.basic_auth()?.to_str().ok()) {
            lines += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        if !self.is_tunnel() {
            lines += "Connection: close\r\n";
        }
        [lines.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}

impl Request {
    /// A client that sends something else is told so, and gives `None`.
    pub async fn read(client: TcpStream) -> Option<Self> {
        let mut client = BufReader::new(client);
        let mut bytes = Vec::new();
        let mut limited = (&mut client).take(MAX_HEAD_BYTES);
        // A line of no more than its ending ends the head.
        while limited.read_until(b'\n', &mut bytes).await.ok()? > 2 {}
        match Head::parse(&bytes) {
            Ok(head) => Some(Self { client, head }),
            Err(error) => {
                answer(&mut client, "400 Bad Request", &error.to_string()).await;
                None
            }
        }
    }

    pub fn url(&self) -> &Url {
        &self.head.url
    }

    /// Whether the client has hung up.
    pub fn is_abandoned(&self) -> bool {
        let client = self.client.get_ref();
        // What the runtime knows of the socket may be older than what the kernel does.
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        match rustix::net::recv(client, &mut [0], flags) {
            Ok((count, _)) => count == 0,
            Err(error) => error != rustix::io::Errno::AGAIN,
        }
    }

    pub async fn refuse(mut self, why: &str) {
        answer(&mut self.client, "403 Forbidden", why).await;
    }

    /// Passes the request on, to `addresses` only unless the user's proxy takes it. An error means
    /// that nothing could be reached.
    pub async fn relay(mut self, addresses: &[SocketAddr]) -> Result<()> {
        let connecting = timeout(CONNECT_TIMEOUT, connect(&self.head, addresses)).await;
        match connecting.context("it does not answer").and_then(|connected| connected) {
            Ok((server, proxy)) => {
                self.exchange(server, proxy).await.or_log("relay a connection");
                Ok(())
            }
            Err(error) => {
                answer(&mut self.client, "502 Bad Gateway", &format!("{error:#}")).await;
                Err(error)
            }
        }
    }

    async fn exchange(self, mut server: TcpStream, proxy: Option<Intercept>) -> io::Result<()> {
        let Self { mut client, head } = self;
        client.get_ref().set_nodelay(true)?;
        server.set_nodelay(true)?;
        if head.is_tunnel() && proxy.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
        } else {
            server.write_all(&head.onward(proxy.as_ref())).await?;
        }
        if head.is_tunnel() {
            return io::copy_bidirectional(&mut client, &mut server).await.map(drop);
        }
        // Nothing past the body goes out, since it could be a request for another host.
        let (from_client, mut to_client) = io::split(client);
        let (mut from_server, mut to_server) = server.split();
        let mut body = from_client.take(head.body_bytes);
        let sending = io::copy(&mut body, &mut to_server);
        tokio::try_join!(sending, io::copy(&mut from_server, &mut to_client)).map(drop)
    }
}

async fn connect(head: &Head, addresses: &[SocketAddr]) -> Result<(TcpStream, Option<Intercept>)> {
    static USERS_PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);
    let origin = head.url.origin().ascii_serialization().parse()?;
    let proxy =
        if !super::http::is_loopback(&head.url) { USERS_PROXIES.intercept(&origin) } else { None };
    let Some(proxy) = proxy else {
        ensure!(!addresses.is_empty(), "the host was not found");
        return Ok((TcpStream::connect(addresses).await?, None));
    };
    let url = Url::parse(&proxy.uri().to_string())?;
    ensure!(url.scheme() == "http", "the user's proxy is not an http:// one, so it cannot be used");
    let server = TcpStream::connect(super::address::host_and_port(&url)).await;
    Ok((server.context("the user's proxy cannot be reached")?, Some(proxy)))
}

async fn answer(client: &mut BufReader<TcpStream>, status: &str, text: &str) {
    let length = text.len() + 1;
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
    client.write_all(format!("{head}{text}\n").as_bytes()).await.or_log("answer a proxy client");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_request_goes_only_to_the_host_that_was_judged() {
        let head = b"POST http://a.test:81/p?q HTTP/1.1\r\nHost: b.test\r\n\
                     Connection: keep-alive\r\nContent-Length: 3\r\n\r\n";
        let onward = Head::parse(head).unwrap().onward(None);
        let expected = "POST /p?q HTTP/1.1\r\nHost: a.test:81\r\nConnection: close\r\n\
                        Content-Length: 3\r\n\r\n";
        assert_eq!(str::from_utf8(&onward).unwrap(), expected);
    }

    #[test]
    fn a_tunnel_through_the_users_proxy_carries_their_password() {
        let head = Head::parse(b"CONNECT a.test:443 HTTP/1.0\r\n\r\n").unwrap();
        let proxies = Matcher::builder().all("http://me:pw@proxy.test").build();
        let proxy = proxies.intercept(&"https://a.test".parse().unwrap());
        let expected = "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\
                        Proxy-Authorization: Basic bWU6cHc=\r\n\r\n";
        assert_eq!(str::from_utf8(&head.onward(proxy.as_ref())).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn any_head_is_refused_or_names_a_host(
            start in "(CONNECT |GET http://|GET )[a1é:@/\\[\\]#?.%]{0,12}",
            header in "(Content-Length|Host|é): [0-9a-]{0,25}",
        ) {
            if let Ok(head) = Head::parse(format!("{start} HTTP/1.1\r\n{header}\r\n\r\n").as_bytes()) {
                prop_assert!(head.url.has_host() && head.onward(None).ends_with(b"\r\n\r\n"));
            }
        }

        #[test]
        fn only_the_judged_host_is_named_onward(
            host in r"(u:p@)?(a\.test|\[::1\])(:81)?",
            path in r"(/[a%@:\\]{0,4}){0,2}(\?[a@#]{0,3})?",
            headers in "((HOST|host|Proxy-Authorization|Connection): other\r?\n|A: b\r?\n){0,4}",
        ) {
            let request = format!("GET http://{host}{path} HTTP/1.1\r\n{headers}\r\n");
            let head = Head::parse(request.as_bytes());
            let onward = String::from_utf8(head.unwrap().onward(None)).unwrap();
            let named = format!("\r\nHost: {}\r\n", host.trim_start_matches("u:p@"));
            prop_assert!(onward.starts_with("GET /") && onward.contains(&named), "{onward}");
            prop_assert!(!onward.contains("other") && !onward.contains("u:p"), "{onward}");
        }
    }
}
