//! The data that passes between the parts and goes to disk. Its JSON shape is a public promise:
//! add fields with defaults, and never rename or remove one.

mod call;
mod change;
mod entry;
mod event;
mod intent;
mod message;
mod note;
mod op;
pub(crate) mod path;
mod status;
pub(crate) mod tool_name;
mod usage;

pub use call::*;
pub use change::*;
pub use entry::*;
pub use event::*;
pub use intent::*;
pub use message::*;
pub use note::{Note, Refusal, Shortfall, SyntaxError};
pub(crate) use note::{job_ending, syntax_verb};
pub use op::Answer;
pub(crate) use op::Op;
pub use status::*;
pub use usage::Usage;

/// Keeps fields that say nothing out of the JSON.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
