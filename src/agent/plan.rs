//! After a run in `plan`, asks the person at the keyboard how to go on.

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::Agent;
use crate::config::Mode;
use crate::frontend::{Attendance, Report};
use crate::host::file;
use crate::protocol::{
    Answer, Attachment, Event, Question, QuestionKind, Reply, Source, Termination, UserMessage,
};

const IN_AUTO: &str = "Carry it out in auto";
const IN_ASK: &str = "Carry it out in ask";
const EDIT: &str = "Edit it in $EDITOR";
const KEEP_PLANNING: &str = "Keep planning";

/// Returns the prompt that follows from the user's answer, if one does.
pub async fn offer(agent: &Agent, report: &Report) -> Result<Option<UserMessage>> {
    let proposed = report.text.trim();
    let is_due = agent.config().settings.mode == Mode::Plan
        && agent.frontend.attendance() == Attendance::AtKeyboard
        && report.termination == Termination::Stop
        && !proposed.is_empty()
        && agent.steering.is_empty();
    if !is_due {
        return Ok(None);
    }
    let mut edited: Option<TempPath> = None;
    loop {
        let text =
            if edited.is_some() { "Go on with the edited plan?" } else { "Go on with this plan?" };
        let options = [IN_AUTO, IN_ASK, EDIT, KEEP_PLANNING].map(String::from).into();
        let question = Question { text: text.into(), options, kind: QuestionKind::Open };
        let choice = match agent.frontend.ask_questions(vec![question]).await {
            Some(Answer::Choices(choices)) => choices.concat().concat(),
            _ => KEEP_PLANNING.into(),
        };
        let plan = match &edited {
            Some(path) => file::read_text(path)?.unwrap_or_default().trim().to_owned(),
            None => proposed.into(),
        };
        let attached = |name: &str, text| UserMessage {
            attachments: vec![Attachment { name: name.into(), text: plan.clone() }],
            ..UserMessage::new(Source::Prompt, text)
        };
        match choice.as_str() {
            IN_AUTO | IN_ASK => {
                agent.gate.set_mode(if choice == IN_AUTO { Mode::Auto } else { Mode::Ask });
                agent.publish_status();
                return Ok(Some(attached(Attachment::PLAN, "Carry out the plan.")));
            }
            EDIT => {
                let path = edited.insert(save(&plan)?).to_path_buf();
                agent.frontend.emit(Event::Reply { reply: Reply::Edit { path } });
            }
            KEEP_PLANNING => {
                // The file is about to go, and the user's edits must not go with it.
                if plan != proposed {
                    agent.frontend.draft(plan);
                }
                return Ok(None);
            }
            words if plan == proposed => return Ok(Some(UserMessage::new(Source::Prompt, words))),
            words => return Ok(Some(attached("edited plan", words))),
        }
    }
}

fn save(plan: &str) -> Result<TempPath> {
    let file = tempfile::Builder::new().prefix("agent-plan-").suffix(".md").tempfile();
    let path = file.context("cannot make a file for the editor; check TMPDIR")?.into_temp_path();
    std::fs::write(&path, format!("{plan}\n"))?;
    Ok(path)
}
