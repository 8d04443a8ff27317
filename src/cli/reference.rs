//! Holds `docs/reference.md` to the code's own tables. `UPDATE_REFERENCE=1 cargo test reference`
//! rewrites it. Only the meanings of the settings are written by hand, in the page itself.

use clap::{Arg, CommandFactory};

use super::command_line::CommandLine;
use crate::{command, config, tui};

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row =
        |cells: [String; N]| format!("| {} |\n", cells.map(|c| c.replace('|', "\\|")).join(" | "));
    let rows: String = rows.into_iter().map(row).collect();
    format!("{}|{}\n{rows}", row(header.map(String::from)), "---|".repeat(N))
}

fn usage(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let values: Vec<_> =
        arg.get_possible_values().iter().map(|v| v.get_name().to_owned()).collect();
    match arg.get_long() {
        Some(long) if !values.is_empty() => format!("{short}--{long} {}", values.join("|")),
        _ => format!("{short}{}", arg.to_string().replace(['<', '>'], "")),
    }
}

fn subcommands(parent: &clap::Command, path: &str) -> Vec<[String; 2]> {
    let rows = |command: &clap::Command| {
        let path = format!("{path} {}", command.get_name());
        let own =
            command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help");
        let own = own.map(|arg| {
            if arg.is_positional() {
                format!(" {}", usage(arg))
            } else {
                format!(" [{}]", usage(arg))
            }
        });
        if command.has_subcommands() {
            subcommands(command, &path)
        } else {
            vec![[
                format!("`{path}{}`", own.collect::<String>()),
                command.get_about().unwrap().to_string(),
            ]]
        }
    };
    parent.get_subcommands().filter(|command| command.get_name() != "help").flat_map(rows).collect()
}

fn settings(page: &str) -> impl Iterator<Item = [String; 3]> {
    config::defaults().into_iter().map(|(name, default)| {
        let name = format!("`{name}`");
        let row = page.lines().rfind(|line| line.starts_with(&format!("| {name} |")));
        let meaning = row.and_then(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
        let default = default.to_string().replace("\",\"", "\", \"");
        let default = match default.strip_suffix(".0").unwrap_or(&default) {
            "null" | "[]" | "\"\"" => String::new(),
            value => format!("`{value}`"),
        };
        [name.clone(), default, meaning.unwrap_or_else(|| panic!("add a row for {name}")).into()]
    })
}

#[test]
fn the_reference_page_is_true() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    let page = std::fs::read_to_string(path).unwrap();
    let mut program = CommandLine::command();
    program.build();
    let flags = program.get_arguments().filter(|arg| !arg.is_positional());
    let flags = flags.map(|arg| [format!("`{}`", usage(arg)), arg.get_help().unwrap().to_string()]);
    let commands = command::rows().map(|[usage, help]| [format!("`{usage}`"), help]);
    let keymap = tui::Keymap::default();
    let keys = keymap.listing().map(|[keys, help, action]| [keys, help, format!("`{action}`")]);
    let mut tables = [
        table(["Subcommand", "Does"], subcommands(&program, "agent")),
        table(["Flag", "Does"], flags),
        table(["Command", "Does"], commands),
        table(["Key", "Does", "Action"], keys),
        table(["Setting", "Default", "Meaning"], settings(&page)),
    ]
    .into_iter();

    // The page's tables are replaced in order, and its prose is kept.
    let paragraphs = page.trim_end().split("\n\n").map(|paragraph| {
        if paragraph.starts_with('|') { tables.next().unwrap() } else { format!("{paragraph}\n") }
    });
    let true_page = paragraphs.collect::<Vec<_>>().join("\n");
    assert_eq!(tables.next(), None);
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        return std::fs::write(path, true_page).unwrap();
    }
    assert!(page == true_page, "the page is stale; run UPDATE_REFERENCE=1 cargo test reference");
}
