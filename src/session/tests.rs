//! Whatever happens to a log, what is left of it makes a valid conversation.

use std::fs;

use proptest::prelude::*;

use super::*;
use crate::protocol::{AssistantMessage, Compaction, ToolCall, ToolResult, UserMessage};

fn folders(root: &Path) -> Folders {
    let [cwd, project, settings, data] = [(); 4].map(|()| root.to_path_buf());
    Folders { roots: Vec::new(), former_project: None, cwd, project, settings, data, home: None }
}

fn act(session: &mut Session, action: u8, number: u64) {
    let next = session.next_id();
    let last_turn = session.timeline().turns().iter().rfind(|turn| turn.in_conversation);
    let entries: Vec<Entry> = match (action, last_turn.map(Turn::id)) {
        (0, _) => vec![Message::User(UserMessage::new(Source::Prompt, "é task")).into()],
        (1, _) => vec![Entry::Prune { before: number, keep: 0 }],
        (2, _) => {
            vec![Entry::Compact(Box::new(Compaction { before: number, ..Compaction::default() }))]
        }
        (3, Some(turn)) => {
            vec![Entry::Undo { turn, conversation: number < 20, files: true, changes: vec![] }]
        }
        (4, _) => vec![Entry::Redo { changes: vec![] }],
        _ => {
            let ids = ["a", "b"].map(|letter| format!("{letter}{next}"));
            let calls = ids.clone().map(|id| ToolCall { id, ..ToolCall::default() }).into();
            let result =
                |call_id| ToolResult { call_id, text: "x".repeat(200), ..ToolResult::default() };
            let reply =
                Message::Assistant(AssistantMessage { calls, ..AssistantMessage::default() });
            [reply].into_iter().chain(ids.map(result).map(Message::Tool)).map(Entry::from).collect()
        }
    };
    for entry in entries {
        drop(session.append(entry));
    }
}

fn calls_and_results_pair_up(history: &History) -> bool {
    let mut open = Vec::<&String>::new();
    history.items().iter().all(|item| match &*item.message {
        Message::Tool(result) => open.extract_if(.., |id| **id == result.call_id).count() == 1,
        Message::Assistant(reply) if open.is_empty() => {
            open.extend(reply.calls.iter().map(|call| &call.id));
            true
        }
        _ => open.is_empty(),
    }) && open.is_empty()
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_damaged_log_loads_and_takes_more(
        actions in prop::collection::vec((0..8u8, 0..40u64), 1..20),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..4),
        torn in 0..30usize,
    ) {
        let root = tempfile::tempdir().unwrap();
        let folders = folders(root.path());
        let mut live = Session::start(&Start::New, &folders).unwrap();
        [(0, 0); 5].into_iter().chain(actions).for_each(|(action, n)| act(&mut live, action, n));
        let path = live.path().unwrap().to_owned();
        let read = Session::read(&path).unwrap();
        prop_assert_eq!(read.all_records(), live.all_records());
        prop_assert_eq!(read.history().messages(), live.history().messages());
        drop(live);

        let mut bytes = fs::read(&path).unwrap();
        // Past the version, which is refused if it seems to be a later one.
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes[32..]) = *byte);
        let copy = root.path().join("copy.jsonl");
        fs::write(&copy, &bytes[..bytes.len() - torn]).unwrap();
        let mut resumed = Session::start(&Start::Resume(copy.clone()), &folders).unwrap();
        let last = resumed.append(Message::User(UserMessage::new(Source::Prompt, "more")).into());
        let loaded = Session::read(&copy).unwrap();
        prop_assert_eq!(loaded.records().last(), Some(&last));
        prop_assert!(calls_and_results_pair_up(loaded.history()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_reported_once_and_nothing_is_lost_from_memory() {
    let root = tempfile::tempdir().unwrap();
    let folders = folders(root.path());
    let mut session = Session::start(&Start::New, &folders).unwrap();
    let path = store::path_of(&folders, session.id());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", path).unwrap();
    for _ in 0..3 {
        act(&mut session, 0, 0);
    }
    assert!(matches!(&session.take_warnings()[..], [only] if only.contains("No space left")));
    assert_eq!(session.history().items().len(), 3);
}
