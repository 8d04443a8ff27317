//! What a reply took.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Tokens and money. The four counts do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens that no cache took part in.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// Prompt tokens served from the cache.
    pub cache_read: u64,
    /// Prompt tokens stored in the cache.
    pub cache_write: u64,
    /// US dollars, if the price is known.
    pub cost: Option<f64>,
}

impl Usage {
    /// The whole prompt, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // One unknown price makes the sum unknown; an empty count has no price to know.
        self.cost = match (*self == Self::default(), other == Self::default()) {
            (true, _) => other.cost,
            (_, true) => self.cost,
            _ => self.cost.zip(other.cost).map(|(a, b)| a + b),
        };
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}
