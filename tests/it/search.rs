//! `grep`, `glob` and `ls`.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

fn tree(tool: &str, calls: impl IntoIterator<Item = Value>) -> Project {
    Project::new(calls.into_iter().map(|arguments| Reply::call(tool, arguments)))
        .file(".gitignore", "target/\n")
        .file(".git/config", "needle\n")
        .file(".ci/run", "needle\n")
        .file("target/out.rs", "needle\n")
        .file("blob.bin", "needle\0")
        .file("src/b.rs", "one\r\nNeedle\r\nthree\r\n")
        .file("src/deep/a.rs", "needle\n")
}

#[test]
fn grep_searches_what_is_neither_ignored_nor_binary() {
    let results = tree(
        "grep",
        [
            json!({"pattern": "needle"}),
            json!({"pattern": "^needle$", "ignore_case": true, "glob": "*.rs", "context": 1}),
            json!({"pattern": "needle", "glob": "!*.rs"}),
            json!({"pattern": "needle", "path": "target/out.rs"}),
            json!({"pattern": "absent"}),
            json!({"pattern": "f("}),
            json!({"pattern": "x", "path": "scr"}),
            json!({"pattern": "needle", "glob": "*.rs, .ci/*"}),
        ],
    )
    .results();
    assert_eq!(results[0], ".ci/run:1:needle\nsrc/deep/a.rs:1:needle");
    assert_eq!(
        results[1],
        "src/b.rs-1-one\nsrc/b.rs:2:Needle\nsrc/b.rs-3-three\nsrc/deep/a.rs:1:needle"
    );
    assert_eq!(results[2..4], [".ci/run:1:needle", "target/out.rs:1:needle"]);
    assert_eq!(results[7], results[0]);
    assert_has(&results[4], "Nothing found");
    assert_has(&results[5], "Correct `pattern`");
    assert_has(&results[6], "scr does not exist");
}

#[test]
fn grep_can_name_only_the_files_and_stop_at_a_limit() {
    let calls = [
        json!({"pattern": "e", "path": "src", "files_only": true, "context": 1}),
        json!({"pattern": "e", "path": "src", "limit": 1}),
    ];
    let results = tree("grep", calls).results();
    assert_eq!(results[0], "src/b.rs\nsrc/deep/a.rs");
    assert_eq!(results[1], "src/b.rs:1:one\n[there is more; continue with offset=2]");
}

#[test]
fn grep_shows_the_match_in_a_huge_line() {
    let line = format!("{0}needle{0}", "é".repeat(50_000));
    let project = Project::new([Reply::call("grep", json!({"pattern": "needle"}))]);
    let result = project.file("min.js", line).results().remove(0);
    assert!(result.contains("éneedleé") && result.len() < 500, "{result}");
}

#[test]
fn pages_follow_on_from_each_other() {
    let page = |offset| Reply::call("grep", json!({"pattern": "hit", "offset": offset}));
    let mut project = Project::new([1, 301, 601, 701].map(page));
    let mut expected = Vec::new();
    for n in 0..100 {
        let name = format!("d{}/f{n:02}", n / 10);
        project = project.file(&name, "hit\n".repeat(7));
        expected.extend((1..=7).map(|line| format!("{name}:{line}:hit")));
    }
    let results = project.results();
    assert!(results[0].ends_with("continue with offset=301]"));
    let rows =
        results[..3].iter().flat_map(|page| page.lines()).filter(|row| !row.starts_with('['));
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert_has(&results[3], "past the last line");
}

#[test]
fn glob_matches_names_at_any_depth_and_paths_exactly() {
    let patterns = ["*.rs", "src/*.rs", "./src/**/a.{rs,c}", "~/project/src/b.rs", "[", "none/*"];
    let results = tree("glob", patterns.map(|pattern| json!({"pattern": pattern}))).results();
    assert_eq!(results[..4], ["src/b.rs\nsrc/deep/a.rs", "src/b.rs", "src/deep/a.rs", "src/b.rs"]);
    assert_has(&results[4], "the glob is invalid");
    assert_has(&results[5], "none does not exist");
}

#[test]
fn ls_lists_to_a_depth() {
    let calls = [json!({}), json!({"path": "src", "depth": 2}), json!({"path": "blob.bin"})];
    let results = tree("list_dir", calls).results();
    assert_eq!(results[..2], [".ci/\n.gitignore\nblob.bin\nsrc/", "b.rs\ndeep/\ndeep/a.rs"]);
    assert_has(&results[2], "not a folder");
}

#[test]
fn grep_takes_the_arguments_of_other_agents() {
    let results = tree(
        "Grep",
        [
            json!({"pattern": "Needle", "-A": "1", "-n": true, "output_mode": "content"}),
            json!({"pattern": "Needle", "-C": 1, "-A": 0}),
            json!({"pattern": "needle", "-i": true, "type": "rust", "output_mode": "files_with_matches"}),
            json!({"pattern": "e", "output_mode": "count", "include": "b.rs", "head_limit": 5}),
            json!({"pattern": "^one\\nN.*ree$", "multiline": true}),
            json!({"pattern": "one\\nNeedle"}),
            json!({"pattern": "x", "type": "rusty"}),
        ],
    )
    .results();
    let found = [
        "src/b.rs:2:Needle\nsrc/b.rs-3-three",
        "src/b.rs-1-one\nsrc/b.rs:2:Needle",
        "src/b.rs\nsrc/deep/a.rs",
        "src/b.rs:3",
        "src/b.rs:1:one\nsrc/b.rs:2:Needle\nsrc/b.rs:3:three",
    ];
    assert_eq!(results[..5], found);
    assert_has(&results[5], "set `multiline`");
    assert_has(&results[6], "Use a `glob`");
}
