//! Front ends without a screen.

#[cfg(feature = "cli")]
pub mod acp;
pub mod line;
pub mod print;
pub mod rpc;
pub mod stdin;
pub mod trace;
