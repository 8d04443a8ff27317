//! Tool names that models learned elsewhere. They are accepted, and never advertised.

pub const ALIASES: [(&str, &str); 9] = [
    ("read_file", "read"),
    ("write_file", "write"),
    ("append_file", "write"),
    ("edit_file", "edit"),
    ("list_dir", "ls"),
    ("list_files", "ls"),
    ("find_files", "glob"),
    ("search_text", "grep"),
    ("notebook_set_cell", "notebook_edit"),
];

/// Our name for the tool called `name`.
pub fn canonical(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, ours)| ours)
}
