//! Tells the model its mode, the date and the branch. They are appended to the conversation, and not
//! put in the system prompt, so that a change leaves the server's cache whole.

use super::{Agent, instructions};
use crate::config::Mode;
use crate::context::project;
use crate::protocol::{Message, Source, UserMessage};

const PLAN: &str = "You can only read and run read-only commands. Investigate, then end with a plan: \
                    the files to change, the steps, and how to check the result.";
const ASK: &str = "Edits, and commands that are not read-only, need approval.";
const AUTO_WITHOUT_SANDBOX: &str = "Edits in the project need no approval. Commands that are not \
                                    read-only do, as there is no sandbox.";
const AUTO: &str = "Commands run in a sandbox that can write only in the project and temp folders.";
const NETWORK: &str = "It has its own localhost, and reaches other hosts through a proxy once the \
                       user allows them. Installing packages works.";
const NO_NETWORK: &str = "It has no network, not even localhost. For that, use outside_sandbox.";
const FULL: &str = "Nothing needs approval.";

/// What goes with the next prompt, unless the model was last told the same.
pub fn news(agent: &Agent) -> Option<String> {
    let config = agent.config();
    let audience = instructions::audience(&config, &agent.model());
    let facts = audience.takes_full_prompt().then(|| project::environment(&config.folders.project));
    let parts: Vec<_> = facts.into_iter().chain(mode(agent)).collect();
    let now = parts.join(" ");
    let is_news = agent.conversation.session().history().environment() != Some(&now);
    (is_news && !now.is_empty() && !agent.instructions.is_bare()).then_some(now)
}

/// Tells the model during a run that the user has changed the mode.
pub fn tell_of_new_mode(agent: &Agent) {
    let Some(mode) = mode(agent) else { return };
    let is_known = agent
        .conversation
        .session()
        .history()
        .environment()
        .is_some_and(|told| told.ends_with(&mode));
    if !is_known {
        let text = format!("The mode is now {}.", agent.config().settings.mode);
        let message =
            UserMessage { environment: news(agent), ..UserMessage::new(Source::Agent, text) };
        agent.conversation.append(Message::User(message));
    }
}

/// A subagent reports to its parent, so the plan and the questions are not its business.
fn mode(agent: &Agent) -> Option<String> {
    if !agent.role.is_main() || agent.instructions.is_bare() {
        return None;
    }
    let mode = agent.config().settings.mode;
    let meaning = match mode {
        Mode::Plan => PLAN.into(),
        Mode::Ask => ASK.into(),
        Mode::Auto if agent.gate.policy().sandbox_gap().is_some() => AUTO_WITHOUT_SANDBOX.into(),
        Mode::Auto if agent.gate.enclosure().has_network() => format!("{AUTO} {NETWORK}"),
        Mode::Auto => format!("{AUTO} {NO_NETWORK}"),
        Mode::Full => FULL.into(),
    };
    let alone =
        if agent.frontend.is_attended() { "" } else { " Nobody is here to answer or approve." };
    Some(format!("Mode: {mode}. {meaning}{alone}"))
}
