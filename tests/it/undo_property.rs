//! Whatever a turn did, whoever else wrote, and whenever the undo is killed, no content is lost.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::support::{Project, Reply, wait_until};

/// Enough files that a kill can land in the middle of them.
const FILLERS: usize = 200;
/// Each holds its own name at first. All but the first two are ignored or outside the project.
const SOURCES: [&str; 6] =
    ["a", "dir/b", "notes.log", "build/made", "../outside/c", "../outside/d"];

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
    let paths = walk.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file() && !path.iter().any(|part| part == ".git"))
}

fn on_disk(project: &Project) -> HashSet<Vec<u8>> {
    let paths = files(&project.path("")).chain(files(&project.path("../outside")));
    paths.map(|path| fs::read(path).unwrap()).collect()
}

/// The contents that are in the store, and that the log names.
fn in_store(project: &Project) -> HashSet<Vec<u8>> {
    let logs: String = project.session_files().iter().flat_map(fs::read_to_string).collect();
    let contents = files(&project.agent_home()).map(|path| fs::read(path).unwrap());
    contents.filter(|content| logs.contains(blake3::hash(content).to_hex().as_str())).collect()
}

fn command(&(kind, source, target): &(u8, &str, &str)) -> String {
    match kind {
        0 => format!("mv {source} {target}"),
        1 => format!("cp {source} {target} && rm {source}"),
        2 => format!("gzip -c {source} > {target} && rm {source}"),
        3 => format!("echo more >> {target}"),
        4 => format!("rm {target}"),
        5 => format!("ln -f a {target} && echo through a link >> {target}"),
        6 => "mv a t && mkdir a && mv t a/inside".into(),
        7 => "git stash drop; git branch -D wip".into(),
        _ => "git add -A; git commit -q --amend -m amended".into(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 16,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_undo_loses_no_content(
        steps in prop::collection::vec(
            (0..9_u8, prop::sample::select(&SOURCES[..]), prop::sample::select(&["x", "dir/y", "z.log"][..])),
            1..6,
        ),
        edited_later in prop::sample::select(&["x", "dir/y", "mine", "a/blocker"][..]),
        killed_at in 0..FILLERS,
    ) {
        let script = format!(
            "touch ../started; until [ -e ../go ]; do sleep 0.01; done; {}; \
             for f in filler*; do echo new $f > $f; done",
            steps.iter().map(command).collect::<Vec<_>>().join("; "),
        );
        let theirs = Reply::call("write", json!({"path": "theirs", "content": "their work"}));
        let project = Project::new([Reply::bash(&script), theirs]);
        let project = project.file(".gitignore", "*.log\nbuild\n");
        let project = SOURCES.iter().fold(project, |project, name| project.file(name, name));
        let filler = |n: usize| format!("filler{n:03}");
        let project = (0..FILLERS).fold(project, |project, n| project.file(&filler(n), "old"));
        let project = project.git();
        project.sh("git branch wip; echo stashed >> a; git stash -q");
        let in_git = "git fsck >&2; git for-each-ref; git stash list; git ls-files --stage";
        let git_before = project.sh(in_git);

        let ours = project.command(&["-p", "Ours", "--mode", "full"]).spawn().unwrap();
        wait_until("our command starts", || project.path("../started").exists());
        project.run(&["-p", "Theirs", "--mode", "full"]);
        let project = project.file("../go", "");
        prop_assert!(ours.wait_with_output().unwrap().status.success());
        let edited_later = if project.path("a").is_file() { edited_later.trim_start_matches("a/") } else { edited_later };
        // An editor saves under a new inode, which leaves a file's other names as they are.
        project.sh(&format!("rm -f {edited_later}"));
        let project = project.file(edited_later, "the user's");
        let before = on_disk(&project);

        let mut undo = project.command(&["--resume", "Ours", "-p", "/undo"]).spawn().unwrap();
        while project.read(&filler(killed_at)) != "old" && undo.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        undo.kill().unwrap();
        undo.wait().unwrap();
        project.run(&["-p", "Another session"]);

        let after = on_disk(&project);
        let stored = in_store(&project);
        prop_assert!(before.iter().all(|content| after.contains(content) || stored.contains(content)));
        // With its name blocked, `a` stays wherever the turn moved or packed it.
        let is_blocked = project.path("a/blocker").exists();
        let has_a = |contents: &HashSet<Vec<u8>>| {
            contents.iter().any(|content| content.starts_with(b"a") || content.starts_with(b"\x1f\x8b"))
        };
        prop_assert!(has_a(&after) || !has_a(&before));
        for content in SOURCES.into_iter().skip(is_blocked.into()).chain(["their work", "the user's"]) {
            prop_assert!(after.contains(content.as_bytes()), "{content} is not on disk");
        }
        prop_assert_eq!(project.sh(in_git), git_before);
        prop_assert!((0..FILLERS).all(|n| project.read(&filler(n)) == "old"));
        prop_assert!(!files(&project.path("")).any(|path| path.to_str().unwrap().contains(".agent-")));
    }
}
