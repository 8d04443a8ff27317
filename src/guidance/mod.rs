//! The extra help that small models get. `Model::needs_guidance` decides which models those are.

mod erasure;
mod history;
mod imports;
mod intent;
mod paths;
mod search;
mod size;
mod tools;

pub use erasure::erased_names;
pub use history::drop_repeated_failures;
pub use imports::imported_files;
pub use intent::IntentQuestion;
pub use paths::{correct_paths, folder_listing, named_files, without_invented_prefix};
pub use search::{identifiers, search, words};
pub use size::is_small;
pub use tools::simple_spec;

/// This prompt leaves out the working folder's path, which a small model copies wrongly into calls.
pub const SYSTEM_PROMPT: &str = include_str!("system_prompt.txt");

/// A small model picks its tool by the nearest example, far more than by a description.
pub const CALL_EXAMPLES: &str = include_str!("examples.txt");

/// Without this line, a small model explains an error to the user and stops. After a result that is
/// not an error, any such line makes it repeat the call.
pub const AFTER_FAILURE: &str = "\nThat failed. Correct the call, or use another tool.";

/// Refuses to replace a file that the model has not read. Asked to add a line, a small model
/// writes a file of only that line.
pub fn refuse_unread_replacement(name: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this would erase what is in {name}. `read` it first, and then change it with `edit`."
    )
}

/// A small model sends a failed edit again unchanged, unless it is given something else to try.
/// The `write` is only suggested, since a model that is forced to make one leaves parts out.
pub fn suggest_whole_file(error: anyhow::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "{error:#}\nIf the file is short, call `write` with the whole new file instead."
    )
}
