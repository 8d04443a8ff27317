//! Commands about the program itself.

use anyhow::Result;

use super::Command;
use crate::engine::Handler::Now;
use crate::engine::{Engine, Response};
use crate::protocol::Reply;
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new("/help", "List the commands and keys", Now(help)),
    Command::new("/status", "Show the settings in force", Now(status)),
    Command::new("/cwd", "Show the working folder", Now(cwd)),
    Command::new("/quit", "Leave", Now(|_, _| Ok(Response::Reply(Reply::Quit))))
        .aliases(&["/exit"]),
];

fn help(_: &mut Engine, _: &str) -> Result<Response> {
    Ok(Response::Reply(Reply::Help { commands: human::columns(super::rows()) }))
}

fn status(engine: &mut Engine, _: &str) -> Result<Response> {
    let (status, settings) = (engine.status(), &engine.config.settings);
    let folders = &engine.config.folders;
    let (used, window) = (human::count(status.context_tokens), human::count(status.context_window));
    let log = status.session_path.map_or("not on disk".into(), |path| folders.show(&path));
    let rows = [
        ("model", status.model),
        ("endpoint", engine.model.endpoint.clone()),
        ("thinking", settings.thinking.map_or("the model's default".into(), |t| t.to_string())),
        ("context", format!("{used} of {window} tokens")),
        ("mode", status.mode.to_string()),
        ("tools", engine.offered_tools().names().join(", ")),
        ("max_iterations", settings.max_iterations.to_string()),
        ("retries", settings.retries.to_string()),
        ("bash timeout", format!("{:?}", settings.bash.timeout_default.0)),
        ("folder", folders.show_from_home(&folders.cwd)),
        ("settings", folders.show_from_home(&folders.settings)),
        ("session", format!("{} ({log})", status.session_id)),
    ];
    Response::text(human::columns(rows.map(|(name, value)| [name.into(), value])))
}

fn cwd(engine: &mut Engine, _: &str) -> Result<Response> {
    Response::text(engine.config.folders.cwd.display().to_string())
}
