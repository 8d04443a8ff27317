//! The end of a sign-in in the browser. The browser is sent to a port on this computer; one on
//! another computer cannot get there, so the user may paste the address instead.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::host::OrLog;
use crate::text::truncate;

const PATH: &str = "/auth/callback";
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64_000;

/// The fields that the authorisation server put in the address.
type Fields = HashMap<String, String>;

/// The user, as a front end reaches them during a sign-in.
#[async_trait]
pub trait Visitor: Sync {
    /// Has the user open `url`.
    fn send_to(&self, url: &Url);
    /// Waits for a pasted address. `problem` is what was wrong with the last one. The future is
    /// dropped if the browser arrives first, and an error ends the sign-in.
    async fn paste(&self, problem: Option<String>) -> Result<String>;
}

/// Waits for the outcome of one sign-in.
pub struct Redirect {
    /// This is `None` where nothing may listen.
    listener: Option<TcpListener>,
    pub(super) uri: String,
    state: String,
    /// The secret of PKCE, without which an intercepted code is of no use.
    pub(super) verifier: String,
}

impl Redirect {
    /// Listens on `usual_port`, or on another if that is taken.
    pub async fn listen(usual_port: u16) -> Result<Self> {
        let addresses = [usual_port, 0].map(|port| (Ipv4Addr::LOCALHOST, port).into());
        let addresses: &[std::net::SocketAddr] = &addresses;
        let listener = TcpListener::bind(addresses).await.ok();
        let address = listener.as_ref().and_then(|listener| listener.local_addr().ok());
        let port = address.map_or(usual_port, |address| address.port());
        let uri = format!("http://127.0.0.1:{port}{PATH}");
        Ok(Self { listener, uri, state: super::random_text()?, verifier: super::random_text()? })
    }

    /// The address at which the user signs in, and from which the browser comes back here.
    pub fn link(&self, mut endpoint: Url, client_id: &str, resource: &str) -> Url {
        endpoint.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", client_id),
            ("redirect_uri", &self.uri),
            ("resource", resource),
            ("state", &self.state),
            ("code_challenge", &super::challenge(&self.verifier)),
            ("code_challenge_method", "S256"),
        ]);
        endpoint
    }

    /// Returns the fields of the redirect, from the browser or as pasted.
    pub async fn wait(&self, visitor: &dyn Visitor) -> Result<Fields> {
        let fields = tokio::select! {
            Some(fields) = self.serve() => fields,
            fields = self.ask(visitor) => fields?,
            () = crate::host::clock::run_out(SIGN_IN_TIMEOUT) => {
                bail!("the sign-in was not finished within 10 minutes. Start it again.")
            }
        };
        match fields.get("error").map(String::as_str) {
            None => Ok(fields),
            Some("access_denied") => bail!("the sign-in was declined in the browser"),
            Some(error) => {
                let detail = fields.get("error_description").map_or("", String::as_str);
                let reason = truncate::one_line(format!("{error} {detail}").trim(), 300);
                bail!("the sign-in failed: {reason}")
            }
        }
    }

    async fn ask(&self, visitor: &dyn Visitor) -> Result<Fields> {
        let mut problem = None;
        loop {
            match self.read(&visitor.paste(problem).await?) {
                Ok(fields) => return Ok(fields),
                Err(error) => problem = Some(error.to_string()),
            }
        }
    }

    /// Browsers open connections that they never use, so all are served side by side.
    async fn serve(&self) -> Option<Fields> {
        let listener = self.listener.as_ref()?;
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => open.push(self.answer(accepted.ok()?.0)),
                Some(fields) = open.next() => if fields.is_some() {
                    return fields;
                },
            }
        }
    }

    async fn answer(&self, mut connection: TcpStream) -> Option<Fields> {
        let mut lines = BufReader::new((&mut connection).take(MAX_REQUEST_BYTES)).lines();
        let request = lines.next_line().await.ok()??;
        // Closing with headers unread would reset the connection, and lose the page.
        while lines.next_line().await.ok()?.is_some_and(|header| !header.is_empty()) {}
        let fields = self.read(request.split(' ').nth(1)?);
        let (status, page) = match &fields {
            Ok(_) => ("200 OK", "You can close this page, and go back to the terminal.".into()),
            Err(error) => ("400 Bad Request", error.to_string()),
        };
        let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close");
        let response = format!("{head}\r\nContent-Length: {}\r\n\r\n{page}", page.len());
        connection.write_all(response.as_bytes()).await.or_log("answer the browser");
        fields.ok()
    }

    /// Takes an address as people paste it: with or without its scheme, quotes or line breaks.
    fn read(&self, address: &str) -> Result<Fields> {
        let wrong = || format!("That is not the address. It starts with {}?", self.uri);
        let address = address.replace(|c: char| c.is_whitespace() || "\"'<>".contains(c), "");
        let query = address.split(['?', '#']).nth(1).with_context(wrong)?;
        let fields: Fields = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        ensure!(fields.contains_key("code") || fields.contains_key("error"), wrong());
        ensure!(
            fields.get("state") == Some(&self.state),
            "That address is cut short, or is from another sign-in. Use the latest link."
        );
        Ok(fields)
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_pasted_address_gives_its_code_only_with_our_state(
        code in "[a&=?#%+ é\"<]{1,8}",
        state in "ours|our|ours2|",
        start in "[ \"'<]{0,2}(http://)?(localhost:1/auth/callback)?",
        end in "(#_=_)?[ \"'>\r\n]{0,2}",
        wrap: proptest::sample::Index,
    ) {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        let mut query = query.extend_pairs([("code", &code), ("state", &state)]).finish();
        query.insert(wrap.index(query.len()), '\n');
        let redirect =
            Redirect { listener: None, uri: "u".into(), state: "ours".into(), verifier: "v".into() };
        let fields = redirect.read(&format!("{start}?{query}{end}"));
        assert_eq!(fields.ok().map(|fields| fields["code"].clone()), (state == "ours").then_some(code));
    }
}
