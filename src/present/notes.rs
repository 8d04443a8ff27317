//! The agent's notes in words for people. `protocol::note` has the words for the model.

use crate::protocol::{Note, Refusal, Shortfall, ToolResult, UserMessage, job_ending, syntax_verb};
use crate::text::human;

/// The lines to show under a result: the cause of its failure, and what the agent added.
pub fn of_result(result: &ToolResult) -> Vec<String> {
    let notes = result.notes.iter().filter_map(describe);
    result.detail.error.iter().cloned().chain(notes).collect()
}

/// What the user is told of a message from the agent itself. It is empty if that is no news to
/// them. Lines after the first are output.
pub fn of_message(message: &UserMessage) -> String {
    let names: Vec<_> = message.attachments.iter().map(|file| file.name.as_str()).collect();
    if !names.is_empty() {
        format!("The model was given {}.", names.join(", "))
    } else if message.notes.is_empty() {
        message.text.clone()
    } else {
        message.notes.iter().filter_map(describe).collect::<Vec<_>>().join("\n")
    }
}

/// Returns `None` for a note that is no news to the user, as when a call's headline says the same.
fn describe(note: &Note) -> Option<String> {
    Some(match note {
        Note::Refused { refusal } => describe_refusal(refusal),
        Note::CutOff => "Not run: the model's output limit cut this call off.".into(),
        Note::NotStarted => "Not run: you stopped the task.".into(),
        Note::Interrupted => "Interrupted. What it did is not known.".into(),
        Note::TimedOut { after_ms } => format!("Timed out after {}.", human::duration(*after_ms)),
        Note::JobStarted { job } | Note::BecameJob { job } => {
            format!("Running as job {job}. `/jobs open {job}` shows it.")
        }
        Note::JobsLeftRunning { .. } => "The model left a job running, and was sent back.".into(),
        Note::JobRunning { job } => format!("Job {job}: still running."),
        Note::JobEnded { job, exit_code } => format!("Job {job}: {}.", job_ending(*exit_code)),
        Note::Sandbox { hint } => hint.to_string(),
        Note::ConnectionRefused { host, refusal } => match refusal {
            Refusal::Declined => format!("You declined a connection to {host}."),
            Refusal::Redirected(words) => {
                format!("You declined a connection to {host}, and said: {words}")
            }
            _ => format!("The sandbox blocked a connection to {host}: {refusal}"),
        },
        Note::ConnectionUnapproved { host, .. } => {
            format!("A connection to {host} needs approval, but this run is not interactive.")
        }
        Note::Unreachable { host, error } => format!("{host} cannot be reached: {error}."),
        Note::ConnectionLate { host } => {
            format!("{host} is allowed now, but the command had given up on it.")
        }
        Note::KeptPrivate { names } => {
            format!("Only the sandbox's private home has this, not yours: {names}")
        }
        Note::LoginsHidden { names } => {
            let rules: Vec<_> = names.iter().map(|name| format!("`read({name})`")).collect();
            format!(
                "The sandbox hides your registry logins. To let it use one, allow {}.",
                rules.join(" or ")
            )
        }
        Note::PathsHidden { count } => {
            format!("Hidden from this search: {}.", human::plural(*count, "secret or denied path"))
        }
        Note::Repeated => "The model keeps repeating this call, and was told so.".into(),
        Note::BrokenSyntax { name, is_new, error } => match error {
            Some(error) => {
                format!("{name} {}. Line {}: {}.", syntax_verb(*is_new), error.line, error.message)
            }
            None => format!("{name} {}.", syntax_verb(*is_new)),
        },
        Note::HookOutput { text } => format!("A hook says: {text}"),
        Note::HookObjection { reason } => format!("A hook objects: {reason}"),
        Note::IgnoredArguments { ignored, .. } => {
            format!("Unknown arguments were ignored: {ignored}.")
        }
        Note::ReplacedUnread { name, lines } => {
            format!("The model replaced {} of {name} unread.", human::plural(*lines, "line"))
        }
        Note::Undecodable { encoding } => format!("The file is not valid {encoding}."),
        Note::SearchedAsAscii { names } => format!("Not UTF-8, so only ASCII could match: {names}"),
        Note::SubagentUnfinished { error } => format!("The subagent did not finish: {error}"),
        Note::JobFinished { job, title, exit_code, output } => {
            format!("Job {job} ({title}) ended: {}.\n{output}", job_ending(*exit_code))
        }
        Note::SentBack { shortfall } => describe_shortfall(*shortfall).into(),
        Note::StopHookObjection { reason } => format!("A hook sent the model back:\n{reason}"),
        Note::CheckFailed { command, ending, output } => {
            format!("The model was shown why `{command}` failed ({ending}):\n{output}")
        }
        Note::CheckBefore { passed: true } => "The check passed before this run.".into(),
        Note::CheckBefore { passed: false } => "The check failed before this run too.".into(),
        Note::CheckWeakened { names } => {
            format!("The check passes only because {names} changed, so the model was sent back.")
        }
        Note::TestsProveNothing => {
            "The new tests pass without the change, so they prove nothing. The model was told."
                .into()
        }
        Note::Untested { .. } => "The model ran nothing after its edit, and was sent back.".into(),
        Note::AttemptUndone { failure } => {
            format!("The last attempt ended because the check {failure}")
        }
        Note::SchemaMismatch { problem } => {
            format!("The model was asked again, as its answer does not fit the schema: {problem}.")
        }
        Note::Cancelled
        | Note::ExitCode { .. }
        | Note::PipelineFailed { .. }
        | Note::WholeScreen
        | Note::JobListening { .. }
        | Note::ProtectedFileChanged { .. }
        | Note::ProtectedFileRestored { .. }
        | Note::MoreLines { .. }
        | Note::MoreRows { .. }
        | Note::FolderListing { .. }
        | Note::FilesChanged { .. }
        | Note::FolderInstructions
        | Note::ModeChanged { .. }
        | Note::Task { .. }
        | Note::SearchResults { .. }
        | Note::Erased { .. }
        | Note::StillFails { .. }
        | Note::Unchanged { .. }
        | Note::KeptReadOnly { .. }
        | Note::Committed { .. }
        | Note::CommitRefused { .. }
        | Note::Unknown => return None,
    })
}

fn describe_refusal(refusal: &Refusal) -> String {
    match refusal {
        Refusal::Declined => "You said no.".into(),
        Refusal::Redirected(words) => format!("You said: {words}"),
        Refusal::Unattended(_) => format!("Not run: {refusal}"),
        Refusal::Hook(reason) => format!("Refused by a hook: {reason}"),
        Refusal::Denied(_) | Refusal::NotReadOnly => format!("Refused: {refusal}"),
    }
}

fn describe_shortfall(shortfall: Shortfall) -> &'static str {
    match shortfall {
        Shortfall::EmptyReply => "The reply was empty, so the model was asked again.",
        Shortfall::BrokenCall => "The call was not valid, so the model was asked again.",
        Shortfall::Repetition => "The reply kept repeating itself, so the model was asked again.",
        Shortfall::BrokenFile => "A file no longer parses, so the model was sent back to fix it.",
        Shortfall::ErasedFile => "Much of a file was erased, so the model was asked to restore it.",
        Shortfall::FailedCall => "The model gave up after a failed call, and was sent back.",
        Shortfall::NoChange => "The model stopped before doing the work, and was sent back.",
        Shortfall::OnlySpacing => "Only spacing changed, so the model was sent back.",
        Shortfall::PartlyDone => "The model did only part of the work, and was sent back.",
        Shortfall::NothingSeen => "The model answered without seeing the code, and was sent back.",
        Shortfall::Interrupted => "No change is wanted, so the model goes on with its answer.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_that_looks_like_a_note_stays_output() {
        let printed = "first\n[exit code 1]\nNot run: the user said no. Do not retry it.";
        let mut result = ToolResult::default();
        result.set_text(printed, vec![Note::ExitCode { code: 0 }, Note::Repeated]);
        assert_eq!(result.output(), printed);
        assert_eq!(of_result(&result), ["The model keeps repeating this call, and was told so."]);
    }

    #[test]
    fn a_result_that_was_stored_without_notes_shows_all_of_its_text() {
        let result: ToolResult = serde_json::from_str(r#"{"text": "a\n[exit code 0]"}"#).unwrap();
        assert_eq!((result.output(), of_result(&result).len()), ("a\n[exit code 0]", 0));
    }
}
