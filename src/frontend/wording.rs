//! Retells for the user what was written for the model. It works on the text in the log, so stored
//! sessions read the same way.

use crate::protocol::{Outcome, ToolResult, UserMessage};

/// Lines that the agent adds to a result, and the user's words for them. Each `{}` stands for any
/// text, which fills the `{}` in the same place on the right. The first line that fits counts.
const NOTES: &[(&str, &str)] = &[
    ("[exit code {}]", ""),
    ("[stopped by the user]", ""),
    ("Refused: {}. Do not retry it.", "Refused: {}."),
    ("Not run: the user said no. Do not retry it.", "You said no."),
    ("Not run: the user says: {}", "You said: {}"),
    ("Not run: the user stopped the task.", "Not run: you stopped the task."),
    ("Not run: your output limit {}", "Not run: the model's output limit cut this call off."),
    ("[killed after {}; pass a larger `timeout` if needed]", "Timed out after {}."),
    ("Started job {}. You will be told when it ends.", "Running as job {}. /jobs lists the jobs."),
    ("[job {}: {}]", "Job {}: {}."),
    ("[The read-only sandbox may have {}]", "The read-only sandbox may have {}"),
    ("[The sandbox may have {} If so, use {}]", "The sandbox may have {}"),
    (
        "[The sandbox stopped a connection to {}: the user said no. {}]",
        "You declined a connection to {}.",
    ),
    (
        "[The sandbox stopped a connection to {}: the user says: {}]",
        "You declined a connection to {}, and said: {}",
    ),
    (
        "[The sandbox stopped a connection to {}: nobody is here {}]",
        "A connection to {} needs approval, but this run is not interactive.",
    ),
    ("[The sandbox stopped a connection to {}]", "The sandbox blocked a connection to {}"),
    ("[{} is allowed, but cannot be reached: {}]", "{} cannot be reached: {}"),
    ("[The search did not see {}.]", "Hidden from this search: {}."),
    ("[{} is protected. The user was told that it changed.]", ""),
    ("[You keep making this call {}]", "The model keeps repeating this call, and was told so."),
    ("[{}. Line {}. The change was made; fix it.]", "{}. Line {}."),
    ("[The call ran, but a hook objects] {}", "A hook objects: {}"),
    ("[Ignored: {}. The parameters are: {}]", "Unknown arguments were ignored: {}."),
    // The call's headline says how much it has.
    ("[showing lines {}; continue with offset={}]", ""),
    ("[there is more; continue with offset={}]", ""),
];

/// The same for whole messages from the agent to the model. Lines after the first are output.
const MESSAGES: &[(&str, &str)] = &[
    ("The working folder holds: {}", ""),
    ("The mode is now {}", ""),
    (
        "The task is not done: the check `{}` failed ({}).\n{}\nFind the cause {}",
        "The model was shown why `{}` failed ({}):\n{}",
    ),
    (
        "An earlier attempt at this task was undone, because the check {}\nDo the task again.",
        "The last attempt ended because the check {}",
    ),
    ("Your reply was empty.{}", "The reply was empty, so the model was asked again."),
    (
        "You then wrote a tool call that was not valid{}",
        "The call was not valid, so the model was asked again.",
    ),
    (
        "The task is not done, because a file is broken.{}",
        "A file no longer parses, so the model was sent back to fix it.",
    ),
    ("Your `write` erased {}", "Most of a file was erased, so the model was asked to restore it."),
    ("The last call failed, so {}", "The model gave up after a failed call, and was sent back."),
    ("{}\nThe task: {}", "The model stopped before doing the work, and was sent back."),
    (
        "That answer does not fit the schema: {}. Answer again, {}",
        "The model was asked again, as its answer does not fit the schema: {}.",
    ),
    ("{}You are not done yet. A hook says:\n{}", "{}A hook sent the model back:\n{}"),
    ("[job {} ended: {}]{}", "Job {} ended: {}.{}"),
];

/// A result, as the user is told of it.
#[derive(Debug, Default)]
pub struct Retelling {
    /// What the tool itself had to say.
    pub output: String,
    /// What the agent added, in the user's words.
    pub notes: Vec<String>,
    /// Whether `output` is an error for the model, whose cause is the first note.
    pub is_for_model: bool,
}

/// A tool's error names its cause in the first sentence, and then tells the model what to do.
pub fn of_result(result: &ToolResult) -> Retelling {
    let mut retelling = of_output(&result.text);
    // A command's own output may start with "Error: " too. One that timed out has only a note.
    let ran_command =
        result.detail.exit_code.is_some() || (result.tool == "bash" && !retelling.notes.is_empty());
    let is_tool_error = result.outcome == Outcome::Failed && !ran_command;
    if let Some(error) = retelling.output.strip_prefix("Error: ").filter(|_| is_tool_error) {
        let line = error.lines().next().unwrap_or_default();
        let cause = line.split_inclusive(". ").next().unwrap_or_default();
        retelling.notes.insert(0, cause.trim_end().into());
        retelling.is_for_model = true;
    }
    retelling
}

/// Takes the agent's notes out of `text`.
pub fn of_output(text: &str) -> Retelling {
    let mut retelling = Retelling::default();
    for line in text.split_inclusive('\n') {
        // Output may have a million lines, and few of them start as any note does.
        let may_be_note = line.starts_with(['[', 'N', 'R', 'S']);
        match may_be_note.then(|| retell(NOTES, line.trim_end_matches('\n'))).flatten() {
            Some(note) if note.is_empty() => {}
            Some(note) => retelling.notes.push(note),
            None => retelling.output += line,
        }
    }
    retelling
}

/// What the user is told of a message from the agent itself. It is empty if that is no news to them.
pub fn of_message(message: &UserMessage) -> String {
    let names: Vec<_> = message.attachments.iter().map(|file| file.name.as_str()).collect();
    if !names.is_empty() {
        return format!("The model was given {}.", names.join(", "));
    }
    retell(MESSAGES, &message.text).unwrap_or_else(|| message.text.clone())
}

fn retell(table: &[(&str, &str)], text: &str) -> Option<String> {
    table.iter().find_map(|(pattern, words)| {
        let mut fillings = captures(pattern, text)?.into_iter();
        let mut parts = words.split("{}");
        let first = parts.next()?;
        let rest = parts.flat_map(|part| [fillings.next().unwrap_or_default(), part]);
        Some(std::iter::once(first).chain(rest).collect())
    })
}

/// What stands for each `{}`, if all of `text` fits `pattern`.
fn captures<'a>(pattern: &str, text: &'a str) -> Option<Vec<&'a str>> {
    let Some((opening, pattern)) = pattern.split_once("{}") else {
        return (pattern == text).then(Vec::new);
    };
    let rest = text.strip_prefix(opening)?;
    let mut literals: Vec<_> = pattern.split("{}").collect();
    let mut rest = rest.strip_suffix(literals.pop()?)?;
    let mut found = Vec::new();
    for literal in literals {
        let (captured, after) = rest.split_once(literal)?;
        found.push(captured);
        rest = after;
    }
    found.push(rest);
    Some(found)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::guidance::Lapse;
    use crate::protocol::Source;
    use crate::testing::seeded;

    #[test]
    fn notes_are_taken_out_of_the_output_and_lose_their_advice() {
        let text = "[a] b\nsays Do not retry it.\n[The sandbox may have stopped this: no network. \
                    If so, use `outside_sandbox`.]\n[exit code 7]";
        let retelling = of_output(text);
        assert_eq!(retelling.output, "[a] b\nsays Do not retry it.\n");
        assert_eq!(retelling.notes, ["The sandbox may have stopped this: no network."]);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn every_note_is_recognised_whatever_fills_it(filling in "[a-cé日 .:;{}\\[\\]]{0,12}") {
            for (pattern, _) in NOTES {
                let text = format!("before\n{}", pattern.replace("{}", &filling));
                prop_assert_eq!(of_output(&text).output, "before\n", "{}", pattern);
            }
        }
    }

    #[test]
    fn every_nudge_is_retold() {
        use Lapse::{BrokenCall, BrokenFile, Described, Empty, Erased, GaveUp, Promised};
        for lapse in [Empty, BrokenCall, BrokenFile, Erased, GaveUp, Promised, Described] {
            let nudge = UserMessage::new(Source::Agent, format!("{}\nThe task: x", lapse.nudge()));
            let words = of_message(&nudge);
            assert!(words.contains("model") && !words.contains('\n'), "{words}");
        }
    }
}
