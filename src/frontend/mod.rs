//! What connects the engine to a front end, and what all front ends share.
//!
//! The engine's side of the connection is a [`Frontend`] and an [`Inbox`]. A front end's side is a
//! [`Handle`] and [`Events`].

mod channel;
pub mod clipboard;
pub mod console;
mod handle;
pub mod paste;
pub mod plain;
pub mod progress;
mod quit;
mod report;
mod requests;
pub mod wording;

pub use channel::{Attendance, Frontend};
pub use handle::{Events, Handle, Inbox, OpId, Update};
pub use quit::QuitGuard;
pub use report::{RefusedCall, Report};
pub use requests::Requests;
