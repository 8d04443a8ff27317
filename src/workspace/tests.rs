use std::fs;

use super::checkpoint::plan::Obstacle;
use super::*;
use crate::channel::Attendance;
use crate::protocol::{Coverage, FileState};
use crate::testing::TestProject;

fn workspace(project: &TestProject) -> Workspace {
    let (frontend, _) = Frontend::new(Attendance::Unattended);
    Workspace::new(
        Controls::new(project.config.clone()),
        frontend.clone(),
        crate::jobs::Jobs::new(frontend),
        Retention::Kept,
    )
}

#[tokio::test]
async fn undo_returns_what_it_restored_and_what_it_skipped() {
    let project = TestProject::new();
    let workspace = workspace(&project);
    fs::write(project.path("ours"), "old\n").unwrap();
    let cancel = CancellationToken::new();
    let change = workspace.begin_change(&[], Reach::Anything, &cancel).await.unwrap();
    fs::write(project.path("ours"), "new\n").unwrap();
    fs::write(project.path("theirs"), "ours\n").unwrap();
    let Changes { files, coverage, .. } = change.finish().await;
    assert_eq!(coverage, Coverage::Scanned);
    let totals = Totals { files: vec!["ours".into(), "theirs".into()], added: 2, removed: 1 };
    assert_eq!(workspace.totals(&files).await, totals);

    fs::write(project.path("theirs"), "the user's\n").unwrap();
    let plan = workspace.preview_undo(files.clone()).await;
    let undone = workspace.restore(plan.changes).await;
    assert_eq!(workspace.file_names(&undone.changes), ["ours"]);
    assert_eq!(plan.skipped, [(project.path("theirs"), Obstacle::Changed)]);
    assert_eq!(fs::read_to_string(project.path("ours")).unwrap(), "old\n");
}

#[tokio::test]
async fn a_change_to_a_guarded_file_is_reported_once() {
    let project = TestProject::new();
    let workspace = workspace(&project);
    workspace
        .watch_guarded(|| vec![project.path(".mcp.json"), project.path(".agents")], None)
        .await;
    fs::write(project.path(".mcp.json"), "{}").unwrap();
    assert_eq!(
        workspace.changed_guarded().await,
        [(project.path(".mcp.json"), super::Fate::Changed)]
    );
    assert!(workspace.changed_guarded().await.is_empty());
}

#[test]
fn a_spared_file_keeps_its_folder() {
    let removal = |path: &str, before| FileChange::new(path, before, FileState::Absent);
    let file = || FileState::Link { target: "x".into() };
    let folder = removal("/p/new", FileState::Folder { mode: 0o755 });
    let changes = [folder, removal("/p/new/a", file()), removal("/p/new/b", file())];
    assert!(undo::worth_naming(&changes).eq(&changes[1..]));
    assert_eq!(undo::sparing(&changes, changes[1..2].iter()), changes[2..]);
}

#[tokio::test]
async fn a_root_that_is_added_later_is_covered_and_a_move_between_roots_goes_back() {
    let project = TestProject::new();
    let workspace = workspace(&project);
    let library = project.config.folders.project.with_file_name("library");
    fs::create_dir(&library).unwrap();
    fs::write(library.join("a"), "text").unwrap();
    let cancel = CancellationToken::new();
    workspace.begin_change(&[], Reach::Anything, &cancel).await.unwrap().finish().await;
    workspace.controls.update(|config| config.folders.add_root(&library).unwrap());
    let change = workspace.begin_change(&[], Reach::Anything, &cancel).await.unwrap();
    fs::rename(library.join("a"), project.path("a")).unwrap();
    let plan = workspace.preview_undo(change.finish().await.files).await;
    workspace.restore(plan.changes).await;
    assert_eq!([library.join("a").exists(), project.path("a").exists()], [true, false]);
}
