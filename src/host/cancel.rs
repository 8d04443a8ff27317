//! Stops waiting when the user cancels.

use tokio_util::sync::CancellationToken;

/// The user stopped the work.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// Adds cancellation to any future.
pub trait OrCancel: Future + Sized {
    /// Waits for the future, and drops it if `cancel` fires first.
    fn or_cancel(
        self,
        cancel: &CancellationToken,
    ) -> impl Future<Output = Result<Self::Output, Cancelled>> {
        async move { cancel.run_until_cancelled(self).await.ok_or(Cancelled) }
    }
}

impl<F: Future> OrCancel for F {}
