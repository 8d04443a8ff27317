//! Tool names that models learned elsewhere. They are accepted, and never advertised.

/// One of our tools, the other names that calls, rules and hooks may use for it, and those that
/// only calls may. A user's own tool may well have one of the latter, and a rule that allows it
/// must not come to allow ours.
type Aliases = (&'static str, &'static [&'static str], &'static [&'static str]);

const ALIASES: [Aliases; 10] = [
    (
        "bash",
        &[],
        &["shell", "sh", "run_command", "run_shell_command", "execute_command", "exec_command"],
    ),
    ("read", &["read_file"], &["view", "view_file", "open_file", "cat"]),
    ("write", &["write_file", "append_file"], &["create_file", "write_to_file"]),
    (
        "edit",
        &["edit_file", "apply_patch"],
        &["str_replace", "replace", "multi_edit", "search_replace"],
    ),
    ("ls", &["list_dir", "list_files"], &["list", "list_directory"]),
    ("glob", &["find_files"], &[]),
    ("grep", &["search_text"], &["grep_search", "search_file_content"]),
    ("todo", &[], &["todo_write"]),
    ("fetch", &[], &["web_fetch"]),
    ("notebook_edit", &["notebook_set_cell"], &[]),
];

/// The other names by which a rule or a hook may mean `tool`.
pub fn aliases_of(tool: &str) -> &'static [&'static str] {
    ALIASES.iter().find(|(ours, ..)| *ours == tool).map_or(&[], |(_, aliases, _)| aliases)
}

/// Whether a call of `name` could reach `tool`, so that a deny rule on that name must hold for it.
pub fn may_mean(name: &str, tool: &str) -> bool {
    meant(name, std::iter::once(tool)).is_some()
}

/// Whether `name` is what Claude Code's rules call `tool`, in lower case.
pub fn is_spelt_elsewhere(name: &str, tool: &str) -> bool {
    let pairs =
        [("webfetch", "fetch"), ("websearch", "web_search"), ("notebookedit", "notebook_edit")];
    pairs.contains(&(name, tool))
}

/// Whether `name` means a tool that changes a part of a file.
pub fn edits(name: &str) -> bool {
    may_mean(name, "edit")
}

/// Our name for the tool that a setting calls `name`.
pub fn canonical(name: &str) -> &str {
    ALIASES.iter().find(|(_, aliases, _)| aliases.contains(&name)).map_or(name, |(ours, ..)| ours)
}

/// Which of the `offered` names a model means by `name`. An exact match always wins.
pub fn meant<'a>(name: &str, offered: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let aliased = ALIASES.iter().find(|(_, anywhere, in_calls)| {
        anywhere.iter().chain(*in_calls).any(|alias| is_alike(alias, name))
    });
    let ours = aliased.map(|(ours, ..)| *ours);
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
