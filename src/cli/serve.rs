//! Serving a program or an editor on stdio. Neither can be asked to set up a model.

use anyhow::Result;

use super::args::Args;
use super::launch::{failed, start};
use super::setup;
use crate::channel::Attendance;
use crate::config::{Config, Overrides};
use crate::headless::acp::{self, Opened, Opening};
use crate::headless::rpc;
use crate::present::console;
use crate::session::{Bookmark, Start};

pub async fn rpc(args: &Args) -> Result<u8> {
    let config = Config::load(args.overrides())?;
    let remote = setup::found(&config).await?;
    let options = args.options(&config)?;
    let (engine, events) = start(config, options, remote, args)?;
    Ok(console::without_blocking(rpc::serve(engine, events)).await.unwrap_or_else(failed))
}

pub async fn acp(args: &Args) -> Result<u8> {
    let serving = acp::serve(|opening| Box::pin(open(args, opening)));
    Ok(console::without_blocking(serving).await.unwrap_or_else(failed))
}

async fn open(args: &Args, Opening { cwd, resume, mcp_servers }: Opening) -> Result<Opened> {
    let config = Config::load(Overrides { cwd: Some(cwd), ..args.overrides() })?;
    let remote = setup::found(&config).await?;
    let mut options = args.options(&config)?;
    options.mcp_servers = mcp_servers;
    options.attendance = Attendance::AtKeyboard;
    if let Some(id) = resume {
        options.session = Bookmark::new(&config.folders, &id).choice()?;
    }
    let is_saved = !matches!(options.session, Start::Unsaved);
    let (engine, events) = start(config.clone(), options, remote, args)?;
    Ok(Opened { engine, events, config, is_saved })
}
