//! Tells the model its mode, the date and the branch. They are appended to the conversation, and not
//! put in the system prompt, so that a change leaves the server's cache whole.

use crate::agent::instructions;
use crate::agent::review::check;
use crate::agent::step::StepContext;
use crate::config::Mode;
use crate::context::project;
use crate::host::sandbox;
use crate::protocol::{Message, Note, UserMessage};
use crate::text::human;
use crate::workspace::worktree::Worktree;

const MAX_NAMED: usize = 10;
const PLAN: &str = "You can only read and run read-only commands. If the user wants a change, \
                    investigate, then end with a plan under the heading `## Plan`: the files to \
                    change, the steps, and how to check the result.";
const ASK: &str = "Edits, and commands that are not read-only, need approval.";
const AUTO_WITHOUT_SANDBOX: &str = "Edits in the project need no approval. Commands that are not \
                                    read-only do, as there is no sandbox.";
const AUTO: &str = "Commands run in a sandbox that can write only in the project and temp folders.";
const NETWORK: &str = "It has its own localhost, and reaches other hosts through a proxy once the \
                       user allows them. What tools keep in ~/.* stays private to it.";
const SHARED_NETWORK: &str = "It shares the user's localhost, and reaches other hosts through a proxy \
                              once the user allows them. The home folder is read-only, but common \
                              package managers have caches of their own.";
const NO_NETWORK: &str = "It has no network, not even localhost. For that, use outside_sandbox.";
const FULL: &str = "Nothing needs approval.";

/// What goes with the next prompt, unless the model was last told the same.
pub fn update(work: &StepContext) -> Option<String> {
    let step = &work.step;
    if step.is_bare {
        return None;
    }
    let mut now = describe_mode(work);
    let folders = &step.config.folders;
    for added in folders.roots.iter().skip(1) {
        now += &format!(" {} is part of the project too.", added.display());
    }
    if check::applies(work)
        && let Some(command) = step.config.settings.check_command()
    {
        now += &format!(" The task is done when `{command}` passes; it is run when you finish.");
    }
    if instructions::audience(&step.config, &step.model, &step.preamble.tools).takes_full_prompt() {
        now = format!("{} {now}", project::environment(&step.config.folders.project));
    }
    let missing =
        Worktree::current(&step.config.folders).map(|it| it.missing()).unwrap_or_default();
    if !missing.is_empty() {
        let names = human::some_of(missing, MAX_NAMED);
        now += &format!(
            " This git worktree lacks these of the project's: {names}. Install or make what you need."
        );
    }
    let now = work.services.secrets.mask(now);
    if work.conversation.session().history().environment() == Some(&now) { None } else { Some(now) }
}

/// Tells the model during a run that the user has changed the mode.
pub fn tell_of_new_mode(work: &mut StepContext, mode: Mode) {
    if let Some(environment) = update(work) {
        let mut message = UserMessage::of_notes(vec![Note::ModeChanged { mode }]);
        message.environment = Some(environment);
        work.conversation.append(Message::User(message));
    }
}

fn describe_mode(work: &StepContext) -> String {
    let services = work.services;
    let mode = services.config().settings.mode;
    let meaning = match mode {
        Mode::Plan => PLAN.into(),
        Mode::Ask => ASK.into(),
        Mode::Auto if services.gate.policy().sandbox_gap().is_some() => AUTO_WITHOUT_SANDBOX.into(),
        Mode::Auto if !sandbox::HAS_PRIVATE_NETWORK => format!("{AUTO} {SHARED_NETWORK}"),
        Mode::Auto if services.gate.enclosure().has_network() => format!("{AUTO} {NETWORK}"),
        Mode::Auto => format!("{AUTO} {NO_NETWORK}"),
        Mode::Full => FULL.into(),
    };
    let alone =
        if services.frontend.is_attended() { "" } else { " Nobody is here to answer or approve." };
    format!("Mode: {mode}. {meaning}{alone}")
}
