//! The limits on a run's steps and cost.

use std::sync::{Arc, Mutex};

use crate::config::{Dollars, Settings};
use crate::host::{Cancelled, lock};
use crate::protocol::{Termination, Usage};
use crate::text::human;

/// A subagent stops here unless the user has set a limit.
const MAX_SUBAGENT_STEPS: u32 = 100;

/// An end to a run other than the model finishing.
#[derive(Debug)]
pub struct Halt {
    pub termination: Termination,
    pub error: Option<String>,
    /// Whether the provider's content filter was the cause.
    pub was_filtered: bool,
}

impl Halt {
    pub fn new(termination: Termination, error: impl Into<String>) -> Self {
        Self { termination, error: Some(error.into()), was_filtered: false }
    }

    pub fn error(error: impl Into<String>) -> Self {
        Self::new(Termination::Error, error)
    }
}

impl From<Cancelled> for Halt {
    fn from(_: Cancelled) -> Self {
        Self { termination: Termination::Aborted, error: None, was_filtered: false }
    }
}

/// The dollars that all of a run's subagents together may still spend, if there is a limit.
#[derive(Clone, Default)]
pub struct Allowance(Arc<Mutex<Option<f64>>>);

impl Allowance {
    /// `spent` is what the run has taken so far.
    pub fn reset(&self, limit: Option<Dollars>, spent: Usage) {
        *lock(&self.0) = limit.zip(spent.cost).map(|(Dollars(limit), spent)| limit - spent);
    }

    fn charge(&self, dollars: f64) {
        if let Some(left) = lock(&self.0).as_mut() {
            *left -= dollars;
        }
    }

    fn is_spent(&self) -> bool {
        lock(&self.0).is_some_and(|left| left <= 0.0)
    }
}

/// What bounds a run.
pub enum Limits {
    /// The user's settings, as they are at each step.
    Settings,
    /// A subagent spends from its parent's allowance, and has `charged` this much to it.
    Subagent { allowance: Allowance, charged: f64 },
}

impl Limits {
    /// Notes what the run has `spent` so far.
    pub fn charge(&mut self, spent: Usage) {
        if let (Self::Subagent { allowance, charged }, Some(cost)) = (self, spent.cost) {
            allowance.charge(cost - std::mem::replace(charged, cost));
        }
    }

    /// Fails if a run that has taken `steps` and `spent` may take no more.
    pub fn check(&self, settings: &Settings, steps: u32, spent: Usage) -> Result<(), Halt> {
        let mut max_steps = settings.max_iterations.0;
        match self {
            Self::Settings => check_cost(settings.max_cost, steps, spent)?,
            Self::Subagent { allowance, .. } if allowance.is_spent() => {
                return Err(Halt::new(Termination::MaxCost, "the run has reached its cost limit"));
            }
            Self::Subagent { .. } => {
                check_countable(settings.max_cost, steps, spent)?;
                max_steps = max_steps.or(Some(MAX_SUBAGENT_STEPS));
            }
        }
        match max_steps {
            Some(limit) if steps >= limit => {
                let advice = "Raise it with --max-turns or /max_iterations.";
                let error = format!("Stopped at the limit of {limit} steps. {advice}");
                Err(Halt::new(Termination::MaxTurns, error))
            }
            _ => Ok(()),
        }
    }
}

fn check_cost(limit: Option<Dollars>, steps: u32, spent: Usage) -> Result<(), Halt> {
    check_countable(limit, steps, spent)?;
    if let Some((spent, Dollars(limit))) = spent.cost.zip(limit)
        && spent >= limit
    {
        let spent = human::cost(Some(spent));
        let limit = human::cost(Some(limit));
        let error =
            format!("Stopped at {spent}, with a limit of {limit}. Raise it with --max-cost.");
        return Err(Halt::new(Termination::MaxCost, error));
    }
    Ok(())
}

/// A limit that cannot be counted against must stop the run, and not be passed over.
fn check_countable(limit: Option<Dollars>, steps: u32, spent: Usage) -> Result<(), Halt> {
    if limit.is_some() && steps > 0 && spent.cost.is_none() {
        return Err(Halt::new(
            Termination::MaxCost,
            "Stopped: the cost of a reply is unknown, so --max-cost cannot hold. The server must count \
             tokens, and the model needs a price under [providers]. Or leave the limit out.",
        ));
    }
    Ok(())
}
