//! Where commands must only read, one that cannot be classified runs in a sandbox that makes it so:
//! with no network, and without sight of secrets, denied files or the rest of the home.

use std::path::PathBuf;

use super::command::Case;
use super::{Decision, Policy};
use crate::config::Mode;
use crate::host::git::GitFolders;
use crate::host::sandbox::{self, HomeView};
use crate::shell::git::{Git, Listing};
use crate::shell::{Access, Part, Walk};

/// Refusing these at once tells the model more than their errors would.
#[rustfmt::skip]
const GIT_WRITES: &[&str] = &["add", "clean", "clone", "commit", "fetch", "init", "mv", "push", "rm"];
const KILLERS: [&str; 3] = ["kill", "killall", "pkill"];
/// Names the files that git could show. All of a long history would take too long.
const HISTORY: &str = "git -c core.quotePath=false ls-files; git -c core.quotePath=false log --all \
                       -n 2000 --no-renames --name-only --format=";

impl Policy {
    /// Whether the command has to only read, is not known to, and does not plainly write.
    pub(super) fn needs_sealing(&self, case: &Case) -> bool {
        let writes = |part: &&Part| {
            let writes = |git: Git| {
                git.changes_the_tree() || git.changes_config() || GIT_WRITES.contains(&git.command)
            };
            KILLERS.contains(&part.program()) || part.git().is_some_and(writes)
        };
        (self.mode() == Mode::Plan || case.command.must_only_read)
            && case.effect.is_some()
            && case.command.outside_sandbox.is_none()
            && !case.files.iter().any(|file| file.access == Access::Write)
            && !self.acting_parts(case).iter().any(writes)
    }

    /// Returns `None` if this system or this project cannot be sealed.
    pub(super) fn permit_sealed(&self, case: &Case) -> Option<Decision> {
        if self.sandbox_gap().is_some() || !sandbox::can_hide_anywhere() {
            return None;
        }
        let mut folders = self.places.roots.clone();
        let denied =
            self.deny.iter().filter(|rule| rule.names("read")).flat_map(|rule| rule.aims());
        folders.extend(denied.filter(|aim| aim.exists()));
        let mut hidden =
            self.scan(&[Walk { folders, follows_links: false, is_certain: true }], true);
        if hidden.gap.is_some() {
            return None;
        }
        // What it names is judged by itself.
        let named = case.files.iter().filter(|file| file.access == Access::Read);
        let named: Vec<_> = named.map(|file| &file.real).collect();
        hidden.paths.retain(|path| !named.contains(&path) && !self.allows_reading_secret(path));
        let mut sandbox = self.places.read_only_sandbox(&case.files);
        let mut shown = self.places.toolchains();
        shown.extend(case.files.iter().map(|file| file.real.clone()));
        sandbox.home = HomeView::Only(shown);
        sandbox.frozen = self.places.meant_for_reading();
        sandbox.blanked = hidden.paths;
        let mut decision = self.confined(case, Some(sandbox), "the read-only sandbox confines it");
        let repositories = self.places.roots.iter().filter(|root| GitFolders::of(root).is_some());
        let listing = |root: &PathBuf| Listing { script: HISTORY.into(), cwd: root.clone() };
        decision.listings = repositories.map(listing).collect();
        decision.read_only = true;
        Some(decision)
    }

    /// Hides git's objects, which hold files that must not be shown.
    pub(super) fn without_history(&self, mut decision: Decision) -> Decision {
        let repositories = self.places.roots.iter().filter_map(|root| GitFolders::of(root));
        if let Some(sandbox) = &mut decision.sandbox {
            sandbox.hidden.extend(repositories.map(|git| git.common.join("objects")));
        }
        decision
    }
}
