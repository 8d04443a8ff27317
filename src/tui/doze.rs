//! Waking the process costs more than a delta does. In a flood of them the thread dozes before it
//! waits for input again, so that one waking takes in several.

use std::cell::Cell;
use std::time::Duration;

const DOZE: Duration = Duration::from_millis(2);

thread_local! {
    static IS_WANTED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn request() {
    IS_WANTED.set(true);
}

/// For the runtime to call when it has nothing left to do.
pub fn if_requested() {
    if IS_WANTED.take() {
        std::thread::sleep(DOZE);
    }
}
