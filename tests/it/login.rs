//! Signing in with a ChatGPT plan, against a server that refuses every departure from the flow.

use std::collections::HashMap;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::support::{
    Dialogue, Finished, Project, Received, Reply, Server, assert_has, wait_until,
};

const CLIENT: &str = "oaiapp_issued";
const RESOURCE: &str = "https://api.openai.com/v1";
const SCOPE: &str = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct";
const TOKENS: &str = "../.agent/keys/chatgpt.tokens";

type Fields = HashMap<String, String>;

/// OpenAI's side of the flow. Only the newest tokens are valid.
#[derive(Default)]
struct Service {
    /// The request that the user has agreed to, until its code is used.
    agreed: Option<Fields>,
    host_id: Option<String>,
    generation: u32,
    is_access_expired: bool,
    is_revoked: bool,
    withholds_plan: bool,
    has_forgotten_client: bool,
    /// Whether the latest link had the consent screen shown again.
    asked_consent: bool,
}

impl Service {
    /// Plays the browser, and returns where it is sent.
    fn authorize(&mut self, link: &str) -> String {
        let link = Url::parse(link).unwrap();
        let asked: Fields = link.query_pairs().into_owned().collect();
        let is_first = self.host_id.is_none() || std::mem::take(&mut self.has_forgotten_client);
        self.asked_consent = asked.get("prompt").is_some_and(|prompt| prompt == "consent");
        assert_eq!(link.path(), "/api/accounts/authorize");
        for (name, value) in [
            ("response_type", "code"),
            ("client_id", if is_first { "dynamic_agent_client" } else { CLIENT }),
            ("scope", SCOPE),
            ("resource", RESOURCE),
            ("code_challenge_method", "S256"),
        ] {
            assert_eq!(asked[name], value);
        }
        assert_eq!(asked.get("agent_name_hint").map(String::as_str), is_first.then_some("agent"));
        let host_id = &asked["ext_agent_host_id"];
        assert_eq!(self.host_id.get_or_insert(host_id.clone()), host_id);
        assert!(host_id.starts_with("urn:uuid:") && asked["nonce"] != asked["state"]);
        assert!(asked["redirect_uri"].starts_with("http://127.0.0.1:"));
        let issued = if is_first { format!("&client_id={CLIENT}") } else { String::new() };
        let back = format!("{}?code=c0de&state={}{issued}", asked["redirect_uri"], asked["state"]);
        self.agreed = Some(asked);
        back
    }

    fn token(&self, kind: &str) -> String {
        format!("{kind}-0123456789abcdef-{}", self.generation)
    }

    fn grant(&mut self, form: &Fields) -> Reply {
        if self.has_forgotten_client {
            return Reply::raw(401, json!({"error": "invalid_client"}).to_string());
        }
        let is_valid = if form["grant_type"] == "authorization_code" {
            let hash = digest(&SHA256, form["code_verifier"].as_bytes());
            self.agreed.take().is_some_and(|asked| {
                asked["code_challenge"] == BASE64_URL_SAFE_NO_PAD.encode(hash)
                    && asked["redirect_uri"] == form["redirect_uri"]
                    && form["code"] == "c0de"
            })
        } else {
            form["refresh_token"] == self.token("refresh") && !self.is_revoked
        };
        self.is_revoked = !is_valid || form["client_id"] != CLIENT || form["resource"] != RESOURCE;
        if self.is_revoked {
            return Reply::raw(400, json!({"error": "invalid_grant"}).to_string());
        }
        self.generation += 1;
        self.is_access_expired = false;
        Reply::json(json!({
            "access_token": self.token("access"),
            "refresh_token": self.token("refresh"),
            "expires_in": 3600,
            "scope": if self.withholds_plan { "openid" } else { SCOPE },
        }))
    }

    fn respond(&self, request: &Received) -> Reply {
        let is_current =
            request.headers["authorization"] == format!("Bearer {}", self.token("access"));
        if !is_current || self.is_access_expired || self.is_revoked {
            return Reply::error(401, "The token has expired.");
        }
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let input = body["input"].as_array().unwrap();
        let refused = ["temperature", "max_output_tokens", "previous_response_id", "tools"];
        if refused.iter().any(|name| body.get(name).is_some())
            || (&body["store"], &body["stream"]) != (&json!(false), &json!(true))
            || input[0]["type"] != "additional_tools"
            || input.iter().any(|item| item["role"] == "system")
        {
            return Reply::error(403, "This is not allowed on a plan.");
        }
        let said = json!({"type": "message", "content": [{"text": "On the plan."}]});
        let response = json!({"status": "completed", "output": [said]});
        Reply::events([json!({"type": "response.completed", "response": response})])
    }

    fn answer(&mut self, request: &Received) -> Option<Reply> {
        let form: Fields = form_urlencoded::parse(request.body.as_bytes()).into_owned().collect();
        Some(match request.path.as_str() {
            "/api/accounts/oauth/token" => self.grant(&form),
            "/.well-known/openid-configuration" => {
                let url = format!("http://{}/revoke", request.headers["host"]);
                Reply::json(json!({"revocation_endpoint": url}))
            }
            "/revoke" => {
                self.is_revoked =
                    form["token"] == self.token("refresh") && form["client_id"] == CLIENT;
                Reply::raw(200, "")
            }
            "/v1/responses" => self.respond(request),
            _ => return None,
        })
    }
}

struct Plan {
    project: Project,
    service: Arc<Mutex<Service>>,
}

impl Plan {
    fn new() -> Self {
        let project = Project::new([]).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
        let origin = project.server.origin();
        let settings = format!(
            "temperature = 0.5\n[providers.chatgpt]\nbase_url = '{origin}/v1'\nauth_url = '{origin}'"
        );
        let service = Arc::<Mutex<Service>>::default();
        let shared = service.clone();
        project.server.rule(move |request| shared.lock().unwrap().answer(request));
        Self { project: project.file("../.agent/config.toml", settings), service }
    }

    fn signed_in() -> Self {
        let plan = Self::new();
        assert_has(&plan.sign_in(), "plain `agent` uses your plan");
        plan
    }

    /// Follows the link that `dialogue` prints.
    fn follow_link(&self, dialogue: &mut Dialogue) -> String {
        let origin = self.project.server.origin();
        dialogue.expect("Open this link");
        dialogue.expect(&origin);
        let link = origin + dialogue.expect("\n").trim();
        self.service.lock().unwrap().authorize(&link)
    }

    fn sign_in(&self) -> String {
        let mut dialogue = self.project.line_mode(&["login", "--no-browser"]);
        let back = self.follow_link(&mut dialogue);
        dialogue.say(&back);
        dialogue.finish()
    }

    fn ask(&self) -> Finished {
        self.project.run(&["-p", "Hi"])
    }

    fn generation(&self) -> u32 {
        self.service.lock().unwrap().generation
    }
}

fn visit(address: &str) -> String {
    let (server, path) = address.trim_start_matches("http://").split_once('/').unwrap();
    let _never_used = TcpStream::connect(server).unwrap();
    let mut connection = TcpStream::connect(server).unwrap();
    write!(connection, "GET /{path} HTTP/1.1\r\nHost: {server}\r\n\r\n").unwrap();
    let mut page = String::new();
    connection.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn the_browser_finishes_a_sign_in_and_a_stranger_cannot() {
    let plan = Plan::new();
    let mut dialogue = plan.project.line_mode(&["login"]);
    let back = plan.follow_link(&mut dialogue);
    assert_has(&visit(&back.replace("state=", "state=x")), "400");
    assert_has(&visit(&back), "You can close this page");
    assert_has(&dialogue.finish(), "Signed in to ChatGPT");

    let mode = fs::metadata(plan.project.path(TOKENS)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(plan.ask().stdout, "On the plan.\n");
}

#[test]
fn a_session_takes_a_pasted_address_and_switches_to_the_plan() {
    let plan = Plan::new();
    let url = plan.project.server.url();
    let mut dialogue = plan.project.line_mode(&["--base-url", &url, "-m", "m"]);
    dialogue.say("/login");
    let back = plan.follow_link(&mut dialogue);
    dialogue.say("what?");
    dialogue.expect("That is not the address");
    dialogue.say(&format!(" '{}' ", back.trim_start_matches("http://")));
    dialogue.say("Hi");
    assert_has(&dialogue.finish(), "On the plan.");
}

#[test]
fn the_first_run_offers_the_sign_in_and_loses_no_typing() {
    let plan = Plan::new();
    let link = plan.project.path("link");
    let project = plan.project.env("BROWSER", &format!("echo >{}", link.display()));
    let mut screen = project.screen(&["--no-tui"]);
    screen.expect("Sign in with ChatGPT");
    screen.say("4");
    let read = || fs::read_to_string(&link).unwrap_or_default();
    wait_until("the browser opens", || read().ends_with('\n'));
    let back = plan.service.lock().unwrap().authorize(read().trim());
    visit(&back);
    screen.expect("Signed in to ChatGPT");
    screen.say("Hi");
    screen.expect("On the plan.");
}

#[test]
fn a_sign_in_that_is_declined_or_lacks_the_plan_stores_no_tokens() {
    let plan = Plan::new();
    plan.service.lock().unwrap().withholds_plan = true;
    assert_has(&plan.sign_in(), "does not allow the use of your plan");

    let mut dialogue = plan.project.line_mode(&["login"]);
    let back = plan.follow_link(&mut dialogue);
    dialogue.say(&back.replace("code=c0de", "error=access_denied"));
    assert_has(&dialogue.finish(), "declined");
    assert!(!plan.project.path(TOKENS).exists());
}

#[test]
fn processes_that_find_the_token_expired_refresh_it_once() {
    let plan = Plan::signed_in();
    let mut tokens: Value = serde_json::from_str(&plan.project.read(TOKENS)).unwrap();
    tokens["expires"] = "2020-01-01T00:00:00Z".into();
    fs::write(plan.project.path(TOKENS), tokens.to_string()).unwrap();
    // Holding the lock makes them queue with the old token in hand.
    let lock = fs::File::open(plan.project.path("../.agent/keys/chatgpt.lock")).unwrap();
    lock.lock().unwrap();
    let runs = [(); 4].map(|()| plan.project.command(&["-p", "Hi"]).spawn().unwrap());
    wait_until("all have begun", || plan.project.session_files().len() == 4);
    assert_eq!(plan.generation(), 1);
    drop(lock);
    for run in runs {
        assert_eq!(Finished::from(run.wait_with_output().unwrap()).stdout, "On the plan.\n");
    }
    assert_eq!(plan.generation(), 2);
}

#[test]
fn a_refused_token_is_refreshed_until_the_sign_in_is_revoked() {
    let plan = Plan::signed_in();
    plan.service.lock().unwrap().is_access_expired = true;
    assert_eq!((&*plan.ask().stdout, plan.generation()), ("On the plan.\n", 2));

    plan.service.lock().unwrap().is_revoked = true;
    assert_has(&plan.ask().stderr, "no longer valid (invalid_grant). Run `agent login`");
}

#[test]
fn signing_out_revokes_the_tokens_and_keeps_the_registration() {
    let plan = Plan::signed_in();
    assert_has(&plan.project.run(&["logout"]).stderr, "Signed out");
    assert!(plan.service.lock().unwrap().is_revoked && !plan.project.path(TOKENS).exists());
    assert_has(&plan.project.run(&["-p", "Hi", "-m", "chatgpt/x"]).stderr, "not signed in");
    assert_has(&plan.sign_in(), "Signed in");
}

#[test]
fn tokens_are_masked_and_go_to_no_other_server() {
    let plan = Plan::signed_in();
    let copy = plan.project.read(TOKENS).replace('\n', " ");
    let other = Server::start([Reply::call("read", json!({"path": "copy.txt"}))]);
    let project = plan.project.file("copy.txt", copy);
    project.run(&["-p", "Hi", "--base-url", &other.url(), "-m", "m"]);
    assert_has(&other.sent("tool")[0], r#""refresh_token": "[hidden: sign-in token]""#);
    let profiles = json!({"profiles": {"p": {"provider": "chatgpt", "base_url": other.url()}}});
    project.file("../.agent/models.json", profiles.to_string()).run(&[
        "-p",
        "Hi",
        "--profile",
        "p",
    ]);
    assert_eq!(other.received().pop().unwrap().path, "/v1/responses");
    assert!(!format!("{:?}", other.received()).contains("0123456789abcdef"));
}

#[test]
fn consent_is_asked_again_until_the_plan_is_allowed() {
    let plan = Plan::new();
    let asked = [true, false, false].map(|withholds| {
        plan.service.lock().unwrap().withholds_plan = withholds;
        plan.sign_in();
        plan.service.lock().unwrap().asked_consent
    });
    assert_eq!(asked, [false, true, false]);
}

#[test]
fn a_client_that_the_server_has_forgotten_is_registered_anew() {
    let plan = Plan::signed_in();
    plan.service.lock().unwrap().is_access_expired = true;
    plan.service.lock().unwrap().has_forgotten_client = true;
    assert_has(&plan.ask().stderr, "agent login");
    // The service checks which client each link names.
    for _ in 0..2 {
        assert_has(&plan.sign_in(), "Signed in");
    }
}

#[test]
fn a_stop_during_a_refresh_keeps_the_new_token() {
    let plan = Plan::signed_in();
    plan.service.lock().unwrap().is_access_expired = true;
    let (asked, refreshing) = std::sync::mpsc::channel();
    let (release, released) = std::sync::mpsc::channel::<()>();
    let service = plan.service.clone();
    plan.project.server.rule(move |request| {
        let reply = service.lock().unwrap().answer(request);
        if request.path.ends_with("/token") {
            asked.send(()).unwrap();
            _ = released.recv();
        }
        reply
    });
    let mut run = plan.project.command(&["-p", "Hi"]).spawn().unwrap();
    refreshing.recv().unwrap();
    plan.project.sh(&format!("kill -INT {}", run.id()));
    wait_until("the run has ended", || {
        let logs = plan.project.session_files();
        logs.iter().any(|log| fs::read_to_string(log).unwrap().contains("aborted"))
    });
    drop(release);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(plan.ask().stdout, "On the plan.\n");
}
