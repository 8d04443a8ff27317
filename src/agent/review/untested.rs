//! Asks a model that has edited code and run nothing to try its work.

use super::check;
use super::small_model::task;
use crate::agent::call::Calls;
use crate::agent::step::StepContext;
use crate::context::project;
use crate::protocol::{Intent, Note, ShellCommand, ToolKind};

/// Stands for a command that runs the project's code, where it has no tests to name.
const SOME_PROGRAM: &str = "./program";
/// A small model is asked again after each fix of code that failed.
const MAX_REQUESTS: usize = 3;

#[derive(Default)]
pub struct UntestedReview {
    requests: usize,
}

impl UntestedReview {
    pub fn objection(&mut self, work: &StepContext, calls: &Calls) -> Option<Vec<Note>> {
        let may_repeat = work.step.is_guided && calls.failed_command().is_some();
        if self.requests >= if may_repeat { MAX_REQUESTS } else { 1 } {
            return None;
        }
        let notes = request_for_test(work, calls)?;
        self.requests += 1;
        Some(notes)
    }
}

/// What to tell the model, if it could run the tests without troubling the user. A small model is
/// asked in a project without tests too, since it says that code works without having run it.
fn request_for_test(work: &StepContext, calls: &Calls) -> Option<Vec<Note>> {
    let step = &work.step;
    if !calls.is_untested() || check::applies(work) || !step.preamble.tools.has(ToolKind::Shell) {
        return None;
    }
    let folders = &step.config.folders;
    let mut command = project::test_command(&folders.cwd).map(String::from);
    if command.is_none() && step.is_guided {
        let mut latest_first = calls.changes().iter().rev().filter(|change| change.path.is_file());
        command = latest_first.find_map(|change| command_to_run(&folders.show(&change.path)));
    }
    let script = command.as_deref().unwrap_or(SOME_PROGRAM);
    let shell = ShellCommand::new(script, &folders.cwd, folders.home.as_deref());
    let intent = Intent::to_run(&shell);
    if (command.is_none() && !step.is_guided) || !work.services.gate.policy().allows(&intent) {
        return None;
    }
    Some(vec![Note::Untested { command }, Note::Task { text: task(work) }])
}

/// Left to itself, a small model runs a script as a program, or runs tests that do not exist.
fn command_to_run(script: &str) -> Option<String> {
    let interpreter = match script.rsplit_once('.')?.1 {
        "py" => "python3",
        "js" | "mjs" => "node",
        _ => return None,
    };
    shlex::try_join([interpreter, script]).ok()
}
