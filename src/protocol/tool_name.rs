//! Tool names that models learned elsewhere. They are accepted, and never advertised.

/// Other names for our tools. Rules and hooks may use them too.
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

/// Names that only a call may use. A user's own tool may have one of them, so a rule that names
/// it must not come to cover the built-in tool.
const IN_CALLS: [(&str, &[&str]); 8] = [
    (
        "bash",
        &["shell", "sh", "run_command", "run_shell_command", "execute_command", "exec_command"],
    ),
    ("read", &["view", "view_file", "open_file", "cat"]),
    ("write", &["create_file", "write_to_file"]),
    ("edit", &["str_replace", "replace", "multi_edit", "search_replace"]),
    ("ls", &["list", "list_directory"]),
    ("grep", &["grep_search", "search_file_content"]),
    ("todo", &["todo_write"]),
    ("fetch", &["web_fetch"]),
];

/// Our name for the tool called `name`.
pub fn canonical(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, ours)| ours)
}

/// Which of the `offered` names a model means by `name`. An exact match always wins.
pub fn meant<'a>(name: &str, offered: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let alias = ALIASES.iter().find(|(alias, _)| is_alike(alias, name)).map(|(_, ours)| *ours);
    let foreign =
        IN_CALLS.iter().find(|(_, others)| others.iter().any(|other| is_alike(other, name)));
    let ours = alias.or(foreign.map(|(ours, _)| *ours));
    let find = |fits: &dyn Fn(&str) -> bool| offered.clone().find(|tool| fits(tool));
    find(&|tool| tool == name)
        .or_else(|| find(&|tool| is_alike(tool, name)))
        .or_else(|| find(&|tool| Some(tool) == ours))
}

/// Whether two names differ only in style, as `filePath` and `file_path` do.
pub fn is_alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

/// Whether `written` is `mcp__SERVER`, and `tool` is one of that server's.
pub fn is_server_of(written: &str, tool: &str) -> bool {
    // A tool's name has lost the characters that providers refuse.
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    written.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"))
        && plain(tool).starts_with(&format!("{}__", plain(written)))
}
