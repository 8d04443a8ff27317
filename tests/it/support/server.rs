//! A model server on loopback that plays a script and keeps what it was sent.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};

/// One HTTP response.
#[derive(Debug, Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    hangs: bool,
}

impl Reply {
    pub fn raw(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), hangs: false }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::raw(status, json!({"error": {"message": message}}).to_string())
    }

    /// A Chat Completions stream. Without `finish` it stops short.
    pub fn stream(deltas: impl IntoIterator<Item = Value>, finish: Option<&str>) -> Self {
        let event = |chunk: Value| format!("data: {chunk}\n\n");
        let delta = |delta| event(json!({"choices": [{"index": 0, "delta": delta}]}));
        let mut body: String = deltas.into_iter().map(delta).collect();
        if let Some(finish) = finish {
            body += &event(json!({"choices": [{"delta": {}, "finish_reason": finish}]}));
            body += "data: [DONE]\n\n";
        }
        Self::raw(200, body).header("Content-Type", "text/event-stream")
    }

    pub fn text(text: &str) -> Self {
        Self::stream([json!({"content": text})], Some("stop"))
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let delta = |(index, (name, arguments)): (usize, (&str, Value))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": index, "id": format!("id{index}"), "function": function}]})
        };
        Self::stream(calls.into_iter().enumerate().map(delta), Some("tool_calls"))
    }

    pub fn bash(command: &str) -> Self {
        Self::call("bash", json!({"command": command}))
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Stays open and silent after its body, until the client hangs up.
    pub fn then_hang(self) -> Self {
        Self { hangs: true, ..self }
    }
}

/// One HTTP request.
#[derive(Debug, Clone)]
pub struct Received {
    pub path: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
    #[allow(dead_code, reason = "for the benchmark")]
    pub arrived: Instant,
}

type Rule = Box<dyn FnMut(&Received) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    script: VecDeque<Reply>,
    routes: HashMap<String, Reply>,
    without_tools: Option<Reply>,
    received: Vec<Received>,
}

pub struct Server {
    port: u16,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// Each POST takes the next reply of `script`. Other requests get 404 unless they have a route.
    pub fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        server.add(script);
        let state = server.state.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(connection, &state));
            }
        });
        server
    }

    pub fn origin(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    pub fn add(&self, script: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().script.extend(script);
    }

    /// Answers every request for `path` with `reply`.
    pub fn route(&self, path: &str, reply: Reply) {
        self.state.lock().unwrap().routes.insert(path.into(), reply);
    }

    /// Has `rule` answer first. Requests that it returns `None` for are answered as usual.
    pub fn rule(&self, rule: impl FnMut(&Received) -> Option<Reply> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// Answers every request that allows no calls, as one for a summary does, with `reply`.
    pub fn answer_without_tools(&self, reply: Reply) {
        self.state.lock().unwrap().without_tools = Some(reply);
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// The bodies that were sent, as JSON.
    pub fn requests(&self) -> Vec<Value> {
        self.received().iter().filter_map(|got| serde_json::from_str(&got.body).ok()).collect()
    }

    /// The text of each message with `role` in the latest request, without the date and the branch.
    pub fn sent(&self, role: &str) -> Vec<String> {
        let request = self.requests().pop().expect("no request was made");
        let messages = request["messages"].as_array().unwrap().iter().filter(|m| m["role"] == role);
        let text = |content: &Value| content.as_str().map_or(content.to_string(), String::from);
        let timeless = |text: String| match text.split_once("\n\n<environment>") {
            Some((before, rest)) => [before, rest.split_once("</environment>").unwrap().1].concat(),
            None => text,
        };
        messages.map(|message| timeless(text(&message["content"]))).collect()
    }
}

fn serve(mut connection: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(connection.try_clone()?);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some((first, headers)) = head.split_first() else { return Ok(()) };
    let headers = headers.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers.map(|(k, v)| (k.to_lowercase(), v.to_owned())).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = String::new();
    reader.by_ref().take(length).read_to_string(&mut body)?;
    // Answering before an upload has ended would break the sender's pipe.
    let is_chunked = headers.contains_key("transfer-encoding");
    while is_chunked && !body.ends_with("0\r\n\r\n") && reader.read_line(&mut body)? > 0 {}
    let path = first.split(' ').nth(1).unwrap_or_default().to_owned();

    let reply = {
        let mut state = state.lock().unwrap();
        let routed = state.routes.get(path.split('?').next().unwrap()).cloned();
        let is_aside = body.contains("\"messages\":")
            && (!body.contains("\"tools\":") || body.contains(r#""tool_choice":"none""#));
        let routed = routed.or_else(|| state.without_tools.clone().filter(|_| is_aside));
        let received = Received { path, headers, body, arrived: Instant::now() };
        let ruled = state.rule.as_mut().and_then(|rule| rule(&received));
        state.received.push(received);
        ruled.or(routed).unwrap_or_else(|| {
            if first.starts_with("POST") {
                state.script.pop_front().unwrap_or_else(|| Reply::text("Done."))
            } else {
                Reply::error(404, "no such route")
            }
        })
    };
    write!(connection, "HTTP/1.1 {} \r\nConnection: close\r\n{}\r\n", reply.status, reply.headers)?;
    connection.write_all(&reply.body)?;
    if reply.hangs {
        io::copy(&mut reader, &mut io::sink())?;
    }
    Ok(())
}

impl Reply {
    pub fn json(body: Value) -> Self {
        Self::raw(200, body.to_string())
    }

    /// Server-sent events of any protocol.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(
            200,
            events.into_iter().map(|event| format!("data: {event}\n\n")).collect::<String>(),
        )
    }

    /// What a real server once answered: a file in `tests/recordings`.
    pub fn recorded(name: &str) -> Self {
        let path = format!("{}/tests/recordings/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        let recording = std::fs::read_to_string(path).unwrap();
        let (head, body) = recording.split_once("\n\n").unwrap();
        Self::raw(head.split(' ').nth(1).unwrap().parse().unwrap(), body)
    }
}
