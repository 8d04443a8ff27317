//! Waking the process costs more than handling a delta does. During a flood of deltas the thread
//! sleeps briefly before it waits for input, so that one wake-up handles several.

use std::cell::Cell;
use std::time::Duration;

const COALESCE_DELAY: Duration = Duration::from_millis(3);

thread_local! {
    static IS_REQUESTED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn request_coalescing() {
    IS_REQUESTED.set(true);
}

/// The runtime calls this when it has nothing left to do.
pub fn coalesce_wakeups() {
    if IS_REQUESTED.take() {
        std::thread::sleep(COALESCE_DELAY);
    }
}
