//! Changes made on disk, found, and taken back.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use proptest::prelude::*;
use tempfile::TempDir;

use super::plan::{Obstacle, Restoration};
use super::*;

struct Bench {
    checkpoints: Checkpoints,
    folders: Folders,
    root: PathBuf,
    _home: TempDir,
}

impl Bench {
    fn new(files: &[(&str, &str)]) -> Self {
        let home = TempDir::new().unwrap();
        let data = home.path().canonicalize().unwrap();
        let root = data.join("project");
        fs::create_dir(&root).unwrap();
        for (name, text) in files {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        let cwd = root.clone();
        let project = root.clone();
        let settings = data.clone();
        let folders = Folders {
            roots: vec![project.clone()],
            former_project: None,
            cwd,
            project,
            settings,
            data,
            home: None,
        };
        Self { checkpoints: Checkpoints::new(&folders, true), folders, root, _home: home }
    }

    fn watch(&self, command: impl FnOnce(&Path)) -> Vec<FileChange> {
        assert!(self.checkpoints.watcher.catch_up(&self.folders).is_empty());
        command(&self.root);
        let mut found = self.checkpoints.watcher.look();
        found.mark_only_copies();
        found.changes
    }

    /// The plan is carried out twice, as it is after a kill at the very end.
    fn undo(&self, changes: &[FileChange]) -> Restoration {
        let store = &self.checkpoints.watcher.store;
        let plan = plan::undo(store, changes.into());
        let mut done = restore::apply(store, &self.folders.roots, plan.changes, drop);
        let again = restore::apply(store, &self.folders.roots, done.changes.clone(), drop);
        done.skipped.extend(plan.skipped.into_iter().chain(again.skipped));
        done
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    /// Each path with its mode and its bytes or target.
    fn picture(&self) -> BTreeMap<PathBuf, String> {
        let describe = |path: PathBuf| {
            let metadata = path.symlink_metadata().unwrap();
            let bytes = if metadata.is_file() { Some(fs::read(&path).unwrap()) } else { None };
            (path.clone(), format!("{:o} {:?} {bytes:?}", metadata.mode(), path.read_link().ok()))
        };
        let walk = ignore::WalkBuilder::new(&self.root).standard_filters(false).build();
        walk.map(|entry| describe(entry.unwrap().into_path())).collect()
    }
}

/// An operation that is not possible just then is simply skipped.
fn operate(root: &Path, (kind, a, b, bytes): &(u8, String, String, Vec<u8>)) {
    let path = root.join(a);
    let other = root.join(b);
    let mode = |extra| fs::Permissions::from_mode(0o700 | extra);
    _ = match kind {
        0 | 1 => fs::write(path, bytes),
        2 => fs::create_dir_all(path),
        3 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        4 => fs::rename(path, other),
        5 => symlink(b, path),
        6 => fs::set_permissions(path, mode(u32::from(*bytes.first().unwrap_or(&0)) & 0o77)),
        _ => fs::remove_file(&other).and_then(|()| fs::hard_link(path, other)),
    };
}

proptest! {
    #![proptest_config(crate::testing::seeded(100))]

    #[test]
    fn undoing_gives_back_bytes_modes_and_links(
        steps in prop::collection::vec(
            prop::collection::vec(
                (0..8u8, "[abc](/[abc])?", "[abc](/[abc])?", prop::collection::vec(any::<u8>(), 0..3)),
                0..8,
            ),
            2..5,
        ),
    ) {
        let bench = Bench::new(&[("a/a", "1"), ("a/b", "2"), ("b", "3")]);
        steps[0].iter().for_each(|step| operate(&bench.root, step));
        let start = bench.picture();
        let command = |steps: &Vec<_>| bench.watch(|root| steps.iter().for_each(|s| operate(root, s)));
        let changes: Vec<_> = steps[1..].iter().flat_map(command).collect();
        let end = bench.picture();

        let undone = bench.undo(&changes);
        prop_assert_eq!((undone.skipped, bench.picture()), (vec![], start));
        prop_assert_eq!((bench.undo(&undone.changes).skipped, bench.picture()), (vec![], end));
    }
}

#[test]
fn a_folder_comes_back_from_under_a_link_to_itself() {
    let bench = Bench::new(&[("a/b", "text")]);
    bench.undo(&bench.watch(|root| {
        fs::remove_dir_all(root.join("a")).unwrap();
        symlink("a", root.join("a")).unwrap();
    }));
    assert_eq!(bench.read("a/b"), "text");
}

#[test]
fn a_renamed_file_is_moved_back_and_not_copied() {
    let bench = Bench::new(&[("old/a", "text")]);
    let modified = || bench.root.join("old/a").metadata().unwrap().modified().unwrap();
    let before = modified();
    std::thread::sleep(stamp::TICK * 2);
    bench.undo(&bench.watch(|root| fs::rename(root.join("old"), root.join("new")).unwrap()));
    assert_eq!(modified(), before);
}

#[test]
fn a_removed_hard_link_comes_back_as_one() {
    let bench = Bench::new(&[("a", "text")]);
    fs::hard_link(bench.root.join("a"), bench.root.join("b")).unwrap();
    bench.undo(&bench.watch(|root| fs::remove_file(root.join("b")).unwrap()));
    assert_eq!(bench.root.join("b").metadata().unwrap().nlink(), 2);
}

#[test]
fn a_file_that_was_ignored_is_never_taken_for_new() {
    let bench = Bench::new(&[(".gitignore", "*.db\n"), ("a.db", "a"), ("b.db", "b")]);
    let changes = bench.watch(|root| {
        fs::write(root.join(".gitignore"), "").unwrap();
        fs::rename(root.join("b.db"), root.join("moved")).unwrap();
    });
    assert_eq!(bench.undo(&changes).skipped, []);
    assert_eq!([".gitignore", "a.db", "b.db"].map(|name| bench.read(name)), ["*.db\n", "a", "b"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_was_moved_in_unseen_stays() {
    let bench = Bench::new(&[("../in", "only copy"), ("logo", "old")]);
    std::thread::sleep(stamp::TICK * 2);
    let changes = bench.watch(|root| fs::rename(root.join("../in"), root.join("logo")).unwrap());
    assert_eq!(bench.undo(&changes).skipped, [(bench.root.join("logo"), Obstacle::OnlyCopy)]);
    assert_eq!(bench.read("logo"), "only copy");
}

#[test]
fn ignored_files_are_covered_within_a_budget_and_build_output_is_not() {
    let many: Vec<_> = (0..10_001).map(|n| format!("data/{n}")).collect();
    let mut files = vec![(".gitignore", ".env\n.idea\ndata\ntarget\n*.o\n")];
    let covered = [".env", ".idea/a.xml"];
    files.extend(covered.into_iter().chain(["target/a", "a.o"]).map(|name| (name, "mine")));
    files.extend(many.iter().map(|name| (name.as_str(), "")));
    let bench = Bench::new(&files);
    bench.checkpoints.watcher.catch_up(&bench.folders);
    for path in [".env", ".idea", "data", "target", "a.o"].map(|name| bench.root.join(name)) {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }
    let found = bench.checkpoints.watcher.look();
    let lost = BTreeSet::from_iter(found.beyond_undo());
    assert_eq!(lost, ["a.o", "data", "target"].map(|name| bench.root.join(name)).into());
    bench.undo(&found.changes);
    assert_eq!(covered.map(|name| bench.read(name)), ["mine", "mine"]);
}

#[test]
fn a_folder_that_is_no_longer_excluded_is_covered() {
    let bench = Bench::new(&[(".git/info/exclude", "build\n"), ("build/a", "mine")]);
    bench.watch(|_| {});
    fs::write(bench.root.join(".git/info/exclude"), "").unwrap();
    bench.undo(&bench.watch(|root| fs::remove_dir_all(root.join("build")).unwrap()));
    assert_eq!(bench.read("build/a"), "mine");
}

#[test]
fn a_file_that_was_made_huge_is_undone_and_redone() {
    let bench = Bench::new(&[("f", "small")]);
    let huge = "x".repeat(101 << 20);
    let undone = bench.undo(&bench.watch(|root| fs::write(root.join("f"), &huge).unwrap()));
    assert_eq!(bench.read("f"), "small");
    bench.undo(&undone.changes);
    assert!(bench.read("f") == huge);
}

#[test]
fn a_damaged_snapshot_is_replaced_at_the_next_start_and_dead_temp_files_go() {
    let mut bench = Bench::new(&[("f", "text")]);
    std::thread::sleep(stamp::TICK * 2);
    bench.watch(|_| {});
    std::thread::sleep(stamp::TICK * 2);
    let hash = blake3::hash(b"text").to_hex();
    let (shard, name) = hash.split_at(2);
    let store = bench.checkpoints.watcher.store.folder();
    fs::write(store.join("objects").join(shard).join(name), "torn").unwrap();
    let temp = bench.root.join(format!(".agent-tmp-{}-abc", i32::MAX));
    fs::write(&temp, "").unwrap();
    bench.checkpoints = Checkpoints::new(&bench.folders, true);
    bench.undo(&bench.watch(|root| fs::remove_file(root.join("f")).unwrap()));
    assert_eq!((bench.read("f").as_str(), temp.exists()), ("text", false));
}

#[test]
fn a_missing_snapshot_deletes_nothing() {
    let bench = Bench::new(&[("changed", "old"), ("renamed", "only copy")]);
    let changes = bench.watch(|root| {
        fs::write(root.join("changed"), "new").unwrap();
        fs::rename(root.join("renamed"), root.join("to")).unwrap();
    });
    let kept = blake3::hash(b"new").to_hex();
    fs::remove_file(bench.checkpoints.watcher.store.index(&bench.root)).unwrap();
    bench.checkpoints.watcher.store.trim_to(0, [kept.as_str()].into_iter());
    assert_eq!(bench.checkpoints.watcher.store.get(&kept), Some(b"new".into()));
    let undone = bench.undo(&changes);
    assert!(undone.skipped.contains(&(bench.root.join("changed"), Obstacle::NoSnapshot)));
    assert_eq!(bench.read("changed"), "new");
    let copies = ["renamed", "to"].map(|name| fs::read_to_string(bench.root.join(name)).ok());
    assert!(copies.contains(&Some("only copy".into())), "{copies:?}");
}

#[test]
fn an_edit_between_two_commands_is_the_version_to_return_to() {
    let bench = Bench::new(&[("f", "start")]);
    let write = |text: &str| fs::write(bench.root.join("f"), text).unwrap();
    let first = bench.watch(|_| write("first"));
    write("the user's");
    let second = bench.watch(|_| write("second"));
    let undone = bench.undo(&[first, second].concat());
    assert_eq!(bench.read("f"), "the user's");
    assert_eq!(undone.skipped, [(bench.root.join("f"), Obstacle::Partly)]);
}

#[test]
fn an_edit_between_two_commands_is_kept_and_both_are_merged_out() {
    let bench = Bench::new(&[("f", "a\n\nb\n\nc\n")]);
    let write = |text: &str| fs::write(bench.root.join("f"), text).unwrap();
    let first = bench.watch(|_| write("A\n\nb\n\nc\n"));
    write("A\n\nmine\n\nc\n");
    let second = bench.watch(|_| write("A\n\nmine\n\nC\n"));
    assert_eq!(bench.undo(&[first, second].concat()).skipped, []);
    assert_eq!(bench.read("f"), "a\n\nmine\n\nc\n");
}

#[test]
fn a_large_file_is_saved_and_one_past_the_limit_is_known_to_have_no_copy() {
    let bench = Bench::new(&[("large", &"x".repeat(11 << 20))]);
    fs::File::create(bench.root.join("huge")).unwrap().set_len(101 << 20).unwrap();
    bench.undo(&bench.watch(|root| fs::write(root.join("large"), "").unwrap()));
    assert_eq!(bench.read("large").len(), 11 << 20);
    assert_eq!(bench.checkpoints.watcher.uncovered().paths, [bench.root.join("huge")].into());
}

#[test]
fn a_copy_that_failed_is_made_before_the_next_command() {
    let bench = Bench::new(&[("f", "text")]);
    let watcher = &bench.checkpoints.watcher;
    let obstacle = watcher.store.folder().join("objects");
    fs::write(&obstacle, "").unwrap();
    std::thread::sleep(stamp::TICK * 2);
    bench.watch(|_| {});
    assert_eq!(watcher.uncovered().paths, [bench.root.join("f")].into());
    fs::remove_file(obstacle).unwrap();
    bench.undo(&bench.watch(|root| fs::remove_file(root.join("f")).unwrap()));
    assert_eq!(bench.read("f"), "text");
}

#[test]
fn trimming_keeps_what_the_project_has() {
    let bench = Bench::new(&[("f", "text")]);
    std::thread::sleep(stamp::TICK * 2);
    bench.watch(|_| {});
    let store = &bench.checkpoints.watcher.store;
    let hashes = [store.put(b"text"), store.put(b"old")];
    store.trim_to(0, std::iter::empty());
    assert_eq!(hashes.map(|hash| store.get(&hash).is_some()), [true, false]);
}

#[test]
fn a_moved_file_whose_old_name_is_blocked_keeps_its_new_one() {
    for blocker in ["tool/cache", "other"] {
        let bench = Bench::new(&[("tool", "one two three"), ("other", "four five six")]);
        let changes = bench.watch(|root| {
            fs::remove_file(root.join("tool")).unwrap();
            fs::create_dir(root.join("tool")).unwrap();
            fs::write(root.join("tool/main"), "one two three edited").unwrap();
            fs::remove_file(root.join("other")).unwrap();
            fs::write(root.join("renamed"), "four five six edited").unwrap();
        });
        fs::write(bench.root.join(blocker), "the user's").unwrap();
        bench.undo(&changes);
        let names = if blocker == "other" { ["tool", "renamed"] } else { ["tool/main", "other"] };
        assert!(
            bench.read(names[0]).starts_with("one") && bench.read(names[1]).starts_with("four")
        );
    }
}

#[test]
fn nothing_is_removed_if_a_file_fails_to_come_back() {
    let bench = Bench::new(&[("tool", "text")]);
    let changes = bench.watch(|root| {
        fs::rename(root.join("tool"), root.join("t")).unwrap();
        fs::create_dir(root.join("tool")).unwrap();
        fs::rename(root.join("t"), root.join("tool/main")).unwrap();
    });
    let store = &bench.checkpoints.watcher.store;
    let plan = plan::undo(store, changes);
    fs::write(bench.root.join("tool/late"), "").unwrap();
    assert_eq!(restore::apply(store, &bench.folders.roots, plan.changes, drop).changes, []);
    assert_eq!(bench.read("tool/main"), "text");
}

/// This matters where the disk ignores case, as a Mac's does.
#[test]
fn a_change_of_case_is_undone() {
    let bench = Bench::new(&[("button", "1"), ("forms/input", "2")]);
    let start = bench.picture();
    bench.undo(&bench.watch(|root| {
        fs::rename(root.join("button"), root.join("Button")).unwrap();
        fs::rename(root.join("forms"), root.join("Forms")).unwrap();
        fs::write(root.join("Forms/input"), "edited").unwrap();
    }));
    assert_eq!(bench.picture(), start);
}
