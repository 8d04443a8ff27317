//! Plain questions on the terminal, for what happens before the interface opens.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use url::Url;

use crate::config::keys::Key;
use crate::host::terminal::{self, Hidden};
use crate::host::{self, unix};
use crate::oauth::Visitor;
use crate::present::console;

const INPUT_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// It reads on another thread, so that a signal can still be acted on.
pub async fn line(prompt: impl Into<String>) -> Result<String> {
    let prompt = prompt.into();
    let answer = host::blocking(move || terminal::ask(&prompt)).await?;
    answer.context("the set-up was not finished")
}

pub async fn key(prompt: &str) -> Result<Key> {
    let _hidden = Hidden::begin();
    Ok(line(prompt).await?.into())
}

/// The answer that Enter alone gives.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DefaultAnswer {
    Yes,
    No,
}

/// Asks for a yes or a no, and blocks until it comes. The end of the input is a no.
pub fn agrees(question: &str, default: DefaultAnswer) -> io::Result<bool> {
    let options = if default == DefaultAnswer::Yes { "[Y/n]" } else { "[y/N]" };
    let answer = terminal::ask(&format!("{question} {options} "))?.map(|it| it.to_lowercase());
    Ok(match answer.as_deref() {
        Some("") => default == DefaultAnswer::Yes,
        answer => matches!(answer, Some("y" | "yes")),
    })
}

/// Returns the position of the option that was chosen, by number or by name.
pub async fn choose(question: &str, options: &[&str], default: usize) -> Result<usize> {
    let rows = options.iter().zip(1..).map(|(option, number)| format!("{number:3}  {option}\n"));
    console::err(&format!("\n{question}\n\n{}", rows.collect::<String>()));
    loop {
        let answer = line(format!("Choice [{}]: ", default + 1)).await?;
        let by_name = options.iter().position(|option| option.eq_ignore_ascii_case(&answer));
        let by_number = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let chosen = if answer.is_empty() { Some(default) } else { by_name.or(by_number) };
        match chosen {
            Some(position) if position < options.len() => return Ok(position),
            _ => console::err(&format!("Type a number from 1 to {}.", options.len())),
        }
    }
}

/// Takes the user through a sign-in in the browser.
pub struct AtTerminal {
    pub opens_browser: bool,
}

#[async_trait]
impl Visitor for AtTerminal {
    fn send_to(&self, url: &Url) {
        console::err(&format!(
            "Open this link to sign in:\n\n{url}\n\nA browser on another computer ends on a page \
             that does not load. Paste that page's address here."
        ));
        if self.opens_browser {
            terminal::browse(url.as_str());
        }
    }

    async fn paste(&self, problem: Option<String>) -> Result<String> {
        if let Some(problem) = &problem {
            console::err(problem);
        }
        console::prompt("Address: ");
        // A read that had begun could not be called off, and would take the next line typed.
        while !host::blocking(|| unix::stdin_is_ready(INPUT_POLL_INTERVAL)).await {}
        match host::blocking(|| terminal::ask("")).await? {
            Some(address) => Ok(address),
            // With no more input, the browser may still arrive.
            None => std::future::pending().await,
        }
    }
}
