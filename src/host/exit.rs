//! Work that the program finishes before it exits, since stopping half way would lose something.

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard};

use super::{OrLog, clock};

const MAX_DELAY: Duration = Duration::from_secs(10);

static WORK: RwLock<()> = RwLock::const_new(());

/// Holds the exit back until the guard is dropped.
pub async fn delay() -> RwLockReadGuard<'static, ()> {
    WORK.read().await
}

/// Waits for the work that holds the exit back.
pub async fn wait() {
    clock::timeout(MAX_DELAY, WORK.write()).await.or_log("finish before the exit");
}
