//! Settings, from the user's file up to the flags.

mod controls;
mod foreign_rules;
mod hooks;
mod key;
pub mod keys;
mod layers;
mod profiles;
mod providers;
mod quantities;
pub mod remembered;
mod settings;
pub mod themes;
mod tools;
pub mod trust;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use controls::Controls;
pub use hooks::{Hook, HookEvent};
#[cfg(test)]
pub use layers::defaults;
pub use profiles::{Profile, Profiles};
pub use providers::{
    Adapter, Dialect, Dollars, LocalServer, ModelFacts, Price, ProviderSettings, Sampling, Strategy,
};
pub use quantities::{Limit, Seconds};
use serde::Deserialize;
use serde_json::{Value, json};
pub use settings::{Mode, Settings, Thinking};
pub use tools::{Fetch, UserTools, WebSearch};

pub use self::foreign_rules::ForeignRule;
use self::trust::Review;
use crate::host::{Folders, file};
use crate::text::json_schema::Schema;

/// What the caller decides before any file is read.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub cwd: Option<PathBuf>,
    /// More folders that count as the project.
    pub add_dirs: Vec<PathBuf>,
    /// Values that beat every other layer, shaped like `config.toml`. Nulls are ignored.
    pub settings: Value,
    /// Trusts the project as it is now, without recording that.
    pub trust: bool,
    /// Lets catastrophic commands through. No file can set this.
    pub allow_dangerous: bool,
    /// A file with the JSON Schema that answers must fit.
    pub output_schema: Option<PathBuf>,
}

/// The settings in force, and where things are.
#[derive(Debug, Clone)]
pub struct Config {
    pub folders: Folders,
    pub settings: Settings,
    /// Problems that did not stop the loading.
    pub warnings: Vec<String>,
    pub allow_dangerous: bool,
    /// A command with one of these in it is exempt from `bash.blocked_substrings`.
    pub allowlist: Vec<String>,
    /// What other agents' settings forbid.
    pub foreign_deny: Vec<ForeignRule>,
    /// The server that the project's settings name, if they are ignored for lack of trust.
    pub ignored_base_url: Option<String>,
    /// Some of the project's files are ignored until the user trusts them.
    pub awaits_trust: bool,
    /// What the answer of every run must fit.
    pub output_schema: Option<Schema>,
    /// The fingerprint of the project, if it was trusted at loading.
    trusted: Option<String>,
    flags: Value,
    /// The user's and the project's settings files as they were applied, to tell what came from where.
    user_layer: Value,
    project_layer: Value,
}

impl Config {
    pub fn load(overrides: Overrides) -> Result<Self> {
        let folders = Folders::find(overrides.cwd.as_deref())?;
        let mut warnings = Vec::new();
        let user = layers::file(&folders.settings.join("config.toml"), &mut warnings)?;
        let path = folders.project_settings().join("config.toml");
        let (review, project) = match layers::usable_part(&path, &mut warnings) {
            (project, None) => (Review::with_settings(&folders, &project), project),
            // Who relies on the project's settings must not go on without them.
            (_, Some(error)) if overrides.trust || trust::was_given(&folders) => return Err(error),
            (project, Some(error)) => (Err(error), project),
        };
        let review = review
            .inspect_err(|error| {
                let why = format!("{error:#}");
                warnings.push(format!(
                    "This project cannot be trusted: {}.",
                    why.trim_end_matches('.')
                ));
            })
            .ok();
        let (trusted, awaits_trust) = match review {
            Some(review)
                if overrides.trust || review.is_empty() || review.is_recorded(&folders) =>
            {
                (Some(review.fingerprint()), false)
            }
            Some(review) => {
                warnings.push(review.notice());
                (None, true)
            }
            None => (None, false),
        };
        let ignored_base_url =
            if trusted.is_none() { project["base_url"].as_str().map(String::from) } else { None };
        let (project, allowlist) = match trusted {
            Some(_) => (keys::with_project_key(project, &folders), trust::allowlist(&folders)?),
            None => (trust::harmless_settings(&project), Vec::new()),
        };
        let answered =
            if remembered::starts_in_auto(&folders) { json!({"mode": "auto"}) } else { json!({}) };
        let all = [
            user.clone(),
            project.clone(),
            answered,
            layers::environment()?,
            overrides.settings.clone(),
        ];
        let settings = layers::combine(all)?;
        let output_schema = overrides.output_schema.map(|path| folders.resolve(path));
        let mut config = Self {
            output_schema: output_schema.as_deref().map(load_schema).transpose()?,
            foreign_deny: foreign_rules::load(&folders, &mut warnings)?,
            ignored_base_url,
            warnings,
            allow_dangerous: overrides.allow_dangerous,
            allowlist,
            awaits_trust,
            trusted,
            flags: overrides.settings,
            user_layer: user,
            project_layer: project,
            ..Self::bare(folders, settings)
        };
        config.warnings.extend(Profiles::warnings(&config));
        config.add_roots(&overrides.add_dirs)?;
        Ok(config)
    }

    /// The defaults and `overrides`: neither files nor variables count.
    pub fn without_files(overrides: Overrides) -> Result<Self> {
        let folders = Folders::find(overrides.cwd.as_deref())?;
        let mut config = Self::bare(folders, layers::combine([overrides.settings])?);
        config.add_roots(&overrides.add_dirs)?;
        Ok(config)
    }

    /// A missing folder in the settings is only a warning, since they are shared between computers.
    fn add_roots(&mut self, flagged: &[PathBuf]) -> Result<()> {
        for path in &self.settings.additional_dirs {
            if let Err(error) = self.folders.add_root(&self.folders.resolve_in_project(path)) {
                self.warnings.push(format!("`additional_dirs`: {error:#}."));
            }
        }
        flagged.iter().try_for_each(|path| self.folders.add_root(&self.folders.resolve(path)))
    }

    /// These settings and nothing else: no file is read, and the project is not trusted.
    pub fn bare(mut folders: Folders, settings: Settings) -> Self {
        if let Some(root) = &settings.sandbox_root {
            folders.roots = vec![file::real_path(&folders.resolve_in_project(root))];
        }
        Self {
            folders,
            settings,
            warnings: Vec::new(),
            allow_dangerous: false,
            allowlist: Vec::new(),
            foreign_deny: Vec::new(),
            ignored_base_url: None,
            awaits_trust: false,
            output_schema: None,
            trusted: None,
            flags: Value::Null,
            user_layer: Value::Null,
            project_layer: Value::Null,
        }
    }

    /// Takes the rules, the hooks and the tools' settings from `fresh`. Settings that a command
    /// may have changed since the start are kept.
    pub fn take_reloadable(&mut self, fresh: Self) {
        self.allowlist = fresh.allowlist;
        self.foreign_deny = fresh.foreign_deny;
        self.user_layer = fresh.user_layer;
        self.project_layer = fresh.project_layer;
        self.settings.tools.allow = fresh.settings.tools.allow;
        self.settings.tools.deny = fresh.settings.tools.deny;
        self.settings.bash = fresh.settings.bash;
        self.settings.sandbox_writable = fresh.settings.sandbox_writable;
        self.settings.fetch = fresh.settings.fetch;
        self.settings.web_search = fresh.settings.web_search;
        self.settings.hooks = fresh.settings.hooks;
        self.settings.user_tools = fresh.settings.user_tools;
    }

    /// Where `rule` in the list `tools.LIST` was given.
    pub fn source_of_rule(&self, list: &str, rule: &str) -> String {
        let has = |layer: &Value| {
            layer["tools"][list].as_array().is_some_and(|rules| rules.iter().any(|own| own == rule))
        };
        let file = |folder: &Path| self.folders.show(&folder.join("config.toml"));
        if has(&self.user_layer) {
            file(&self.folders.settings)
        } else if has(&self.project_layer) {
            file(&self.folders.project_settings())
        } else if has(&self.flags) {
            format!("--{list}")
        } else {
            format!("AGENT_TOOLS_{}", list.to_uppercase())
        }
    }

    /// Whether the user answers for this rule in `tools.deny`. A stranger's project must not be able
    /// to keep the agent from starting.
    pub fn is_users_deny_rule(&self, rule: &str) -> bool {
        let has = |layer: &Value| {
            layer["tools"]["deny"].as_array().is_some_and(|all| all.contains(&rule.into()))
        };
        self.trusted.is_some()
            || !has(&self.project_layer)
            || has(&self.user_layer)
            || has(&self.flags)
    }

    pub fn is_project_hook(&self, hook: &Hook) -> bool {
        let hooks = self.project_layer["hooks"].as_array().into_iter().flatten();
        hooks.map(Hook::deserialize).any(|own| own.is_ok_and(|own| own == *hook))
    }

    /// As it would be loaded now, with the same flags.
    pub fn reread(&self) -> Result<Self> {
        Self::load(Overrides {
            cwd: Some(self.folders.cwd.clone()),
            add_dirs: Vec::new(),
            settings: self.flags.clone(),
            trust: self.is_trusted(),
            allow_dangerous: self.allow_dangerous,
            output_schema: None,
        })
    }

    /// Whether the project's tools, hooks and servers may be used. It looks at them anew.
    pub fn is_trusted(&self) -> bool {
        self.trusted_review().is_some()
    }

    /// Whether the project's instruction, skill or template file at `path` may be loaded.
    pub fn may_load(&self, path: &Path) -> bool {
        let path = file::real_path(path);
        path.starts_with(&self.folders.project)
            || self.trusted_review().is_some_and(|review| review.lists_link_to(&path))
    }

    fn trusted_review(&self) -> Option<Review> {
        Review::of(&self.folders).ok().filter(|review| {
            self.trusted == Some(review.fingerprint()) || review.is_recorded(&self.folders)
        })
    }
}

fn load_schema(path: &Path) -> Result<Schema> {
    let load = || Schema::parse(&file::read_text(path)?.context("there is no such file")?);
    load().with_context(|| format!("cannot use {} as the output schema", path.display()))
}

/// The user's `config.toml`. If there is none, one is started that holds only comments.
pub fn starter_file(folders: &Folders) -> Result<PathBuf> {
    let path = folders.settings.join("config.toml");
    if !path.exists() {
        file::replace_private(&path, include_bytes!("starter.toml"))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
