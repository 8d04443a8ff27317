//! Commands about sessions.

use anyhow::Result;

use super::Command;
use crate::engine::Handler::Idle;
use crate::engine::{Engine, Response};
use crate::session::{Choice, Session};

pub const COMMANDS: &[Command] = &[Command::new(
    "/clear",
    "Start a new conversation; the old one stays on disk",
    Idle(|engine, _| Box::pin(clear(engine))),
)
.aliases(&["/new"])];

async fn clear(engine: &mut Engine) -> Result<Response> {
    let choice = if engine.session.is_saved() { Choice::New } else { Choice::Unsaved };
    engine.switch_session(Session::start(&choice, &engine.config.folders)?);
    Ok(Response::Nothing)
}
