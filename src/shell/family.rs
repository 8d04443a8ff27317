//! Which commands are alike enough that a yes to one may stand for the others.

use super::Part;

/// What these do depends on their first argument.
#[rustfmt::skip]
const HAVE_SUBCOMMANDS: &[&str] = &[
    "git", "cargo", "npm", "pnpm", "yarn", "bun", "deno", "go", "pip", "pip3", "uv", "poetry",
    "make", "just", "gradle", "./gradlew", "mvn", "./mvnw", "dotnet", "bundle", "rake", "mix",
    "swift", "zig", "cmake", "ruff", "rustup",
];
/// Their first two arguments say what they do.
const GROUPED: &[&str] = &["gh", "docker", "kubectl"];
/// After these words, the second argument is part of the command too.
const GROUPS: &[&str] = &["run", "stash", "pip"];
/// Any use of these is much like any other, by whichever path they are reached.
#[rustfmt::skip]
const CHECKERS: &[&str] = &[
    "pytest", "unittest", "tsc", "eslint", "prettier", "jest", "vitest", "mocha", "mypy", "pyright",
    "black", "flake8", "rustfmt", "gofmt", "ctest", "rspec", "rubocop", "phpunit", "shellcheck",
];
const SINGLE_PURPOSE: &[&str] = &["mkdir", "touch"];
/// These start the program that follows them, from the project's own environment.
#[rustfmt::skip]
const LAUNCHERS: &[&[&str]] = &[
    &["uv", "run"], &["poetry", "run"], &["pipenv", "run"], &["pdm", "run"], &["hatch", "run"],
    &["bundle", "exec"], &["pnpm", "exec"], &["npm", "exec"], &["yarn", "exec"], &["npx"],
    &["bunx"], &["uvx"],
];
/// These run the code or the command that the rest of the line gives.
#[rustfmt::skip]
const RUN_ANYTHING: &[&str] = &[
    "exec", "x", "dlx", "tool", "eval", "repl", "shell", "watch", "bisect", "foreach", "workspace",
    "workspaces", "explore", "debug", "node", "deno", "bun", "tsx", "ts-node", "ruby", "perl", "php",
    "sh", "bash", "zsh", "env", "xargs", "sudo", "ssh",
];
/// With these, `run` takes any program, and not just a script of the project's.
const RUN_PROGRAMS: &[&str] = &["docker", "kubectl", "rustup", "deno"];
/// These only time the command that follows them, or set its variables.
const WRAPPERS: &[&str] = &["timeout", "time", "nice", "env"];
/// These change how a program reports, and not which code runs.
#[rustfmt::skip]
const PLAIN_VARIABLES: &[&str] = &[
    "CI", "DEBUG", "NO_COLOR", "FORCE_COLOR", "TERM", "TZ", "LANG", "LC_ALL", "RUST_BACKTRACE",
    "RUST_LOG", "NODE_ENV", "RAILS_ENV", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE",
    "PYTHONHASHSEED", "PYTHONWARNINGS",
];
/// These choose what is tested or built, and how much is said about it.
#[rustfmt::skip]
const PLAIN_OPTIONS: &[&str] = &[
    "--", "--quiet", "--silent", "--verbose", "--color", "--no-color", "--all", "--check",
    "--message", "--allow-empty", "--signoff", "--no-edit", "--save-dev", "--dev", "--parents",
    "--release", "--workspace", "--package", "--lib", "--bin", "--bins", "--test", "--tests",
    "--doc", "--example", "--features", "--all-features", "--all-targets", "--no-default-features",
    "--locked", "--offline", "--no-run", "--no-fail-fast", "--nocapture", "--exact", "--ignored",
    "--message-format", "--test-threads", "--tb", "--maxfail", "--exitfirst", "--lf", "--ff",
    "--last-failed", "--no-header", "--durations", "--cov", "--cov-report", "--co", "--deselect",
    "--ignore", "--collect-only", "--disable-warnings", "--timeout", "--filter", "--grep", "--run",
    "--coverage", "--bail", "--runInBand", "--watchAll", "--testNamePattern", "--noEmit", "--strict",
    "-run", "-count", "-race", "-cover", "-short", "-timeout", "-ra", "-rA", "-rf",
];

/// A command without what makes no difference to it: `CI=1 timeout 9 .venv/bin/pytest -q a` is
/// `pytest` with `-q a`.
#[derive(Debug)]
pub struct Family<'a> {
    /// The program, and its subcommand if it has one.
    head: Vec<&'a str>,
    arguments: Vec<&'a str>,
}

impl Family<'_> {
    /// The options that are not known to be harmless, each once and in order.
    pub fn unusual_options(&self) -> Vec<&str> {
        let letters = match self.head[..] {
            ["git", "commit"] => "amqsvF",
            ["git", ..] => "Abcmquv",
            _ => "jklmnpqrstvxDW",
        };
        let is_plain = |option: &str| {
            let name = option.split('=').next().unwrap_or(option);
            let cluster =
                option.trim_start_matches('-').trim_end_matches(|c: char| c.is_ascii_digit());
            PLAIN_OPTIONS.contains(&name)
                || (!option.starts_with("--") && cluster.chars().all(|c| letters.contains(c)))
        };
        // A message may start with a dash too.
        let is_option = |word: &&str| word.starts_with('-') && !word.starts_with("- ");
        let mut options: Vec<_> = self.arguments.iter().copied().filter(is_option).collect();
        options.retain(|option| !is_plain(option));
        options.sort_unstable();
        options.dedup();
        options
    }

    /// What all of its commands have in common: `git commit`, or `git commit --no-verify`.
    pub fn name(&self) -> String {
        [self.head.clone(), self.unusual_options()].concat().join(" ")
    }

    /// The ways in which a rule may spell this one command.
    pub fn spellings(&self) -> [String; 2] {
        let arguments = self.arguments.iter().map(|argument| format!(" {argument}"));
        let arguments: String = arguments.collect();
        [self.head.join(" ") + &arguments, self.name() + &arguments]
    }
}

impl Part {
    /// There is none for a program whose uses have nothing in common, such as an interpreter.
    pub fn family(&self) -> Option<Family<'_>> {
        let words: Vec<_> =
            self.assignments.iter().chain(&self.words).map(|word| word.text.as_str()).collect();
        let words = without_wrappers(&words);
        let launched = without_launchers(words);
        let (program, arguments) = launched.split_first()?;
        let name = program.rsplit('/').next().unwrap_or(program);
        if CHECKERS.contains(&name) && !program.contains('=') {
            return Some(Family { head: vec![name], arguments: arguments.into() });
        }
        let is_name = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.len() < 50
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
                && !RUN_ANYTHING.contains(&word)
                && !is_python(word)
        };
        let has_subcommands = HAVE_SUBCOMMANDS.contains(program);
        let length = match *launched {
            _ if SINGLE_PURPOSE.contains(program) => 1,
            [_, "run", ..] | [_, _, "run", ..] if RUN_PROGRAMS.contains(program) => return None,
            [_, first, second, ..]
                if GROUPED.contains(program) && is_name(first) && is_name(second) =>
            {
                3
            }
            [_, first, second, ..]
                if has_subcommands && GROUPS.contains(&first) && is_name(second) =>
            {
                3
            }
            [_, first, ..] if has_subcommands && !GROUPS.contains(&first) && is_name(first) => 2,
            _ => return None,
        };
        let (head, arguments) = words.split_at(words.len() - launched.len() + length);
        Some(Family { head: head.into(), arguments: arguments.into() })
    }
}

fn without_wrappers<'a, 'b>(mut words: &'a [&'b str]) -> &'a [&'b str] {
    let is_plain_variable = |word: &str| match word.split_once('=') {
        Some(("PYTHONPATH", path)) => ["", ".", "src", "./src"].contains(&path),
        Some((name, _)) => PLAIN_VARIABLES.contains(&name),
        None => false,
    };
    loop {
        words = match words {
            ["timeout", limit, rest @ ..] if limit.starts_with(|c: char| c.is_ascii_digit()) => {
                rest
            }
            [first, rest @ ..] if WRAPPERS.contains(first) || is_plain_variable(first) => rest,
            _ => return words,
        };
    }
}

fn without_launchers<'a, 'b>(mut words: &'a [&'b str]) -> &'a [&'b str] {
    loop {
        let launched = LAUNCHERS.iter().find_map(|launcher| {
            let (start, rest) = words.split_at_checked(launcher.len())?;
            if start == *launcher { Some(rest) } else { None }
        });
        words = match (launched, words) {
            (Some(rest), _) => rest,
            (_, [python, "-m", rest @ ..]) if is_python(python) => rest,
            _ => return words,
        };
    }
}

fn is_python(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or(program);
    !program.contains('=')
        && name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python"
}
