//! After a run in `plan`, asks the person at the keyboard how to go on.

use anyhow::{Context, Result};
use strum::VariantArray;
use tempfile::TempPath;

use super::view::View;
use crate::channel::{Attendance, Chosen, Report};
use crate::config::Mode;
use crate::host::file;
use crate::protocol::{Attachment, Event, QuestionKind, Reply, Source, Termination, UserMessage};

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
enum NextStep {
    #[strum(to_string = "Carry it out in auto")]
    CarryOutInAuto,
    #[strum(to_string = "Carry it out in ask")]
    CarryOutInAsk,
    #[strum(to_string = "Edit it in $EDITOR")]
    Edit,
    #[strum(to_string = "Keep planning")]
    KeepPlanning,
}

/// Returns the prompt that follows from the user's answer, if one does.
pub async fn offer(view: &View, report: &Report) -> Result<Option<UserMessage>> {
    let proposed = report.text.trim();
    let is_due = view.config().settings.mode == Mode::Plan
        && view.frontend().attendance() == Attendance::AtKeyboard
        && report.termination == Termination::Stop
        && is_plan(proposed, &latest_prompt(view))
        && view.services().steering.is_empty();
    if !is_due {
        return Ok(None);
    }
    let mut edited: Option<TempPath> = None;
    loop {
        let text =
            if edited.is_some() { "Go on with the edited plan?" } else { "Go on with this plan?" };
        let choice = view.frontend().choose(text, NextStep::VARIANTS, QuestionKind::Open).await;
        let plan = match &edited {
            Some(path) => file::read_text(path)?.unwrap_or_default().trim().to_owned(),
            None => proposed.into(),
        };
        let attached = |name: &str, text: &str| UserMessage {
            attachments: vec![Attachment { name: name.into(), text: plan.clone() }],
            ..UserMessage::new(Source::Prompt, text)
        };
        match choice {
            Chosen::Option(next @ (NextStep::CarryOutInAuto | NextStep::CarryOutInAsk)) => {
                view.gate().set_mode(if next == NextStep::CarryOutInAuto {
                    Mode::Auto
                } else {
                    Mode::Ask
                });
                view.publish_status();
                return Ok(Some(attached(Attachment::PLAN, "Carry out the plan.")));
            }
            Chosen::Option(NextStep::Edit) => {
                let path = edited.insert(save(&plan)?).to_path_buf();
                view.frontend().emit(Event::Reply { reply: Reply::Edit { path } });
            }
            Chosen::Option(NextStep::KeepPlanning) | Chosen::Declined | Chosen::Unattended => {
                // The file is about to go, and the user's edits must not go with it.
                if plan != proposed {
                    view.frontend().draft(plan);
                }
                return Ok(None);
            }
            Chosen::Words(words) if plan == proposed => {
                return Ok(Some(UserMessage::new(Source::Prompt, words)));
            }
            Chosen::Words(words) => return Ok(Some(attached("edited plan", &words))),
        }
    }
}

fn latest_prompt(view: &View) -> String {
    view.session().timeline().turns().last().map(|turn| turn.prompt().into()).unwrap_or_default()
}

/// The model is told to put a plan under this heading. Some forget to, so a list of steps counts
/// too, unless the user asked a question.
fn is_plan(reply: &str, prompt: &str) -> bool {
    let is_heading = |line: &str| line.trim_start_matches('#').trim_start().starts_with("Plan");
    let is_step = |line: &str| {
        let line = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
        [". ", ") ", "- ", "* "].iter().any(|mark| line.starts_with(mark))
    };
    reply.lines().any(|line| line.starts_with('#') && is_heading(line))
        || (!prompt.contains(['?', '？', '؟']) && reply.lines().any(is_step))
}

fn save(plan: &str) -> Result<TempPath> {
    let file = tempfile::Builder::new().prefix("agent-plan-").suffix(".md").tempfile();
    let path = file.context("cannot make a file for the editor; check TMPDIR")?.into_temp_path();
    std::fs::write(&path, format!("{plan}\n"))?;
    Ok(path)
}

#[test]
fn an_answer_to_a_question_is_no_plan() {
    let steps = "1. Parse it.\n2. Run it.";
    assert!(is_plan(steps, "Add a parser") && is_plan("## Plan\nParse it.", "Can you add one?"));
    assert!(!is_plan(steps, "How does it work?") && !is_plan("It is in a.rs.", "Find the parser"));
}
