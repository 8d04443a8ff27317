//! Failures that only the debug log hears of.

use std::fmt::Display;

/// Handles a failure that the program can carry on after, and that the user need not hear of.
pub trait OrLog<T>: Sized {
    /// `action` completes the words "could not".
    fn ok_or_log(self, action: &str) -> Option<T>;

    fn or_log(self, action: &str) {
        self.ok_or_log(action);
    }
}

impl<T, E: Display> OrLog<T> for Result<T, E> {
    fn ok_or_log(self, action: &str) -> Option<T> {
        self.inspect_err(|error| tracing::debug!("could not {action}: {error:#}")).ok()
    }
}
