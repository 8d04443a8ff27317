//! Which commands only read, and what they get to see.

use super::*;

fn blanked(world: &World, policy: &Policy, script: &str) -> Vec<String> {
    let decision = policy.decide(&world.bash(script));
    assert_eq!(decision.verdict, Verdict::Allow, "{script}: {}", decision.reason);
    decision.sandbox.unwrap().blanked.iter().map(|path| world.folders.show(path)).collect()
}

#[test]
fn text_is_not_taken_for_a_path_or_an_action() {
    let world = World::new();
    let reading = [
        "cut -d / -f1 notes",
        "sort -t / -k2 notes",
        "awk -F / '{print $1}' notes",
        "grep -A 3 / notes",
        "git check-ignore .env",
        "jq .dev.environment notes",
        "jq .env notes",
        "git grep -n .env",
        "git grep -e /etc",
        "git log -S .env --oneline -- .env",
        "git diff -- . ':(exclude).env'",
        "xxd -l 16 notes",
        "uniq -f 1 notes",
        "sed -n -e 1p -e 2p notes",
        "grep -r --include=*.{py,js} x .",
        "cat src/{main,lib}.rs",
    ];
    let policy = world.policy(json!({}));
    world.check(&policy, &reading.map(|script| (script, "look")));
    let others = [
        "jq -n env",
        "xxd -l 16 notes out",
        "sed -n -e 1p -e 'w out' notes",
        "cat {notes,.env}",
        "find . -{print,delete}",
        "git -C src diff --no-index /dev/null ../.env",
        "echo \"$(cat <<EOF\n$(touch x)\nEOF\n)\"",
        "echo \"$(cat <<'EOF'\na\nEOF\ntouch x\nEOF\n)\"",
    ];
    world.check(&policy, &others.map(|script| (script, "ask")));
}

#[test]
fn a_link_is_judged_by_its_name_too() {
    let world = World::new();
    symlink("../notes", world.folders.resolve("src/.env")).unwrap();
    symlink("README.md", world.folders.resolve(".env.local")).unwrap();
    symlink("trap", world.folders.resolve("private")).unwrap();
    let policy = world.policy(json!({"tools": {"deny": ["read(private/**)"]}}));
    let asking = ["read src/.env", "cat src/.env", "read README.md", "cat README.md"];
    world.check(&policy, &asking.map(|call| (call, "ask")));
    world.check(&policy, &[("read private/-delete", "deny"), ("read trap/-delete", "deny")]);
    assert!(passes_after_always(&world, "ask", "read src/.env"));
    assert_eq!(blanked(&world, &world.policy(json!({})), "grep -r x src"), ["notes"]);
}

#[test]
fn a_search_does_not_see_secrets_or_denied_files() {
    let world = World::new();
    let deny = json!({"deny": ["read(src/**)"]});
    let ask = world.policy(json!({"tools": deny}));
    for script in ["grep -r x .", "grep -rn x", "rg -uu x", "git grep x", "ls .env; grep -r x"] {
        assert_eq!(blanked(&world, &ask, script), [".env", "src"], "{script}");
    }
    for script in ["grep x notes", "git status", "rg x notes", "grep -r x trap"] {
        assert_eq!(blanked(&world, &ask, script), [""; 0], "{script}");
    }
    let full = world.policy(json!({"mode": "full", "tools": deny}));
    assert_eq!(blanked(&world, &full, "grep -r x ."), ["src"]);
    world.check(&full, &[("grep -r x . > out", "deny")]);
    let allowed = world.policy(json!({"tools": {"allow": ["read(.env)"]}}));
    assert_eq!(blanked(&world, &allowed, "grep -r x ."), [""; 0]);
}

#[test]
fn a_search_asks_where_hiding_would_not_do() {
    let world = World::new();
    let bare = Policy::new(world.config(json!({})).into(), Circumstances::default());
    world.check(&bare, &[("grep -r x .", "ask"), ("grep -r x src", "run")]);
    let policy = world.policy(json!({}));
    world.check(&policy, &[("diff -r src trap", "ask")]);
    for number in 0..=1000 {
        fs::write(world.folders.resolve(format!("src/{number}.pem")), "").unwrap();
    }
    world.check(&policy, &[("grep -r x src", "ask")]);
    assert!(passes_after_always(&world, "ask", "grep -r x src"));
}

#[test]
fn nothing_is_hidden_from_a_program_that_runs_beside_a_search() {
    let world = World::new();
    let auto = world.policy(json!({"mode": "auto"}));
    for script in ["make; cat $LOG", "make && git grep x", "make && grep -r x src"] {
        assert_eq!(blanked(&world, &auto, script), [""; 0], "{script}");
    }
    world.check(&auto, &[("make && grep -r x .", "ask")]);
}

#[test]
fn an_approved_key_file_leaves_its_neighbours_hidden() {
    let world = World::new();
    fs::write(world.folders.resolve("~/.ssh/id"), "").unwrap();
    let decision =
        world.policy(json!({"mode": "auto"})).decide(&world.bash("cat ~/.ssh/config; make"));
    let hidden = decision.sandbox.unwrap().hidden;
    let is_hidden = |name| hidden.iter().any(|path| world.folders.resolve(name).starts_with(path));
    assert_eq!(["~/.ssh/config", "~/.ssh/id"].map(is_hidden), [false, true]);
}
