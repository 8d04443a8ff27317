//! Certificates and proxies between the agent and its model.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::support::{Project, assert_has};

/// Answers every connection with `attend`, and returns the port.
fn listen(attend: impl Fn(std::net::TcpStream) -> io::Result<()> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            _ = attend(connection);
        }
    });
    port
}

/// Reads one request, and answers as a model that says `text`.
fn answer(stream: impl Read + Write, text: &str) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; length.map_or(0, |length| length.parse().unwrap())])?;
    let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
    let body = json!({"choices": [choice]}).to_string();
    let stream = reader.get_mut();
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n")?;
    write!(stream, "Content-Length: {}\r\n\r\n{body}", body.len())?;
    stream.flush()
}

/// Runs a prompt against a server with this certificate. macOS would ask its keychain.
#[cfg(target_os = "linux")]
fn ask_behind(certificate: &str) -> crate::support::Finished {
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::{ServerConfig, ServerConnection, StreamOwned};

    let path = |name: &str| format!("{}/tests/fixtures/tls/{name}", env!("CARGO_MANIFEST_DIR"));
    let chain = vec![CertificateDer::from_pem_file(path(&format!("{certificate}.pem"))).unwrap()];
    let key = PrivateKeyDer::from_pem_file(path("server.key")).unwrap();
    #[allow(deprecated)]
    let crypto = rustls::crypto::ring::default_provider().into();
    let config = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key);
    let config = std::sync::Arc::new(config.unwrap());
    let port = listen(move |plain| {
        answer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), plain), "Secure.")
    });
    Project::new([])
        .env("AGENT_BASE_URL", &format!("https://localhost:{port}/v1"))
        .env("SSL_CERT_FILE", &path("trusted.pem"))
        .run(&["-p", "Hi"])
}

#[test]
#[cfg(target_os = "linux")]
fn an_authority_may_sign_on_any_curve_and_a_forger_may_not() {
    for name in ["P-521-sha512", "P-521-sha384", "P-521-sha256", "P-384-sha512", "P-256-sha512"] {
        let finished = ask_behind(name);
        assert_eq!(finished.stdout, "Secure.\n", "{name}: {finished:?}");
    }
    assert_has(&ask_behind("forged").stderr, "its certificate is not valid");
}

#[test]
#[cfg(target_os = "linux")]
fn the_advice_for_a_self_signed_certificate_makes_one_that_works() {
    assert_has(&ask_behind("own-authority").stderr, "basicConstraints=critical,CA:FALSE");
    assert_eq!(ask_behind("self-signed").stdout, "Secure.\n");
}

#[test]
fn a_server_without_tls_is_named_as_that() {
    let port = listen(|mut plain| {
        plain.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")?;
        io::copy(&mut plain, &mut io::sink()).map(drop)
    });
    let project = Project::new([]).env("AGENT_BASE_URL", &format!("https://127.0.0.1:{port}/v1"));
    assert_has(&project.run(&["-p", "Hi"]).stderr, "Try http://");
}

#[test]
fn a_socks_proxy_is_given_the_servers_name() {
    let port = listen(|mut client| {
        let mut greeting = [0; 2];
        client.read_exact(&mut greeting)?;
        client.read_exact(&mut vec![0; greeting[1].into()])?;
        client.write_all(&[5, 0])?;
        let mut request = [0; 5];
        client.read_exact(&mut request)?;
        let mut name = vec![0; request[4].into()];
        client.read_exact(&mut name)?;
        client.read_exact(&mut [0; 2])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        answer(client, &String::from_utf8_lossy(&name))
    });
    let project = Project::new([])
        .env("AGENT_BASE_URL", "http://model.invalid/v1")
        .env("ALL_PROXY", &format!("socks5h://127.0.0.1:{port}"));
    assert_eq!(project.run(&["-p", "Hi"]).stdout, "model.invalid\n");
}
