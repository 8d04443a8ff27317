//! What connects the engine to a front end.
//!
//! The engine's side of the connection is a [`Frontend`] and an [`Inbox`]. A front end's side is a
//! [`Handle`] and [`Events`].

mod frontend;
mod handle;
mod report;
mod requests;

pub use frontend::{Attendance, Chosen, Frontend};
pub use handle::{Events, Handle, Inbox, OpId, Update};
pub use report::Report;
pub use requests::Requests;
