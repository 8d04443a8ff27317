//! Tells whether one file may be another that was moved and then edited.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The distinct words of a file.
pub struct Words(HashSet<u64>);

impl Words {
    pub fn of(content: &[u8]) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let words = content.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Self(words.map(|word| hasher.hash_one(word)).collect())
    }

    /// The share of the larger file's words that both have, from 0 to 1.
    pub fn shared_with(&self, other: &Self) -> f64 {
        let shared = self.0.intersection(&other.0).count();
        shared as f64 / self.0.len().max(other.0.len()).max(1) as f64
    }

    /// Whether `other` has at least half of these words.
    pub fn are_mostly_in(&self, other: &Self) -> bool {
        !self.0.is_empty() && self.0.intersection(&other.0).count() * 2 >= self.0.len()
    }
}
