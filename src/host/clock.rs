//! The clock for every timeout, and local time.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// A wait is counted in slices of this length.
const SLICE: Duration = Duration::from_millis(250);
/// A slice that ends this late was spent suspended.
const MAX_LATENESS: Duration = Duration::from_secs(1);

/// The time that a piece of work was given has run out.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it timed out after {0:?}")]
pub struct TimedOut(pub Duration);

/// Ends once the program has been running for `limit`. Time for which it was suspended, as by
/// Ctrl+Z, does not count: what finished meanwhile must get the chance to say so. No signal
/// announces every kind of stop, so it is told from waking up late.
pub async fn run_out(mut limit: Duration) {
    while !limit.is_zero() {
        let slice = limit.min(SLICE);
        let began = Instant::now();
        tokio::time::sleep(slice).await;
        let passed = began.elapsed();
        if passed < slice + MAX_LATENESS {
            limit = limit.saturating_sub(passed);
        }
    }
}

/// Waits for `work`, and drops it once `limit` has [run out](run_out).
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, TimedOut> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = run_out(limit) => Err(TimedOut(limit)),
    }
}

/// What the user's clock showed at `time`. The C library reads one zone's file, where jiff would
/// first list every zone there is.
pub fn local(time: Timestamp) -> DateTime {
    let seconds = time.as_second();
    // SAFETY: all zeros are a valid `tm`, and the call writes only to that.
    let parts = unsafe {
        let mut parts: libc::tm = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        parts
    };
    Offset::from_seconds(parts.tm_gmtoff as i32).unwrap_or(Offset::UTC).to_datetime(time)
}
