//! `auto` destroys nothing that cannot be had back, and the copies do not pile up.

use std::fs;

use crate::support::{Project, Reply, assert_has, wait_until};

/// Returns what was shown, or `None` if this system cannot make part of the project read-only.
fn in_auto(project: &Project) -> Option<String> {
    let probe = Project::new([Reply::bash("sh -c 'echo x >> $0' .gi''t/config")]).git();
    probe.run(&["-p", "Go", "--mode", "auto", "--allow", "read(**)"]);
    let has_mounts = probe.server.sent("tool").concat().contains("Read-only file system");
    if !has_mounts {
        return None;
    }
    Some(project.run(&["-p", "Go", "--mode", "auto"]).stderr)
}

#[test]
fn a_command_over_all_files_leaves_git_sound() {
    let project = Project::new([Reply::bash("find . -type f -exec sed -i s/a/b/g {} ';'")])
        .file("f", "a")
        .git();
    let Some(_) = in_auto(&project) else { return };
    assert_eq!(project.read("f"), "b");
    assert_eq!(project.sh("git fsck; git status -sb"), "## main\n M f\n");
}

#[test]
fn a_command_that_runs_git_and_damages_its_folder_has_that_repaired() {
    let script = "git tag v1; find . -type f -exec sed -i 's/$/!/' {} ';'";
    let project = Project::new([Reply::bash(script)]).file("f", "a").git();
    project.sh("git gc -q; echo b > f; git commit -qam loose");
    let Some(shown) = in_auto(&project) else { return };
    assert_has(&shown, "The command damaged .git");
    assert_eq!(project.sh("git fsck; git status -s; git log --format=%s"), " M f\nloose\nfirst\n");
}

#[test]
fn a_script_cannot_remove_what_has_no_copy_but_can_run_git() {
    let project = Project::new([Reply::bash("sh clean.sh")])
        .file("clean.sh", "git tag v1; rm -rf lib dump")
        .git()
        .huge_file("dump");
    project.sh("git init -q lib");
    let Some(shown) = in_auto(&project) else { return };
    assert_has(&shown, "Kept read-only, as undo has no copy: lib/.git, dump");
    assert!(project.path("dump").exists() && project.path("lib/.git/HEAD").exists());
    assert_eq!(project.sh("git tag"), "v1\n");
}

#[test]
fn plainly_removing_what_has_no_copy_asks_unless_a_command_made_it() {
    let replies = ["git init -q made", "rm -rf made", "git clean -fdx"].map(Reply::bash);
    let project = Project::new(replies).file(".gitignore", "dump").git().huge_file("dump");
    let Some(shown) = in_auto(&project) else { return };
    assert_has(&shown, "undo could not bring back dump");
    assert_eq!(["made", "dump"].map(|name| project.path(name).exists()), [false, true]);
}

#[test]
fn aborting_a_merge_asks_only_if_the_user_began_it() {
    for is_users in [true, false] {
        let project = Project::new(["git merge b", "git merge --abort"].map(Reply::bash)).git();
        project.sh("git switch -qc b; echo b > f; git add f; git commit -qm b; git switch -q main");
        project.sh(&format!(
            "echo a > f; git add f; git commit -qm a; {is_users} && git merge b || :"
        ));
        let Some(_) = in_auto(&project) else { return };
        assert_eq!(project.path(".git/MERGE_HEAD").exists(), is_users);
    }
}

#[test]
fn what_a_fresh_attempt_takes_away_is_named_and_can_be_recovered() {
    let replies = [
        Reply::bash("echo 1 > f; git switch -qc try; git add f; git commit -qm wrong"),
        Reply::text("Done."),
        Reply::bash("touch ok"),
    ];
    let project = Project::new(replies).file("../.agent/config.toml", "check_retries = 0").git();
    let check = "test -e ok || { echo saved > notes; false; }";
    let shown = project.run(&["-p", "Go", "-y", "--check", check, "--attempts", "2"]).stderr;
    for part in ["Taken back: f, notes.", "the branch try", "Git's HEAD has moved"] {
        assert_has(&shown, part);
    }
    project.run(&["-c", "-p", "/recover notes"]);
    assert_eq!(project.read("notes"), "saved\n");
}

#[test]
fn what_a_killed_run_without_a_session_left_is_removed_by_the_next() {
    let replies =
        ["touch started; while kill -0 $PPID; do sleep 0.1; done", "touch next"].map(Reply::bash);
    let project = Project::new(replies).file("f", "private").file("../temp/other", "");
    let temp = project.path("../temp");
    let project = project.env("TMPDIR", temp.to_str().unwrap());
    let arguments = ["-p", "Go", "-y", "--no-session"];
    let mut agent = project.command(&arguments).spawn().unwrap();
    wait_until("the command starts", || project.path("started").exists());
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 2);
    project.run(&arguments);
    assert_eq!(fs::read_dir(&temp).unwrap().count(), 1);
}

#[test]
fn clean_frees_the_copies_of_a_project_that_is_gone_and_keeps_its_session() {
    let project = Project::new([Reply::bash("touch a")]).file("../old/f", vec![1; 2_000_000]);
    project.run(&["-p", "Go", "-y", "--cwd", "../old"]);
    assert_has(&project.run(&["clean"]).stdout, "Freed 0 KB");
    project.sh("mv ../old ../renamed");
    assert_has(&project.run(&["clean"]).stdout, "Freed 0 KB");
    project.sh("rm -r ../renamed");
    for (arguments, said) in [
        (&["clean", "--dry-run"][..], "Would free 2 MB"),
        (&["clean"], "Freed 2 MB"),
        (&["clean"], "Freed 0 KB"),
    ] {
        assert_has(&project.run(arguments).stdout, said);
    }
    assert_eq!(project.session_files().len(), 1);
}
