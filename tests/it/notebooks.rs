//! `notebook_read` and `notebook_edit`.

use serde_json::{Value, json};

use crate::support::{Project, Reply, assert_has};

const NOTEBOOK: &str = r##"{
 "cells": [
  {
   "cell_type": "markdown",
   "id": "intro",
   "metadata": {"rate": 1e-05},
   "source": ["# Caf\u00e9"]
  },
  {
   "cell_type": "code",
   "execution_count": 3,
   "id": "sum",
   "metadata": {
    "tags": [
     "slow"
    ]
   },
   "outputs": [
    {"output_type": "stream", "name": "stdout", "text": ["LOG"]},
    {"output_type": "display_data", "metadata": {}, "data": {"image/png": "AAAA", "text/plain": "<Figure>"}}
   ],
   "source": [
    "plot()"
   ]
  }
 ],
 "metadata": {},
 "nbformat": 4,
 "nbformat_minor": 5
}
"##;

fn edits(calls: impl IntoIterator<Item = Value>) -> Project {
    let call = |mut arguments: Value| {
        arguments["path"] = "n.ipynb".into();
        Reply::call("notebook_edit", arguments)
    };
    Project::new(calls.into_iter().map(call))
}

#[test]
fn cells_are_numbered_and_outputs_trimmed() {
    let read = |path| Reply::call("notebook_read", json!({"path": path}));
    let results = Project::new([read("n.ipynb"), read("bad.ipynb")])
        .file("n.ipynb", NOTEBOOK.replace("LOG", &"step\\n".repeat(5000)))
        .file("bad.ipynb", "{\"cells\": [1]}")
        .results();
    assert!(
        results[0].starts_with("[cell 1: markdown]\n# Café\n[cell 2: code]\nplot()\n[output]\n")
    );
    assert!(results[0].ends_with("<Figure> (image/png)") && results[0].len() < 2000);
    assert_has(&results[1], "cell 1 is damaged");
}

#[test]
fn an_edit_clears_the_output_and_touches_nothing_else() {
    let project = edits([json!({"cell": 2, "source": "a\nb"})]).file("n.ipynb", NOTEBOOK);
    project.results();
    let (start, rest) = NOTEBOOK.split_once("\"outputs\"").unwrap();
    let end = rest.split_once("\"plot()\"").unwrap().1;
    let middle = "\"outputs\": [],\n   \"source\": [\n    \"a\\n\",\n    \"b\"";
    assert_eq!(project.read("n.ipynb"), format!("{}{middle}{end}", start.replace(": 3", ": null")));
}

fn reworked(minor_version: u8) -> Project {
    let mut notebook = NOTEBOOK.replace("minor\": 5", &format!("minor\": {minor_version}"));
    if minor_version < 5 {
        notebook = notebook.lines().filter(|line| !line.contains("\"id\"")).collect();
    }
    let project = edits([
        json!({"action": "insert", "cell": 3, "source": "x = 1"}),
        json!({"action": "insert", "cell": 1, "source": "raw", "cell_type": "raw"}),
        json!({"cell": 3, "cell_type": "markdown"}),
        json!({"action": "delete", "cell": 2}),
        json!({"action": "delete", "cell": 4}),
    ])
    .file("n.ipynb", notebook);
    assert_has(&project.results()[4], "from 1 to 3");
    project
}

#[test]
fn cells_of_any_type_are_inserted_converted_and_deleted() {
    for minor_version in [4, 5] {
        let notebook: Value = reworked(minor_version).read("n.ipynb").parse().unwrap();
        let cells = notebook["cells"].as_array().unwrap();
        let shape = |c: &Value| json!([c["cell_type"], c["source"][0], c.get("outputs").is_some()]);
        let expected =
            json!([["raw", "raw", false], ["markdown", "plot()", false], ["code", "x = 1", true]]);
        assert_eq!(cells.iter().map(shape).collect::<Value>(), expected);
        assert!(cells.iter().all(|cell| cell["id"].is_string() == (minor_version == 5)));
    }
}

#[test]
#[ignore = "needs Python's nbformat"]
fn nbformat_accepts_the_result() {
    let created = edits([json!({"action": "insert", "cell": 1, "source": "1"})]);
    created.results();
    for project in [reworked(4), reworked(5), created] {
        let check = "import json, nbformat, sys; nbformat.validate(json.load(sys.stdin))";
        let mut python = std::process::Command::new("python3");
        python
            .args(["-W", "error", "-c", check])
            .stdin(std::fs::File::open(project.path("n.ipynb")).unwrap());
        assert!(python.status().unwrap().success());
    }
}
