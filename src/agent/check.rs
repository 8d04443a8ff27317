//! The user's check: a command that must pass before a run is done.

use std::collections::BTreeSet;

use tokio_util::sync::CancellationToken;

use super::Agent;
use super::activity::Activity;
use super::limits::Halt;
use crate::config::Mode;
use crate::context::project::is_test;
use crate::host::Cancelled;
use crate::protocol::{
    CheckStatus, CheckSummary, Entry, FileState, Level, Outcome, ShellCommand, Termination,
};
use crate::text::truncate;
use crate::tool::{self, Output};
use crate::workspace::{Changes, Reach, checkpoint};

const MAX_EXCERPT_BYTES: usize = 8000;
/// A small model reads slowly, and loses the point of a long output.
const MAX_GUIDED_EXCERPT_BYTES: usize = 2000;
const MAX_LINE_BYTES: usize = 400;
/// This many lines after the sign of a failure are taken to explain it.
const CONTEXT_LINES: usize = 4;
const FAILURE_SIGNS: [&str; 7] =
    ["error", "fail", "panic", "assert", "traceback", "expected", "not ok"];

/// Runs the check for one attempt, and remembers how it went.
pub struct Check<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    /// The id of the attempt's first record.
    since: u64,
    latest: Option<Checked>,
    retries: u32,
}

struct Checked {
    command: String,
    /// The id of the first record that came after it.
    until: u64,
    failure: Option<Failure>,
}

/// A check that did not pass.
pub struct Failure {
    command: String,
    /// How it ended: `exit code 1`.
    ending: String,
    excerpt: String,
    /// The one line of the output that says most.
    gist: String,
}

impl<'a> Check<'a> {
    pub fn new(agent: &'a Agent, cancel: &'a CancellationToken) -> Self {
        let since = agent.conversation.session().next_id();
        Self { agent, cancel, since, latest: None, retries: 0 }
    }

    /// The command is looked up each time, because `/check` may change it during a run.
    fn command(&self) -> Option<String> {
        let config = self.agent.config();
        config
            .settings
            .check_command()
            .filter(|_| self.agent.role.is_main() && !self.agent.is_read_only())
            .map(String::from)
    }

    /// Whether there is a check, and the mode lets it run.
    pub fn applies(&self) -> bool {
        self.command().is_some() && self.agent.config().settings.mode != Mode::Plan
    }

    pub fn status(&self) -> CheckStatus {
        let command = self.command();
        let is_stale = |until| {
            let later = Activity::since(self.agent, until);
            // A command may have changed files that are not watched.
            later.may_have_changed_files() || later.has_run(|result| result.tool == "bash")
        };
        match self.latest.as_ref().filter(|latest| Some(&latest.command) == command.as_ref()) {
            Some(Checked { failure: Some(_), .. }) => CheckStatus::Failed,
            Some(Checked { until, .. }) if !is_stale(*until) => CheckStatus::Passed,
            _ => CheckStatus::NotRun,
        }
    }

    /// Runs the check if it is due. `is_required` says to run it even in a chat turn that has
    /// changed nothing.
    pub async fn verify(&mut self, is_required: bool) -> Result<(), Halt> {
        let is_chat = self.agent.frontend.is_attended()
            && !is_required
            && !Activity::since(self.agent, self.since).may_have_changed_files();
        let is_due = self.applies() && !is_chat && self.status() != CheckStatus::Passed;
        let Some(command) = self.command().filter(|_| is_due) else { return Ok(()) };
        let output = self.execute(&command).await?;
        let failure = (output.outcome != Outcome::Ok).then(|| self.describe(&command, output));
        if let Some(Failure { ending, .. }) = &failure {
            self.agent.frontend.notify(Level::Info, format!("The check failed: {ending}."));
        }
        let until = self.agent.conversation.session().next_id();
        self.latest = Some(Checked { command, until, failure });
        Ok(())
    }

    /// The latest failure, unless the user has since switched the check off.
    pub fn failure(&self) -> Option<&Failure> {
        let stands = self.applies() && self.status() == CheckStatus::Failed;
        self.latest.as_ref()?.failure.as_ref().filter(|_| stands)
    }

    /// What the check writes is logged like the changes of a call, so that undo takes it back too.
    async fn execute(&self, command: &str) -> Result<Output, Halt> {
        let Self { agent, cancel, .. } = *self;
        let change = agent.workspace.begin_change(&[], Reach::Anything, cancel).await?;
        agent.frontend.working(format!("Running the check: {}", truncate::one_line(command, 80)));
        let mut context = agent.tool_context("check", 1, cancel);
        context.sandbox = agent.gate.sandbox_for_check();
        let shell = ShellCommand::new(command, context.cwd());
        let timeout = agent.config().settings.check_timeout.0;
        let ran = tool::run_uncut(shell, timeout, &context).await;
        let Changes { files, coverage } = change.finish().await;
        if !files.is_empty() {
            agent.conversation.append(Entry::Changes { changes: files, coverage });
        }
        match ran {
            Ok(output) if output.outcome == Outcome::Cancelled => Err(Cancelled.into()),
            Ok(output) => Ok(output),
            Err(error) => Err(Halt::error(format!("The check could not be run: {error:#}."))),
        }
    }

    fn describe(&self, command: &str, output: Output) -> Failure {
        let agent = self.agent;
        let ending = match output.detail.exit_code {
            Some(code) => format!("exit code {code}"),
            None => format!("timed out after {:?}", agent.config().settings.check_timeout.0),
        };
        // The last line is the shell tool's own account of the ending.
        let printed = output.text.rsplit_once('\n').map_or("", |(printed, _)| printed);
        let printed = agent.mask_keys(printed.into());
        let room = if agent.is_guided() { MAX_GUIDED_EXCERPT_BYTES } else { MAX_EXCERPT_BYTES };
        let room = room.min(tool::budget::share(agent.budget().window, 2));
        let mut excerpt = excerpt(&printed, room);
        if printed.len() > room
            && let Ok(path) = agent.conversation.spill().save(&printed)
        {
            excerpt += &format!("\n[The whole output is in {}]", path.display());
        }
        let telling = printed.lines().rfind(|line| is_failure_sign(line));
        let gist = telling.or(printed.lines().last()).unwrap_or_default();
        Failure { command: command.into(), ending, excerpt, gist: truncate::one_line(gist, 200) }
    }

    /// Counts a retry after a failure. Once they are used up, it returns the end of the attempt.
    pub fn give_up_or_retry(&mut self) -> Option<Halt> {
        self.retries += 1;
        let is_over = self.retries > self.agent.config().settings.check_retries;
        let failure = self.failure().filter(|_| is_over)?;
        Some(Halt::new(Termination::CheckFailed, format!("The check {}", failure.line())))
    }

    /// `changed_files` are those that the model's own calls changed.
    pub fn summary(&self, attempts: u32, changed_files: &[String]) -> Option<CheckSummary> {
        let command = self.command()?;
        let folders = &self.agent.config().folders;
        let is_the_check = |name: &str| {
            let mut words = command.split_whitespace().map(|word| word.trim_start_matches("./"));
            ["check", "verify", "test"].iter().any(|hint| name.contains(hint))
                && words.any(|word| word == name)
        };
        let mut changes = checkpoint::net(Activity::since(self.agent, self.since).changes());
        changes.retain(|change| change.before != FileState::Absent);
        let tests = changes.iter().filter_map(|change| {
            let name = folders.show(&change.path);
            let in_project = change.path.strip_prefix(&folders.project).ok()?.to_str()?;
            let is_test = is_test(in_project) || is_the_check(&name);
            (is_test && changed_files.contains(&name)).then_some(name)
        });
        let changed_tests = tests.collect();
        Some(CheckSummary { command, status: self.status(), attempts, changed_tests })
    }
}

impl Failure {
    /// What the model is told.
    pub fn feedback(&self) -> String {
        let Self { command, ending, excerpt, .. } = self;
        let output = if excerpt.is_empty() { "It printed nothing." } else { excerpt };
        format!(
            "The task is not done: the check `{command}` failed ({ending}).\n{output}\n\
             Find the cause and fix it, without weakening the check."
        )
    }

    /// The failure in one line.
    pub fn line(&self) -> String {
        let Self { command, ending, gist, .. } = self;
        let colon = if gist.is_empty() { "." } else { ": " };
        format!("`{command}` failed ({ending}){colon}{gist}")
    }
}

fn is_failure_sign(line: &str) -> bool {
    let line = line.to_lowercase();
    let is_a_pass = [" ok", "passed"].iter().any(|end| line.trim_end().ends_with(end));
    !is_a_pass && FAILURE_SIGNS.iter().any(|sign| line.contains(sign))
}

/// Keeps about `room` bytes of `output`: its end, which has the totals, and the first failures,
/// which may be anywhere among the tests that passed.
fn excerpt(output: &str, room: usize) -> String {
    if output.len() <= room {
        return output.into();
    }
    let lines: Vec<_> = output.lines().map(|line| truncate::middle(line, MAX_LINE_BYTES)).collect();
    let mut kept = BTreeSet::new();
    let mut used = 0;
    let mut keep = |candidates: &mut dyn Iterator<Item = usize>, limit: usize| {
        for index in candidates {
            let Some(line) = lines.get(index).filter(|_| !kept.contains(&index)) else { continue };
            if used + line.len() >= limit && !kept.is_empty() {
                break;
            }
            used += line.len() + 1;
            kept.insert(index);
        }
    };
    keep(&mut (0..lines.len()).rev(), room / 4);
    let signs = (0..lines.len()).filter(|index| is_failure_sign(&lines[*index]));
    keep(
        &mut signs.flat_map(|index| index.saturating_sub(1)..=index + CONTEXT_LINES),
        room * 7 / 8,
    );
    keep(&mut (0..CONTEXT_LINES), room);
    keep(&mut (0..lines.len()).rev(), room);
    let show = |index: &usize| {
        let follows_gap = index.checked_sub(1).is_some_and(|before| !kept.contains(&before));
        format!("{}{}", if follows_gap { "[...]\n" } else { "" }, lines[*index])
    };
    kept.iter().map(show).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::excerpt;

    #[test]
    fn a_failure_among_many_passes_is_kept_with_the_totals() {
        let passes = "test handles_an_error ... ok\n".repeat(2000);
        let output = format!("{passes}test sums ... FAILED\n  left: 4\n{passes}4000 of 4001");
        let kept = excerpt(&output, 1000);
        assert!(kept.contains("FAILED\n  left: 4") && kept.ends_with("4000 of 4001"), "{kept}");
        assert!(kept.len() < 1100, "{}", kept.len());
    }
}
