//! Making the [`App`] from the user's settings. A broken file costs a warning and no more.

use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use serde_json::{Map, Value};

use super::app::{App, News};
use super::keymap::{Action, Keymap};
use super::render::Look;
use super::render::links::Linker;
use super::terminal;
use super::theme::{Palette, Shade, Theme};
use crate::config::{Config, variable};
use crate::host::json_file;
use crate::protocol::Level;

pub fn app(config: &Config, history: Vec<String>) -> (App, Vec<News>) {
    let Config { folders, settings, .. } = config;
    let mut problems = Vec::new();
    let palette = Palette::detect();
    let theme = Theme::load(&settings.theme, folders, palette).unwrap_or_else(|error| {
        problems.push(error);
        Theme::built_in(palette)
    });

    let mut keymap = Keymap::default();
    let path = folders.settings.join("keybindings.json");
    let bindings: Result<Option<Map<String, Value>>> = json_file::read(&path);
    for (name, keys) in
        bindings.map_err(|error| problems.push(error)).into_iter().flatten().flatten()
    {
        let rebound = keymap.rebind(&name, &keys);
        problems.extend(rebound.err().map(|error| error.context(folders.show_from_home(&path))));
    }

    let local_folders =
        if variable("SSH_CONNECTION").is_none() { Some(Rc::new(folders.clone())) } else { None };
    let look = Look {
        theme,
        shade: Shade::default(),
        linker: if !terminal::is_old() { Some(Linker { folders: local_folders }) } else { None },
        stop_key: keymap.name(Action::Interrupt),
        user_name: settings.user_display_name.clone(),
        expand_key: keymap.name(Action::Expand),
        expanded: false,
        is_flooded: false,
    };
    let app = App::new(look, keymap, history, folders.show_from_home(&folders.cwd), Instant::now());
    let warning = |error| News::Notice(Level::Warning, format!("{error:#}"));
    (app, problems.into_iter().map(warning).collect())
}
