//! `/commit` takes all of the session's work and nothing else.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Finished, Project, Reply, assert_has, wait_until};

const LINES: &str = "one\ntwo\nthree\nfour\nfive\nsix\n";

/// A repository with the file `f`, and a model that runs each of `scripts` in a turn of its own.
fn repository(scripts: &[&str]) -> Project {
    let turns = scripts.iter().flat_map(|script| [Reply::bash(script), Reply::text("Did it.")]);
    Project::new(turns).file("f", LINES).git()
}

fn commit(project: &Project) -> Finished {
    project.run(&["-c", "-p", "/commit The work"])
}

fn hook(project: &Project, script: &str) {
    project.sh(&format!(
        "cd .git/hooks; echo '#!/bin/sh\n{script}' > pre-commit; chmod +x pre-commit"
    ));
}

#[test]
fn the_users_lines_stay_uncommitted_and_what_they_staged_stays_staged() {
    let project = repository(&["sed -i s/one/ours/ f; echo ours | tee 'new *' .env; rm gone"]);
    project.sh("echo .env > .gitignore; echo 1 | tee gone staged; git add .; git commit -qm more");
    project.sh("echo mine | tee -a f staged 'new mine'; git add f staged");
    project.results();
    assert_has(&commit(&project).stdout, "Your own changes stay uncommitted in: f");
    assert_eq!(project.sh("git show --format= --name-status"), "M\tf\nD\tgone\nA\tnew *\n");
    assert_eq!(project.sh("git show HEAD:f"), LINES.replace("one", "ours"));
    assert_eq!(project.sh("git status -s"), "M  f\nM  staged\n?? \"new mine\"\n");
    assert_has(&project.run(&["-c", "-p", "/diff"]).stdout, ".env");
    assert!(!project.run(&["-c", "-p", "/diff"]).stdout.contains("gone"));
}

#[test]
fn the_users_lines_stay_out_wherever_a_command_puts_them() {
    for (setup, script) in [
        ("true", "sed -i s/one/ours/ f; git stash; git stash pop"),
        ("true", "git mv f g; sed -i s/one/ours/ g"),
        ("echo mine, untracked > notes", "mkdir d; mv notes d; sed -i s/one/ours/ f"),
    ] {
        let project = repository(&[script]);
        project.sh(&format!("echo mine, all mine >> f; {setup}"));
        project.results();
        commit(&project);
        let log = project.sh("git log -p");
        assert!(log.contains("+ours") && !log.contains("mine"), "{script}: {log}");
        assert_eq!(project.sh("git ls-files | wc -l").trim(), "1");
    }
}

#[test]
fn a_stash_of_the_users_that_the_session_applies_is_not_its_work() {
    for script in ["git stash pop", "git stash apply"] {
        let project = repository(&[script, "sed -i s/one/ours/ f"]);
        project.sh("echo mine | tee -a f notes; git stash -qu");
        project.chat(&["-y"], &["A", "B", "/commit The work"]);
        assert_eq!(
            project.sh("git ls-files; git show HEAD:f"),
            format!("f\n{}", LINES.replace("one", "ours"))
        );
    }
}

#[test]
fn a_file_that_the_session_stops_tracking_leaves_the_repository() {
    let project = repository(&["git rm -q --cached f; echo f > .gitignore"]);
    project.results();
    commit(&project);
    assert_eq!(project.sh("git status -s; git ls-tree --name-only HEAD; ls"), ".gitignore\nf\n");
}

#[test]
fn a_file_that_the_user_committed_and_then_edited_is_theirs() {
    let project = repository(&["sed -i s/one/1/ f; touch new"]);
    project.results();
    project.sh("git commit -qam theirs; sed -i s/two/mine/ f");
    commit(&project);
    assert_eq!(project.sh("git status -s"), " M f\n");
}

#[test]
fn what_cannot_be_parted_is_asked_about_and_stops_an_unattended_commit() {
    for script in ["sed -i s/mine/ours/ f; touch new", "tail -1 f > new; sed -i '$d' f"] {
        let project = repository(&[script]);
        project.sh("echo mine, all mine >> f");
        project.results();
        let refused = commit(&project);
        assert_has(&refused.stderr, "cannot be parted");
        assert_eq!(project.sh("git log --format=%s"), "first\n");
        project.chat(&["-c"], &["/commit The work", "2"]);
        assert_eq!(project.sh("git status -s"), "");
    }
}

#[test]
fn work_goes_on_after_the_user_committed_in_between() {
    let project = repository(&["sed -i s/one/1/ f", "sed -i s/1/first/ f"]);
    project.results();
    project.sh("git commit -qam theirs");
    project.run(&["-c", "-p", "More", "-y"]);
    commit(&project);
    assert_eq!(project.sh("git status -s; git log -1 --format=%s"), "The work\n");
}

#[test]
fn secrets_and_what_changed_during_the_check_stay_out() {
    let project = repository(&["echo 1 | tee server.key new"]);
    project.run(&["-p", "Go", "-y", "--check", "echo saved >> f"]);
    assert_has(&commit(&project).stdout, "may hold secrets: server.key");
    assert_eq!(project.sh("git status -s"), " M f\n?? server.key\n");
    project.chat(&["-c"], &["/commit The key", "1"]);
    assert_eq!(project.sh("git status -s"), " M f\n");
}

#[test]
fn git_converts_line_endings_and_modes() {
    let project =
        repository(&["sed -i s/one/ours/ f; mv f t; mkdir d; mv t f; rm g; mkdir g; touch g/h"]);
    project.sh("git config core.autocrlf true; git config core.fileMode false; touch g; git add g");
    project.sh("git commit -qm g; rm f; git checkout f; chmod +x f; printf 'mine\\r\\n' >> f");
    project.results();
    commit(&project);
    assert_eq!(project.sh("git show HEAD:f"), LINES.replace("one", "ours"));
    assert_eq!(project.sh("git status -s; git ls-files"), " M f\nf\ng/h\n");
}

#[test]
fn what_a_hook_reformats_is_the_sessions() {
    for script in [
        "grep -q ugly f || exit 0; sed -i s/ugly/neat/ f; exit 1",
        "sed -i s/ugly/neat/ f; git add f",
    ] {
        let project = repository(&["echo ugly >> f"]);
        hook(&project, script);
        project.chat(&["-y"], &["Go", "/commit The work", "/commit The work"]);
        assert_eq!(project.sh("git status -s; git show HEAD:f"), format!("{LINES}neat\n"));
    }
}

#[test]
fn a_hook_that_stages_the_users_lines_makes_no_commit() {
    for name in ["f", "notes"] {
        let project = repository(&["sed -i s/one/ours/ f"]);
        project.sh(&format!("echo mine >> {name}"));
        hook(&project, "git add -A");
        project.results();
        assert_has(&commit(&project).stderr, &format!("a hook staged all of {name}"));
        assert_eq!(project.sh("git diff --cached; git log --format=%s"), "first\n");
    }
}

#[test]
fn a_refusal_changes_nothing_and_the_model_hears_of_it_and_of_the_commit() {
    let project = repository(&["touch new"]);
    hook(&project, "test -e ../ok || { echo No tabs.; exit 1; }");
    assert_has(&project.chat(&["-y"], &["Go", "/commit Add it"]), "Git said:\nNo tabs.");
    assert_eq!(project.sh("git status -s; touch ../ok"), "?? new\n");
    project.chat(&["-c"], &["/commit Add it", "Next"]);
    let sent = project.server.sent("user").join("\n");
    assert_has(&sent, "No tabs.");
    assert_has(&sent, project.sh("git rev-parse --short=7 HEAD").trim());
}

#[test]
fn a_commit_that_is_stopped_lets_its_hook_clean_up() {
    let project = repository(&["touch new"]);
    hook(
        &project,
        "trap \"sleep 0.3; touch ../cleaned; exit 1\" INT; touch ../started; while sleep 0.1; do :; done",
    );
    project.results();
    let mut agent = project.command(&["-c", "-p", "/commit The work"]).spawn().unwrap();
    wait_until("the hook starts", || project.path("../started").exists());
    project.sh(&format!("kill -INT {}", agent.id()));
    agent.wait().unwrap();
    assert!(project.path("../cleaned").exists());
    assert_eq!(project.sh("git status -s; git add new"), "?? new\n");
}

#[test]
fn during_a_merge_it_says_so() {
    let project = repository(&["echo both > f"]);
    project.sh("git switch -qc b; echo b > f; git commit -qam b; git switch -q main");
    project.sh("echo a > f; git commit -qam a; git merge b || true");
    project.results();
    assert_has(&commit(&project).stderr, "git merge --continue");
}

#[test]
fn the_message_follows_the_instructions_and_no_is_not_a_message() {
    let replies = [
        Reply::bash("touch new"),
        Reply::text("Did it."),
        Reply::text("First try"),
        Reply::text("Second try"),
    ];
    let project = Project::new(replies).file("AGENTS.md", "Subjects rhyme.").git();
    let output = project.chat(&["-y"], &["Add a file", "/commit", "n", "/commit", "My words", "1"]);
    assert_has(&output, "Nothing was committed.");
    assert_has(&project.server.sent("system").concat(), "Subjects rhyme.");
    assert_has(&project.server.sent("user").concat(), "Add a file");
    assert_eq!(project.sh("git log --format=%s"), "My words\nfirst\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each edit is of one line of one file. The user and the session take turns.
    #[test]
    fn the_commit_and_the_rest_make_the_work_tree_and_no_line_of_the_users_is_committed(
        edits in prop::collection::vec((0..2_usize, 1..30_usize, prop::sample::select(&["a", "i", "c"][..])), 5),
        moves in any::<bool>(),
        stages in any::<bool>(),
    ) {
        let edit = |turn: usize, who: &str| {
            let (file, line, action) = edits[turn];
            format!("sed -i '{line}{action}\\\n{who} {turn}\n' *{file}")
        };
        let last = edit(3, "session") + if moves { "; mv f0 moved0" } else { "" };
        let project = repository(&[&edit(1, "session"), &last]);
        project.sh("seq 100 130 > f0; seq 200 230 > f1; git add .; git commit -qm files");
        project.sh(&(edit(0, "user") + if stages { "; git add -u" } else { "" }));
        project.results();
        project.sh(&edit(2, "user"));
        project.run(&["-c", "-p", "More", "-y"]);
        project.sh(&edit(4, "user"));
        let (files, index) = ("grep . *", "git ls-files --stage; git rev-parse HEAD");
        let before = [files, index].map(|look| project.sh(look));

        let ended = commit(&project);
        prop_assert_eq!(&project.sh(files), &before[0]);
        prop_assert!(!project.sh("git log -p --format=").contains("user"));
        if ended.status == 0 {
            let rest = project.sh("git add -A; git diff --cached");
            prop_assert!(!rest.contains("+session") && !rest.contains("rename"), "{rest}");
        } else {
            prop_assert!(ended.stderr.contains("cannot be parted"), "{ended:?}");
            prop_assert_eq!(&project.sh(index), &before[1]);
        }
    }
}
