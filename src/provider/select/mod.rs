//! Decides where requests go and with which key. Nothing here uses the network.

pub(super) mod address;
pub mod catalog;
mod choice;
mod credential;
mod inference;
pub(super) mod route;

pub use choice::Choice;
pub use credential::Source;
pub use route::Route;
