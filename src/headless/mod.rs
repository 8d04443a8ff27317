//! Front ends without a screen.

pub mod console;
pub mod print;
pub mod stdin;
