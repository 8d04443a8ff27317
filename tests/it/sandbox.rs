//! Real commands in the real sandbox. Each test aims only at files and listeners of its own.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Project, Reply, assert_has};

/// A folder that is neither the project nor a temp folder. Commands reach it as `$OUT`, which the
/// policy cannot see through, so only the sandbox stands in the way.
pub fn outside() -> Option<TempDir> {
    if cfg!(not(target_os = "linux")) {
        eprintln!("skipped: these tests know only Linux's sandbox");
        return None;
    }
    let probe = Project::new([]).run(&["-p", "/mode auto"]);
    if probe.stderr.contains("no sandbox") {
        let has_landlock = std::fs::read_to_string("/sys/kernel/security/lsm")
            .map_or(true, |modules| modules.contains("landlock"));
        let must_run = has_landlock && std::env::var_os("CI").is_some();
        assert!(!must_run, "the sandbox tests cannot run: {}", probe.stderr);
        eprintln!("skipped: this system has no sandbox");
        return None;
    }
    // The sandbox lets commands write in temp folders, and the build may be in one.
    let build = std::path::PathBuf::from(env!("CARGO_TARGET_TMPDIR"));
    let is_temporary = ["/tmp", "/var/tmp"].iter().any(|temp| build.starts_with(temp));
    Some(TempDir::new_in(if is_temporary { std::env::home_dir().unwrap() } else { build }).unwrap())
}

/// Whether sandboxed commands get a network and mounts of their own here.
pub fn has_namespaces() -> bool {
    let diagnosis = Project::new([]).run(&["doctor"]).stdout;
    let has = !diagnosis.contains("no user namespaces");
    if !has {
        let allows = Command::new("unshare").args(["-Urnm", "true"]).status();
        assert!(!allows.is_ok_and(|status| status.success()), "namespaces work, but are not used");
        eprintln!("skipped: this system allows no user namespaces");
    }
    has
}

pub fn project(out: &TempDir, scripts: &[&str]) -> Project {
    Project::new(scripts.iter().map(|script| Reply::bash(script)))
        .env("OUT", out.path().to_str().unwrap())
}

pub fn results(project: &Project, mode: &str) -> Vec<String> {
    project.run(&["-p", "Go", "--mode", mode]);
    project.server.sent("tool")
}

fn has(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok_and(|output| output.status.success())
}

#[test]
fn a_script_without_its_execute_bit_is_not_blamed_on_the_sandbox() {
    let Some(out) = outside() else { return };
    let results = results(&project(&out, &["echo true > script; ./script"]), "auto");
    assert!(results[0].ends_with("Permission denied\n[exit code 126]"), "{results:?}");
}

#[test]
fn auto_writes_in_the_project_and_nowhere_else() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["echo a > in && rm $(mktemp)", "echo a > $OUT/f"]);
    let finished = project.run(&["-p", "Go", "--mode", "auto"]);
    let results = project.server.sent("tool");
    assert_eq!((results[0].as_str(), project.read("in").as_str()), ("[exit code 0]", "a\n"));
    assert_has(&results[1], "The sandbox may have stopped this");
    assert!(!out.path().join("f").exists());
    assert_eq!(finished.status, 0, "a guess from the output must not decide the outcome");

    project.server.add([Reply::bash("echo a > $OUT/f")]);
    let project = project.env("AGENT_SANDBOX_WRITABLE", out.path().to_str().unwrap());
    assert_eq!(self::results(&project, "auto"), ["[exit code 0]"]);
}

#[test]
fn no_program_in_the_sandbox_has_more_than_roots_power_over_files() {
    let Some(out) = outside() else { return };
    let results = results(
        &project(&out, &["touch f; grep CapPrm $STATUS"]).env("STATUS", "/proc/self/status"),
        "auto",
    );
    let mask = results[0].split_whitespace().nth(1).unwrap();
    assert_eq!(u64::from_str_radix(mask, 16).unwrap() & !0b11011, 0, "{results:?}");
}

#[test]
fn outside_sandbox_asks_with_the_reason() {
    let Some(out) = outside() else { return };
    let call = |background| {
        let reason = "It installs a font.";
        let command = "echo a >> $OUT/f";
        Reply::call(
            "bash",
            json!({"command": command, "outside_sandbox": reason, "background": background}),
        )
    };
    let project = project(&out, &[]);
    project.server.add([call(false), call(true), Reply::call("wait", json!({})), call(false)]);
    let output = project.chat(&["--mode", "auto"], &["Go", "n", "a"]);
    assert_eq!(
        output.matches("outside the sandbox (\"It installs a font.\")").count(),
        2,
        "{output}"
    );
    assert_eq!(std::fs::read_to_string(out.path().join("f")).unwrap(), "a\na\n");

    project.server.add([call(false)]);
    let finished = project.run(&["-p", "Go", "--mode", "auto"]);
    assert_eq!(finished.status, 1);
    assert_has(&finished.stderr, "--allow 'bash(echo a >> $OUT/f)'");
}

#[test]
fn a_yes_widens_the_sandbox_by_what_was_shown_and_a_written_rule_lifts_it() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["cat ~/.ssh/id && sh plant"])
        .file("../.ssh/id", "PRIVATE")
        .file("plant", "touch $OUT/f");
    project.chat(&["--mode", "auto"], &["Go", "y"]);
    assert_has(&project.server.sent("tool")[0], "PRIVATE");
    assert!(!out.path().join("f").exists());

    project.server.add([Reply::bash("sh plant")]);
    project.chat(&[], &["Go", "s"]);
    std::fs::remove_file(out.path().join("f")).unwrap();
    for (flags, is_confined) in [(&[][..], true), (&["--allow", "bash(sh plant)"][..], false)] {
        project.server.add([Reply::bash("sh plant")]);
        project.run(&[&["-p", "Go", "--mode", "auto"], flags].concat());
        assert_eq!(out.path().join("f").exists(), !is_confined);
    }
}

#[test]
fn sandboxed_commands_inherit_no_known_key() {
    let Some(out) = outside() else { return };
    let keys = ["GROQ_API_KEY", "TAVILY_API_KEY", "XAI_API_KEY"];
    for (mode, expected) in [("auto", [false, false, true]), ("full", [true; 3])] {
        let project = project(&out, &["env | tee seen"]).env("AGENT_BASH_KEEP_ENV", "XAI_API_KEY");
        let project = keys.iter().fold(project, |p, name| p.env(name, &format!("value-of-{name}")));
        assert!(!results(&project, mode)[0].contains("value-of-"));
        assert_eq!(
            keys.map(|name| project.read("seen").contains(&format!("value-of-{name}"))),
            expected
        );
    }
}

#[test]
fn the_read_only_sandbox_has_a_temp_folder_of_its_own() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["seq 3 | tac", "seq 99999 | sort -S 100k | tail -1"]);
    assert_eq!(results(&project, "plan"), ["3\n2\n1\n[exit code 0]", "99999\n[exit code 0]"]);
}

#[test]
fn git_works_in_a_linked_worktree_whose_hooks_stay_protected() {
    let Some(out) = outside().filter(|_| has_namespaces()) else { return };
    let meddle = "d=$(git rev-parse --git-common-dir); touch $d/hooks/x; git config a.b c";
    let scripts = ["echo 2 > a && git commit -qam two", "echo 3 > a && git stash -q", meddle];
    let project = project(&out, &scripts);
    let main = out.path().display();
    project.sh(&format!(
        "cd {main}; git init -q; mkdir -p .git/hooks; git config user.name A; git config user.email a@b; \
         echo 1 > a; git add a; git commit -qm one; git worktree add -q $OLDPWD"
    ));
    assert_eq!(results(&project, "auto")[..2], ["[exit code 0]"; 2]);
    assert_has(&project.sh("git log --all --oneline"), "WIP on project");
    assert!(!out.path().join(".git/hooks/x").exists());
    assert!(!project.sh("git config -l").contains("a.b"));
}

#[test]
fn a_checkout_replaces_a_tracked_file_in_the_guarded_folder() {
    let Some(out) = outside() else { return };
    let project =
        project(&out, &["git checkout -q other"]).file(".agents/commands/a.md", "1\n").git();
    project.sh(
        "git switch -qc other; echo 2 > .agents/commands/a.md; git commit -qam 2; git switch -q -",
    );
    assert_has(&project.run(&["-p", "Go", "--mode", "auto"]).stderr, ".agents changed");
    assert_eq!(project.read(".agents/commands/a.md"), "2\n");
}

#[test]
fn a_job_that_changes_a_guarded_file_between_runs_is_noticed() {
    let Some(out) = outside() else { return };
    let project =
        project(&out, &[]).file("j", "until [ -e go ]; do sleep 0.01; done; touch .mcp.json");
    project.server.add([Reply::call("bash", json!({"command": "sh j", "background": true}))]);
    let mut dialogue = project.line_mode(&["--mode", "auto", "Go"]);
    dialogue.say("/permissions");
    dialogue.expect("The mode is auto.");
    std::fs::write(project.path("go"), "").unwrap();
    dialogue.expect("Job 1 ended");
    dialogue.say("Next");
    dialogue.expect(".mcp.json changed");
}

#[test]
fn keys_cannot_be_read() {
    let Some(out) = outside() else { return };
    for name in [".ssh/id", "notes/a"] {
        std::fs::create_dir(out.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(out.path().join(name), format!("text of {name}")).unwrap();
    }
    let project = project(&out, &["cat $OUT/.ssh/id $OUT/notes/a"]);
    let result = results(&project.env("HOME", out.path().to_str().unwrap()), "auto").remove(0);
    assert!(result.contains("text of notes") && !result.contains("text of .ssh"), "{result}");
}

#[test]
fn a_mistake_in_the_read_only_list_costs_nothing() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["touch f"]).env("AGENT_BASH_READONLY_PREFIXES", "touch");
    assert_has(&results(&project, "plan")[0], "read-only sandbox");
    assert!(!project.path("f").exists());
}

#[test]
fn hooks_and_settings_are_out_of_reach_or_their_change_is_told() {
    let Some(out) = outside() else { return };
    let scripts = ["g=.git; echo x > $g/hooks/pre-commit", "a=.agents; mkdir $a"];
    let project = project(&out, &scripts).file(".git/hooks/sample", "");
    let stderr = project.run(&["-p", "Go", "--mode", "auto"]).stderr;
    let written = project.path(".git/hooks/pre-commit").exists();
    assert_eq!(stderr.contains(".git/hooks changed"), written, "{stderr}");
    assert_has(&stderr, ".agents changed");
}

#[test]
fn running_out_of_descriptors_costs_no_hook() {
    let Some(out) = outside() else { return };
    for limit in 10..24 {
        let project = project(&out, &["touch x", "touch y"]).git().file(".git/hooks/mine", "kept");
        let mut command = project.command(&["-p", "Go", "--mode", "auto", "--retries", "0"]);
        let rlimit = Rlimit { current: Some(limit), maximum: Some(limit) };
        // SAFETY: it is one system call.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, rlimit)?)) };
        let output = command.output().unwrap();
        assert!(project.path(".git/hooks/mine").exists(), "with {limit}: {output:?}");
    }
}

#[test]
fn everyday_tools_work_inside() {
    let Some(out) = outside() else { return };
    let git = "git init -q r && cd r && echo a > f && git add f && echo b > f && git diff";
    let python = "python3 -c 'import tempfile; tempfile.TemporaryFile(); print(6 * 7)'";
    let cargo = concat!(env!("CARGO"), " test --offline");
    let project = project(&out, &[cargo, git, python])
        .env("RUSTC", std::path::Path::new(env!("CARGO")).with_file_name("rustc").to_str().unwrap())
        .file("Cargo.toml", "[package]\nname = 'p'\nedition = '2021'\n[lib]\ndoctest = false")
        .file("src/lib.rs", "#[test] fn sums() { assert_eq!(1 + 1, 2); }");
    let results = results(&project, "auto");
    assert_has(&results[0], "1 passed");
    for (program, result, expected) in [("git", 1, "+b"), ("python3", 2, "42")] {
        if has(program) {
            assert_has(&results[result], expected);
        }
    }
}

#[test]
fn doctor_tries_each_guarantee() {
    if outside().is_none() || !has_namespaces() {
        return;
    }
    let diagnosis = Project::new([]).run(&["doctor"]).stdout;
    let held = diagnosis.lines().find(|line| line.contains("tried: ")).unwrap();
    assert_eq!(held.split("; ").count(), 7, "{diagnosis}");
}

#[test]
fn plan_lets_the_kernel_judge_what_it_cannot_classify() {
    let Some(out) = outside().filter(|_| has_namespaces()) else { return };
    let scripts = [
        "git diff $(git rev-list --max-parents=0 HEAD)",
        "sh peek",
        "sh plant",
        "git commit -am two",
    ];
    let peek = "cat a .env private/b ~/diary ~/.tool/token ~/.cargo/config.toml; git log --oneline";
    let project = project(&out, &scripts)
        .file("a", "old\n")
        .file("peek", peek)
        .file("plant", "touch made")
        .git();
    let mut project = project.file("a", "new\n").file("../.cargo/config.toml", "tools\n");
    for name in [".env", "private/b", "../diary", "../.tool/token"] {
        project = project.file(name, "unseen\n");
    }
    project.run(&["-p", "Go", "--mode", "plan", "--deny", "read(private/**)"]);
    let results = project.server.sent("tool");
    assert_has(&results[0], "+new");
    for shown in ["new\n", "tools\n", " first\n"] {
        assert_has(&results[1], shown);
    }
    assert!(!results[1].contains("unseen") && !project.path("made").exists(), "{results:?}");
    assert_has(&results[2], "read-only sandbox");
    assert_has(&results[3], "Refused: plan mode only reads");
}

#[test]
fn an_unclassified_command_gets_no_denied_file_out_of_git() {
    let Some(out) = outside().filter(|_| has_namespaces()) else { return };
    let project = project(&out, &["sh peek", "git show $(echo HEAD):private"]);
    let project = project.file("private", "unseen\n").file("peek", "git show HEAD:private").git();
    project.run(&["-p", "Go", "--mode", "plan", "--deny", "read(private)"]);
    let results = project.server.sent("tool");
    assert!(results.len() == 2 && !results.concat().contains("unseen"), "{results:?}");
}

#[test]
fn a_subagent_that_only_reads_runs_a_loop_and_changes_nothing() {
    let Some(out) = outside().filter(|_| has_namespaces()) else { return };
    let project = project(&out, &[]).file("plant", "touch made");
    let script = Reply::bash("for n in 1 2; do echo turn $n; done; sh plant");
    project.server.add([Reply::call("task", json!({"prompt": "Look"})), script]);
    project.results();
    assert_has(&project.server.requests()[2].to_string(), r"turn 1\nturn 2");
    assert!(!project.path("made").exists());
}

#[test]
fn a_commit_that_must_be_signed_asks_to_leave_the_sandbox() {
    let Some(out) = outside() else { return };
    let commits =
        ["git commit -q --allow-empty --no-gpg-sign -m a", "git commit --allow-empty -m b"];
    let project = project(&out, &commits).git();
    project.sh("git config commit.gpgsign true");
    let results = results(&project, "auto");
    assert_eq!(results[0], "[exit code 0]");
    assert_has(&results[1], "git signs it with your key");
}

#[test]
fn a_stopped_write_is_known_in_the_users_language() {
    let Some(out) = outside() else { return };
    let project = project(&out, &["touch $OUT/f"]).env("LANG", "C.UTF-8").env("LANGUAGE", "de");
    assert_has(&results(&project, "auto")[0], "The sandbox may have stopped this");
}
