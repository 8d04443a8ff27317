//! The operating system: folders, files and child processes.

pub mod capture;
pub mod crash;
pub mod file;
mod folders;
pub mod http;
pub mod image;
pub mod json_file;
pub mod parallel;
pub mod process;
pub mod sandbox;
pub mod signal;
pub mod terminal;
pub mod walk;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use folders::Folders;

/// Locks a mutex even after a tool panicked while holding it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Eight random hexadecimal digits. Not for secrets.
pub fn random_id() -> String {
    format!("{:08x}", RandomState::new().hash_one(()) as u32)
}
