use std::fs;

use super::checkpoint::restore::Obstacle;
use super::*;
use crate::frontend::Attendance;
use crate::protocol::{Coverage, FileState};
use crate::testing::TestProject;

fn workspace(project: &TestProject) -> Workspace {
    let (frontend, _) = Frontend::new(Attendance::Unattended);
    Workspace::new(project.config.folders.clone(), frontend, Retention::Kept)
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
    let Changes { files, coverage } = change.finish().await;
    assert_eq!(coverage, Coverage::Scanned);
    let totals = Totals { files: vec!["ours".into(), "theirs".into()], added: 2, removed: 1 };
    assert_eq!(workspace.totals(&files).await, totals);

    fs::write(project.path("theirs"), "the user's\n").unwrap();
    let undone = workspace.undo(&files).await;
    assert_eq!(workspace.file_names(&undone.changes), ["ours"]);
    assert_eq!(undone.skipped, [(project.path("theirs"), Obstacle::Changed)]);
    assert_eq!(fs::read_to_string(project.path("ours")).unwrap(), "old\n");
}

#[tokio::test]
async fn a_change_to_a_guarded_file_is_reported_once() {
    let project = TestProject::new();
    let workspace = workspace(&project);
    workspace.watch_guarded(|| vec![project.path(".mcp.json"), project.path(".agents")]).await;
    fs::write(project.path(".mcp.json"), "{}").unwrap();
    assert_eq!(workspace.changed_guarded().await, [project.path(".mcp.json")]);
    assert!(workspace.changed_guarded().await.is_empty());
}

#[test]
fn a_spared_file_keeps_its_folder() {
    let removal =
        |path: &str, before| FileChange { path: path.into(), before, after: FileState::Absent };
    let file = || FileState::Link { target: "x".into() };
    let folder = removal("/p/new", FileState::Folder { mode: 0o755 });
    let changes = [folder, removal("/p/new/a", file()), removal("/p/new/b", file())];
    assert!(undo::worth_naming(&changes).eq(&changes[1..]));
    assert_eq!(undo::sparing(&changes, changes[1..2].iter()), changes[2..]);
}
