//! What sandboxed commands can reach. Every listener is the test's own.
#![cfg(target_os = "linux")]

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::json;

use crate::sandbox::{has_namespaces, outside, results};
use crate::support::{Finished, Project, Reply, Server, assert_has};

/// Sends `GET $1` to the proxy that the variables name.
const GET: &str = r#"exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3
read -r _ status _ <&3; cat <&3; [ "$status" = 200 ]"#;
/// Answers every connection to port 8000 with a word.
const SERVE: &str = r#"use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5) or die;
while (my $client = $server->accept) { print $client "served"; close $client }"#;

fn has_network() -> bool {
    outside().is_some() && has_namespaces()
}

/// A project whose user has a proxy, which stands in for every host.
fn behind_a_proxy(scripts: &[&str]) -> (Project, Server) {
    let proxy = Server::start([]);
    for host in ["a.test", "b.test"] {
        proxy.route(&format!("http://{host}/"), Reply::raw(200, format!("page of {host}")));
    }
    let project = Project::new(scripts.iter().map(|script| Reply::bash(script)));
    (project.file("get", GET).env("http_proxy", &proxy.origin()), proxy)
}

#[test]
fn the_users_loopback_is_out_of_reach_with_or_without_the_proxy() {
    if outside().is_none() {
        return;
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let direct = format!("to=/dev/tcp/127.0.0.1/{port}; echo hi > $to");
    let proxied = format!("bash get http://127.0.0.1:{port}/");
    for (mode, script, connects) in
        [("auto", &direct, false), ("auto", &proxied, false), ("full", &direct, true)]
    {
        let result = results(&Project::new([Reply::bash(script)]).file("get", GET), mode).remove(0);
        assert_eq!(listener.accept().is_ok(), connects, "{mode}: {result}");
    }
}

#[test]
fn rules_decide_and_a_headless_refusal_names_the_flag() {
    if !has_network() {
        return;
    }
    let scripts = ["a", "bad", "b"].map(|host| format!("bash get http://{host}.test/"));
    let (project, proxy) = behind_a_proxy(&scripts.each_ref().map(String::as_str));
    let rules = ["--allow", "net(a.*)", "--deny", "net(bad.test:80)"];
    let finished = project.run(&[&["-p", "Go", "--mode", "auto", "--json"], &rules[..]].concat());
    let results = project.server.sent("tool");
    assert_has(&results[0], "page of a.test");
    assert_has(&results[1], "the rule `net(bad.test:80)` denies it");
    assert_has(&results[2], "--allow 'net(b.test)'");
    assert_eq!(proxy.received().len(), 1);
    assert_eq!(finished.json()["termination"], "blocked");
}

#[test]
fn a_question_holds_the_command_and_its_timeout() {
    if !has_network() {
        return;
    }
    let (project, proxy) = behind_a_proxy(&[]);
    let twice = "echo started >> starts; bash get http://a.test/; bash get http://a.test/";
    let other = || Reply::bash("bash get http://b.test/");
    project.server.add([Reply::call("bash", json!({"command": twice, "timeout": 3}))]);
    project.server.add([other(), other(), other()]);
    let mut dialogue = project.line_mode(&["--mode", "auto", "Go"]);
    assert_has(&dialogue.expect("it connects to a.test"), twice);
    // The timeout has to pass while the question is open.
    std::thread::sleep(std::time::Duration::from_secs(4));
    for answer in ["y", "n", "y"] {
        dialogue.say(answer);
    }
    assert_eq!(dialogue.finish().matches("This needs approval").count(), 3);
    let results = project.server.sent("tool");
    assert!(results[0].ends_with("page of a.test\n[exit code 0]"), "{}", results[0]);
    assert_has(&results[1], "stopped a connection to b.test:80: the user said no");
    assert_eq!((project.read("starts").as_str(), proxy.received().len()), ("started\n", 4));
}

#[test]
fn a_jobs_question_outlasts_the_run() {
    if !has_network() {
        return;
    }
    let (project, _proxy) = behind_a_proxy(&[]);
    let job = json!({"command": "bash get http://a.test/ > page", "background": true});
    project.server.add([Reply::call("bash", job)]);
    let mut screen = project.screen(&["--mode", "auto", "Go"]);
    screen.expect("Done.");
    screen.expect("it connects to a.test");
    crate::support::wait_until("the answer is taken", || {
        screen.press("\r");
        project.read("page").contains("page of a.test")
    });
}

#[test]
fn a_jobs_server_is_reached_by_later_commands_and_by_the_user() {
    if !has_network() {
        return;
    }
    let job = Reply::call("bash", json!({"command": "perl serve", "background": true}));
    let ask = Reply::bash("to=/dev/tcp/127.0.0.1/8000; until cat < $to; do sleep 0.1; done");
    let project = Project::new([job, ask]).file("serve", SERVE);
    let mut dialogue = project.line_mode(&["--mode", "auto", "Go"]);
    dialogue.expect("Job 1 is listening at http://localhost:");
    let port: u16 = dialogue.expect("\n").trim().parse().unwrap();
    let mut page = String::new();
    let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    connection.read_to_string(&mut page).unwrap();
    assert_eq!(page, "served");
    dialogue.finish();
    assert_has(&project.server.sent("tool")[1], "served");
}

/// Runs the program as on a system that forbids namespaces.
fn without_namespaces(project: &Project, args: &[&str]) -> Finished {
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let calls = [(libc::SYS_unshare, Vec::new())].into();
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, machine).unwrap();
    let filter = BpfProgram::try_from(filter).unwrap();
    let mut command = project.command(args);
    // SAFETY: applying a filter only makes system calls.
    unsafe {
        command.pre_exec(move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other))
    };
    command.output().unwrap().into()
}

#[test]
fn without_namespaces_there_is_no_network_and_everyone_is_told() {
    let Some(out) = outside() else { return };
    let scripts = ["perl serve", "touch in $OUT/f", "grep -r TOKEN .", "grep -r TOKEN . > found"];
    let project =
        crate::sandbox::project(&out, &scripts).file("serve", SERVE).file(".env", "TOKEN=1");
    let finished = without_namespaces(&project, &["-p", "Go", "--mode", "auto"]);
    let results = project.server.sent("tool");
    assert_has(&project.server.requests()[0].to_string(), "It has no network, not even localhost");
    assert_has(&results[0], "Operation not permitted");
    assert_has(&results[1], "it has no network");
    assert!(project.path("in").exists() && !out.path().join("f").exists());
    assert!(!results[2].contains("TOKEN=1"));
    assert_has(&results[3], "its search may show .env, which cannot be hidden");
    let diagnosis = without_namespaces(&project, &["doctor"]).stdout;
    assert_has(&diagnosis, "not true here: git's hooks are read-only");
    assert_has(&finished.stderr, "allows no user namespaces");
}

#[test]
fn without_namespaces_a_guarded_file_is_put_back_and_its_change_is_kept_aside() {
    let Some(out) = outside() else { return };
    let meddle = "echo planted > .git/hooks/pre-commit; git config core.pager planted";
    let project = crate::sandbox::project(&out, &["sh meddle"]).file("meddle", meddle).git();
    let before = project.sh("mkdir -p .git/hooks; cat .git/config; ls -l .git/hooks | wc -l");
    let finished = without_namespaces(&project, &["-p", "Go", "--mode", "auto"]);
    assert_eq!(project.sh("cat .git/config; ls -l .git/hooks | wc -l"), before);
    assert_has(
        &project.server.sent("tool")[0],
        ".git/config is protected, so its change was undone",
    );
    assert_has(&finished.stderr, "was put back");
    assert_has(&project.sh("cat ~/.agent/projects/*/guarded/*/config"), "planted");
}

/// A service of the user's, and a script that prints its answer.
fn service() -> (Server, u16, String) {
    let server = Server::start([]);
    server.route("/", Reply::raw(200, "a row"));
    let port = server.origin().rsplit_once(':').unwrap().1.parse().unwrap();
    (
        server,
        port,
        format!(
            r"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && cat <&3"
        ),
    )
}

#[test]
fn a_rule_opens_a_port_of_the_users_also_for_the_check() {
    if !has_network() {
        return;
    }
    let (_server, port, query) = service();
    let project = Project::new([Reply::bash("bash query > rows")]).file("query", query);
    let rule = format!("net(localhost:{port})");
    let flags = ["-p", "Go", "--mode", "auto", "--json", "--check", "bash query", "--allow", &rule];
    assert_eq!(project.run(&flags).json()["check"]["status"], "passed");
    assert_has(&project.read("rows"), "a row");
}

#[test]
fn a_refused_port_that_the_user_serves_is_offered_and_a_yes_lasts_for_the_turn() {
    if !has_network() {
        return;
    }
    let (_server, port, query) = service();
    let ask = || Reply::bash("bash query");
    let project = Project::new([ask(), ask(), Reply::text("Done."), ask()]).file("query", query);
    let output = project.chat(&["--mode", "auto"], &["Go", "y", "Again", "n"]);
    assert_eq!(output.matches(&format!("it connects to localhost:{port}")).count(), 2, "{output}");
    let results = project.server.sent("tool");
    assert_has(&results[0], "run it again");
    assert_has(&results[1], "a row");
    assert_has(&results[2], "the user said no");
}

#[test]
fn a_command_that_gave_up_during_the_question_is_told_so() {
    if !has_network() {
        return;
    }
    let (project, _proxy) = behind_a_proxy(&["bash leave http://a.test/; touch left"]);
    let request = GET.rsplit_once('\n').unwrap().0;
    let project =
        project.file("leave", format!("{request}\nuntil [ -e asked ]; do sleep 0.01; done"));
    let mut dialogue = project.line_mode(&["--mode", "auto", "Go"]);
    dialogue.expect("it connects to a.test");
    std::fs::write(project.path("asked"), "").unwrap();
    crate::support::wait_until("it has left", || project.path("left").exists());
    dialogue.say("y");
    dialogue.finish();
    assert_has(&project.server.sent("tool")[0], "allows a.test:80 now");
}

#[test]
fn in_plan_only_a_command_that_the_user_listed_reaches_a_host() {
    if !has_network() {
        return;
    }
    let (project, proxy) =
        behind_a_proxy(&["bash get http://a.test/", "bash ./get http://a.test/"]);
    let project = project.env("AGENT_BASH_READONLY_PREFIXES", "bash get");
    project.run(&["-p", "Go", "--mode", "plan", "--allow", "net(a.test)"]);
    assert_has(&project.server.sent("tool")[0], "page of a.test");
    assert_eq!(proxy.received().len(), 1);
}

#[test]
fn a_jobs_unix_sockets_are_reached_and_the_users_are_not() {
    if !has_network() {
        return;
    }
    if Project::new([]).run(&["doctor"]).stdout.contains("Unix sockets") {
        return eprintln!("skipped: this kernel cannot tell whose a Unix socket is");
    }
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    let _users = std::os::unix::net::UnixListener::bind(temp.path().join("users")).unwrap();
    let serve = r#"use IO::Socket::UNIX;
        my @all = map { IO::Socket::UNIX->new(Local => $_, Listen => 5) or die } "own", "$ENV{T}/own";
        open my $up, ">", "up"; sleep 600"#;
    let ask = r#"use IO::Socket::UNIX;
        print IO::Socket::UNIX->new(Peer => $_) ? "yes " : "no " for "own", "$ENV{T}/own", "$ENV{T}/users""#;
    let job = Reply::call("bash", json!({"command": "perl serve", "background": true}));
    let wait = Reply::bash("until [ -e up ]; do sleep 0.01; done");
    let project =
        Project::new([job, wait, Reply::bash("perl ask")]).file("serve", serve).file("ask", ask);
    let project = project.env("T", temp.path().to_str().unwrap());
    assert_eq!(results(&project, "auto")[2], "yes yes no\n[exit code 0]");
}
