//! Finds out which files a git command would show, by having git list them first.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Gate;
use crate::host::sandbox::Sandbox;
use crate::host::{self, OrLog, capture, process};
use crate::policy::Decision;
use crate::protocol::Intent;
use crate::shell::git::Listing;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LISTING_BYTES: usize = 16_000_000;

impl Gate {
    pub(super) async fn decide_with_listings(&self, intent: &Intent, first: Decision) -> Decision {
        let policy = self.policy();
        // What the command's own sandbox hides, the listing must not find either.
        let blanked = first.sandbox.as_ref().map(|own| own.blanked.clone()).unwrap_or_default();
        let sandbox = policy.read_only_sandbox().map(|sandbox| Sandbox { blanked, ..sandbox });
        let mut listed = Some(Vec::new());
        for listing in &first.listings {
            let paths = list(listing, sandbox.as_ref()).await.ok_or_log("list what git shows");
            listed = listed.zip(paths).map(|(earlier, more)| [earlier, more].concat());
        }
        let intent = intent.clone();
        host::blocking(move || policy.reconsider(&intent, first, listed)).await
    }
}

/// A listing that fails prints no names, and the command itself will then fail in the same way.
async fn list(listing: &Listing, sandbox: Option<&Sandbox>) -> Result<Vec<PathBuf>> {
    let Listing { script, cwd } = listing;
    if !cwd.is_dir() {
        return Ok(Vec::new());
    }
    let command = match sandbox {
        Some(sandbox) => process::confined_shell(script, cwd, sandbox)?,
        None => process::shell(script, cwd),
    };
    let names = capture::run(command, TIMEOUT, 2 * MAX_LISTING_BYTES).await?.stdout;
    ensure!(names.len() < MAX_LISTING_BYTES, "the list is too long");
    let top = cwd.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(cwd);
    Ok(paths_in(&names).map(|name| top.join(name)).collect())
}

/// Every path that a line of the listing could mean. A search of a revision prints `HEAD:path`.
fn paths_in(listing: &str) -> impl Iterator<Item = &str> {
    let names =
        listing.lines().flat_map(|line| [Some(line), line.split_once(':').map(|(_, path)| path)]);
    names.flatten().filter(|name| !name.is_empty()).map(|name| name.trim_matches('"'))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn no_listed_name_is_missed(
        names in proptest::collection::vec("[a: é/.]{1,8}", 1..4),
        (revision, quote) in ("(HEAD~1:)?", "\"?"),
    ) {
        let lines = names.iter().map(|name| format!("{revision}{quote}{name}{quote}\n\n"));
        let listing: String = lines.collect();
        assert!(names.iter().all(|name| paths_in(&listing).any(|path| path == name)));
    }
}
