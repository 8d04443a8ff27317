//! Commands about the program itself.

use anyhow::{Result, ensure};

use super::definition::Command;
use crate::agent::View;
use crate::engine::Handler::{Look, Now};
use crate::engine::Response;
use crate::protocol::{Format, Reply};
use crate::provider::http::retry::Retries;
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new("/status", "Show the settings in force", Now(status)),
    Command::new(
        "/btw QUESTION",
        "Ask the model on the side, during a run too",
        Look(|view, question| Box::pin(by_the_way(view, question))),
    ),
    Command::new("/cwd", "Show the working folder", Now(cwd)),
    Command::new("/quit", "Leave", Now(|_, _| Ok(Response::Reply(Reply::Quit))))
        .aliases(&["/exit"]),
];

fn status(view: &View, _: &str) -> Result<Response> {
    let status = view.status();
    let settings = &view.config().settings;
    let folders = &view.config().folders;
    let used = human::count(status.context_tokens);
    let window = human::count(status.context_window);
    let log = status.session_path.map_or("not on disk".into(), |path| folders.show(&path));
    let rows = [
        ("model", status.model),
        ("endpoint", view.model().endpoint.clone()),
        ("thinking", settings.thinking.map_or("the model's default".into(), |t| t.to_string())),
        ("context", format!("{used} of {window} tokens")),
        ("mode", status.mode.to_string()),
        ("tools", view.step().preamble.tools.names().join(", ")),
        ("max_iterations", settings.max_iterations.to_string()),
        ("retries", Retries::new(settings.retries).to_string()),
        (
            "bash timeout",
            settings.bash.timeout_default.map_or("none".into(), |it| format!("{:?}", it.0)),
        ),
        ("folder", folders.show_from_home(&folders.cwd)),
        ("settings", folders.show_from_home(&folders.settings)),
        ("session", format!("{} ({log})", status.session_id)),
    ];
    Response::text(human::columns(rows.map(|(name, value)| [name.into(), value])))
}

async fn by_the_way(view: &View, question: &str) -> Result<Response> {
    ensure!(!question.is_empty(), "Give the question: /btw QUESTION");
    let text = view.ask_on_the_side(question).await?;
    Ok(Response::Reply(Reply::Text { text, format: Format::Markdown }))
}

fn cwd(view: &View, _: &str) -> Result<Response> {
    Response::text(view.config().folders.cwd.display().to_string())
}
