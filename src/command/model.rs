//! Commands that choose the model.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use strum::VariantNames;

use super::{Command, doctor, menu, profile, typed_path};
use crate::config::keys::Key;
use crate::config::{ModelFacts, Thinking, starter_file};
use crate::engine::Handler::{Idle, Now};
use crate::engine::{Engine, Response};
use crate::host::image;
use crate::protocol::{Answer, Level, MenuItem, Question, QuestionKind, Reply};
use crate::provider::{Choice, Remote, Source};
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/model [list|NAME]",
        "Choose a model for this session, or list them",
        Idle(|engine, name| Box::pin(model(engine, name))),
    )
    .choices(|engine| {
        ["list".into()]
            .into_iter()
            .chain(known_models(engine).into_iter().map(|model| model.id))
            .collect()
    }),
    Command::new(
        "/profile [NAME|add ...]",
        "Switch to a profile, or save a new one",
        Idle(|engine, line| Box::pin(profile::choose(engine, line))),
    )
    .choices(profile::choices),
    Command::new(
        "/profiles [reload]",
        "List the profiles, or read them again",
        Idle(|engine, word| Box::pin(profile::list(engine, word))),
    )
    .choices(|_| vec!["reload".into()]),
    Command::new(
        "/reload_profiles",
        "The same as /profiles reload",
        Idle(|engine, _| Box::pin(profile::list(engine, "reload"))),
    ),
    Command::new(
        "/key [VALUE]",
        "Store the key for this endpoint",
        Idle(|engine, value| Box::pin(key(engine, value))),
    ),
    Command::new("/thinking [LEVEL]", "Set how long the model may reason", Now(thinking))
        .choices(|_| levels()),
    Command::new(
        "/image PATH",
        "Attach a picture to the next prompt",
        Idle(|engine, path| Box::pin(attach(engine, path))),
    ),
    Command::new(
        "/doctor",
        "Check the set-up",
        Idle(|engine, _| Box::pin(doctor::command(engine))),
    ),
    Command::new("/config", "Open the settings in your editor", Now(edit_settings)),
];

const DEFAULT_LEVEL: &str = "default";

pub(super) fn remote(engine: &Engine) -> Result<Arc<Remote>> {
    engine
        .model
        .remote
        .clone()
        .context("This model is supplied by the program, and cannot be changed.")
}

/// Makes `remote` the model, and says so.
pub(super) async fn switch(engine: &mut Engine, remote: Remote) -> Result<String> {
    engine.switch_model(remote);
    engine.know_model().await?;
    let model = &engine.model;
    let trouble = model.remote.as_ref().and_then(|remote| remote.check().err());
    let trouble = trouble.map(|why| format!("\nBut {why}")).unwrap_or_default();
    let window = human::count(model.context_window);
    Ok(format!(
        "Using {} at {}, with a window of {window} tokens.{trouble}",
        model.id, model.endpoint
    ))
}

async fn model(engine: &mut Engine, name: &str) -> Result<Response> {
    let current = remote(engine)?;
    if !name.is_empty() && name != "list" {
        let choice = current.route.choice_of(&engine.config, name);
        let remote = Remote::new(&engine.config, choice)?;
        return Response::text(switch(engine, remote).await?);
    }
    let listed = engine.attend(current.list()).await?;
    if name == "list" {
        return Response::text(listing(&listed?, &current.facts.id));
    }
    let mut models = listed.unwrap_or_else(|_| known_models(engine));
    if !models.iter().any(|model| model.is_called(&current.facts.id)) {
        models.insert(0, current.facts.clone());
    }
    let item = |model: &ModelFacts| MenuItem {
        value: model.id.clone(),
        detail: summary(model),
        current: model.is_called(&current.facts.id),
    };
    let title = format!("Models at {}", engine.model.endpoint);
    menu(title, "/model", models.iter().map(item).collect())
}

fn known_models(engine: &Engine) -> Vec<ModelFacts> {
    let provider = engine.model.remote.as_ref().and_then(|remote| remote.route.provider.as_ref());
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
    let vision = (model.vision == Some(true)).then(|| "images".into());
    [window, price, vision].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

async fn key(engine: &mut Engine, value: &str) -> Result<Response> {
    let current = remote(engine)?;
    let key =
        if value.is_empty() { ask_for_key(engine).await? } else { Key::from(value.to_owned()) };
    let credential = &current.route.credential;
    let path = match &credential.expected {
        Some(Source::File(path)) => path,
        _ => &credential.file,
    };
    key.store(path).context("The key was not stored")?;
    let mut choice = current.route.choice.clone();
    choice.entered_key = Some(key.clone());
    let next_time = Remote::new(&engine.config, Choice { entered_key: None, ..choice.clone() })?;
    let rival = next_time.route.credential.found.filter(|(other, _)| *other != key);
    let rival = rival.map(|(_, source)| format!(" At the next start {source} will win over it."));
    engine.switch_model(Remote::new(&engine.config, choice)?);
    let (endpoint, path) = (&engine.model.endpoint, engine.config.folders.show_from_home(path));
    Response::text(format!(
        "The key for {endpoint} is stored in {path}.{}",
        rival.unwrap_or_default()
    ))
}

async fn ask_for_key(engine: &mut Engine) -> Result<Key> {
    let secret = |text| Question { text, options: Vec::new(), kind: QuestionKind::Secret };
    let questions = vec![
        secret(format!("The key for {}", engine.model.endpoint)),
        secret("The same again".into()),
    ];
    let answer = engine.ask(questions).await?;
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

fn thinking(engine: &mut Engine, level: &str) -> Result<Response> {
    if level.is_empty() {
        let now =
            engine.config.settings.thinking.map_or(DEFAULT_LEVEL.into(), |level| level.to_string());
        let item = |value| MenuItem { current: value == now, value, detail: String::new() };
        return menu("Thinking", "/thinking", levels().into_iter().map(item).collect());
    }
    let chosen = level.to_lowercase().parse().ok();
    ensure!(chosen.is_some() || level == DEFAULT_LEVEL, "The levels are {}.", levels().join(", "));
    engine.settings_mut().thinking = chosen;
    let cannot =
        engine.model.remote.as_ref().is_some_and(|remote| remote.facts.reasoning == Some(false));
    let note =
        if cannot { format!(" (but {} does not reason)", engine.model.id) } else { String::new() };
    Response::text(format!("Thinking: {level}{note}"))
}

async fn attach(engine: &mut Engine, typed: &str) -> Result<Response> {
    ensure!(!typed.is_empty(), "Name the picture: /image PATH");
    engine.know_model().await?;
    engine.model.require_vision()?;
    let path = typed_path(engine, typed);
    let shown = engine.config.folders.show(&path);
    let picture =
        engine.attend(tokio::task::spawn_blocking(move || image::load(&path))).await???;
    engine.options.images.push(picture.into());
    Response::text(format!("{shown} goes with your next prompt."))
}

fn edit_settings(engine: &mut Engine, _: &str) -> Result<Response> {
    let advice =
        "/reload takes in rules, hooks and the tools' settings. Others wait for the next start.";
    engine.frontend.notify(Level::Info, advice);
    Ok(Response::Reply(Reply::Edit { path: starter_file(&engine.config.folders)? }))
}
