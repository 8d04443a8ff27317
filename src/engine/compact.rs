//! Keeping the conversation inside the model's window. Every budget is a share of the room that
//! the fixed prompt leaves, so a window of 4K works as one of 1M does.

use super::Engine;
use super::inbox::Cancelled;
use super::run::Halt;
use super::summary::Purpose;
use crate::protocol::{Entry, Level, Termination};
use crate::session::{History, Item};
use crate::text::human;

/// The share of the window at which room is made.
const FULL: f64 = 0.85;
/// Past this share of the window, a plain digest is better than waiting for a summary to work.
const URGENT: f64 = 0.95;
/// Dropping output must get down to this. Making much room at once keeps the server's cache valid
/// for many steps.
const ROOMY: f64 = 0.7;
/// The recent steps, which stay as they are.
const RECENT: f64 = 0.25;
/// The last step stays even so, if it is no more than this without its output.
const LAST_STEP: f64 = 0.4;
/// A summary is made only of more than it would take itself.
const WORTH_A_SUMMARY: f64 = 0.3;
const SHORTEST_OUTPUT: usize = 200;

/// Corrects our rough count of tokens by what the server last reported.
#[derive(Debug)]
pub(super) struct Gauge {
    ratio: f64,
    /// The last summary failed, so the next waits until it is urgent.
    summary_failed: bool,
}

impl Default for Gauge {
    fn default() -> Self {
        Self { ratio: 1.0, summary_failed: false }
    }
}

impl Gauge {
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}

impl Engine {
    fn fixed_tokens(&self) -> u64 {
        let tools = self.offered_tools().size();
        History::tokens_in(self.system_prompt.len() + tools)
    }

    fn rough_tokens(&self) -> u64 {
        self.fixed_tokens() + self.session.history().tokens()
    }

    /// A rough count, corrected.
    pub fn corrected(&self, rough: u64) -> u64 {
        (rough as f64 * self.gauge.ratio) as u64
    }

    /// The estimated size of the next request.
    pub fn context_tokens(&self) -> u64 {
        self.corrected(self.rough_tokens())
    }

    /// The most that a request may take.
    pub fn window(&self) -> u64 {
        let most = self.config.settings.max_preflight_tokens.0.map_or(u64::MAX, u64::from);
        self.model.context_window.min(most)
    }

    /// `share` of the window, in rough tokens.
    pub(super) fn window_share(&self, share: f64) -> u64 {
        (share * self.window() as f64 / self.gauge.ratio) as u64
    }

    /// `share` of the room for the conversation, in rough tokens.
    pub(super) fn room_share(&self, share: f64) -> u64 {
        (share * self.window_share(FULL).saturating_sub(self.fixed_tokens()) as f64) as u64
    }

    /// `reported` is the server's count of the request that has just been answered.
    pub(super) fn calibrate(&mut self, reported: u64) {
        if reported > 0 {
            // Some servers count only what their cache missed, so a low figure is not believed.
            self.gauge.ratio = (reported as f64 / self.rough_tokens() as f64).clamp(0.7, 4.0);
        }
    }

    fn has_too_many_messages(&self) -> bool {
        let count = self.session.history().items().len();
        self.config.settings.max_history_messages.0.is_some_and(|most| count > most as usize)
    }

    /// Call before every request.
    pub(super) async fn make_room(&mut self) -> Result<(), Halt> {
        let is_full = self.rough_tokens() > self.window_share(FULL);
        if !(self.has_too_many_messages() || (is_full && self.config.settings.auto_compact)) {
            return Ok(());
        }
        let window = human::count(self.window());
        if self.room_share(1.0) == 0 {
            let fixed = human::count(self.corrected(self.fixed_tokens()));
            let error = format!(
                "The instructions and tools alone take {fixed} of the model's {window} tokens. \
                 /context shows what they are; try --tools core, --no-context-files or a larger \
                 context_window."
            );
            return Err(Halt::new(Termination::Error, error));
        }
        self.shrink().await?;
        if self.rough_tokens() > self.window_share(1.0) {
            let error = format!(
                "With all else cut, the request is still {} of the model's {window} tokens. Send a \
                 shorter prompt, and name long text as a file.",
                human::count(self.context_tokens())
            );
            return Err(Halt::new(Termination::Error, error));
        }
        Ok(())
    }

    /// After the server refused the request as too long. Returns whether it is shorter now.
    pub(super) async fn recover(&mut self, limit: Option<u64>) -> Result<bool, Halt> {
        if !self.config.settings.auto_compact {
            self.frontend.notify(Level::Info, "Automatic compaction is off; /compact makes room.");
            return Ok(false);
        }
        let before = self.rough_tokens();
        let window = limit.unwrap_or(self.context_tokens());
        self.model.context_window = self.model.context_window.min(window);
        // Whatever we estimated, this much does not fit.
        let full = self.window() as f64 / before as f64;
        self.gauge.ratio = self.gauge.ratio.max(full);
        self.make_room().await?;
        Ok(self.rough_tokens() < before)
    }

    /// The gentlest means first.
    async fn shrink(&mut self) -> Result<(), Cancelled> {
        let (history, recent) = (self.session.history(), self.recent_start());
        let (old, new) = history.items().split_at(recent);
        let sum = |items: &[Item], size: fn(&Item) -> u64| items.iter().map(size).sum::<u64>();
        let (whole, bare) = (sum(old, |item| item.tokens), sum(old, |item| item.tokens_keeping(0)));
        let task = sum(history.requests().1, |item| item.tokens_keeping(SHORTEST_OUTPUT));
        let too_many = self.has_too_many_messages();
        let pruning_is_enough = bare + sum(new, |item| item.tokens) <= self.room_share(ROOMY);
        let is_worth_it = bare > task + self.room_share(WORTH_A_SUMMARY);
        let summarise = if too_many { recent > 1 } else { !pruning_is_enough && is_worth_it };
        let before = self.id_at(recent);
        let urgent = too_many || self.rough_tokens() > self.window_share(URGENT);
        if summarise && !urgent && self.gauge.summary_failed {
            return Ok(());
        }
        if summarise && let Some(focus) = self.before_compact(true).await? {
            let summary = self.summarise(recent, Purpose::Compaction(&focus)).await?;
            self.gauge.summary_failed = summary.is_err();
            let summary = match summary {
                Ok(summary) => summary,
                Err(why) => {
                    let next =
                        if urgent { "A list of the steps stands in." } else { "Nothing changed." };
                    self.frontend
                        .notify(Level::Warning, format!("The summary failed: {why}. {next}"));
                    if !urgent {
                        return Ok(());
                    }
                    self.digest(recent)
                }
            };
            self.append(self.compaction(recent, summary));
        } else if bare < whole {
            self.append(Entry::Prune { before, keep: 0 });
        }
        self.shorten_outputs();
        Ok(())
    }

    /// The last resort, for a step that is too large by itself.
    fn shorten_outputs(&mut self) {
        let history = self.session.history();
        if history.tokens() <= self.room_share(1.0) {
            return;
        }
        let size = |keep| history.items().iter().map(|item| item.tokens_keeping(keep)).sum::<u64>();
        let (goal, mut keep) = (self.room_share(ROOMY), History::bytes_in(self.room_share(ROOMY)));
        while keep > SHORTEST_OUTPUT && size(keep) > goal {
            keep = keep * 3 / 4;
        }
        let keep = keep.max(SHORTEST_OUTPUT);
        if size(keep) < history.tokens() {
            self.append(Entry::Prune { before: self.session.next_id(), keep });
        }
    }

    /// The place in the history from which steps are recent. No result is ever first.
    pub(super) fn recent_start(&self) -> usize {
        let (items, room) = (self.session.history().items(), self.room_share(RECENT));
        let most =
            self.config.settings.max_history_messages.0.map_or(usize::MAX, |n| n as usize / 2);
        let (mut start, mut tokens) = (items.len(), 0);
        for (index, item) in items.iter().enumerate().rev() {
            tokens += item.tokens;
            if item.is_result() {
                continue;
            }
            let stays = if start == items.len() {
                let bare = items[index..].iter().map(|item| item.tokens_keeping(SHORTEST_OUTPUT));
                item.user().is_some() || bare.sum::<u64>() <= self.room_share(LAST_STEP)
            } else {
                tokens <= room && items.len() - index <= most
            };
            if !stays {
                break;
            }
            start = index;
        }
        start
    }

    /// The id of the history's item at `place`, or the next one if that is the end.
    pub(super) fn id_at(&self, place: usize) -> u64 {
        let item = self.session.history().items().get(place);
        item.map_or(self.session.next_id(), |item| item.id)
    }
}
