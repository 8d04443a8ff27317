//! Slash commands. One table, with a part in each topic's file, drives parsing, help, completion
//! and the reference page. A handler parses its arguments, calls the agent, and words the answer.

mod commit;
mod context;
mod definition;
pub mod doctor;
mod general;
mod login;
mod merge;
pub mod model;
mod permission;
pub mod profile;
mod review;
mod run;
mod screen;
mod session;
mod table;
mod tools;
mod undo;
mod window;

#[cfg(test)]
pub use table::rows;
pub use table::{Table, hides_own};
