//! Front ends without a screen.

pub mod console;
pub mod line;
pub mod print;
pub mod stdin;
pub mod trace;
