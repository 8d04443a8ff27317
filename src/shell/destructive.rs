//! The forms of a command that discard work, or reach further than its ordinary form. An answer
//! covers one of them only if that very form was shown.

use super::Part;
use super::read_only::lacks;

#[rustfmt::skip]
const SUBCOMMANDS: &[&str] = &[
    "push", "reset", "clean", "checkout", "restore", "rm", "config", "rebase", "publish", "drop",
    "clear", "api", "remove", "delete", "prune", "expire", "deinit", "destroy", "purge",
    "unpublish", "foreach", "set-url", "update-ref", "filter-branch", "read-tree",
];
const OPTIONS: [&str; 17] = [
    "--force-create",
    "--force-with-lease",
    "--force-reinstall",
    "--delete",
    "--discard-changes",
    "--hard",
    "--amend",
    "--abort",
    "--skip",
    "--rebase",
    "--prune-tags",
    "--reverse",
    "--global",
    "--location",
    "--system",
    "--user",
    "--break-system-packages",
];

pub fn is_destructive(part: &Part) -> bool {
    let arguments = part.arguments();
    let letters = match part.git() {
        // Its letters are harmless, and its message may well start with a dash.
        Some(git) if git.command == "commit" => "",
        Some(git) if ["fetch", "pull"].contains(&git.command) => "fpPr",
        Some(_) => "fdDMCBR",
        None if ["npm", "pnpm", "yarn", "bun", "deno"].contains(&part.program()) => "g",
        None => "",
    };
    let mut subcommands = arguments.iter().take(2).take_while(|word| !word.starts_with('-'));
    // Git takes `+a:b` as an order to overwrite, and many programs expand a `~` themselves.
    let is_telling =
        |word: &&str| (word.starts_with('+') && word.contains(':')) || word.contains("=~");
    subcommands.any(|word| SUBCOMMANDS.contains(word))
        || arguments.iter().any(is_telling)
        || !lacks(&arguments, letters, &OPTIONS)
}
