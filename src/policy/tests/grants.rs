//! What an answer of "always" covers.

use super::*;

fn in_folder(world: &World, folder: &str, script: &str) -> Intent {
    let cwd = crate::host::file::real_path(&world.folders.resolve(folder));
    Intent {
        command: Some(ShellCommand::new(script, &cwd, world.folders.home.as_deref())),
        ..world.bash(script)
    }
}

#[test]
fn a_grant_covers_calls_like_the_one_shown_and_no_others() {
    let world = World::new();
    for (approved, covered, others) in [
        ("git branch a", "git branch b", "git branch -D a|git branch --del a|git branch -M a b"),
        ("git switch -c a", "git switch main", "git switch -f a|git switch --discard-changes a"),
        ("git commit -m a", "git commit -am '- fix'", "git commit --amend|cd .. && git commit"),
        ("git worktree add a", "git worktree add b", "git worktree add ../b|git worktree remove a"),
        (
            "npm install",
            "npm install a",
            "npm install -g a|npm install --prefix=~/a|npm install --prefix ~/new a",
        ),
        ("git fetch", "git fetch up", "git fetch -p|git fetch --prune|git fetch . +a:b"),
        ("git commit -m a", "git commit -qm b", "git commit --no-verify -m a|git commit -nm a"),
        ("git commit --no-verify -m a", "git commit -m b --no-verify", "git commit --no-gpg-sign"),
        ("python3 - <<'E'\n1\nE", "python3 - <<'E'\n1\nE", "python3 - <<'E'\n2\nE|python3 -"),
        ("python3", "ls; python3", "python3 <<'E'\n2\nE|python3 < notes|python3 <<< 2"),
        ("docker compose exec a ls", "docker compose exec a ls", "docker compose exec a rm b"),
        ("uv run python a.py", "uv run python a.py", "uv run python -c 1|uv run python b.py"),
        (".venv/bin/pytest -q a", "CI=1 timeout 60 pytest -x b", "pytest --basetemp=src"),
        ("pytest a", "uv run python -m pytest -k b", "LD_PRELOAD=./pytest pytest|sudo pytest"),
        ("cargo test a", "RUST_BACKTRACE=1 cargo test --lib b", "cargo test --config a=b"),
        ("git revert a", "git revert b", "git revert --skip"),
        ("mkdir a", "cd src && mkdir b", "mkdir ../b|mkdir .git/b"),
        ("rm -r build", "ls; rm -r build", "cd src && rm -r build|rm -r build src"),
        ("rm a b", "rm a  b", "rm 'a b'"),
        ("edit notes", "write src/new", "write .env|write .agents/a|write ../diary|rm notes"),
        ("read ../diary", "read trap/link", "read ../other|read ~/.ssh/config"),
        ("read ../docs/a", "read ../docs/b/c", "read ../docs/a.pem|write ../docs/a|read ../diary"),
    ] {
        let policy = world.after_always("ask", &world.intent(approved), "ask");
        world.check(&policy, &[(covered, "run")]);
        for call in others.split('|') {
            world.check(&policy, &[(call, "ask")]);
        }
    }
}

#[test]
fn a_rule_that_was_saved_too_wide_keeps_only_its_safe_meaning() {
    let world = World::new();
    let rules =
        ["bash(uv run python *)", "bash(docker compose exec *)", "bash(sh)", "bash(git commit *)"];
    let grants = rules.map(|rule| Granted { rule: rule.into(), origin: Origin::Answer }).into();
    let circumstances = Circumstances { sandbox: true, grants, ..Circumstances::default() };
    world.check(
        &Policy::new(world.config(json!({})).into(), circumstances),
        &[
            ("uv run python -m pytest", "run"),
            ("git commit -m a", "run"),
            ("uv run python -c 1", "ask"),
            ("docker compose exec a sh", "ask"),
            ("cat notes | sh", "ask"),
            ("git commit --no-verify", "ask"),
        ],
    );
}

#[test]
fn a_grant_is_judged_with_the_folder_of_the_call() {
    let world = World::new();
    let folders = [".", "src", "../.ssh"];
    for approved in folders {
        let policy = world.after_always("ask", &in_folder(&world, approved, "rm -r build"), "ask");
        for folder in folders {
            let verdict = policy.decide(&in_folder(&world, folder, "rm -r build")).verdict;
            assert_eq!(verdict == Verdict::Allow, folder == approved, "{approved}, then {folder}");
        }
    }
}

#[test]
fn a_command_leaves_the_sandbox_only_if_the_question_said_so() {
    let world = World::new();
    for (asked_in, script, expected) in [
        ("ask", "make", "box"),
        ("auto", "cat ../diary && make", "box"),
        ("auto", "cat ~/.ssh/config; make", "box"),
        ("auto", "echo a > .env", "box"),
        ("auto", "make && cp notes ~/new", "run"),
        ("auto", "git push -u origin main", "run"),
        ("auto", "git init r && cd r && git remote add a b", "box"),
    ] {
        let call = world.bash(script);
        let asked = world.policy(json!({"mode": asked_in})).decide(&call);
        assert_eq!(asked.reason.contains("outside the sandbox"), expected == "run", "{script}");
        assert_eq!(asked.sandbox.is_some(), asked_in == "auto" && expected == "box", "{script}");
        world.check(&world.after_always(asked_in, &call, "auto"), &[(script, expected)]);
    }
    let written = world.policy(json!({"mode": "auto", "tools": {"allow": ["bash(make)"]}}));
    world.check(&written, &[("make", "run"), ("make; cargo test", "box")]);
}

#[test]
fn asking_to_leave_the_sandbox_takes_its_own_answer() {
    let world = World::new();
    let mut call = world.bash("make install");
    call.command.as_mut().unwrap().outside_sandbox = Some("It needs /opt.".into());
    let decide = |mode| word(&world.policy(json!({"mode": mode})).decide(&call));
    assert_eq!(["plan", "ask", "auto", "full"].map(decide), ["deny", "ask", "ask", "run"]);
    assert_eq!(
        word(&world.after_always("ask", &world.bash("make install"), "auto").decide(&call)),
        "ask"
    );
    assert_eq!(word(&world.after_always("auto", &call, "auto").decide(&call)), "run");
}

#[test]
fn a_private_address_needs_a_rule_of_its_own() {
    let rules = json!({"allow": ["net(*.test)", "net(10.0.0.1:81)"], "deny": ["net(bad.test)"]});
    let policy = World::new().policy(json!({"mode": "auto", "tools": rules}));
    let verdict = |url: &str| policy.decide_connection(&url.parse().unwrap()).verdict;
    let asks = |rule: &str| Verdict::Ask(vec![rule.into()]);
    assert_eq!(verdict("https://A.test:8443"), Verdict::Allow);
    assert_eq!(verdict("http://10.0.0.1:81"), Verdict::Allow);
    assert_eq!(verdict("https://bad.test."), Verdict::Deny);
    assert_eq!(verdict("https://example.com"), asks("net(example.com)"));
    assert_eq!(verdict("https://example.com:22"), asks("net(example.com:22)"));
    assert_eq!(verdict("http://10.0.0.1"), asks("net(10.0.0.1:80)"));
    assert_eq!(verdict("http://0x7f.1"), asks("net(127.0.0.1:80)"));
    assert_eq!(verdict("http://[::1]"), asks(r"net(\[::1\]:80)"));
}

#[test]
fn a_rule_for_every_host_opens_no_port_of_the_users() {
    let verdict = |rule| {
        World::new()
            .policy(json!({"mode": "auto", "tools": {"allow": [rule]}}))
            .decide_port(5432)
            .verdict
    };
    assert_eq!(verdict("net(*)"), Verdict::Ask(vec!["net(localhost:5432)".into()]));
    assert_eq!(verdict("net(localhost:*)"), Verdict::Allow);
}
