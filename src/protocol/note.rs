//! What the agent itself says to the model, as data. [`Note`]'s `Display` is the wording for the
//! model, and `present::notes` has the one for people.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::FileVersion;
use crate::config::Mode;
use crate::host::sandbox::SandboxHint;
use crate::text::{encoding, human};

/// One fact that the agent adds to a result, or sends as a message of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Note {
    /// The call was not allowed to run.
    Refused { refusal: Refusal },
    /// The model's output limit cut the call off, so it did not run.
    CutOff,
    /// The user stopped the task before the call began.
    NotStarted,
    /// The user stopped the call.
    Cancelled,
    /// The call was cut short, and what it did is not known.
    Interrupted,
    /// The command ended with this status.
    ExitCode { code: i32 },
    /// A pipeline succeeded although a command in it failed. These are the statuses of its commands.
    PipelineFailed { codes: Vec<i32> },
    /// The command was killed at its time limit.
    TimedOut { after_ms: u64 },
    /// The command was started as a job.
    JobStarted { job: usize },
    /// The command was taking long, and goes on as a job.
    BecameJob { job: usize },
    /// The output is the screen of a full-screen program.
    WholeScreen,
    /// The user reaches the job's `port` at `url`.
    JobListening { job: usize, port: u16, url: String },
    /// The job has not ended yet.
    JobRunning { job: usize },
    /// The job that the call was about has ended. One without an exit code was killed.
    JobEnded { job: usize, exit_code: Option<i32> },
    /// The sandbox may have been in the command's way.
    Sandbox { hint: SandboxHint },
    /// The sandbox did not let the command reach `host`.
    ConnectionRefused { host: String, refusal: Refusal },
    /// Reaching `host` needed approval, which `flag` would have given.
    ConnectionUnapproved { host: String, flag: String },
    /// `host` was allowed, and did not answer.
    Unreachable { host: String, error: String },
    /// `host` is allowed now, but the command had stopped waiting for it.
    ConnectionLate { host: String },
    /// These went to the sandbox's private home, and not to the user's.
    KeptPrivate { names: String },
    /// The command saw these settings files without their logins.
    LoginsHidden { names: Vec<String> },
    /// A file was put back that sandboxed commands must leave alone.
    ProtectedFileRestored { name: String },
    /// Secret or denied paths were hidden from a search.
    PathsHidden { count: usize },
    /// A file changed that sandboxed commands must leave alone.
    ProtectedFileChanged { name: String },
    /// The sandbox kept these files and folders read-only, since undo has no copy of them.
    KeptReadOnly { names: String },
    /// The model has made this call with this result several times.
    Repeated,
    /// A file does not parse. `error` is left out if the model may not read the file.
    BrokenSyntax { name: String, is_new: bool, error: Option<SyntaxError> },
    /// A hook printed this for the model.
    HookOutput { text: String },
    /// An `after_tool` hook objects to a call that has run.
    HookObjection { reason: String },
    /// The tool ignored some arguments.
    IgnoredArguments { ignored: String, parameters: String },
    /// A whole file was replaced, whose `lines` the model had not read.
    ReplacedUnread { name: String, lines: usize },
    /// Only some lines of the file are shown.
    MoreLines { first: usize, last: usize, total: usize },
    /// The list goes on at `offset`.
    MoreRows { offset: usize },
    /// The file has bytes that are not valid in `encoding`.
    Undecodable { encoding: String },
    /// A search met files that are not UTF-8.
    SearchedAsAscii { names: String },
    /// The subagent stopped before it had finished.
    SubagentUnfinished { error: String },

    /// These are the names in the working folder.
    FolderListing { names: String },
    /// Something other than the model's calls has changed files that it had seen.
    FilesChanged { names: String, versions: Vec<FileVersion> },
    /// The message's attachments are the instructions of further folders.
    FolderInstructions,
    /// The user has changed the mode.
    ModeChanged { mode: Mode },
    /// A job has ended while no call was waiting for it. `output` is the end of what it printed.
    JobFinished { job: usize, title: String, exit_code: Option<i32>, output: String },
    /// The run would end with these jobs running, and nothing comes after it.
    JobsLeftRunning { jobs: String },
    /// A small model's reply left the work undone.
    SentBack { shortfall: Shortfall },
    /// The user's request, said again.
    Task { text: String },
    /// A `stop` hook does not let the run end.
    StopHookObjection { reason: String },
    /// The user's check failed. `ending` says how: `exit code 1`.
    CheckFailed { command: String, ending: String, output: String },
    /// How the failing check went on the files from before the run.
    CheckBefore { passed: bool },
    /// The check passes only because these files, which judge the work, were changed.
    CheckWeakened { names: String },
    /// The new tests pass on the old code too.
    TestsProveNothing,
    /// Code was edited, and nothing has run since. `command` runs the project's tests.
    Untested { command: Option<String> },
    /// What a search for the task's identifiers finds, as `grep -n` would show it.
    SearchResults { lines: String },
    /// An edit took these definitions or entries out of the file. A short one's old text comes too.
    Erased { name: String, lost: String, old_text: Option<String> },
    /// The model's latest run of its changed code failed.
    StillFails { command: String },
    /// The task names this file, and it has not changed.
    Unchanged { name: String },
    /// The last attempt was undone, because of this `failure` of the check.
    AttemptUndone { failure: String },
    /// The answer does not fit the output schema.
    SchemaMismatch { problem: String },
    /// The user had the session's work committed.
    Committed { commit: String, subject: String },
    /// Git or one of its hooks refused the user's `/commit`.
    CommitRefused { output: String },
    /// A later version wrote this.
    #[serde(other)]
    Unknown,
}

/// Where a file stops parsing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SyntaxError {
    /// The line, from 1.
    pub line: usize,
    /// What the parser said.
    pub message: String,
    /// The numbered lines around it.
    pub excerpt: String,
}

/// Why a call or a connection was not allowed. It displays as a clause for the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "cause", content = "text", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Refusal {
    /// A rule or the mode denies it, for this reason.
    #[error("{0}.")]
    Denied(String),
    /// The user said no.
    #[error("the user said no. Do not retry it.")]
    Declined,
    /// The user said this instead.
    #[error("the user says: {0}")]
    Redirected(String),
    /// It needs approval for this reason, and the run is not interactive.
    #[error("{0}, and nobody is here to approve that.")]
    Unattended(String),
    /// A hook refused it, for this reason.
    #[error("{0}")]
    Hook(String),
    /// The task may only read.
    #[error("that is not known to be read-only, as it must be in this task.")]
    NotReadOnly,
}

/// A way in which a small model's reply leaves the work undone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shortfall {
    /// It has no text and no call.
    EmptyReply,
    /// It has a call that cannot be read.
    BrokenCall,
    /// It was stopped, since it said the same again and again.
    Repetition,
    /// A file that the model changed does not parse.
    BrokenFile,
    /// A change took away much of a file that the task does not mention.
    ErasedFile,
    /// The last call failed.
    FailedCall,
    /// The task asks for a change, and none was made.
    NoChange,
    /// The files came back as they were, but for blank lines and line ends.
    OnlySpacing,
    /// The change was made in only some of the places that need it.
    PartlyDone,
    /// Every attempt to look at the project failed, so the answer is a guess.
    NothingSeen,
    /// The answer was stopped in the middle of a listing, which turned out to be wanted.
    Interrupted,
}

impl Note {
    /// Whether it says that something was not allowed.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Refused { .. }
                | Self::ConnectionRefused { .. }
                | Self::ConnectionUnapproved { .. }
        )
    }

    /// `text`, and then a line for each of `notes`.
    pub(crate) fn after(text: &str, notes: &[Self]) -> String {
        let mut all = text.to_owned();
        for note in notes {
            if !all.is_empty() {
                all.push('\n');
            }
            all += &note.to_string();
        }
        all
    }
}

/// How a job ended, in a few words.
pub(crate) fn job_ending(exit_code: Option<i32>) -> String {
    exit_code.map_or("killed".into(), |code| format!("exit code {code}"))
}

/// What has become of a file's syntax, as a verb.
pub(crate) fn syntax_verb(is_new: bool) -> &'static str {
    if is_new { "does not parse" } else { "no longer parses" }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused { refusal } => match refusal {
                Refusal::Denied(_) => write!(f, "Refused: {refusal} Do not retry it."),
                Refusal::Hook(_) => write!(f, "Refused by a hook: {refusal}"),
                Refusal::NotReadOnly => {
                    write!(f, "Refused: {refusal} Say in your answer what should be done.")
                }
                _ => write!(f, "Not run: {refusal}"),
            },
            Self::CutOff => f.write_str(
                "Not run: your output limit cut this call off. Send it again in smaller pieces, \
                 such as `write` and then `write` with \"append\": true.",
            ),
            Self::NotStarted => f.write_str("Not run: the user stopped the task."),
            Self::Cancelled => f.write_str("[stopped by the user]"),
            Self::Interrupted => f.write_str("interrupted, effects unknown"),
            Self::ExitCode { code } => write!(f, "[exit code {code}]"),
            Self::PipelineFailed { codes } => {
                let codes: Vec<_> = codes.iter().map(i32::to_string).collect();
                write!(f, "[A command failed inside a pipeline. Exit codes: {}]", codes.join(" | "))
            }
            Self::TimedOut { after_ms } => {
                let limit = Duration::from_millis(*after_ms);
                write!(f, "[killed after {limit:?}; pass a larger `timeout` if needed]")
            }
            Self::JobStarted { job } => {
                write!(f, "Started job {job}. You will be told when it ends.")
            }
            Self::BecameJob { job } => write!(
                f,
                "[Still running, so it goes on as job {job}. Do not start it again. `wait` gives the \
                 rest of its output, or kills it. You will be told when it ends.]"
            ),
            Self::WholeScreen => f.write_str("[That is the whole screen, as it is now.]"),
            Self::JobListening { job, port, url } => write!(
                f,
                "[Job {job} listens on port {port}. The user and `fetch` reach it at {url}]"
            ),
            Self::JobsLeftRunning { jobs } => write!(
                f,
                "Nothing follows your answer, and what is still running is then killed:\n{jobs}\n\
                 Call `wait` for each job whose result matters, or with `kill` to end it. Then give \
                 your whole answer again."
            ),
            Self::JobRunning { job } => write!(f, "[job {job}: still running]"),
            Self::JobEnded { job, exit_code } => {
                write!(f, "[job {job}: {}]", job_ending(*exit_code))
            }
            Self::Sandbox { hint } => {
                let advice = match hint {
                    SandboxHint::ReadOnly | SandboxHint::Sealed => "",
                    SandboxHint::Signal => {
                        " Start a server with `background`, and end it with `wait` and `kill`."
                    }
                    _ => " If so, use `outside_sandbox`.",
                };
                write!(f, "[{hint}{advice}]")
            }
            Self::ConnectionRefused { host, refusal } => {
                write!(f, "[The sandbox stopped a connection to {host}: {refusal}]")
            }
            Self::ConnectionUnapproved { host, flag } => write!(
                f,
                "[The sandbox stopped a connection to {host}: nobody is here to approve it. The \
                 user can allow it with {flag}.]"
            ),
            Self::Unreachable { host, error } => {
                write!(f, "[{host} is allowed, but cannot be reached: {error}.]")
            }
            Self::ConnectionLate { host } => write!(
                f,
                "[The sandbox allows {host} now, but a connection to it had given up before that. \
                 If the command failed, run it again.]"
            ),
            Self::KeptPrivate { names } => write!(
                f,
                "[Written only to the sandbox's private home, which the user does not see: {names}. \
                 If it is meant for the user, use `outside_sandbox`.]"
            ),
            Self::LoginsHidden { names } => write!(
                f,
                "[The sandbox hides the logins in {}. If a registry needs one, use `outside_sandbox`.]",
                names.join(", ")
            ),
            Self::ProtectedFileRestored { name } => write!(
                f,
                "[{name} is protected, so its change was undone. To change it, use `outside_sandbox`.]"
            ),
            Self::PathsHidden { count } => {
                let paths = human::plural(*count, "secret or denied path");
                write!(f, "[The search did not see {paths}.]")
            }
            Self::ProtectedFileChanged { name } => {
                write!(f, "[{name} is protected. The user was told that it changed.]")
            }
            Self::Repeated => f.write_str(
                "[You keep making this call and getting this result. Do not repeat it: try \
                 something else, or give your answer now.]",
            ),
            Self::BrokenSyntax { name, is_new, error } => {
                write!(f, "[{name} {}.", syntax_verb(*is_new))?;
                match error {
                    Some(SyntaxError { line, message, excerpt }) => {
                        write!(
                            f,
                            " Line {line}: {message}. The change was made; fix it.]\n{excerpt}"
                        )
                    }
                    None => f.write_str("]"),
                }
            }
            Self::HookOutput { text } => write!(f, "[hook] {text}"),
            Self::HookObjection { reason } => {
                write!(f, "[The call ran, but a hook objects] {reason}")
            }
            Self::IgnoredArguments { ignored, parameters } => {
                write!(f, "[Ignored: {ignored}. The parameters are: {parameters}.]")
            }
            Self::ReplacedUnread { name, lines } => {
                let lines = human::plural(*lines, "line");
                write!(f, "[This replaced the {lines} of {name}, which you had not read.]")
            }
            Self::MoreLines { first, last, total } => {
                let next = last + 1;
                write!(f, "[showing lines {first}-{last} of {total}; continue with offset={next}]")
            }
            Self::MoreRows { offset } => {
                write!(f, "[there is more; continue with offset={offset}]")
            }
            Self::Undecodable { encoding } => f.write_str(&encoding::notice_for(encoding)),
            Self::SearchedAsAscii { names } => {
                write!(f, "[not UTF-8, so only ASCII can match there: {names}]")
            }
            Self::SubagentUnfinished { error } => {
                write!(f, "[the subagent did not finish, so go on yourself: {error}]")
            }
            Self::FolderListing { names } => write!(f, "The working folder holds: {names}"),
            Self::FilesChanged { names, .. } => write!(
                f,
                "[The user or a program has changed these since you saw them: {names}. Read one \
                 again before you rely on it, and keep those changes.]"
            ),
            Self::FolderInstructions => f.write_str("Follow these within their folders."),
            Self::ModeChanged { mode } => write!(f, "The mode is now {mode}."),
            Self::JobFinished { job, title, exit_code, output } => {
                write!(f, "[job {job} ({title}) ended: {}]", job_ending(*exit_code))?;
                if output.is_empty() { Ok(()) } else { write!(f, "\n{output}") }
            }
            Self::SentBack { shortfall } => f.write_str(shortfall.instruction()),
            Self::Task { text } => write!(f, "The task: {text}"),
            Self::StopHookObjection { reason } => {
                write!(f, "You are not done yet. A hook says:\n{reason}")
            }
            Self::CheckFailed { command, ending, output } => {
                let output = if output.is_empty() { "It printed nothing." } else { output };
                write!(
                    f,
                    "The task is not done: the check `{command}` failed ({ending}).\n{output}\n\
                     Find the cause and fix it, without weakening the check."
                )
            }
            Self::CheckBefore { passed: true } => {
                f.write_str("It passed before your changes, so they broke it.")
            }
            Self::CheckBefore { passed: false } => {
                f.write_str("It also failed before your changes. It must pass all the same.")
            }
            Self::CheckWeakened { names } => write!(
                f,
                "The task is not done. The check passes only because you changed what judges the \
                 work: {names}. Put that back as it was, and fix the code. If the change is needed, \
                 keep it and say why."
            ),
            Self::TestsProveNothing => f.write_str(
                "Your tests also pass without your change to the code, so they prove nothing. Add a \
                 test that fails on the old code, or say why there can be none.",
            ),
            Self::Untested { command } => {
                f.write_str("You changed code and have run nothing since. ")?;
                match command {
                    Some(command) => write!(f, "Run `{command}`, and fix what you broke."),
                    None => f.write_str("Run that code with `bash`, and fix what fails."),
                }
            }
            Self::SearchResults { lines } => write!(f, "A search of the project finds:\n{lines}"),
            Self::Erased { name, lost, old_text: None } => write!(f, "Gone from {name}: {lost}"),
            Self::Erased { name, old_text: Some(text), .. } => {
                write!(f, "The old content of {name}, which must stay:\n{}", text.trim_end())
            }
            Self::StillFails { command } => write!(f, "`{command}` still fails."),
            Self::Unchanged { name } => write!(f, "You have not changed {name}."),
            Self::AttemptUndone { failure } => write!(
                f,
                "An earlier attempt at this task was undone, because the check {failure}\n\
                 Do the task again."
            ),
            Self::SchemaMismatch { problem } => write!(
                f,
                "That answer does not fit the schema: {problem}. Answer again, with nothing but \
                 the JSON."
            ),
            Self::KeptReadOnly { names } => write!(
                f,
                "[The sandbox kept these read-only, as undo cannot restore them: {names}. Leave \
                 them out, run git directly, or use `outside_sandbox`.]"
            ),
            Self::Committed { commit, subject } => {
                write!(f, "The user committed your changes as {commit}: {subject}")
            }
            Self::CommitRefused { output } => {
                write!(f, "The user tried to commit your changes, and git refused:\n{output}")
            }
            Self::Unknown => Ok(()),
        }
    }
}

impl Shortfall {
    fn instruction(self) -> &'static str {
        match self {
            Self::EmptyReply => "Your reply was empty. Call a tool, or give your answer.",
            Self::BrokenCall => {
                "You then wrote a tool call that was not valid, so it did not run. Make it again \
                 now, with its arguments as JSON."
            }
            Self::Repetition => {
                "Your reply kept repeating itself, and was stopped. Make one call, or answer briefly."
            }
            Self::BrokenFile => {
                "The task is not done, because a file is broken. Call `write` with the whole \
                 corrected file."
            }
            Self::ErasedFile => {
                "Your change erased what was in the file. Call `write` with all of the old content \
                 and your change together."
            }
            Self::FailedCall => {
                "The last call failed, so the task is not done. Read its error, and call a tool to \
                 try another way."
            }
            Self::NoChange => {
                "No file has changed. If the task needs a change, make it now: call `write` with \
                 the whole new file, or `edit`."
            }
            Self::OnlySpacing => {
                "You wrote the old content again, so the task is not done. Call `write` with the \
                 content changed as the task asks."
            }
            Self::PartlyDone => {
                "The task is only partly done. Call `edit` or `write` for the rest."
            }
            Self::NothingSeen => {
                "You have seen none of the code, so your answer is a guess. Find it with `bash` and \
                 `grep -rn`, or `read` a file that exists."
            }
            Self::Interrupted => "Your answer was interrupted. Go on from where it stopped.",
        }
    }
}
