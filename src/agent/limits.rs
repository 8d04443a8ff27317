//! The limits on a run's steps and cost.

use std::sync::{Arc, Mutex};

use crate::config::{Dollars, Settings};
use crate::host::{Cancelled, lock};
use crate::protocol::{RunSummary, Termination, Usage};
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

    pub fn charge(&self, usage: Usage) {
        if let Some(left) = lock(&self.0).as_mut() {
            *left -= usage.cost.unwrap_or(0.0);
        }
    }

    fn is_spent(&self) -> bool {
        lock(&self.0).is_some_and(|left| left <= 0.0)
    }
}

pub fn check_main(settings: &Settings, run: &RunSummary) -> Result<(), Halt> {
    if let Some((spent, Dollars(limit))) = run.usage.cost.zip(settings.max_cost)
        && spent >= limit
    {
        let spent = human::cost(Some(spent));
        let limit = human::cost(Some(limit));
        let error =
            format!("Stopped at {spent}, with a limit of {limit}. Raise it with --max-cost.");
        return Err(Halt::new(Termination::MaxCost, error));
    }
    check_steps(settings.max_iterations.0, run)
}

pub fn check_subagent(
    settings: &Settings,
    allowance: &Allowance,
    run: &RunSummary,
) -> Result<(), Halt> {
    if allowance.is_spent() {
        return Err(Halt::new(Termination::MaxCost, "the run has reached its cost limit"));
    }
    check_steps(settings.max_iterations.0.or(Some(MAX_SUBAGENT_STEPS)), run)
}

fn check_steps(limit: Option<u32>, run: &RunSummary) -> Result<(), Halt> {
    match limit {
        Some(limit) if run.turns >= limit => {
            let advice = "Raise it with --max-turns or /max_iterations.";
            let error = format!("Stopped at the limit of {limit} turns. {advice}");
            Err(Halt::new(Termination::MaxTurns, error))
        }
        _ => Ok(()),
    }
}
