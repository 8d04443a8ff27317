//! Makes room in the window, by carrying out a [`Plan`].

use anyhow::{Result, anyhow, ensure};

use super::plan::{self, Plan};
use super::summary::{self, Summary};
use crate::agent::budget::{Budget, FULL};
use crate::agent::hooks::Hooks;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::host::Cancelled;
use crate::protocol::{Entry, Level};
use crate::text::human;

const INSTRUCTIONS: &str = include_str!("summary.txt");
/// Some servers count only what their cache missed, so a figure outside this is not believed.
const CREDIBLE_RATIOS: (f64, f64) = (0.7, 4.0);

/// The outcome of a compaction that the user asked for.
pub struct Compacted {
    pub summary: String,
    pub tokens_saved: u64,
}

/// `reported` is the server's count of the request that has just been answered.
pub(in crate::agent) fn calibrate(work: &mut StepContext, reported: u64) {
    if reported > 0 {
        let (lowest, highest) = CREDIBLE_RATIOS;
        let ratio = reported as f64 / work.budget().rough_total() as f64;
        work.conversation.set_token_ratio(ratio.clamp(lowest, highest));
    }
}

/// Call this before every request.
pub(in crate::agent) async fn make_room(work: &mut StepContext<'_>) -> Result<(), Halt> {
    let budget = work.budget();
    let is_full = budget.exceeds(FULL) && work.step.config.settings.auto_compact;
    if !is_full && !budget.has_too_many_messages(work.conversation.session().history()) {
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
    shrink(work).await?;
    if work.budget().exceeds(1.0) {
        return Err(Halt::error(format!(
            "With all else cut, the request is still {} of the model's {window} tokens. Send a \
             shorter prompt, and name long text as a file.",
            human::count(work.budget().used())
        )));
    }
    Ok(())
}

/// Call this when the server has `refused` a request as too long. Returns whether the request is
/// shorter now.
pub(in crate::agent) async fn recover(
    work: &mut StepContext<'_>,
    refused: Budget,
) -> Result<bool, Halt> {
    if !work.step.config.settings.auto_compact {
        let advice = "Automatic compaction is off; /compact makes room.";
        work.services.frontend.notify(Level::Info, advice);
        return Ok(false);
    }
    // Whatever the estimate was, this much does not fit.
    let ratio = work.budget().window as f64 / refused.rough_total() as f64;
    work.conversation.set_token_ratio(refused.ratio.max(ratio));
    make_room(work).await?;
    Ok(work.budget().rough_total() < refused.rough_total())
}

/// Call this when a request had too many bytes, which says nothing of the window. Returns whether
/// the request is shorter now.
pub(in crate::agent) async fn shorten(work: &mut StepContext<'_>) -> Result<bool, Cancelled> {
    if !work.step.config.settings.auto_compact {
        return Ok(false);
    }
    let refused = work.budget();
    // The plan is made as if this request had filled the window.
    work.conversation.set_token_ratio(refused.window as f64 / refused.rough_total() as f64);
    let shrunk = if work.budget().room_share(1.0) > 0 { shrink(work).await } else { Ok(()) };
    work.conversation.set_token_ratio(refused.ratio);
    shrunk.map(|()| work.budget().rough_total() < refused.rough_total())
}

async fn shrink(work: &mut StepContext<'_>) -> Result<(), Cancelled> {
    let frontend = &work.services.frontend;
    let budget = work.budget();
    let plan = plan::plan(work.conversation.session().history(), &budget);
    tracing::debug!(?plan, "making room in the window");
    let Plan { end, needs_summary, can_prune, is_urgent } = plan;
    if needs_summary && !is_urgent && work.conversation.summary_failed {
        return Ok(());
    }
    if needs_summary && let Some(focus) = Hooks::new(work).before_compact(true).await? {
        let written = summarise(work, end, &focus).await?;
        work.conversation.summary_failed = written.is_err();
        let summary = match written {
            Ok(summary) => summary,
            Err(why) if is_urgent => {
                frontend.warn(format!("The summary failed: {why}. A list of the steps stands in."));
                summary::digest(work.conversation.session().history(), end, &budget)
            }
            Err(why) => {
                frontend.warn(format!("The summary failed: {why}. Nothing changed."));
                return Ok(());
            }
        };
        replace(work, end, summary);
    } else if can_prune {
        let before = id_at(work, end);
        work.conversation.append(Entry::Prune { before, keep: 0 });
    }
    let budget = work.budget();
    let limit = plan::output_limit(work.conversation.session().history(), &budget);
    if let Some(keep) = limit {
        let before = work.conversation.session().next_id();
        work.conversation.append(Entry::Prune { before, keep });
    }
    Ok(())
}

/// Summarises on the user's request. Returns `None` if a hook blocks it. If it fails, the model's
/// history has not changed.
pub async fn compact(work: &mut StepContext<'_>, focus: &str) -> Result<Option<Compacted>> {
    let budget = work.budget();
    let end = {
        let session = work.conversation.session();
        let history = session.history();
        // The user wants room, so only the last step is kept.
        let last_step = history.items().iter().rposition(|item| !item.is_result()).unwrap_or(0);
        let end = last_step.max(plan::recent_start(history, &budget));
        let first_new = usize::from(history.summary().is_some());
        ensure!(end > first_new, "There is nothing to compact yet.");
        end
    };
    let Some(more) = Hooks::new(work).before_compact(false).await? else { return Ok(None) };
    let written = summarise(work, end, &format!("{focus}\n{more}")).await?;
    let written = written.map_err(|why| anyhow!("The summary failed: {why}. Nothing changed."))?;
    let summary = written.text.clone();
    replace(work, end, written);
    Ok(Some(Compacted {
        summary,
        tokens_saved: budget.used().saturating_sub(work.budget().used()),
    }))
}

async fn summarise(
    work: &mut StepContext<'_>,
    end: usize,
    focus: &str,
) -> Result<Result<Summary, String>, Cancelled> {
    let instructions = match focus.trim() {
        "" => INSTRUCTIONS.into(),
        focus => format!("{INSTRUCTIONS}Above all, keep: {focus}"),
    };
    summary::ask_model(work, end, &instructions).await
}

/// Puts `summary` in place of the history up to `end`.
fn replace(work: &mut StepContext, end: usize, summary: Summary) {
    let compaction = summary::compaction(work, id_at(work, end), summary);
    work.conversation.append(Entry::Compact(Box::new(compaction)));
}

/// The id of the history's item at `index`, or the next id if that is the end.
fn id_at(work: &StepContext, index: usize) -> u64 {
    let session = work.conversation.session();
    session.history().items().get(index).map_or(session.next_id(), |item| item.id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::testing::Rig;
    use crate::protocol::{Message, Source, UserMessage};

    #[tokio::test]
    async fn every_request_for_a_summary_is_charged_also_one_that_fails() {
        let mut rig = Rig::new(serde_json::json!({"retries": 0}), &["", "The summary."]);
        for text in ["One", "Two"] {
            rig.conversation.append(Message::User(UserMessage::new(Source::Prompt, text)));
        }
        assert!(compact(&mut rig.context(), "").await.is_err());
        assert_eq!(compact(&mut rig.context(), "").await.unwrap().unwrap().summary, "The summary.");
        assert_eq!(rig.conversation.session().usage().output, 2);
    }
}
