//! What a caller adds to the system prompt, and demands of the answer.

use serde_json::json;

use crate::support::{Finished, Project, Reply, assert_has};

const SCHEMA: &str =
    "\u{feff}{\"properties\": {\"n\": {\"type\": \"integer\"}},\r\n\"required\": [\"n\"]}";

fn run(project: &Project) -> Finished {
    project.run(&["-p", "Count", "--json", "--output-schema", "s.json"])
}

#[test]
fn an_answer_is_asked_for_again_until_it_fits() {
    let answers = ["Three.", r#"{"n": "3"}"#, "```json\n{\"n\": 3}\n```"];
    let project = Project::new(answers.map(Reply::text)).file("s.json", SCHEMA);
    let report = run(&project).json();
    assert_eq!((&report["output"], &report["text"]), (&json!({"n": 3}), &json!("{\"n\": 3}")));
    assert_has(&project.server.sent("system")[0], r#""required":["n"]"#);
    assert_has(&project.server.sent("user")[2], r#"$.n breaks the rule "type""#);
}

#[test]
fn an_answer_that_never_fits_and_a_bad_schema_are_errors() {
    let project = Project::new([]);
    assert_has(&run(&project).stderr, "no such file");
    let project = project.file("s.json", "{\"type\": \"int\"}");
    assert_eq!(run(&project).status, 2);
    let project = project.file("s.json", SCHEMA);
    assert_eq!((run(&project).status, project.server.requests().len()), (1, 4));
}

#[test]
fn text_is_appended_to_the_system_prompt() {
    let project = Project::new([]);
    project.run(&["-p", "Hi"]);
    let plain = project.server.sent("system").remove(0);
    project.run(&["-p", "Hi", "--append-system-prompt", "- Rhyme."]);
    assert_eq!(project.server.sent("system"), [format!("{plain}\n\n- Rhyme.")]);
}
