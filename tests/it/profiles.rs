//! Profiles, keys, the doctor and the first run.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{Project, Reply, Server, assert_has};

const KEY: &str = "sk-0123456789";

fn unconfigured(script: impl IntoIterator<Item = Reply>) -> Project {
    Project::new(script).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "")
}

fn listing(ids: &[&str]) -> Reply {
    Reply::json(json!({"data": ids.iter().map(|id| json!({"id": id})).collect::<Value>()}))
}

fn last_key(server: &Server) -> Option<String> {
    server.received().pop().unwrap().headers.remove("authorization")
}

fn notepad(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_profile_is_added_probed_listed_and_used_next_time() {
    let project = Project::new([]).env("AGENT_API_KEY", "first-key");
    let other = Server::start([Reply::call("echo", json!({}))]);
    let add = format!(
        "/profile add work provider=openai_compatible model=big base_url={} api_key={KEY} default=true switch=true 'header.X-Team=a b'",
        other.url()
    );
    let output = project.chat(&[], &[&add, "/profiles", "Hi"]);
    for part in ["with native tools.", "* work  big at", "profile-work.key (current) (default)"] {
        assert_has(&output, part);
    }
    assert!(!output.contains(KEY) && !project.read("../.agent/models.json").contains(KEY));

    let project = project.env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
    assert_eq!(project.run(&["-p", "Again"]).status, 0);
    assert_eq!(other.sent("user"), ["Again"]);
    assert_eq!(other.received().pop().unwrap().headers["x-team"], "a b");
    assert!(
        other
            .received()
            .iter()
            .all(|sent| sent.headers["authorization"] == format!("Bearer {KEY}"))
    );
}

#[test]
fn files_work_as_notepad_saves_them_and_a_flag_beats_the_variables() {
    let project = Project::new([]);
    let other = Server::start([]);
    let profile = json!({"base_url": other.origin(), "model": "big", "api_key_file": "~/my.key", "theirs": 1});
    let project = project
        .file(
            "../.agent/models.json",
            notepad(&format!("{:#}", json!({"profiles": {"work": profile}}))),
        )
        .file("../my.key", notepad(&format!("{KEY} ")));
    assert_eq!(project.run(&["-p", "Hi", "--profile", "work"]).status, 0);
    assert_eq!(
        (last_key(&other), &other.requests()[0]["model"]),
        (Some(format!("Bearer {KEY}")), &json!("big"))
    );
    let wrong = project.run(&["-p", "Hi", "--profile", "wrok"]);
    assert_eq!(wrong.status, 2);
    assert_has(&wrong.stderr, "Did you mean `work`?");
}

#[test]
fn no_key_goes_to_another_endpoint() {
    let project = unconfigured([]);
    let other = Server::start([]);
    let own = project.server.url();
    let url = other.url();
    let profiles = json!({"profiles": {
        "own": {"base_url": own, "model": "m", "api_key": KEY, "headers": {"X-Key": KEY}},
        "borrowed": {"provider": "openai", "base_url": url, "model": "m"},
    }});
    let project = project
        .env("OPENAI_API_KEY", KEY)
        .env("MINE", KEY)
        .file("../.agent/keys/openai.key", KEY)
        .file("../.agent/models.json", profiles.to_string())
        .file(
            "../.agent/config.toml",
            format!("base_url = '{own}'\nmodel = 'm'\napi_key_env = 'MINE'"),
        );
    let ways: [&[&str]; 3] = [
        &["--base-url", &url],
        &["--profile", "borrowed"],
        &["--profile", "own", "--base-url", &url],
    ];
    for way in ways {
        assert_eq!(project.run(&[&["-p", "Hi"], way].concat()).status, 0, "{way:?}");
    }
    assert_eq!(other.requests().len(), 3);
    assert!(!format!("{:?}", other.received()).contains(KEY));
    project.run(&["-p", "Hi"]);
    assert_eq!(last_key(&project.server), Some(format!("Bearer {KEY}")));
}

#[test]
fn a_key_is_stored_privately_and_shown_nowhere() {
    let project = Project::new([]);
    let output =
        project.chat(&["--trace", "trace"], &["/key", KEY, "sk-other", "/key", KEY, KEY, "Hi"]);
    assert_has(&output, "The two entries differ");
    let stored = fs::read_dir(project.agent_home().join("keys")).unwrap().next().unwrap().unwrap();
    assert_eq!(stored.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let session = fs::read_to_string(&project.session_files()[0]).unwrap();
    assert!(![output, session, project.read("trace")].concat().contains(KEY));
    project.run(&["-p", "Hi"]);
    assert_eq!(last_key(&project.server), Some(format!("Bearer {KEY}")));
}

#[test]
fn a_missing_key_is_named_before_anything_is_sent() {
    let project = Project::new([]).env("AGENT_API_KEY_ENV", "WORK_KEY");
    let finished = project.run(&["-p", "Hi"]);
    assert_eq!((finished.status, project.server.requests().len()), (2, 0));
    assert_has(&finished.stderr, "no key in $WORK_KEY");
}

#[test]
fn the_makers_variables_are_a_complete_set_up() {
    let project = unconfigured([Reply::text("Hi."), Reply::recorded("llama-messages-reasoning")]);
    let url = project.server.url();
    let origin = project.server.origin();
    let project = project.env("OPENAI_BASE_URL", &url).env("OPENAI_API_KEY", KEY);
    assert_eq!(project.run(&["-p", "Hi", "-m", "openai/gpt-oss-20b", "--read-only"]).status, 0);
    assert_eq!(project.server.requests()[0]["model"], "openai/gpt-oss-20b");
    assert_eq!(last_key(&project.server), Some(format!("Bearer {KEY}")));

    let project = project.env("OPENAI_BASE_URL", "").env("OPENAI_API_KEY", "");
    let project = project
        .env("ANTHROPIC_BASE_URL", &origin)
        .env("ANTHROPIC_API_KEY", KEY)
        .env("ANTHROPIC_MODEL", "claude-haiku-4-5");
    assert!(project.run(&["-p", "Hi", "--json"]).json()["usage"]["cost"].as_f64().unwrap() > 0.0);
    assert_eq!(project.server.received().pop().unwrap().headers["x-api-key"], KEY);
}

#[test]
fn models_are_listed_and_switched_for_the_session_only() {
    let project = Project::new([]);
    project.server.route("/v1/models", listing(&["m", "big"]));
    assert_eq!(project.run(&["models"]).stdout, "* m\n  big\n");
    assert_has(&project.chat(&[], &["/model big", "/thinking low", "/model list", "Hi"]), "* big");
    project.run(&["-p", "Hi"]);
    let sent: Vec<_> = project
        .server
        .requests()
        .iter()
        .map(|body| json!([body["model"], body["reasoning_effort"]]))
        .collect();
    assert_eq!(sent, [json!(["big", "low"]), json!(["m", null])]);
}

#[test]
fn the_doctor_names_each_fault_with_its_remedy() {
    let project = Project::new([Reply::call("echo", json!({}))]);
    project.server.route("/v1/models", listing(&["m"]));
    let healthy = project.run(&["doctor", "--json"]);
    assert_eq!((healthy.status, &healthy.json()["ok"]), (0, &json!(true)), "{healthy:?}");

    let project = project.file("../.agent/keys/openai.key", KEY);
    fs::set_permissions(
        project.path("../.agent/keys/openai.key"),
        fs::Permissions::from_mode(0o644),
    )
    .unwrap();
    project.server.route("/v1/models", Reply::error(401, "Who are you?"));
    let ill = project.run(&["doctor"]);
    assert_eq!(ill.status, 1);
    for report in [ill.stdout, project.chat(&[], &["/doctor"])] {
        assert_has(&report, "Run: chmod 600");
        assert_has(&report, "Who are you? No key is set");
    }
    let broken = project.file("../.agent/config.toml", "mode = ").run(&["doctor"]);
    assert_eq!(broken.status, 1);
    assert_has(&broken.stdout, "config.toml:1");
}

#[test]
fn config_opens_a_starter_file_in_the_editor() {
    let finished = unconfigured([]).env("EDITOR", "cat").run(&["config"]);
    assert_eq!((finished.status, &*finished.stderr), (0, ""));
    assert_has(&finished.stdout, "# base_url");
}

#[test]
fn with_nothing_set_up_a_local_server_is_found_or_the_choices_are_given() {
    let project = unconfigured([]).env("AGENT_API_KEY", KEY);
    let finished = project.run(&["-p", "Hi"]);
    assert_eq!(finished.status, 2);
    assert_has(&finished.stderr, "agent local");

    project.server.route("/v1/models", listing(&["text-embed", "chat", "a-coder"]));
    assert_eq!(project.run(&["-p", "Hi"]).stdout, "Done.\n");
    assert_eq!(
        (&project.server.requests()[0]["model"], last_key(&project.server)),
        (&json!("a-coder"), None)
    );
}

#[test]
fn the_first_run_takes_a_url() {
    let project = unconfigured([]);
    let other = Server::start([Reply::call("echo", json!({}))]);
    other.route("/v1/models", listing(&["one", "two"]));
    let mut screen = project.screen(&["--no-tui"]);
    for (question, answer) in
        [("Choice [1]:", "2"), ("URL, such as", &other.origin()), ("Which model?", "two")]
    {
        screen.expect(question);
        screen.press(&format!("{answer}\r"));
    }
    screen.expect("Checking what two can do");
    screen.press("/quit\r");
    assert_eq!(screen.exit_status(), 0);
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    assert_eq!(other.requests().pop().unwrap()["model"], "two");
}

#[test]
fn the_first_run_takes_a_key_unseen() {
    let project = unconfigured([]);
    let settings = format!("[providers.groq]\nbase_url = '{}'", project.server.url());
    let project = project.file("../.agent/config.toml", settings);
    let mut screen = project.screen(&["--no-tui"]);
    screen.expect("Choice [1]:");
    screen.press("\r");
    screen.expect("stays hidden");
    screen.press("gsk_0123456789\r");
    screen.expect("groq.key");
    assert!(!screen.text().contains("gsk_"));
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    assert_eq!(last_key(&project.server).unwrap(), "Bearer gsk_0123456789");
}

#[test]
fn saving_a_profile_keeps_comments_and_unknown_fields_are_named() {
    let before = r#"// Mine.
{"extra": 1, "profiles": {
  "other": {"modle": "x"}, /* Beside. */
  "work": {
    // Within.
    "model": "old",
    "max_tokens": 5,
  },
}}"#;
    let project = Project::new([]).file("../.agent/models.json", notepad(before));
    let add = format!("/profile add work base_url={} model=new top_p=0.5", project.server.url());
    let warnings = project.run(&["-p", &add]).stderr;
    assert_has(&warnings, "unknown field `extra` is ignored");
    assert_has(&warnings, "`modle` of the profile `other` is ignored. Did you mean `model`?");
    let after = project.read("../.agent/models.json");
    for kept in ["// Mine.", "/* Beside. */", "// Within.", r#""other": {"modle": "x"}"#] {
        assert_has(&after, kept);
    }
    project.run(&["-p", "Hi", "--profile", "work", "--read-only"]);
    let sent = project.server.requests().pop().unwrap();
    assert_eq!(
        json!([sent["model"], sent["top_p"], sent["max_tokens"]]),
        json!(["new", 0.5, null])
    );
}

#[test]
fn the_first_run_says_when_a_url_lists_nothing() {
    let project = unconfigured([]);
    let mut screen = project.screen(&["--no-tui"]);
    screen.expect("Choice [1]:");
    screen.say("2");
    screen.expect("URL, such as");
    screen.say(&project.server.origin());
    screen.expect("Listing its models failed: the server answered 404");
}
