//! Lengths of time and counts, as settings write them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time, written as a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        // Longer than anyone waits, and short enough to add to a clock.
        const YEAR: f64 = 365.0 * 86_400.0;
        let duration = Duration::try_from_secs_f64(seconds.clamp(-1.0, YEAR));
        duration.map(Self).map_err(|_| "expected a number of seconds, not below 0")
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0.as_secs_f64()
    }
}

/// A count, written as -1 for no limit.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "i64")]
pub struct Limit(pub Option<u32>);

impl TryFrom<i64> for Limit {
    type Error = &'static str;

    fn try_from(count: i64) -> Result<Self, Self::Error> {
        match u32::try_from(count) {
            Ok(count @ 1..) => Ok(Self(Some(count))),
            _ if count == -1 => Ok(Self(None)),
            _ => Err("expected a number above 0, or -1 for no limit"),
        }
    }
}

impl From<Limit> for i64 {
    fn from(limit: Limit) -> Self {
        limit.0.map_or(-1, i64::from)
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.0 {
            Some(count) => count.fmt(f),
            None => f.write_str("unlimited"),
        }
    }
}
