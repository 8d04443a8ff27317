//! `agent login` and `agent logout`.

use anyhow::Result;

use super::args::Args;
use super::dialog::AtTerminal;
use super::{launch, setup};
use crate::config::Config;
use crate::present::console;
use crate::provider::login::{Account, DEFAULT_PROVIDER};

#[derive(Debug, clap::Args)]
pub struct Login {
    /// The provider
    #[arg(default_value = DEFAULT_PROVIDER)]
    provider: String,
    /// Only print the link, as for a browser on another computer
    #[arg(long)]
    no_browser: bool,
}

#[derive(Debug, clap::Args)]
pub struct Logout {
    /// The provider
    #[arg(default_value = DEFAULT_PROVIDER)]
    provider: String,
}

impl Login {
    pub async fn run(&self, args: &Args) -> Result<u8> {
        let config = Config::load(args.overrides())?;
        let account = Account::of(&config, &self.provider)?;
        let visitor = AtTerminal { opens_browser: !self.no_browser };
        if let Err(error) =
            setup::until_signal(async { Ok(account.sign_in(&visitor).await) }).await?
        {
            return Ok(launch::failed(error));
        }
        console::err(&format!("\n{}", account.welcome(&config)));
        Ok(0)
    }
}

impl Logout {
    pub async fn run(&self, args: &Args) -> Result<u8> {
        let account = Account::of(&Config::load(args.overrides())?, &self.provider)?;
        console::err(&account.sign_out().await?);
        Ok(0)
    }
}
