//! `agent local`, with one scripted server standing in for both Ollama and Hugging Face.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

/// Of `GGUF-weights`.
const SHA256: &str = "f4fc5a272157baf9667952b9b0a9b7defd0ab509fbd2b8eb59e8f8a4c8b44b78";

fn with_ollama(script: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(script).env("AGENT_BASE_URL", "").env("AGENT_MODEL", "");
    project.server.route("/api/version", Reply::json(json!({"version": "0.24.0"})));
    project.server.route("/api/show", Reply::error(404, "model not found"));
    project.server.route("/api/chat", Reply::recorded("ollama-native-reasoning"));
    project.server.route(&format!("/api/blobs/sha256:{SHA256}"), Reply::raw(200, ""));
    let hub = project.server.origin();
    project.env("HF_ENDPOINT", &hub).env("AGENT_CAPABILITY_PROBE", "false")
}

fn success() -> Reply {
    Reply::raw(
        200,
        "{\"status\":\"pulling 1a\",\"total\":2000000000,\"completed\":1000000000}\n{\"status\":\"success\"}\n",
    )
}

#[test]
fn a_download_needs_consent_and_leaves_a_default_profile() {
    let project = with_ollama([success()]);
    let unasked = project.run(&["local", "coder:7b"]);
    assert_eq!(unasked.status, 2);
    assert_has(&unasked.stderr, "Add --download");
    assert!(project.server.received().iter().all(|sent| sent.path != "/api/pull"));

    let agreed = project.run(&["local", "coder:7b", "--download", "-p", "Sum?"]);
    assert_eq!(agreed.stdout, "It is 7.\n", "{agreed:?}");
    assert_has(&agreed.stderr, "50% of 2.0 GB");
    assert_eq!(project.run(&["-p", "Again"]).stdout, "It is 7.\n");
    assert_eq!(project.server.requests().pop().unwrap()["model"], "coder:7b");
}

#[test]
fn a_failed_pull_saves_nothing() {
    let project = with_ollama([Reply::json(json!({"error": "file does not exist"}))]);
    assert_has(
        &project.run(&["local", "nope", "--download"]).stderr,
        "cannot download nope: file does not exist",
    );
    assert!(!project.agent_home().join("models.json").exists());
}

#[test]
fn a_hub_download_resumes_and_is_checked() {
    let project = with_ollama([success()]);
    let file = json!({"path": "m-Q4_K_M.gguf", "size": 12, "lfs": {"oid": SHA256}});
    project.server.route(
        "/api/models/Me/M/tree/main",
        Reply::json(json!([{"path": "m-Q8_0.gguf", "size": 9}, file])),
    );
    let serve = |reply| project.server.route("/Me/M/resolve/main/m-Q4_K_M.gguf", reply);
    let run = || project.run(&["local", "hf.co/Me/M", "--download"]);

    serve(Reply::raw(200, "GGUF-damaged"));
    assert_has(&run().stderr, "arrived damaged");
    serve(Reply::raw(200, "GGUF-"));
    assert_has(&run().stderr, "run the command again to go on");
    serve(Reply::raw(206, "weights"));
    assert_eq!(run().status, 0);
    assert!(
        project
            .server
            .received()
            .iter()
            .any(|sent| sent.headers.get("range").is_some_and(|range| range == "bytes=5-"))
    );
    let created =
        project.server.requests().into_iter().find(|body| body["files"].is_object()).unwrap();
    assert_eq!(created["model"], "me/m");
    assert_eq!(created["files"], json!({"m-Q4_K_M.gguf": format!("sha256:{SHA256}")}));
}

#[test]
fn a_gguf_file_is_imported() {
    let project = with_ollama([success()]).file("My Model.gguf", "GGUF-weights");
    assert_eq!(project.run(&["local", "My Model.gguf"]).status, 0);
    assert_has(&project.read("../.agent/models.json"), "\"my-model\"");
}

#[test]
fn a_missing_ollama_is_installed_only_with_consent() {
    let project = Project::new([]).file("bin/brew", "#!/bin/sh\necho \"$@\" > installed\nexit 1\n");
    let bin = project.path("bin");
    let project = project.env("PATH", "/nonexistent");
    assert_has(&project.run(&["local"]).stderr, "https://ollama.com/download");

    fs::set_permissions(bin.join("brew"), fs::Permissions::from_mode(0o755)).unwrap();
    let project = project.env("PATH", bin.to_str().unwrap());
    assert_has(&project.run(&["local"]).stderr, "Install it with `brew install ollama`?");
    assert!(!project.path("installed").exists());
    assert_has(&project.run(&["local", "--download"]).stderr, "`brew install ollama` failed");
    assert_eq!(project.read("installed"), "install ollama\n");
}

#[test]
fn safetensors_are_not_downloaded() {
    let project = with_ollama([]);
    let files =
        json!([{"path": "config.json", "size": 1}, {"path": "model.safetensors", "size": 12}]);
    project.server.route("/api/models/Me/M/tree/main", Reply::json(files));
    let refused = project.run(&["local", "Me/M", "--download"]).stderr;
    assert_has(&refused, "safetensors are not imported");
    assert_has(&refused, "Me/M-GGUF");
    assert!(project.server.received().iter().all(|sent| !sent.path.contains("/resolve/")));
}

#[test]
fn a_failed_import_leaves_neither_the_download_nor_ollamas_copy() {
    let blob = format!("../.ollama/models/blobs/sha256-{SHA256}");
    let script = [Reply::raw(201, ""), Reply::json(json!({"error": "invalid file magic"}))];
    let project = with_ollama([]).file(&blob, "GGUF-weights");
    // The file is new to Ollama when it is asked, and then uploaded.
    let mut replies = [Reply::raw(404, "")].into_iter().chain(script);
    project.server.rule(move |sent| {
        (sent.path.contains("blobs") || sent.path == "/api/create").then(|| replies.next())?
    });
    let files = json!([{"path": "m.gguf", "size": 12}]);
    project.server.route("/api/models/Me/M/tree/main", Reply::json(files));
    project.server.route("/Me/M/resolve/main/m.gguf", Reply::raw(200, "GGUF-weights"));
    let failed = project.run(&["local", "Me/M", "--download"]).stderr;
    assert_has(&failed, "invalid file magic. The download is deleted.");
    assert_eq!(fs::read_dir(project.agent_home().join("downloads")).unwrap().count(), 0);
    assert!(!project.path(&blob).exists());
}

#[test]
fn a_download_that_cannot_fit_or_a_cloud_model_is_refused() {
    let project = with_ollama([]);
    let files = json!([{"path": "m.gguf", "size": 1_u64 << 60}]);
    project.server.route("/api/models/Me/M/tree/main", Reply::json(files));
    assert_has(&project.run(&["local", "Me/M", "--download"]).stderr, "GB free. Make room");
    assert_has(&project.run(&["local", "big:cloud", "--download"]).stderr, "Ollama's cloud");
}
