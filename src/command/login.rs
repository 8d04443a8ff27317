//! `/login` and `/logout`.

use anyhow::{Result, bail};
use async_trait::async_trait;
use url::Url;

use super::definition::Command;
use super::model::switch;
use crate::agent::{Agent, View};
use crate::channel::{Chosen, Frontend};
use crate::engine::Handler::Idle;
use crate::engine::Response;
use crate::host::terminal;
use crate::oauth::Visitor;
use crate::protocol::{Event, Level, QuestionKind, Reply, ScreenCommand};
use crate::provider::Remote;
use crate::provider::login::{Account, DEFAULT_PROVIDER};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/login",
        "Sign in with a ChatGPT plan, and switch to it",
        Idle(|agent, provider| Box::pin(login(agent, provider))),
    ),
    Command::new(
        "/logout",
        "Sign out, and revoke the tokens",
        Idle(|agent, provider| Box::pin(logout(agent, provider))),
    ),
];

fn account(view: &View, provider: &str) -> Result<Account> {
    Account::of(&view.config(), if provider.is_empty() { DEFAULT_PROVIDER } else { provider })
}

async fn login(agent: &mut Agent, provider: &str) -> Result<Response> {
    anyhow::ensure!(
        agent.frontend().is_attended(),
        "Nobody is here to sign in. Run `agent login`."
    );
    let account = account(agent, provider)?;
    account.sign_in(&InSession::new(agent.frontend())).await?;
    let config = agent.config();
    let switched = switch(agent, Remote::new(&config, account.choice())?).await?;
    Response::text(format!("{}\n{switched}", account.welcome(&config)))
}

async fn logout(view: &View, provider: &str) -> Result<Response> {
    Response::text(account(view, provider)?.sign_out().await?)
}

/// Takes the user through a sign-in in the browser, whichever front end they use.
pub(super) struct InSession<'a> {
    frontend: &'a Frontend,
    link: std::sync::OnceLock<String>,
}

impl<'a> InSession<'a> {
    pub fn new(frontend: &'a Frontend) -> Self {
        Self { frontend, link: Default::default() }
    }
}

#[async_trait]
impl Visitor for InSession<'_> {
    fn send_to(&self, url: &Url) {
        let link = self.link.get_or_init(|| url.to_string());
        self.frontend.notify(Level::Info, format!("Open this link to sign in:\n{link}"));
        terminal::browse(link);
    }

    async fn paste(&self, problem: Option<String>) -> Result<String> {
        if let Some(problem) = problem {
            self.frontend.warn(problem);
        }
        let text = "Finish signing in in your browser.\nA browser on another computer ends on a \
                    page that does not load. Paste that page's address here.";
        loop {
            match self.frontend.choose(text, &["Copy the link"], QuestionKind::Open).await {
                Chosen::Words(address) => return Ok(address),
                Chosen::Declined | Chosen::Unattended => bail!("The sign-in was cancelled."),
                Chosen::Option(_) => {}
            }
            // A link that the screen has wrapped is hard to select.
            let argument = self.link.get().cloned().unwrap_or_default();
            let reply = Reply::Screen { command: ScreenCommand::Copy, argument };
            self.frontend.emit(Event::Reply { reply });
        }
    }
}
