//! The operating system: folders, files, child processes and signals.

pub mod address;
mod cancel;
pub mod capture;
pub mod child;
pub mod clipboard;
pub mod clock;
pub mod crash;
pub mod debug_log;
pub mod descendants;
pub mod exit;
pub mod file;
mod folders;
pub mod git;
pub mod git_hooks;
pub mod guarantees;
pub mod http;
pub mod image;
pub mod json_file;
mod or_log;
pub mod parallel;
pub mod pipe;
pub mod process;
pub mod proxy;
pub mod pty;
pub mod sandbox;
pub mod scratch;
pub mod signal;
pub mod signing;
pub mod spelling;
pub mod terminal;
pub mod tls;
pub mod unix;
pub mod walk;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use cancel::{Cancelled, OrCancel};
pub use folders::Folders;
pub use or_log::OrLog;

/// Locks a mutex even after a tool panicked while holding it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs slow `work` on another thread, so that the screen and the inbox stay responsive. A panic in
/// it continues in the caller. Dropping the future does not stop the work.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    // Boxing the work lets all callers share one copy of tokio's code for a task.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let work: Box<dyn FnOnce() + Send> = Box::new(move || _ = sender.send(work()));
    if let Err(Ok(panic)) =
        tokio::task::spawn_blocking(work).await.map_err(|it| it.try_into_panic())
    {
        std::panic::resume_unwind(panic);
    }
    match receiver.await {
        Ok(output) => output,
        // The runtime is shutting down, and is about to drop the caller too.
        Err(_) => std::future::pending().await,
    }
}

/// Eight random hexadecimal digits. They are too predictable for a secret.
pub fn random_id() -> String {
    format!("{:08x}", fastrand::u32(..))
}
