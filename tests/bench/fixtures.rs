//! Projects of a given size.

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::Project;

pub const LAST_ANSWER: &str = "The-last-answer";

/// A saved session of `messages` messages that take about `bytes` each.
pub fn session(messages: usize, bytes: usize) -> Project {
    let project = Project::new([]);
    project.run(&["-p", "Begin"]);
    let log = fs::File::options().append(true).open(&project.session_files()[0]).unwrap();
    let mut log = BufWriter::new(log);
    let answer =
        "## Step\n\nSome **prose** with `code`.\n\n- one\n- two\n\n```rust\nlet x = f(1);\n```";
    let output = "a line of a command's output\n".repeat((3 * bytes - 800) / 30);
    let message = |n: usize| match n % 3 {
        0 => json!({"role": "user", "text": format!("Question {n}")}),
        1 => {
            let call =
                json!({"id": format!("c{n}"), "name": "bash", "arguments": {"command": "make"}});
            json!({"role": "assistant", "text": answer, "calls": [call]})
        }
        _ => {
            json!({"role": "tool", "call_id": format!("c{}", n - 1), "tool": "bash", "text": output})
        }
    };
    let last = json!({"role": "assistant", "text": LAST_ANSWER});
    for (message, id) in (0..messages / 3 * 3).map(message).chain([last]).zip(100..) {
        // The fields stand in the order in which the program writes them.
        let mut record = json!({"id": id, "time": "2026-01-01T00:00:00Z", "type": "message"});
        record.as_object_mut().unwrap().extend(message.as_object().unwrap().clone());
        writeln!(log, "{record}").unwrap();
    }
    project
}

/// A git repository of small files, a hundred to a folder.
pub fn tree(files: usize) -> Project {
    let add = |project: Project, n: usize| {
        project.file(
            &format!("d{}/e{}/f{n}.txt", n / 10_000, n / 100 % 100),
            format!("file {n}\n").repeat(40),
        )
    };
    let project = (0..files).fold(Project::new([]), add);
    let script = "git init -q && git add . && git -c gc.auto=0 -c user.name=a -c user.email=a@a commit -qm a";
    assert!(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(project.path(""))
            .status()
            .unwrap()
            .success()
    );
    project
}

pub fn skills(count: usize) -> Project {
    let add = |project: Project, n: usize| {
        let steps = "Step.\n".repeat(200);
        let skill = format!("---\nname: skill-{n}\ndescription: Does thing {n}.\n---\n{steps}");
        project.file(&format!("../.agent/skills/skill-{n}/SKILL.md"), skill)
    };
    (0..count).fold(Project::new([]), add)
}

/// For each of `sets`: 20 skills, 10 user tools, and 3 MCP servers that never answer.
pub fn additions(sets: usize) -> Project {
    let mut project = skills(20 * sets);
    for n in 0..10 * sets {
        let manifest = json!({"name": format!("tool{n}"), "description": "A tool.", "parameters": {"type": "object"}});
        let path = format!("../.agent/tools/tool{n}");
        project = project.file(&path, format!("#!/bin/sh\necho '{manifest}'\n"));
        fs::set_permissions(project.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    // The tools are described once, as they would have been on an earlier day.
    assert_eq!(project.run(&["-p", "Hi"]).status, 0);
    let server = |n| (format!("server{n}"), json!({"command": ["sh", "-c", "cat > /dev/null"]}));
    let servers: Value = (0..3 * sets).map(server).collect();
    project.file("../.agent/mcp.json", json!({"servers": servers}).to_string())
}
