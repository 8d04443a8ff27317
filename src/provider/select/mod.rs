//! Decides where requests go and with which key. Making a route sends nothing.

pub(super) mod address;
pub mod catalog;
mod choice;
mod credential;
mod inference;
pub(super) mod issuer;
pub mod lineage;
pub(super) mod route;

pub use choice::Choice;
pub use credential::Source;
pub use issuer::Issuer;
pub use route::Route;
