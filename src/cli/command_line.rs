//! Parses the command line, including the forms of `-p` that clap cannot read by itself.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use super::args::Args;
use super::subcommand::Subcommand;

const EXAMPLES: &str = "\
Examples:
  agent                                     talk about the project in this folder
  agent -c                                  go on with the latest conversation
  agent -w login --mode auto                work in a worktree of its own
  agent -p 'Fix it' --mode auto --check 'cargo test'
                                            do one task, and prove that it is done
  git diff | agent -p 'Review this'         give a task its input
  agent local                               set a model up on this computer";

/// A terminal coding agent for any model on any server
#[derive(Debug, Parser)]
#[command(name = "agent", version, disable_help_subcommand = true, after_help = EXAMPLES)]
pub struct CommandLine {
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub args: Args,
}

impl CommandLine {
    pub fn from_process() -> Self {
        let line = Self::from_words(std::env::args_os().collect());
        line.unwrap_or_else(|error| without_dangerous_tip(error).exit())
    }

    fn from_words(mut words: Vec<OsString>) -> Result<Self, clap::Error> {
        if let Some(first) = words.get_mut(1).filter(|first| *first == "yolo") {
            *first = "--mode=full".into();
        }
        let is_literal = words.iter().any(|word| word == "--");
        let prompt_start = fill_bare_print(&mut words);
        let mut line = Self::parse_words(words, prompt_start.unwrap_or(usize::MAX))?;
        let conflict = |message: &str| Self::command().error(ErrorKind::ArgumentConflict, message);
        let Args { print, prompt, output, session, .. } = &mut line.args;
        let prints_json =
            line.subcommand.as_ref().map_or(session.list_sessions, Subcommand::prints_json);
        match print {
            Some(task) if task.is_empty() => *task = std::mem::take(prompt).join(" "),
            Some(task) if !prompt.is_empty() => {
                return Err(conflict(&format!(
                    "-p already has the prompt `{task}`; put all of it in quotes"
                )));
            }
            None if output.json && !prints_json => {
                return Err(conflict("--json works only with -p, sessions list, doctor and usage"));
            }
            None if !is_literal && let Some(meant) = mistyped_subcommand(prompt) => {
                return Err(conflict(&format!(
                    "there is no subcommand `{}`. Did you mean `{meant}`? To send it as a prompt, \
                     put -- before it",
                    prompt[0]
                )));
            }
            _ => {}
        }
        Ok(line)
    }

    /// No word from `prompt_start` on is taken for a subcommand.
    fn parse_words(words: Vec<OsString>, prompt_start: usize) -> Result<Self, clap::Error> {
        // Clap copies each flag into every subcommand, which would be a tenth of a start.
        let mut texts = words.iter().take(prompt_start).filter_map(|word| word.to_str());
        if !texts.any(<Subcommand as clap::Subcommand>::has_subcommand)
            && let Ok(args) = Args::try_parse_from(&words)
        {
            return Ok(Self { subcommand: None, args });
        }
        Self::try_parse_from(words)
    }
}

/// The subcommand that a prompt of a word or two misses by one slip.
fn mistyped_subcommand(prompt: &[String]) -> Option<String> {
    const MIN_LENGTH: usize = 4;
    let ([word] | [word, _]) = prompt else { return None };
    if word.len() < MIN_LENGTH || word.contains(' ') {
        return None;
    }
    let program = CommandLine::command();
    let mut names = program.get_subcommands().map(clap::Command::get_name);
    names.find(|name| strsim::osa_distance(word, name) == 1).map(String::from)
}

/// Gives `-p` an empty prompt where a flag or nothing follows it. Clap cannot tell that by itself,
/// since a prompt may start with a hyphen. Returns where that was.
fn fill_bare_print(words: &mut Vec<OsString>) -> Option<usize> {
    let flags = words.iter().take_while(|word| *word != "--");
    let (at, print) =
        flags.enumerate().find_map(|(at, word)| Some((at, as_print(word.to_str()?)?)))?;
    words[at] = print.into();
    let next = at + 1;
    let is_bare = words.get(next).is_none_or(|word| word.to_str().is_some_and(is_flag));
    if !is_bare {
        return None;
    }
    words.insert(next, OsString::new());
    Some(next)
}

/// `word` with `-p` last, if it is `-p` alone or joined with the switches `-c` and `-y`.
fn as_print(word: &str) -> Option<String> {
    if word == "--print" {
        return Some(word.into());
    }
    let letters = word.strip_prefix('-')?.chars();
    let (switches, rest): (String, String) = letters.partition(|letter| is_switch(*letter));
    if !matches!(rest.as_str(), "p" | "t") {
        return None;
    }
    Some(format!("-{switches}p"))
}

/// Only our own flags count, since a script's prompt may be any word that starts with a hyphen.
fn is_flag(word: &str) -> bool {
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    let is_called = |arg: &clap::Arg| {
        arg.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
            || arg.get_short().is_some_and(|short| name == format!("-{short}"))
    };
    let Some(letters) = name.strip_prefix('-') else { return false };
    let is_built_into_clap = matches!(name, "--" | "-h" | "--help");
    let is_joined_switches = !letters.is_empty() && letters.chars().all(is_switch);
    is_built_into_clap || is_joined_switches || Args::command().get_arguments().any(is_called)
}

/// Whether `letter` is a short flag that takes no value.
fn is_switch(letter: char) -> bool {
    matches!(letter, 'c' | 'y')
}

/// Who mistypes a flag is likely to paste the suggestion without reading what it does.
fn without_dangerous_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument && error.to_string().contains("allow-dangerous") {
        for tip in [ContextKind::SuggestedArg, ContextKind::Suggested, ContextKind::Usage] {
            error.remove(tip);
        }
    }
    error
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(60))]

    #[test]
    fn the_order_of_the_prompt_and_the_flags_does_not_matter(
        prompt in "(usage|fix|é)( [a-z=-]{1,5}){0,2}",
        order in proptest::strategy::Strategy::prop_shuffle(proptest::strategy::Just([0, 1, 2, 3, 4])),
    ) {
        // Before `-p`, the name of a subcommand is that subcommand.
        let place = |part| order.iter().position(|it| *it == part);
        proptest::prop_assume!(prompt != "usage" || place(0) < place(1));
        let parts: [&[&str]; 5] = [&["-p"], &[&prompt], &["-cy"], &["-m", "big"], &["--check=make test"]];
        let words = order.iter().flat_map(|part| parts[*part]);
        let words = std::iter::once(&"agent").chain(words).map(OsString::from).collect();
        let Args { print, model, check, .. } = CommandLine::from_words(words).unwrap().args;
        let found = [print, model.model, check.command].map(Option::unwrap);
        proptest::prop_assert_eq!(found, [prompt.as_str(), "big", "make test"]);
    }
}
