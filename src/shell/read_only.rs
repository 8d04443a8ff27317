//! The commands that are known to change nothing. When in doubt, a command is not one of them.

use super::Part;
use super::operands::LISTERS;
use super::part::has_flag;
use super::word::{Kind, Word};

/// No option makes these write or run anything.
#[rustfmt::skip]
const ALWAYS: &[&str] = &[
    ":", "arch", "b2sum", "basename", "cat", "cd", "cksum", "cmp", "column", "comm", "cut", "df",
    "diff", "dirname", "du", "echo", "expand", "expr", "false", "fmt", "fold", "free", "getconf",
    "groups", "head", "hexdump", "id", "join", "jq", "locale", "ls", "lscpu", "md5sum", "nl",
    "nproc", "od", "paste", "pgrep", "ps", "pwd", "readlink", "realpath", "rev", "seq", "sha1sum",
    "sha256sum", "sha512sum", "shasum", "sleep", "stat", "strings", "tac", "tail", "tr", "true",
    "tty", "type", "uname", "unexpand", "uptime", "wc", "whereis", "which", "whoami", "zcat",
];

/// These only read, unless given one of the short or long options. Following links is ruled out
/// too, since it leads out of the project unseen.
const UNLESS: [(&[&str], &str, &[&str]); 9] = [
    (&["grep", "egrep", "fgrep"], "R", &["--dereference-recursive"]),
    (&["rg"], "L", &["--pre", "--hostname-bin", "--follow"]),
    (
        &["sort"],
        "oT",
        &["--output", "--compress-program", "--temporary-directory", "--files0-from"],
    ),
    (&["tree"], "oR", &[]),
    (&["fd", "fdfind"], "xX", &["--exec", "--exec-batch"]),
    (&["file"], "C", &["--compile"]),
    (&["base64"], "o", &["--output"]),
    (&["printf"], "v", &[]),
    (&["test"], "vR", &[]),
];

#[rustfmt::skip]
const VERSIONED: &[&str] = &[
    "bash", "cargo", "cc", "clang", "cmake", "curl", "deno", "docker", "g++", "gcc", "git", "go",
    "java", "make", "node", "npm", "perl", "php", "pip", "pip3", "python", "python3", "ruby",
    "rustc", "rustup", "uv",
];

#[rustfmt::skip]
const GIT_READS: &[&str] = &[
    "diff", "log", "show", "blame", "annotate", "grep", "ls-files", "ls-tree", "rev-parse",
    "rev-list", "describe", "shortlog", "cat-file", "merge-base", "name-rev", "show-ref",
    "for-each-ref", "check-ignore", "check-attr", "count-objects", "diff-tree", "diff-files",
    "diff-index", "whatchanged", "cherry", "range-diff", "version",
];

const HARMLESS_VARIABLES: &[&str] = &["LC_ALL", "LC_COLLATE", "LANG", "TZ", "NO_COLOR", "COLUMNS"];

/// `prefixes` are the user's own read-only commands.
pub fn covers(part: &Part, prefixes: &[String]) -> bool {
    let harmless =
        |set: &Word| set.text.split('=').next().is_some_and(|n| HARMLESS_VARIABLES.contains(&n));
    let Some(first) = part.words.first().filter(|word| word.kind == Kind::Literal) else {
        return false;
    };
    if !part.assignments.iter().all(harmless) {
        return false;
    }
    if first.text == "echo" {
        let shown = |word: &Word| word.kind <= Kind::Glob || !names_a_secret(&word.text);
        return part.words.iter().all(|word| word.kind < Kind::Unknown && shown(word));
    }
    part.folders.iter().all(|folder| {
        // A file named `-delete` is an option once a glob has matched it.
        let words: Option<Vec<_>> = part.words.iter().map(|word| word.expand(folder)).collect();
        let Some(words) = words.map(|words| words.concat()) else { return false };
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        let listed = |prefix: &String| {
            let prefix: Vec<_> = prefix.split_whitespace().collect();
            !prefix.is_empty() && words.starts_with(&prefix)
        };
        only_reads(&words) || prefixes.iter().any(listed)
    })
}

fn names_a_secret(text: &str) -> bool {
    let text = text.to_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASS", "CRED", "AUTH", "_URL"].iter().any(|s| text.contains(s))
}

fn only_reads(words: &[&str]) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    let in_system = ["/usr/bin/", "/bin/"].iter().find_map(|folder| program.strip_prefix(folder));
    let program = in_system.unwrap_or(program);
    if let Some((_, short, long)) = UNLESS.iter().find(|(names, ..)| names.contains(&program)) {
        return lacks(arguments, short, long);
    }
    match (program, arguments) {
        ("jq", _) if arguments.iter().any(|filter| jq_reads_variables(filter)) => false,
        _ if ALWAYS.contains(&program) => true,
        (_, ["--version"]) | ("python" | "python3" | "cargo" | "rustc", ["-V"]) => {
            VERSIONED.contains(&program)
        }
        ("node" | "npm", ["-v"]) | ("go", ["version"]) | ("java", ["-version"]) => true,
        ("hostname", [] | ["-s" | "-f"]) | ("command", ["-v" | "-V", ..]) => true,
        ("pip" | "pip3", ["list" | "freeze"] | ["show", _]) => lacks(arguments, "", &["--log"]),
        ("printenv", [name]) => !name.starts_with('-') && !names_a_secret(name),
        ("unzip", ["-l", archive]) | ("tar", ["-tf" | "tf" | "-tzf" | "-tvf", archive]) => {
            !archive.starts_with('-') && !archive.contains(':')
        }
        // A second operand is where they write.
        ("uniq", _) => operands(arguments, &["-f", "-s", "-w"]).len() <= 1,
        ("xxd", _) => {
            operands(arguments, &["-l", "-s", "-c", "-g", "-o", "-len", "-cols"]).len() <= 1
        }
        ("date", _) => {
            lacks(arguments, "s", &["--set"])
                && operands(arguments, &[]).iter().all(|o| o.starts_with('+'))
        }
        ("find", _) => {
            let acts = ["-delete", "-exec", "-ok", "-fprint", "-fls", "-L", "-follow", "-files0"];
            !arguments
                .iter()
                .any(|a| acts.iter().any(|act| a.starts_with(act)) && *a != "-executable")
        }
        // Its files are named only as it runs, so their content must stay unseen.
        ("xargs", ["-0" | "-r", rest @ ..] | rest) => {
            rest.first().is_some_and(|next| LISTERS.contains(next) && ALWAYS.contains(next))
        }
        ("sed", _) => sed(arguments),
        ("awk", _) => awk(arguments),
        ("git", _) => git(arguments),
        _ => false,
    }
}

/// `env` and `$ENV` do, but a field such as `.env` does not.
fn jq_reads_variables(filter: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    filter.match_indices("env").chain(filter.match_indices("ENV")).any(|(at, name)| {
        let before = filter.get(..at).unwrap_or_default();
        let after = filter.get(at + name.len()..).unwrap_or_default();
        !before.ends_with(|c| in_name(c) || c == '.') && !after.starts_with(in_name)
    })
}

/// Long options may be cut short, and still count.
pub fn lacks(arguments: &[&str], short: &str, long: &[&str]) -> bool {
    !arguments.iter().any(|argument| {
        let name = argument.split('=').next().unwrap_or_default();
        has_flag(argument, short) || (name.len() > 2 && long.iter().any(|l| l.starts_with(name)))
    })
}

/// `valued` are the options that take the next argument as their value.
fn operands<'a, 'b>(mut arguments: &'a [&'b str], valued: &[&str]) -> &'a [&'b str] {
    // Some programs take everything after the first operand as an operand.
    loop {
        arguments = match arguments {
            ["--", rest @ ..] => return rest,
            [option, _, rest @ ..] if valued.contains(option) => rest,
            [option, rest @ ..] if option.starts_with('-') && *option != "-" => rest,
            _ => return arguments,
        };
    }
}

fn sed(mut arguments: &[&str]) -> bool {
    let mut scripts = Vec::new();
    loop {
        arguments = match arguments {
            [flag, rest @ ..] if ["-n", "-E", "-r", "-nE", "-En", "--quiet"].contains(flag) => rest,
            ["-e" | "-ne", script, rest @ ..] => {
                scripts.push(*script);
                rest
            }
            _ => break,
        };
    }
    if scripts.is_empty() {
        scripts.extend(arguments.first());
    }
    !arguments.iter().any(|operand| operand.starts_with('-')) && scripts.into_iter().all(sed_script)
}

/// Accepts only printing, deleting and substituting, because `w` writes and `e` runs.
fn sed_script(mut script: &str) -> bool {
    /// What follows the next `end` that is not escaped.
    fn past(text: &str, end: char) -> Option<&str> {
        let mut characters = text.chars();
        let mut in_class = false;
        loop {
            match characters.next()? {
                '\\' => drop(characters.next().filter(|next| !in_class || *next != ']')?),
                // Versions of sed differ on whether this ends the pattern.
                found if found == end => {
                    return if in_class { None } else { Some(characters.as_str()) };
                }
                '[' if in_class => return None,
                '[' if characters.as_str().trim_start_matches('^').starts_with(']') => return None,
                found @ ('[' | ']') => in_class = found == '[',
                '\n' => return None,
                _ => {}
            }
        }
    }
    loop {
        script = script
            .trim_start_matches(|c: char| c.is_ascii_digit() || ",$;!+~ pdqg={}I".contains(c));
        let mut characters = script.chars();
        let after = match (characters.next(), characters.clone().next()) {
            (None, _) => return true,
            (Some('/'), _) => past(characters.as_str(), '/'),
            (Some('s'), Some(end @ ('/' | '|' | '#'))) => {
                characters.next();
                past(characters.as_str(), end).and_then(|replacement| past(replacement, end))
            }
            _ => None,
        };
        let Some(after) = after else { return false };
        script = after;
    }
}

fn awk(arguments: &[&str]) -> bool {
    let rest = match arguments {
        ["-F", _, rest @ ..] => rest,
        [separator, rest @ ..] if separator.starts_with("-F") => rest,
        all => all,
    };
    let Some(program) = rest.first() else { return false };
    let acts = ["system", "getline", "ENVIRON", "ARGV", "@", "|", "\\\n"];
    let plain = program.replace("||", "");
    // Before any `print`, a `>` can only compare.
    let redirects = program.split_once("print").is_some_and(|(_, after)| after.contains('>'));
    !redirects
        && !acts.iter().any(|act| plain.contains(act))
        && !rest.iter().any(|a| a.starts_with('-'))
}

fn git(arguments: &[&str]) -> bool {
    let (command, rest) = match arguments {
        ["--no-pager" | "--no-optional-locks", rest @ ..] | ["-C", _, rest @ ..] => {
            return git(rest);
        }
        [command, rest @ ..] => (*command, rest),
        [] => return false,
    };
    let acts = ["--output", "--ext-diff", "--open-files-in-pager", "--help"];
    if !lacks(rest, if command == "grep" { "O" } else { "" }, &acts) {
        return false;
    }
    match (command, rest) {
        ("branch" | "tag", _) => {
            #[rustfmt::skip]
            const SELECT: &[&str] = &[
                "-l", "--list", "--contains", "--merged", "--no-merged", "--points-at",
            ];
            #[rustfmt::skip]
            const SHOW: &[&str] = &[
                "-a", "-r", "-v", "-vv", "-av", "-avv", "-n", "--all", "--remotes", "--verbose",
                "--show-current",
            ];
            let selects = rest.iter().any(|argument| SELECT.contains(argument));
            rest.iter().all(|argument| {
                SELECT.contains(argument)
                    || SHOW.contains(argument)
                    || ["--sort=", "--format="].iter().any(|option| argument.starts_with(option))
                    || (selects && !argument.starts_with('-'))
            })
        }
        ("remote", [] | ["-v"] | ["get-url", _])
        | ("stash", ["list" | "show", ..])
        | ("worktree", ["list", ..])
        | ("submodule", ["status"])
        | ("config", ["--list" | "-l"] | ["--get" | "--get-all", _])
        | ("reflog", [] | ["show", ..]) => true,
        // With `-v` it shows a diff, whose files cannot be listed beforehand.
        ("status", _) => lacks(rest, "v", &["--verbose"]),
        ("reflog", [count]) => count.starts_with('-'),
        ("config", [name]) => name.contains('.') && !name.starts_with('-'),
        _ => GIT_READS.contains(&command),
    }
}
