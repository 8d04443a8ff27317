//! Reads the user's files again while the program runs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::Agent;
use crate::config::trust::Review;
use crate::protocol::{Answer, Event, Question, QuestionKind, Reply};

/// Names each thing that comes from files, so that a reload can tell what it changed.
pub fn inventory(agent: &Agent) -> BTreeSet<String> {
    let config = agent.config();
    let settings = &config.settings;
    let mut names = BTreeSet::from_iter(agent.instructions.library().inventory(&config));
    names.extend(agent.toolbox.inventory());
    names.extend(settings.hooks.iter().map(ToString::to_string));
    names.extend(settings.tools.allow.iter().map(|rule| format!("allow rule {rule}")));
    names.extend(settings.tools.deny.iter().map(|rule| format!("deny rule {rule}")));
    names
}

pub async fn everything(agent: &Agent) -> Result<()> {
    instructions(agent);
    settings(agent).await?;
    scripts(agent, true).await;
    agent.toolbox.stop_servers().await;
    agent.toolbox.start_servers(agent.config(), &agent.model(), Duration::ZERO);
    agent.toolbox.wait_for_servers().await;
    agent.gate.warn_of_rules(&agent.toolbox.all().names());
    Ok(())
}

pub fn instructions(agent: &Agent) {
    agent.frontend.forget_warnings();
    agent.load_instructions();
}

/// With `ignore_cache`, even unchanged scripts describe themselves again.
pub async fn scripts(agent: &Agent, ignore_cache: bool) {
    agent.toolbox.find_scripts(agent.config(), &agent.model(), ignore_cache);
    agent.toolbox.wait_for_scripts().await;
}

/// If a file no longer loads, the settings stay as they are.
async fn settings(agent: &Agent) -> Result<()> {
    if agent.instructions.is_bare() {
        return Ok(());
    }
    let mut fresh = agent.config().reread();
    if fresh.as_ref().is_ok_and(|fresh| fresh.awaits_trust) && ask_for_trust(agent).await? {
        fresh = agent.config().reread();
    }
    match fresh {
        Ok(fresh) => {
            agent.frontend.warn_once(fresh.warnings.clone());
            agent.controls.update(|config| config.take_reloadable(fresh));
        }
        Err(error) => agent.frontend.warn(format!("{error:#}")),
    }
    Ok(())
}

async fn ask_for_trust(agent: &Agent) -> Result<bool> {
    if !agent.frontend.is_attended() {
        return Ok(false);
    }
    let folders = &agent.config().folders;
    let review = Review::of(folders)?;
    agent.frontend.emit(Event::Reply { reply: Reply::text(review.describe()) });
    let question = Question {
        text: "These files of the project can run code or redirect your key. Trust them?".into(),
        options: vec!["No".into(), "Yes".into()],
        kind: QuestionKind::One,
    };
    let answer = agent.frontend.ask_questions(vec![question]).await;
    let agrees = matches!(answer, Some(Answer::Choices(chosen)) if chosen == [["Yes"]]);
    if agrees {
        review.record(folders)?;
    }
    Ok(agrees)
}
