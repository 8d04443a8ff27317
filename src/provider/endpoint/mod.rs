//! One model on one server: finding it, learning what it can do, and exchanging messages with it.

mod cache;
pub mod discovery;
mod exchange;
mod inspection;
pub mod launcher;
mod outgoing;
mod probe;
pub(super) mod remote;

pub use inspection::Inspector;
pub(super) use inspection::is_cloud;
pub use launcher::Launcher;
pub use remote::Remote;
