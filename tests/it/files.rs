//! `read`, `write` and `edit`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::{Project, Reply, assert_has};

fn read(path: &str) -> Reply {
    Reply::call("read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write", json!({"path": path, "content": content}))
}

#[test]
fn read_keeps_to_its_caps() {
    let project = Project::new([read("long"), read("wide"), read("one line"), read("utf16")])
        .file("long", "x\r\n".repeat(2001))
        .file("wide", format!("{}\n", "é".repeat(992)).repeat(60))
        .file("one line", "y".repeat(50_000))
        .file("utf16", b"\xff\xfeh\0i\0");
    let results = project.results();
    assert!(results[0].ends_with("\tx\n[showing lines 1-2000 of 2001; continue with offset=2001]"));
    assert!(results[1].ends_with("[showing lines 1-50 of 60; continue with offset=51]"));
    let path = project.path("one line");
    assert_has(&results[2], &format!("sed -n '1p' -- '{}' | cut -c 1-2000", path.display()));
    assert_eq!(results[3], "     1\thi");
}

#[test]
fn read_errors_name_the_next_action() {
    let paths = ["mian.rs", "/home/user/app/main.rs", ".", "/dev/null", "binary", "empty"];
    let project = Project::new(paths.map(read));
    let results = project.file("main.rs", "x").file("binary", b"a\0").file("empty", "").results();
    let expected =
        ["mean main.rs?", "mean main.rs?", "directory", "not a regular", "binary", "(empty file)"];
    assert_eq!(results.len(), expected.len());
    for (result, part) in results.iter().zip(expected) {
        assert_has(result, part);
    }
}

#[test]
fn write_keeps_links_mode_bom_and_endings() {
    let project = Project::new([write("link", "b\nc\n"), write("twin", "2")])
        .file("real", "\u{feff}a\r\n")
        .file("first", "one");
    fs::set_permissions(project.path("real"), Permissions::from_mode(0o751)).unwrap();
    symlink("real", project.path("link")).unwrap();
    fs::hard_link(project.path("first"), project.path("twin")).unwrap();
    project.results();
    assert_eq!([project.read("real"), project.read("first")], ["\u{feff}b\r\nc\r\n", "2"]);
    assert_eq!(fs::metadata(project.path("real")).unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 4, "no scratch file is left");
}

#[test]
fn write_refuses_what_would_lose_content() {
    let old = "a line of real code\n".repeat(9);
    let project = Project::new([
        write("f", "a\n[showing lines 1-1 of 9; continue with offset=2]"),
        write("f", "a\n// ... rest unchanged\n"),
        write("latin", "caf\u{fffd}!"),
        read("f"),
        Reply::bash("echo more >> f"),
        write("f", "new"),
    ]);
    let project = project.file("f", &old).file("latin", b"caf\xe9");
    let results = project.results();
    for (n, part) in
        [(0, "real content"), (1, "real content"), (2, "U+FFFD"), (5, "changed on disk")]
    {
        assert_has(&results[n], part);
    }
    assert_eq!(project.read("f"), old + "more\n");
}

#[test]
fn several_edits_apply_all_or_none() {
    let edits = |second| {
        let edits = [("a", "1"), (second, "2")].map(|(o, n)| json!({"old_text": o, "new_text": n}));
        Reply::call("edit", json!({"path": "f", "edits": edits}))
    };
    let all = json!({"path": "f", "old_string": "c", "new_string": "3", "replace_all": true});
    let project = Project::new([edits("z"), edits("b"), Reply::call("edit", all)]);
    let project = project.file("f", "a b c c");
    assert_has(&project.results()[0], "f is unchanged, as edit 2 of 2 failed");
    assert_eq!(project.read("f"), "1 2 3 3");
}

#[test]
fn an_invented_absolute_path_is_corrected_without_asking() {
    let read = Reply::call("read", json!({"path": "/no/such/project/src/a.txt"}));
    let project = Project::new([read]).file("src/a.txt", "green");
    assert_eq!(project.run(&["-p", "Colour?"]).status, 0);
    assert_has(&project.server.sent("tool")[0], "Did you mean src/a.txt?");
}

#[test]
fn a_wrong_path_is_answered_with_what_is_there() {
    let paths = ["notes.txt", "deep/zebra/x.c", "zebra.c", "deep", "../elsewhere/x"];
    let project = Project::new([Reply::calls(paths.map(|path| ("read", json!({"path": path}))))]);
    let project = project.file("deep/er/notes.txt", "").file("../elsewhere/private", "");
    let advice = [
        "Did you mean deep/er/notes.txt? If so, use that path.",
        "deep holds: er/",
        "The working folder holds: deep/",
        "It holds: er/",
        "The working folder holds: deep/",
    ];
    let results = project.results();
    assert_eq!(results.len(), advice.len());
    for (result, advice) in results.iter().zip(advice) {
        assert!(result.ends_with(advice), "{result}");
    }
}

#[test]
fn a_legacy_encoding_is_named_and_then_read_and_edited_properly() {
    let text = "// これは日本語のコメントです。設定ファイルを表示します。\npath = a\\b\n";
    let encoded = |text: &str| encoding_rs::SHIFT_JIS.encode(text).0.into_owned();
    let edit = |old, new| json!({"path": "f", "old_text": old, "new_text": new, "replace_all": true, "encoding": "cp932"});
    let project = Project::new([
        read("f"),
        Reply::call("read", json!({"path": "f", "encoding": "cp932"})),
        Reply::call("read", json!({"path": "f", "encoding": "klingon"})),
        Reply::call("grep", json!({"pattern": "設定"})),
        Reply::call("edit", edit("\\", "/")),
        Reply::call("edit", edit("設定", "構成")),
    ]);
    let project = project.file("f", encoded(text));
    let results = project.results();
    assert_has(results[0].lines().last().unwrap(), "[this file is not valid UTF-8");
    assert!(results[1].contains("設定") && !results[1].contains('['), "{}", results[1]);
    assert_has(&results[2], "`klingon` is no known encoding");
    assert_has(&results[3], "[not UTF-8, so only ASCII can match there: f]");
    let expected = encoded(&text.replace('\\', "/").replace("設定", "構成"));
    assert_eq!(fs::read(project.path("f")).unwrap(), expected);
}

#[test]
fn text_that_does_not_decode_is_flagged_to_the_model_and_refused_in_settings() {
    let latin = b"le caf\xe9 est pr\xeat\n";
    let project = Project::new([]).file("AGENTS.md", latin).file("a.txt", latin);
    project.run(&["-p", "See @a.txt"]);
    assert_has(&project.server.sent("system")[0], "[this file is not valid UTF-8");
    assert_has(&project.server.sent("user")[0], "[this file is not valid UTF-8");
    let project = project.file(".agents/config.toml", b"[tools]\ndeny = ['read(Priv\xe9/**)']\n");
    assert_has(&project.run(&["-p", "Hello"]).stderr, "config.toml is not valid UTF-8");
}

#[cfg(target_os = "linux")]
#[test]
fn a_path_that_is_not_utf8_leaves_the_stream_whole() {
    use std::os::unix::ffi::OsStrExt;
    let project = Project::new([write("link", "new")]);
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9");
    fs::write(project.path("").join(name), "old").unwrap();
    symlink(name, project.path("link")).unwrap();
    let run = project.run(&["-p", "Go", "--mode", "auto", "--stream-json"]);
    assert_has(&run.stdout, r"caf\u0000e9");
    assert!(run.stdout.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
    project.run(&["-c", "-p", "/undo"]);
    assert_eq!(project.read("link"), "old");
}
