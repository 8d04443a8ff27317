//! Plain questions and progress on the terminal, for what happens before the interface opens.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;
use url::Url;

use crate::config::keys::Key;
use crate::frontend::console;
use crate::host::terminal::{self, Hidden};
use crate::host::{self, unix};
use crate::oauth::Visitor;
use crate::provider::local::Progress;
use crate::text::{sanitise, truncate};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const INPUT_POLL_INTERVAL: Duration = Duration::from_millis(100);
const BAR: usize = 24;

pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// It reads on another thread, so that a signal can still be acted on.
pub async fn line(prompt: impl Into<String>) -> Result<String> {
    let prompt = prompt.into();
    let answer = tokio::task::spawn_blocking(move || terminal::ask(&prompt)).await??;
    answer.context("the set-up was not finished")
}

pub async fn key(prompt: &str) -> Result<Key> {
    let _hidden = Hidden::begin();
    Ok(line(prompt).await?.into())
}

pub async fn confirm(question: &str) -> Result<bool> {
    Ok(matches!(
        line(format!("{question} [Y/n] ")).await?.to_lowercase().as_str(),
        "" | "y" | "yes"
    ))
}

/// Returns the position of the option that was chosen, by number or by name.
pub async fn choose(question: &str, options: &[&str], usual: usize) -> Result<usize> {
    let rows = options.iter().zip(1..).map(|(option, number)| format!("{number:3}  {option}\n"));
    console::err(&format!("\n{question}\n\n{}", rows.collect::<String>()));
    loop {
        let answer = line(format!("Choice [{}]: ", usual + 1)).await?;
        let by_name = options.iter().position(|option| option.eq_ignore_ascii_case(&answer));
        let by_number = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        match by_name.or(by_number).or(answer.is_empty().then_some(usual)) {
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
        problem.iter().for_each(|problem| console::err(problem));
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

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000_000 => format!("{} MB", bytes.div_ceil(1_000_000)),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// One line that is redrawn on a terminal; elsewhere, a line for each step and each tenth.
#[derive(Default)]
pub struct Meter {
    last: Option<(String, u64, Instant)>,
}

impl Meter {
    pub fn show(&mut self, Progress { step, done, total }: Progress) {
        // Small files are over before anyone could read about them.
        if (1..1_000_000).contains(&total) {
            return;
        }
        let is_live = io::stderr().is_terminal();
        let percent = (done.min(total).saturating_mul(100)).checked_div(total).unwrap_or(0);
        let is_due = self.last.as_ref().is_none_or(|(shown, tenth, at)| {
            shown != step || *tenth != percent / 10 || (is_live && at.elapsed() >= REDRAW_INTERVAL)
        });
        if !is_due {
            return;
        }
        self.last = Some((step.into(), percent / 10, Instant::now()));
        let mut text = sanitise::strip(&truncate::one_line(step, 36)).to_string();
        if total > 0 {
            let bar = "#".repeat(percent as usize * BAR / 100);
            text = format!("{text} [{bar:BAR$}] {percent}% of {}", size(total));
        }
        let (start, end) = if is_live { ("\r\x1b[K", "") } else { ("", "\n") };
        _ = write!(io::stderr(), "{start}{text}{end}");
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.last.is_some() && io::stderr().is_terminal() {
            _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
