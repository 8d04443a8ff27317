//! The home folder as sandboxed commands, and the tools beside them, see it.

use serde_json::json;

use crate::sandbox::{has_namespaces, outside, results};
use crate::support::{Project, Reply, assert_has, wait_until};

/// Each script runs from a file, so that the policy cannot see what it touches.
fn project(scripts: &[&str]) -> Option<Project> {
    outside().filter(|_| has_namespaces())?;
    let mut project = Project::new([]);
    for (number, script) in scripts.iter().enumerate() {
        project = project.file(&format!("{number}.sh"), script);
        project.server.add([Reply::bash(&format!("sh -e {number}.sh"))]);
    }
    Some(project)
}

#[test]
fn any_hidden_folder_is_writable_and_private_and_lasts() {
    let write = "echo 2 >> ~/.old/db; mkdir -p ~/.new/a ~/go/pkg; echo 3 > ~/.new/a/db; echo 4 > ~/.link/db";
    let Some(project) = project(&[write]) else { return };
    let project = project.file("../.old/db", "1\n").file("../disk/db", "0\n");
    project.sh("ln -s disk ~/.link");
    assert_eq!(results(&project, "auto"), ["[exit code 0]"]);
    assert_eq!(
        project.sh("cat ~/.old/db ~/disk/db; ls -A ~"),
        "1\n0\n.agent\n.link\n.old\ndisk\nproject\n"
    );

    let project = project.file("show", "cat ~/.old/db ~/.new/a/db ~/.link/db");
    project.server.add([Reply::bash("sh show")]);
    assert_eq!(results(&project, "auto"), ["1\n2\n3\n4\n[exit code 0]"]);
}

#[test]
fn the_rest_of_the_home_is_read_only_and_secrets_stay_hidden_under_every_name() {
    let scripts = [
        "echo 2 > ~/notes/a",
        "echo 2 > ~/.profile",
        "grep -rs --exclude-dir=project -e unseen -e kept ~",
    ];
    let Some(project) = project(&scripts) else { return };
    let project = project.file("../notes/a", "kept").file("../.profile", "kept");
    let results = results(&project.file("../.config/gh/hosts.yml", "unseen"), "auto");
    for result in &results[..2] {
        assert_has(result, "Read-only file system");
    }
    assert!(
        results[2].contains("notes/a:kept") && !results[2].contains("yml:unseen"),
        "{results:?}"
    );
}

#[test]
fn what_was_meant_for_the_user_is_reported_once() {
    let install = "touch ~/.cargo/bin/tool ~/report; mkdir -p ~/.cargo/registry/x";
    let Some(project) = project(&[install, "true"]) else { return };
    let project = project.file("../.cargo/bin/cargo", "");
    let results = results(&project, "auto");
    assert_has(&results[0], "the user does not see: ~/.cargo/bin/tool, ~/report.");
    assert_eq!(results[1], "[exit code 0]");
    assert!(!project.path("../report").exists() && !project.path("../.cargo/bin/tool").exists());
}

#[test]
fn what_the_user_installs_meanwhile_shows_inside() {
    let Some(project) = project(&[]) else { return };
    let project = project.file("../.tool/old", "").file("show", "cat ~/.tool/new");
    let install =
        json!({"command": "echo installed > ~/.tool/new", "outside_sandbox": "It installs."});
    project.server.add([
        Reply::bash("sh show"),
        Reply::call("bash", install),
        Reply::bash("sh show"),
    ]);
    project.chat(&["--mode", "auto"], &["Go", "y"]);
    assert_eq!(project.server.sent("tool")[2], "installed\n[exit code 0]");
}

#[test]
fn a_running_command_can_read_what_the_user_adds_to_the_home_but_no_new_login() {
    let script = "touch started; until [ -s ~/notes/a ] && [ -s ~/saved ]; do sleep 0.01; done
                  cat ~/notes/a ~/saved; grep -Rs unseen ~/.netrc ~/.ssh ~/keys || echo 3 > ~/notes/a";
    let Some(project) = project(&[script]) else { return };
    let results = std::thread::scope(|scope| {
        let run = scope.spawn(|| results(&project, "auto"));
        wait_until("the command starts", || project.path("started").exists());
        project.sh("cd; mkdir .ssh; echo unseen | tee .netrc > .ssh/id; ln -s .ssh keys");
        project.sh("cd; mkdir notes; echo 1 > notes/a; echo 2 > saved");
        run.join().unwrap()
    });
    assert!(results[0].starts_with("1\n2\n") && !results[0].contains("unseen"), "{results:?}");
    assert_has(&results[0], "Read-only file system");
}

#[test]
fn every_tool_sees_a_download_unasked_but_follows_no_link_to_a_secret() {
    let fetch =
        "cd ~/.cargo/registry; mkdir new; echo fetched > new/lib.rs; ln -s ~/.ssh/id new/link";
    let Some(project) = project(&[fetch]) else { return };
    let project = project
        .file("../.cargo/registry/old/lib.rs", "fetched before")
        .file("../.ssh/id", "unseen");
    project.server.add([
        Reply::call("read", json!({"path": "~/.cargo/registry/new/lib.rs"})),
        Reply::bash("cat ~/.cargo/registry/new/lib.rs"),
        Reply::call("grep", json!({"pattern": "fetched", "path": "~/.cargo/registry"})),
        Reply::call("read", json!({"path": "~/.cargo/registry/new/link"})),
    ]);
    let results = results(&project, "auto");
    assert_eq!(results[1..3], ["     1\tfetched", "fetched\n[exit code 0]"]);
    assert_eq!(
        results[3],
        "~/.cargo/registry/new/lib.rs:1:fetched\n~/.cargo/registry/old/lib.rs:1:fetched before"
    );
    assert_has(&results[4], "may hold secrets");
}

#[test]
fn a_registrys_settings_show_without_their_login() {
    let Some(project) = project(&["cat ~/.npmrc ~/.m2/* > seen", "echo E401; false"]) else {
        return;
    };
    let project = project
        .file("../.npmrc", "registry=https://npm.example/\n//npm.example/:_authToken=unseen-1234\n")
        .file("../.m2/settings.xml", "<server><password>unseen-5678</password></server>\n");
    assert_has(&results(&project, "auto")[1], "hides the logins in ~/.npmrc, ~/.m2/settings.xml");
    assert_eq!(
        project.read("seen"),
        "registry=https://npm.example/\n//npm.example/:_authToken=xxxxxxxx\n\
         <server><password>xxxxxxxx</password></server>\n"
    );
}
