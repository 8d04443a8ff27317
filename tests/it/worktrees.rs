//! Several tasks at once, each in a worktree of its own.

use std::path::PathBuf;

use crate::support::{Finished, Project, Reply, assert_has, wait_until};

const LINES: &str = "one\ntwo\nthree\nfour\nfive\n";

/// A repository with the file `f`, and a model that runs each of `scripts` in a turn of its own.
fn repository(scripts: &[&str]) -> Project {
    let turns = scripts.iter().flat_map(|script| [Reply::bash(script), Reply::text("Did it.")]);
    let project = Project::new(turns).file("f", LINES).file("d/old", "old\n");
    project.file(".gitignore", ".env\nnode_modules\ndist\n").git().file(".env", "PORT=3000\n")
}

fn say(project: &Project, line: &str) -> Finished {
    project.run(&["-w", "one", "-y", "-c", "-p", line])
}

fn start(project: &Project) -> Finished {
    project.run(&["-w", "one", "-y", "-p", "Do the task"])
}

fn folder(project: &Project) -> PathBuf {
    project.sh("git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1").trim().into()
}

#[test]
fn a_worktree_has_small_ignored_files_and_the_model_knows_what_it_lacks() {
    let project = repository(&["cat .env; git branch --show-current; ls; sed -i s/one/1/ f"]);
    let project = project
        .file("dist/a.js", "")
        .file(".venv/pyvenv.cfg", "")
        .file(".venv/.gitignore", "*")
        .file("node_modules/a/a.js", "");
    project.sh("echo .venv >> .git/info/exclude");
    assert_has(&start(&project).stderr, "Copied: .env");
    assert_has(&project.server.sent("tool")[0], "PORT=3000\nagent/one\nd\nf\n");
    assert_has(&project.server.requests()[0].to_string(), "lacks these of the project's: .venv");
    assert!(
        !folder(&project).starts_with(project.path("")) && !folder(&project).join("dist").exists()
    );
    assert_eq!(project.sh("git status -s; find . -type f -links +1"), "");
}

#[test]
fn setup_needs_trust_which_a_worktree_shares_and_runs_until_it_succeeds() {
    let setup = "worktree_setup = 'echo ran$OPENAI_API_KEY >> ~/log; test -e ~/ok'";
    let project = repository(&[]).file(".agents/config.toml", setup).env("OPENAI_API_KEY", "k");
    start(&project);
    assert!(!project.path("../log").exists());
    project.run(&["trust"]);
    assert_has(&start(&project).stderr, "worktree_setup failed");
    let project = project.file("../ok", "");
    start(&project);
    start(&project);
    assert_eq!(project.read("../log"), "ran\nran\n");
    assert_has(&project.run(&["worktrees"]).stdout, "unmerged  nothing");
}

#[test]
fn a_rule_that_was_saved_in_the_project_holds_in_its_worktree() {
    let project = repository(&["touch a", "touch a"]);
    project.chat(&[], &["Go", "s"]);
    project.run(&["-w", "one", "-p", "Go"]);
    assert!(folder(&project).join("a").exists());
}

#[test]
fn merge_brings_all_work_keeps_the_users_edits_and_can_be_undone() {
    let script = "sed -i s/one/1/ f; git commit -qam one; rm -r d; mkdir e; echo new > e/new";
    let project = repository(&[script]);
    start(&project);
    project.sh("sed -i s/five/mine/ f");
    let output = project.chat(&["-w", "one", "-c"], &["/merge", "2", "/merge", "1"]);
    for shown in ["Merge 3 files", "delete  d/old", "+++ b/e/new"] {
        assert_has(&output, shown);
    }
    let state = "cat f; ls; git status -s";
    let merged = "1\ntwo\nthree\nfour\nmine\ne\nf\n D d/old\n M f\n?? e/\n";
    assert_eq!(project.sh(state), merged);
    assert_has(&say(&project, "/merge").stdout, "has all of this work already");
    say(&project, "/undo");
    assert_eq!(project.sh(state), "one\ntwo\nthree\nfour\nmine\nd\nf\n M f\n");
    project.run(&["-p", "/merge one"]);
    assert_eq!(project.sh(state), merged);
}

#[test]
fn a_later_merge_starts_from_the_last_unless_that_was_discarded() {
    let project = repository(&[
        "sed -i s/one/1/ f; echo a > new; echo b > gone",
        "sed -i s/1/first/ f; echo c > new; rm gone",
    ]);
    start(&project);
    say(&project, "/merge");
    say(&project, "More");
    say(&project, "/merge");
    let state = "head -1 f; cat new; ls";
    assert_eq!(project.sh(state), "first\nc\nd\nf\nnew\n");
    project.sh("git checkout -q .; rm new");
    assert_eq!(project.run(&["worktrees", "remove", "one"]).status, 1);
    say(&project, "/merge");
    assert_eq!(project.sh(state), "first\nc\nd\nf\nnew\n");
}

#[test]
fn a_merged_file_that_was_discarded_is_unmerged_whatever_became_of_the_others() {
    let project = repository(&["sed -i s/one/1/ f; echo a > new", "sed -i s/1/first/ f"]);
    start(&project);
    say(&project, "/merge");
    project.sh("rm new; sed -i s/1/mine/ f");
    assert_has(&project.run(&["worktrees", "list"]).stdout, "unmerged  f, new\n");
    project.sh("sed -i s/mine/1/ f");
    say(&project, "More");
    say(&project, "/merge");
    assert_eq!(project.sh("head -1 f; cat new"), "first\na\n");
}

#[test]
fn a_conflict_changes_nothing_until_the_model_has_resolved_it_in_the_worktree() {
    let project = repository(&["sed -i s/one/ours/ f; touch new", "true", "sed -i '/^[<=>]/d' f"]);
    start(&project);
    project.sh("sed -i s/one/mine/ f; touch d/needed");
    assert_has(&say(&project, "/merge").stderr, "conflict in: f");
    let output = project.chat(&["-w", "one", "-y", "-c"], &["/merge", "1", "/merge"]);
    assert_has(&output, "f still has the markers");
    assert!(folder(&project).join("d/needed").exists());
    assert_eq!(project.sh("head -2 f; git status -s"), "mine\ntwo\n M f\n?? d/needed\n");
    say(&project, "Really");
    say(&project, "/merge");
    assert_eq!(
        project.sh("head -3 f; git status -s"),
        "mine\nours\ntwo\n M f\n?? d/needed\n?? new\n"
    );
}

#[test]
fn remove_discards_no_work_unasked() {
    for (script, work) in [
        ("touch new", "new"),
        ("echo KEY=1 >> .env", ".env"),
        ("touch new; git add new; git commit -qm new", "new"),
    ] {
        let project = repository(&[script]);
        start(&project);
        let listed = project.run(&["worktrees", "list"]).stdout;
        assert_has(
            &listed,
            &format!("one (on agent/one)\n  task      Do the task\n  unmerged  {work}\n"),
        );
        assert_eq!(project.run(&["worktrees", "remove", "one"]).status, 1);
        let place = folder(&project);
        assert!(place.join(work).exists());
        let removed = project.run(&["worktrees", "remove", "one", "--force"]).stdout;
        assert_eq!(removed.contains("stay on the branch"), script.contains("commit"));
        assert!(!place.exists());
    }
}

#[test]
fn a_merged_worktree_is_removed_once_no_agent_is_in_it() {
    let project = repository(&["touch new ~/started; until [ -e ~/go ]; do sleep 0.05; done"]);
    let mut agent = project.command(&["-w", "one", "-y", "-p", "Go"]).spawn().unwrap();
    wait_until("the command starts", || project.path("../started").exists());
    assert_has(
        &project.run(&["worktrees", "remove", "one", "--force"]).stderr,
        "is working in one",
    );
    let project = project.file("../go", "");
    agent.wait().unwrap();
    say(&project, "/merge");
    assert_eq!(project.run(&["worktrees", "remove", "one"]).status, 0);
    assert_eq!(project.sh("git branch; git status -s"), "* main\n?? new\n");
}

#[test]
fn a_worktree_whose_folder_was_deleted_is_made_again() {
    let project = repository(&[]);
    start(&project);
    std::fs::remove_dir_all(folder(&project)).unwrap();
    assert_eq!(start(&project).status, 0);
}

#[test]
fn what_stands_in_the_way_of_a_worktree_is_said_plainly() {
    let project = Project::new([]);
    for arguments in [&["-w", "one", "-p", "Go"][..], &["worktrees", "list"], &["-p", "/merge"]] {
        assert_has(&project.run(arguments).stderr, "is not in a git repository");
    }
    project.sh("git init -q");
    assert_has(&start(&project).stderr, "has none yet");
    assert_has(&project.run(&["-w", "../x", "-p", "Go"]).stderr, "cannot name a worktree");
}
