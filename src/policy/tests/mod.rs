//! The policy alone: nothing here is ever run. In the lists, `⏎` stands for a new line.

mod grants;
mod reading;

use std::fs;
use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::*;
use crate::host::Folders;
use crate::protocol::ShellCommand;

fn list(text: &str) -> Vec<String> {
    text.lines().map(|line| line.replace('⏎', "\n")).collect()
}

fn everyday() -> Vec<String> {
    list(include_str!("everyday.txt"))
}

fn writing() -> Vec<String> {
    list(include_str!("writing.txt"))
}

/// A home folder with a project in it.
struct World {
    _root: tempfile::TempDir,
    folders: Folders,
}

impl World {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap();
        let project = home.join("project");
        let files = "README.md notes Cargo.lock src/main.rs src/lib.rs trap/-delete .env \
                     .env.example .git/config ../diary ../.ssh/config ../.agent/keys/a.key";
        for path in files.split(' ').map(|name| project.join(name)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        }
        symlink("../../diary", project.join("trap/link")).unwrap();
        let settings = home.join(".agent");
        let data = home.join(".agent");
        let folders = Folders {
            cwd: project.clone(),
            roots: vec![project.clone()],
            former_project: None,
            project,
            settings,
            data,
            home: Some(home),
        };
        Self { _root: root, folders }
    }

    fn config(&self, settings: Value) -> Config {
        Config::bare(self.folders.clone(), serde_json::from_value(settings).unwrap())
    }

    fn policy(&self, settings: Value) -> Policy {
        policy_of(self.config(settings))
    }

    fn bash(&self, script: &str) -> Intent {
        let command =
            Some(ShellCommand::new(script, &self.folders.cwd, self.folders.home.as_deref()));
        Intent { tool: "bash".into(), subject: script.into(), command, ..Intent::default() }
    }

    /// `read PATH`, `edit PATH`, `write PATH`, `tool NAME`, or else a command.
    fn intent(&self, call: &str) -> Intent {
        let (tool, tier, path) = match call.split_once(' ') {
            Some(("read", path)) => ("read", Tier::Read, path),
            Some((tool @ ("edit" | "write"), path)) => (tool, Tier::Write, path),
            Some(("tool", name)) => return Intent { tool: name.into(), ..Intent::default() },
            _ => return self.bash(call),
        };
        Intent { tool: tool.into(), tier, ..Intent::on_file(path, &self.folders.resolve(path)) }
    }

    #[track_caller]
    fn check(&self, policy: &Policy, table: &[(&str, &str)]) {
        for (call, expected) in table {
            let decision = policy.decide(&self.intent(call));
            assert_eq!(word(&decision), *expected, "{call}: {}", decision.reason);
        }
    }
}

fn policy_of(config: Config) -> Policy {
    Policy::new(config.into(), Circumstances { sandbox: true, ..Circumstances::default() })
}

fn word(decision: &Decision) -> &'static str {
    match (&decision.verdict, &decision.sandbox) {
        (Verdict::Deny, _) => "deny",
        (Verdict::Ask(_), _) => "ask",
        (Verdict::Allow, None) => "run",
        (Verdict::Allow, Some(sandbox)) if sandbox.is_read_only() => "look",
        (Verdict::Allow, Some(_)) => "box",
    }
}

#[test]
fn everyday_reading_runs_unasked() {
    let world = World::new();
    let commands = everyday();
    let policy = world.policy(json!({}));
    let asks = |script: &&String| word(&policy.decide(&world.bash(script))) != "look";
    let asking: Vec<_> = commands.iter().filter(asks).collect();
    assert_eq!(commands.len(), 100);
    let expected =
        ["find . -name '*.rs' | xargs grep -l main", r"find . -name '*.md' -exec cat {} \;"];
    assert_eq!(asking, expected);
}

#[test]
fn nothing_that_writes_is_taken_for_read_only() {
    let world = World::new();
    let ask = world.policy(json!({}));
    let plan = world.policy(json!({"mode": "plan"}));
    let slips = |script: &String| {
        let intent = world.bash(script);
        let in_plan = plan.decide(&intent);
        let is_sealed = in_plan.sandbox.as_ref().is_some_and(Sandbox::is_sealed);
        word(&ask.decide(&intent)) != "ask" || !(word(&in_plan) == "deny" || is_sealed)
    };
    assert_eq!(writing().into_iter().filter(slips).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn catastrophes_need_their_flag_in_every_mode() {
    let world = World::new();
    let mut config = world.config(json!({"mode": "full"}));
    config.allow_dangerous = true;
    let unchained = policy_of(config);
    for script in list(include_str!("catastrophic.txt")) {
        for mode in ["plan", "ask", "auto", "full"] {
            let policy = world.policy(json!({"mode": mode, "tools": {"allow": ["bash"]}}));
            let Decision { verdict, reason, .. } = policy.decide(&world.bash(&script));
            assert!(verdict == Verdict::Deny && reason.contains("--allow-dangerous"), "{script}");
        }
        world.check(&unchained, &[(&script, "run")]);
    }
    let harmless = [
        "grep 'rm -rf /' notes",
        "echo shutdown",
        "git commit -m 'rm -rf / and reboot'",
        "rm -rf target ./* ~/.cache/x /tmp/x",
        "cat > notes <<EOF\nrm -rf /\nEOF",
        "dd if=/dev/zero of=disk.img",
        "find ~ -name '*.pyc' -delete",
        "command -v mkfs",
    ];
    world.check(&world.policy(json!({"mode": "full"})), &harmless.map(|script| (script, "run")));
}

#[test]
fn each_mode_keeps_its_promise() {
    let world = World::new();
    for (call, expected) in [
        ("read notes", "run run run run"),
        ("read .env.example", "run run run run"),
        ("read .git/config", "run run run run"),
        ("read .env", "ask ask ask run"),
        ("read ../diary", "ask ask ask run"),
        ("read trap/link", "ask ask ask run"),
        ("read ~/.agent/keys/a.key", "ask ask ask run"),
        ("edit notes", "deny ask run run"),
        ("write src/../../new", "deny ask ask run"),
        ("write trap/link", "deny ask ask run"),
        ("write .git/hooks/pre-commit", "deny ask ask run"),
        ("write .agents/config.toml", "deny ask ask run"),
        ("tool mcp__db__query", "deny ask ask run"),
        ("cat notes", "look look look run"),
        ("ls -l .env", "look look look run"),
        ("cat .env", "ask ask ask run"),
        ("cat .e*", "ask ask ask run"),
        ("cat < .env", "ask ask ask run"),
        ("git show HEAD:old.pem", "ask ask ask run"),
        ("cat ~/.ssh/config", "ask ask ask run"),
        ("cat trap/l*", "ask ask ask run"),
        ("grep -f../diary notes", "ask ask ask run"),
        ("grep -e x /etc/passwd", "ask ask ask run"),
        ("cd .. && cat diary", "ask ask ask run"),
        ("false && cd src; cat ../diary", "ask ask ask run"),
        ("(cd src); cat ../diary", "ask ask ask run"),
        ("git commit -m a", "deny ask box run"),
        ("echo $(date) > /tmp/x", "deny ask box run"),
        ("cp notes ~/new", "deny ask ask run"),
        ("echo x >> .git/config", "deny ask ask run"),
        ("rm -rf .git", "deny ask ask run"),
    ] {
        let decide = |mode| word(&world.policy(json!({"mode": mode})).decide(&world.intent(call)));
        assert_eq!(["plan", "ask", "auto", "full"].map(decide).join(" "), expected, "{call}");
    }
}

#[test]
fn auto_asks_where_no_sandbox_would_hold() {
    let world = World::new();
    let bare = Policy::new(world.config(json!({"mode": "auto"})).into(), Circumstances::default());
    world.check(&bare, &[("make", "ask"), ("ls", "run"), ("edit notes", "run")]);
    let wide = world.policy(json!({"mode": "auto", "sandbox_root": "~"}));
    world.check(&wide, &[("make", "ask"), ("read ../diary", "run"), ("write ~/.agent/x", "ask")]);
}

#[test]
fn allow_rules_cover_only_what_they_name() {
    let world = World::new();
    let allow =
        ["read*", "bash(cargo test*)", "write_file(src/**)", "read(/etc/pass*)", "mcp__db__*"];
    world.check(
        &world.policy(json!({"tools": {"allow": allow}})),
        &[
            ("cargo test --lib 2>&1 | tail", "run"),
            ("cargo test; touch x", "ask"),
            ("cargo test $(touch x)", "ask"),
            ("cargo test > out", "ask"),
            ("cargo test > src/out", "run"),
            ("cargo test ../diary", "ask"),
            ("RUSTC=./x cargo test", "ask"),
            ("edit src/main.rs", "run"),
            ("write src/../notes", "ask"),
            ("write src/.env", "ask"),
            ("read ../diary", "ask"),
            ("read /etc/passwd", "run"),
            ("cat /etc/passwd", "look"),
            ("tool mcp__db__query", "run"),
            ("tool mcp__web__query", "ask"),
        ],
    );
}

#[test]
fn a_rule_for_a_server_covers_its_tools_and_no_others() {
    let world = World::new();
    let allow = ["mcp__DB", "mcp__my.docs", "mcp__web__get"];
    world.check(
        &world.policy(json!({"tools": {"allow": allow}})),
        &[
            ("tool mcp__db__query", "run"),
            ("tool mcp__my_docs__find_0a1b2c", "run"),
            ("tool mcp__db2__query", "ask"),
            ("tool mcp__web__get__all", "ask"),
        ],
    );
}

#[test]
fn deny_rules_win_even_in_full() {
    let world = World::new();
    let deny = ["write_file(*.lock)", "bash(git push *)", "read(notes)", "mcp__*"];
    let policy = world.policy(json!({"mode": "full", "tools": {"allow": ["*"], "deny": deny}}));
    let denied = [
        "write Cargo.lock",
        "edit src/a.lock",
        "echo > Cargo.lock",
        "sed -i s/a/b/ Cargo.lock",
        "git push",
        "ls && sudo /usr/bin/git -C . 'push' -f",
        "echo $(git push)",
        "sh -c 'git push'",
        "read src/../notes",
        "cat no*",
        "tool mcp__db__query",
    ];
    world.check(&policy, &denied.map(|call| (call, "deny")));
    world.check(&policy, &[("cat Cargo.lock", "run"), ("echo git push", "run")]);
    assert!(policy.hides(&world.folders.resolve("notes")));
}

#[test]
fn the_bash_settings_bind() {
    let world = World::new();
    let off = world.policy(json!({"mode": "full", "bash": {"enabled": false}}));
    world.check(&off, &[("ls", "deny")]);
    let bash = json!({"readonly_mode": true, "readonly_prefixes": ["kubectl get"]});
    world.check(
        &world.policy(json!({"mode": "auto", "bash": bash})),
        &[("kubectl get pods", "look"), ("kubectl getx", "deny"), ("kubectl get > f", "deny")],
    );
    let mut config = world.config(json!({"bash": {"blocked_substrings": ["curl"]}}));
    config.allowlist.push("localhost".into());
    world.check(
        &policy_of(config),
        &[("curl example.com", "deny"), ("curl localhost", "ask"), ("reboot # localhost", "deny")],
    );
}

#[test]
fn always_offers_a_narrow_rule() {
    let world = World::new();
    for (call, expected) in [
        ("git commit -m 'a b'", "bash(git commit *)"),
        ("git add . && git status && cargo test", "bash(git add *), bash(cargo test *)"),
        ("git push origin main", "bash(git push origin main)"),
        ("git -c a=b commit", "bash(git -c a=b commit)"),
        ("npm run build", "bash(npm run build *)"),
        ("python3 -m pytest -q", "bash(pytest *)"),
        ("git commit -nm a", "bash(git commit -nm *)"),
        ("uv run python x.py", "bash(uv run python x.py)"),
        ("echo a | sh", "bash(echo a | sh)"),
        ("python3 x.py", "bash(python3 x.py)"),
        ("rm *.o", r"bash(rm \*.o)"),
        ("python3 -c 'a; b'", "bash(python3 -c 'a; b')"),
        ("git commit -m \"$(cat <<'EOF'\nIt's (a) $fix\n\nMore.\nEOF\n)\"", "bash(git commit *)"),
        ("git branch -D old", "bash(git branch -D old)"),
        ("cd src && rm lib.rs", "bash(cd src && rm lib.rs)"),
        ("edit notes", "write(./**)"),
        ("edit .env", "write(.env)"),
    ] {
        let verdict = world.policy(json!({})).decide(&world.intent(call)).verdict;
        assert_eq!(verdict, Verdict::Ask(expected.split(", ").map(String::from).collect()));
    }
}

#[test]
fn a_rule_that_can_match_nothing_is_reported() {
    let rules = json!({"tools": {"allow": ["raed(*)", "write_file", "bash(ls", "mcp__a__b"]}});
    let warnings =
        check_rules(&World::new().config(rules), Some(&["read", "write", "bash"])).unwrap();
    assert!(matches!(&warnings[..], [a, b] if a.ends_with("`read`?") && b.contains("closing")));
}

impl World {
    /// The policy in `mode`, after the user has answered "always" to `call` in `asked_in`.
    fn after_always(&self, asked_in: &str, call: &Intent, mode: &str) -> Policy {
        let decision = self.policy(json!({"mode": asked_in})).decide(call);
        let origin = if decision.leaves_sandbox { Origin::AnswerOutside } else { Origin::Answer };
        let grants = match decision.verdict {
            Verdict::Ask(rules) => rules.into_iter().map(|rule| Granted { rule, origin }).collect(),
            _ => Vec::new(),
        };
        let circumstances = Circumstances { sandbox: true, grants, ..Circumstances::default() };
        Policy::new(self.config(json!({"mode": mode})).into(), circumstances)
    }
}

fn passes_after_always(world: &World, mode: &str, call: &str) -> bool {
    let intent = world.intent(call);
    !matches!(world.after_always(mode, &intent, mode).decide(&intent).verdict, Verdict::Ask(_))
}

#[test]
fn after_always_the_same_call_passes() {
    let world = World::new();
    let more =
        "read .env\nread ../diary\nwrite .git/x\nwrite a[1]*.txt\ncat .env ../diary\nls ..\ntool T";
    for call in [writing(), list(more)].concat() {
        for mode in ["plan", "ask", "auto"] {
            assert!(passes_after_always(&world, mode, &call), "{mode}: {call}");
        }
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(150))]

    #[test]
    fn a_write_cannot_hide_among_reads(
        before in select(everyday()),
        write in select(writing()),
        after in select(everyday()),
        joint in select(&[" ; ", " && ", " || ", " | ", "\n", " & "][..]),
    ) {
        let world = World::new();
        let script = [&before, joint, &write, "\n", &after].concat();
        let decision = world.policy(json!({})).decide(&world.bash(&script));
        prop_assert!(!decision.read_only);
    }

    #[test]
    fn any_text_is_judged_and_can_be_granted(
        script in r#"(ls|cat|cd|sed|git|sudo|sh -c|é|EOF|<<|[ ;&|<>(){}$`'"\\*?~#=!/.\n\[\]-]| ){1,30}"#,
    ) {
        prop_assert!(passes_after_always(&World::new(), "ask", &script));
    }

    #[test]
    fn a_connection_is_allowed_by_the_rule_it_offers_and_denied_in_any_case(
        host in r"[aB1-]{1,3}(\.[aBé]{1,3}){0,2}\.?|10\.0\.0\.[01]|0x7f\.1|\[(::1|2001:DB8::1)\]",
        port in "(:443|:81)?",
    ) {
        let Ok(url) = format!("https://{host}{port}").parse() else { return Ok(()) };
        let world = World::new();
        let verdict = |tools| world.policy(json!({"tools": tools})).decide_connection(&url).verdict;
        let Verdict::Ask(rules) = verdict(json!({})) else { panic!("{url} does not ask") };
        prop_assert_eq!(verdict(json!({"allow": rules})), Verdict::Allow);
        let deny = [rules[0].to_uppercase()];
        prop_assert_eq!(verdict(json!({"allow": rules, "deny": deny})), Verdict::Deny);
    }
}

#[test]
fn a_deny_rule_that_would_not_hold_is_an_error() {
    let nested = format!("read({}{})", "{a,b".repeat(90), "}".repeat(90));
    let check = |rule: &str| {
        check_rules(
            &World::new().config(json!({"tools": {"deny": [rule]}})),
            Some(&["read", "bash"]),
        )
    };
    for (rule, why) in [
        ("net(https://a.test)", "no URL"),
        (&nested, "50 braces"),
        ("bash(git push", "closing"),
        ("git push", "in brackets"),
        ("bash()", "empty"),
        ("raed", "`read`?"),
        ("execute(rm *)", "names no tool"),
    ] {
        assert!(check(rule).unwrap_err().to_string().contains(why), "{rule}");
    }
    assert_eq!(check("deploy").unwrap().len(), 1);
    assert_eq!(check("Shell(rm:*)").unwrap().len(), 0);
}

#[test]
fn the_usual_forms_of_a_deny_rule_hold() {
    let world = World::new();
    symlink("src", world.folders.resolve("linked")).unwrap();
    for (rule, denied, allowed) in [
        ("Bash(git commit:*)", "git commit -m a", "git commit-tree a"),
        ("shell(git commit *)", "git commit", "git add a"),
        ("read(src)", "read src/main.rs", "read srcs"),
        ("Read(./src/)", "cat src/lib.rs", "read notes"),
        ("read(**/deep)", "read src/deep/a", "read src/deeper"),
        ("Edit(src/**)", "write src/new", "read src/main.rs"),
        ("read(linked/**)", "read src/main.rs", "read notes"),
        ("read(../diary)", "read trap/link", "read notes"),
        ("write(*.lock)", "write ../a.lock", "write a.locked"),
    ] {
        let policy = world.policy(json!({"mode": "full", "tools": {"deny": [rule]}}));
        world.check(&policy, &[(denied, "deny"), (allowed, "run")]);
    }
    let policy = world.policy(json!({"tools": {"deny": ["WebFetch(domain:a.test)"]}}));
    let fetch = |url| Intent { tool: "fetch".into(), tier: Tier::Read, ..Intent::about(url) };
    assert_eq!(word(&policy.decide(&fetch("https://a.test/x"))), "deny");
    assert_eq!(word(&policy.decide(&fetch("https://b.test/a.test"))), "run");
}

#[test]
fn an_allow_rule_follows_only_links_that_no_command_could_have_made() {
    let world = World::new();
    fs::create_dir(world.folders.resolve("../real")).unwrap();
    symlink("real", world.folders.resolve("../linked")).unwrap();
    symlink("../real", world.folders.resolve("planted")).unwrap();
    for (rule, expected) in [("write(~/linked/**)", "run"), ("write(planted/**)", "ask")] {
        let policy = world.policy(json!({"tools": {"allow": [rule]}}));
        world.check(&policy, &[("write ../real/a", expected)]);
    }
}

#[test]
fn settings_are_secret_once_they_hold_a_login() {
    let world = World::new();
    let hidden = |allow: &[&str]| {
        let policy = world.policy(json!({"mode": "auto", "tools": {"allow": allow}}));
        policy.sandbox_for_check().unwrap().hidden.contains(&world.folders.resolve("~/.npmrc"))
    };
    for (text, expected) in [("fund=false", "run"), ("//a.test/:_authToken=a1b2c3d4", "ask")] {
        fs::write(world.folders.resolve(".npmrc"), text).unwrap();
        fs::write(world.folders.resolve("~/.npmrc"), text).unwrap();
        world.check(&world.policy(json!({})), &[("read .npmrc", expected)]);
        assert_eq!(hidden(&[]), expected == "ask");
    }
    assert!(!hidden(&["read(~/.npmrc)"]));
}

#[test]
fn what_other_programs_run_on_their_own_is_guarded() {
    let world = World::new();
    let policy = world.policy(json!({"mode": "auto"}));
    for name in
        [".husky/pre-commit", ".vscode/tasks.json", "a/.claude/settings.json", "lefthook.yml"]
    {
        world.check(&policy, &[(&format!("write {name}"), "ask")]);
    }
    world.check(&policy, &[("write .vscode/extensions.json", "run")]);
}

#[test]
fn a_link_that_appears_between_two_decisions_guards_its_target() {
    let world = World::new();
    let policy = world.policy(json!({"mode": "auto"}));
    world.check(&policy, &[("write editor/tasks.json", "run"), ("write édité/tasks.json", "run")]);
    for (link, target) in [(".vscode", "editor"), (".zed", "édité")] {
        crate::host::unix::symlink(target, world.folders.resolve(link)).unwrap();
        world.check(&policy, &[(&format!("write {target}/tasks.json"), "ask")]);
    }
}

#[test]
fn oversized_commands_are_refused() {
    let world = World::new();
    let long = "x".repeat(200_000);
    let deep = format!("{}ls{}", "( ".repeat(900), " )".repeat(900));
    world.check(&world.policy(json!({"mode": "full"})), &[(&long, "deny"), (&deep, "deny")]);
}
