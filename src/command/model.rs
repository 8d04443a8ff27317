//! Commands that choose the model.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use strum::VariantNames;

use super::definition::{Command, menu, typed_path};
use crate::agent::{Agent, View};
use crate::config::keys::Key;
use crate::config::{ModelFacts, Thinking, starter_file};
use crate::engine::Handler::{Idle, Now};
use crate::engine::Response;
use crate::host::{self, image};
use crate::protocol::{Answer, Level, MenuItem, Question, QuestionKind, Reply};
use crate::provider::select::Issuer;
use crate::provider::{Choice, Inspector, Remote, Source};
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/model [list|NAME]",
        "Choose a model for this session, or list them",
        Idle(|agent, name| Box::pin(model(agent, name))),
    )
    .choices(|view| {
        ["list".into()]
            .into_iter()
            .chain(known_models(view).into_iter().map(|model| model.id))
            .collect()
    }),
    Command::new(
        "/key [VALUE]",
        "Store the key for this endpoint",
        Idle(|agent, value| Box::pin(key(agent, value))),
    ),
    Command::new("/thinking [LEVEL]", "Set how long the model may reason", Now(thinking))
        .choices(|_| levels()),
    Command::new(
        "/image PATH",
        "Attach a picture to the next prompt",
        Idle(|agent, path| Box::pin(attach(agent, path))),
    ),
    Command::new("/config", "Open the settings in your editor", Now(edit_settings)),
];

const DEFAULT_LEVEL: &str = "default";

pub(super) fn remote(view: &View) -> Result<Arc<Remote>> {
    view.model().remote.context("This model is supplied by the program, and cannot be changed.")
}

/// Makes `remote` the model, and says so.
pub(super) async fn switch(agent: &mut Agent, remote: Remote) -> Result<String> {
    agent.switch_model(remote);
    agent.inspect_model().await;
    let model = &agent.model();
    let trouble = model.remote.as_ref().and_then(|remote| remote.check().err());
    let trouble = trouble.map(|why| format!("\nBut {why}")).unwrap_or_default();
    let window = human::count(model.context_window);
    Ok(format!(
        "Using {} at {}, with a window of {window} tokens.{trouble}",
        model.id, model.endpoint
    ))
}

async fn model(agent: &mut Agent, name: &str) -> Result<Response> {
    let current = remote(agent)?;
    if !name.is_empty() && name != "list" {
        let choice = current.route.choice_of(&agent.config(), name);
        let remote = Remote::new(&agent.config(), choice)?.with_some_model(&agent.config()).await?;
        return Response::text(switch(agent, remote).await?);
    }
    let listed = Inspector::new(&current).list().await;
    if name == "list" {
        return Response::text(listing(&listed?, &current.facts.id));
    }
    let mut models = listed.unwrap_or_else(|_| known_models(agent));
    if !models.iter().any(|model| model.is_called(&current.facts.id)) {
        models.insert(0, current.facts.clone());
    }
    let item = |model: &ModelFacts| MenuItem {
        value: model.id.clone(),
        detail: summary(model),
        current: model.is_called(&current.facts.id),
    };
    let title = format!("Models at {}", agent.model().endpoint);
    menu(title, "/model", models.iter().map(item).collect())
}

fn known_models(view: &View) -> Vec<ModelFacts> {
    let remote = view.model().remote;
    let provider = remote.as_ref().and_then(|remote| remote.route.provider.as_ref());
    provider
        .map(|entry| [entry.settings.models.clone(), entry.packaged_models()].concat())
        .unwrap_or_default()
}

/// A line for each model, with a star at the one in use.
pub fn listing(models: &[ModelFacts], current: &str) -> String {
    if models.is_empty() {
        return "The server lists no model.".into();
    }
    let mark = |model: &ModelFacts| if model.is_called(current) { '*' } else { ' ' };
    human::columns(
        models.iter().map(|model| [format!("{} {}", mark(model), model.id), summary(model)]),
    )
}

fn summary(model: &ModelFacts) -> String {
    let window =
        model.context_window.map(|window| format!("{} tokens", human::count(window.get())));
    let price = model.price.as_ref().filter(|price| price.output > 0.0);
    let price =
        price.map(|price| format!("${:.2} in and ${:.2} out a million", price.input, price.output));
    let cloud = if model.is_cloud { Some("runs in Ollama's cloud".into()) } else { None };
    let vision = if model.vision == Some(true) { Some("images".into()) } else { None };
    [cloud, window, price, vision].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

async fn key(agent: &mut Agent, value: &str) -> Result<Response> {
    let current = remote(agent)?;
    ensure!(
        !matches!(current.route.credential.issuer, Some(Issuer::SignIn(_))),
        "This provider takes no key. Use /login."
    );
    let key =
        if value.is_empty() { ask_for_key(agent).await? } else { Key::from(value.to_owned()) };
    let credential = &current.route.credential;
    let path = match &credential.expected {
        Some(Source::File(path)) => path,
        _ => &credential.file,
    };
    key.store(path).context("The key was not stored")?;
    let mut choice = current.route.choice.clone();
    choice.entered_key = Some(key.clone());
    let next_time = Remote::new(&agent.config(), Choice { entered_key: None, ..choice.clone() })?;
    let next_time = next_time.route.credential;
    let rival = next_time.found.filter(|(other, _)| *other != key);
    let rival = rival.map(|(_, source)| source.to_string());
    let rival = rival.or(next_time.issuer.map(|issuer| issuer.to_string()));
    let rival = rival.map(|source| format!(" At the next start {source} will win over it."));
    agent.switch_model(Remote::new(&agent.config(), choice)?);
    let endpoint = &agent.model().endpoint;
    let path = agent.config().folders.show_from_home(path);
    Response::text(format!(
        "The key for {endpoint} is stored in {path}.{}",
        rival.unwrap_or_default()
    ))
}

async fn ask_for_key(view: &View) -> Result<Key> {
    let secret = |text| Question { text, options: Vec::new(), kind: QuestionKind::Secret };
    let questions = vec![
        secret(format!("The key for {}", view.model().endpoint)),
        secret("The same again".into()),
    ];
    let answer = view.frontend().ask_questions(questions).await;
    let Some(Answer::Choices(answers)) = answer else { return Err(anyhow!("No key was given.")) };
    let keys: Vec<_> = answers.iter().map(|answer| Key::from(answer.concat())).collect();
    match &keys[..] {
        [key, again] if key == again => Ok(key.clone()),
        _ => Err(anyhow!("The two entries differ, so nothing was stored. Try /key again.")),
    }
}

fn levels() -> Vec<String> {
    [DEFAULT_LEVEL].iter().chain(Thinking::VARIANTS).map(ToString::to_string).collect()
}

fn thinking(view: &View, level: &str) -> Result<Response> {
    if level.is_empty() {
        let now =
            view.config().settings.thinking.map_or(DEFAULT_LEVEL.into(), |level| level.to_string());
        let item = |value| MenuItem { current: value == now, value, detail: String::new() };
        return menu("Thinking", "/thinking", levels().into_iter().map(item).collect());
    }
    let chosen = level.to_lowercase().parse().ok();
    ensure!(chosen.is_some() || level == DEFAULT_LEVEL, "The levels are {}.", levels().join(", "));
    view.controls().update(|config| config.settings.thinking = chosen);
    let cannot =
        view.model().remote.as_ref().is_some_and(|remote| remote.facts.reasoning == Some(false));
    let note =
        if cannot { format!(" (but {} does not reason)", view.model().id) } else { String::new() };
    Response::text(format!("Thinking: {level}{note}"))
}

async fn attach(agent: &mut Agent, typed: &str) -> Result<Response> {
    ensure!(!typed.is_empty(), "Name the picture: /image PATH");
    agent.inspect_model().await;
    agent.model().require_vision()?;
    let path = typed_path(agent, typed);
    let shown = agent.config().folders.show(&path);
    let picture = host::blocking(move || image::load(&path)).await?;
    agent.attach_image(picture.into());
    Response::text(format!("{shown} goes with your next prompt."))
}

fn edit_settings(view: &View, _: &str) -> Result<Response> {
    let advice =
        "/reload takes in rules, hooks and the tools' settings. Others wait for the next start.";
    view.frontend().notify(Level::Info, advice);
    Ok(Response::Reply(Reply::Edit { path: starter_file(&view.config().folders)? }))
}
