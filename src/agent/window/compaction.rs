//! Makes room in the window, by carrying out a [`Plan`].

use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::budget::FULL;
use super::plan::{self, Plan};
use super::summary::{self, Summary};
use crate::agent::Agent;
use crate::agent::hooks::Hooks;
use crate::agent::limits::Halt;
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{Entry, Level, Usage};
use crate::text::human;

const INSTRUCTIONS: &str = include_str!("summary.txt");
/// Some servers count only what their cache missed, so a figure outside this is not believed.
const CREDIBLE_RATIOS: (f64, f64) = (0.7, 4.0);

/// Compacts an agent's conversation, and adds up what the summaries cost.
pub struct Compactor<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    usage: Usage,
}

/// The outcome of a compaction that the user asked for.
pub struct Compacted {
    pub summary: String,
    pub tokens_saved: u64,
}

impl<'a> Compactor<'a> {
    pub fn new(agent: &'a Agent, cancel: &'a CancellationToken) -> Self {
        Self { agent, cancel, usage: Usage::default() }
    }

    pub(in crate::agent) fn usage(&self) -> Usage {
        self.usage
    }

    /// `reported` is the server's count of the request that has just been answered.
    pub(in crate::agent) fn calibrate(&self, reported: u64) {
        if reported > 0 {
            let (lowest, highest) = CREDIBLE_RATIOS;
            let ratio = reported as f64 / self.agent.budget().rough_total() as f64;
            let conversation = &self.agent.conversation;
            conversation.update_estimate(|estimate| estimate.ratio = ratio.clamp(lowest, highest));
        }
    }

    /// Call this before every request.
    pub(in crate::agent) async fn make_room(&mut self) -> Result<(), Halt> {
        let agent = self.agent;
        let budget = agent.budget();
        let is_full = budget.exceeds(FULL) && agent.config().settings.auto_compact;
        if !is_full && !budget.has_too_many_messages(agent.conversation.session().history()) {
            return Ok(());
        }
        let window = human::count(budget.window);
        if budget.room_share(1.0) == 0 {
            let fixed = human::count(budget.corrected(budget.fixed));
            return Err(Halt::error(format!(
                "The instructions and tools alone take {fixed} of the model's {window} tokens. \
                 /context shows what they are; try --tools core, --no-context-files or a larger \
                 context_window."
            )));
        }
        self.shrink().await?;
        if agent.budget().exceeds(1.0) {
            return Err(Halt::error(format!(
                "With all else cut, the request is still {} of the model's {window} tokens. Send a \
                 shorter prompt, and name long text as a file.",
                human::count(agent.budget().used())
            )));
        }
        Ok(())
    }

    /// Call this when the server has refused a request as too long, with the `limit` that it named.
    /// Returns whether the request is shorter now.
    pub(in crate::agent) async fn recover(&mut self, limit: Option<u64>) -> Result<bool, Halt> {
        let agent = self.agent;
        if !agent.config().settings.auto_compact {
            agent.frontend.notify(Level::Info, "Automatic compaction is off; /compact makes room.");
            return Ok(false);
        }
        let refused = agent.budget();
        let news = agent.model.learn_window(limit, refused.used());
        news.into_iter().for_each(|news| agent.frontend.warn(news));
        agent.rebuild_preamble();
        // Whatever the estimate was, this much does not fit.
        let ratio = agent.budget().window as f64 / refused.rough_total() as f64;
        agent.conversation.update_estimate(|estimate| estimate.ratio = estimate.ratio.max(ratio));
        self.make_room().await?;
        Ok(agent.budget().rough_total() < refused.rough_total())
    }

    /// Call this when a request had too many bytes, which says nothing of the window. Returns
    /// whether the request is shorter now.
    pub(in crate::agent) async fn shorten(&mut self) -> Result<bool, Cancelled> {
        let agent = self.agent;
        if !agent.config().settings.auto_compact {
            return Ok(false);
        }
        let refused = agent.budget();
        // The plan is made as if this request had filled the window.
        let ratio = refused.window as f64 / refused.rough_total() as f64;
        agent.conversation.update_estimate(|estimate| estimate.ratio = ratio);
        let shrunk = if agent.budget().room_share(1.0) > 0 { self.shrink().await } else { Ok(()) };
        agent.conversation.update_estimate(|estimate| estimate.ratio = refused.ratio);
        shrunk.map(|()| agent.budget().rough_total() < refused.rough_total())
    }

    async fn shrink(&mut self) -> Result<(), Cancelled> {
        let Self { agent, cancel, .. } = *self;
        let conversation = &agent.conversation;
        let plan = plan::plan(conversation.session().history(), &agent.budget());
        tracing::debug!(?plan, "making room in the window");
        let Plan { end, needs_summary, can_prune, is_urgent } = plan;
        if needs_summary && !is_urgent && conversation.estimate().summary_failed {
            return Ok(());
        }
        if needs_summary && let Some(focus) = Hooks::new(agent, cancel).before_compact(true).await?
        {
            let written = self.summarise(end, &focus).await?;
            conversation.update_estimate(|estimate| estimate.summary_failed = written.is_err());
            match written {
                Ok(summary) => self.replace(end, summary),
                Err(why) if is_urgent => {
                    let warning =
                        format!("The summary failed: {why}. A list of the steps stands in.");
                    agent.frontend.warn(warning);
                    let digest =
                        summary::digest(conversation.session().history(), end, &agent.budget());
                    self.replace(end, digest);
                }
                Err(why) => {
                    agent.frontend.warn(format!("The summary failed: {why}. Nothing changed."));
                    return Ok(());
                }
            }
        } else if can_prune {
            conversation.append(Entry::Prune { before: self.id_at(end), keep: 0 });
        }
        let limit = plan::output_limit(conversation.session().history(), &agent.budget());
        if let Some(keep) = limit {
            let before = conversation.session().next_id();
            conversation.append(Entry::Prune { before, keep });
        }
        Ok(())
    }

    /// Summarises on the user's request. Returns `None` if a hook blocks it. If it fails, nothing
    /// has changed.
    pub async fn compact(&mut self, focus: &str) -> Result<Option<Compacted>> {
        let Self { agent, cancel, .. } = *self;
        agent.inspect_model().or_cancel(cancel).await?;
        let end = {
            let session = agent.conversation.session();
            let history = session.history();
            // The user wants room, so only the last step is kept.
            let last_step = history.items().iter().rposition(|item| !item.is_result()).unwrap_or(0);
            let end = last_step.max(plan::recent_start(history, &agent.budget()));
            let first_new = usize::from(history.summary().is_some());
            ensure!(end > first_new, "There is nothing to compact yet.");
            end
        };
        let Some(more) = Hooks::new(agent, cancel).before_compact(false).await? else {
            return Ok(None);
        };
        let written = self.summarise(end, &format!("{focus}\n{more}")).await?;
        let written =
            written.map_err(|why| anyhow!("The summary failed: {why}. Nothing changed."))?;
        let summary = written.text.clone();
        let before = agent.budget().used();
        self.replace(end, written);
        Ok(Some(Compacted { summary, tokens_saved: before.saturating_sub(agent.budget().used()) }))
    }

    async fn summarise(
        &self,
        end: usize,
        focus: &str,
    ) -> Result<Result<Summary, String>, Cancelled> {
        let instructions = match focus.trim() {
            "" => INSTRUCTIONS.into(),
            focus => format!("{INSTRUCTIONS}Above all, keep: {focus}"),
        };
        summary::ask_model(self.agent, end, &instructions).or_cancel(self.cancel).await
    }

    /// Puts `summary` in place of the history up to `end`.
    fn replace(&mut self, end: usize, summary: Summary) {
        self.usage += summary.usage;
        let compaction = summary::compaction(self.agent, self.id_at(end), summary);
        self.agent.conversation.append(Entry::Compact(Box::new(compaction)));
    }

    /// The id of the history's item at `index`, or the next id if that is the end.
    fn id_at(&self, index: usize) -> u64 {
        let session = self.agent.conversation.session();
        session.history().items().get(index).map_or(session.next_id(), |item| item.id)
    }
}
