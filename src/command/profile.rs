//! `/profile` and `/profiles`.

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use super::definition::{Command, menu, split};
use super::model::switch;
use crate::agent::{Agent, View};
use crate::config::keys::{self, Key};
use crate::config::{Config, Profile, Profiles};
use crate::engine::Handler::Idle;
use crate::engine::Response;
use crate::protocol::MenuItem;
use crate::provider::{Choice, Inspector, Remote, Route};
use crate::text::{did_you_mean, human};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/profile [NAME|add ...]",
        "Switch to a profile, or save a new one",
        Idle(|agent, line| Box::pin(choose(agent, line))),
    )
    .choices(choices),
    Command::new(
        "/profiles [reload]",
        "List the profiles, or read them again",
        Idle(|agent, word| Box::pin(list(agent, word))),
    )
    .choices(|_| vec!["reload".into()]),
    Command::new(
        "/reload_profiles",
        "The same as /profiles reload",
        Idle(|agent, _| Box::pin(list(agent, "reload"))),
    ),
];

const USAGE: &str = "Usage: /profile add NAME provider=P model=M [base_url=URL] [api_key_env=VAR] \
                     [api_key=KEY] [default=true] [switch=true] [header.NAME=VALUE]";
const FIELDS: [&str; 16] = [
    "provider",
    "model",
    "base_url",
    "adapter",
    "api_key",
    "api_key_env",
    "api_key_file",
    "api_key_command",
    "context_window",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "default",
    "switch",
];
const NONE_YET: &str = "There are no profiles yet. Save one with /profile add.";

fn choices(view: &View) -> Vec<String> {
    let profiles = Profiles::load(&view.config()).unwrap_or_default();
    profiles.all.into_keys().chain(["add".into()]).collect()
}

fn current_name(view: &View) -> Option<String> {
    view.model().remote.as_ref()?.route.choice.name.clone()
}

async fn choose(agent: &mut Agent, line: &str) -> Result<Response> {
    match split(line) {
        ("add", fields) => add(agent, fields).await,
        ("", _) => {
            let items = items(agent)?;
            if items.is_empty() {
                Response::text(NONE_YET)
            } else {
                menu("Profiles", "/profile", items)
            }
        }
        _ if line.contains('=') => bail!(USAGE),
        _ => Response::text(switch_to(agent, line).await?),
    }
}

async fn switch_to(agent: &mut Agent, name: &str) -> Result<String> {
    let config = agent.config();
    let remote = Remote::new(&config, Choice::named(&config, name)?)?;
    let remote = remote.with_some_model(&config).await?;
    switch(agent, remote).await
}

/// The file is read for every command, so reloading only has to renew the profile in use.
async fn list(agent: &mut Agent, word: &str) -> Result<Response> {
    ensure!(matches!(word, "" | "reload"), "Usage: /profiles [reload]");
    let items = items(agent)?;
    let row = |item: &MenuItem| {
        [format!("{} {}", if item.current { '*' } else { ' ' }, item.value), item.detail.clone()]
    };
    let mut text =
        if items.is_empty() { NONE_YET.into() } else { human::columns(items.iter().map(row)) };
    if let Some(current) = items.iter().find(|item| item.current && word == "reload") {
        text = format!("{text}\n{}", switch_to(agent, &current.value).await?);
    }
    Response::text(text)
}

fn items(view: &View) -> Result<Vec<MenuItem>> {
    let config = &view.config();
    let in_use = current_name(view);
    let profiles = Profiles::load(config)?;
    let item = |(name, profile): (&String, &Profile)| {
        let mut detail =
            match Route::new(config, Choice { profile: profile.clone(), ..Choice::default() }) {
                Ok(route) => {
                    format!("{} at {}, {}", route.model(), route.address, route.credential)
                }
                Err(error) => format!("{error:#}"),
            };
        let current = in_use.as_ref() == Some(name);
        for (applies, label) in
            [(current, " (current)"), (profiles.default.as_ref() == Some(name), " (default)")]
        {
            detail.push_str(if applies { label } else { "" });
        }
        MenuItem { value: name.clone(), detail, current }
    };
    Ok(profiles.all.iter().map(item).collect())
}

#[derive(Debug, Default)]
struct Addition {
    name: String,
    profile: Profile,
    default: bool,
    switch: bool,
}

async fn add(agent: &mut Agent, line: &str) -> Result<Response> {
    let Addition { name, profile, default, switch } = parse(line)?;
    let config = agent.config();
    let remote = save(&config, &name, profile, default)?;
    agent.frontend().working("Checking the model");
    let found = match Inspector::new(&remote).examine(&config).await {
        Ok(remote) => format!("It uses {}.", remote.describe_route()),
        Err(error) => format!("It could not be checked: {error:#}"),
    };
    let next = if switch {
        switch_to(agent, &name).await?
    } else {
        format!("Switch to it with /profile {name}")
    };
    Response::text(format!("Saved the profile {name}. {found}\n{next}"))
}

/// Checks and stores a profile. Its key goes into a file of its own.
pub fn save(config: &Config, name: &str, mut profile: Profile, default: bool) -> Result<Remote> {
    Route::new(config, Choice { profile: profile.clone(), ..Choice::default() })?;
    profile.api_key_file = profile.api_key_file.map(|path| config.folders.resolve(path));
    if let Some(key) = profile.api_key.take() {
        let path = keys::path(&config.folders, &format!("profile-{name}"));
        key.store(&path)?;
        profile.api_key_file = Some(path);
    }
    Profiles::save(config, name, &profile, default)?;
    Remote::new(config, Choice::named(config, name)?)
}

/// No error repeats a value, which may be a key.
fn parse(line: &str) -> Result<Addition> {
    let mut words = shlex::split(line).context("A quote is not closed.")?.into_iter();
    let name = words.next().filter(|name| !name.contains('=')).context(USAGE)?;
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    ensure!(
        is_plain && name != "add",
        "A profile's name is made of letters, digits, `-`, `_` and `.`, and is not `add`."
    );
    let mut addition = Addition { name, ..Addition::default() };
    let profile = &mut addition.profile;
    for word in words {
        let (field, value) = word.split_once('=').context(USAGE)?;
        let text = || Some(value.to_owned()).filter(|value| !value.is_empty());
        let switch = || match value.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => bail!("`{field}` is true or false."),
        };
        match field {
            "provider" => profile.provider = text(),
            "model" => profile.model = text(),
            "base_url" => profile.base_url = text(),
            "adapter" => profile.adapter = Some(serde_json::from_value(value.into())?),
            "api_key" => profile.api_key = text().map(Key::from),
            "api_key_env" => profile.api_key_env = text(),
            "api_key_file" => profile.api_key_file = text().map(Into::into),
            "api_key_command" => profile.api_key_command = text(),
            "context_window" => profile.context_window = number(field, value)?,
            "max_tokens" => profile.max_tokens = number(field, value)?,
            "temperature" => profile.temperature = number(field, value)?,
            "top_p" => profile.top_p = number(field, value)?,
            "top_k" => profile.top_k = number(field, value)?,
            "min_p" => profile.min_p = number(field, value)?,
            "default" => addition.default = switch()?,
            "switch" => addition.switch = switch()?,
            _ => match field.strip_prefix("header.") {
                Some(header) if !header.is_empty() => {
                    drop(profile.headers.insert(header.into(), value.into()))
                }
                _ => bail!("There is no field `{field}`.{} {USAGE}", did_you_mean(field, FIELDS)),
            },
        }
    }
    ensure!(
        profile.model.is_some() && (profile.provider.is_some() || profile.base_url.is_some()),
        USAGE
    );
    Ok(addition)
}

fn number<T: DeserializeOwned>(field: &str, value: &str) -> Result<Option<T>> {
    serde_json::from_str(value).ok().with_context(|| format!("`{field}` is a number."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_quoted_value_arrives_whole(value in r#"[a ='"\\$#é]{0,10}"#) {
            let header = shlex::try_quote(&value).unwrap();
            let parsed = parse(&format!("n provider=p model=m header.X={header}")).unwrap();
            prop_assert_eq!(&parsed.profile.headers["X"], &value);
        }

        #[test]
        fn no_error_shows_the_key(before in r#"(n|model=m|x=|[ '"=]){0,5}"#) {
            if let Err(error) = parse(&format!("{before} api_key=SECRET")) {
                let message = format!("{error:#}");
                prop_assert!(!message.contains("SECRET"));
            }
        }
    }
}
