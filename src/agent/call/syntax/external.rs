//! The parsers of the languages' own tools. Each gets the text on stdin, in the root folder and the
//! read-only sandbox, so that it finds none of the project's code or settings.

use std::path::Path;

use super::{Parsed, TIMEOUT};
use crate::agent::step::Step;
use crate::host::sandbox::Sandbox;
use crate::host::{capture, file, process};
use crate::secrets::hidden_in_sandbox;

const MAX_OUTPUT_BYTES: usize = 20_000;

/// A program that can parse a language without running it.
pub struct Parser {
    program: &'static str,
    /// The arguments for each dialect. A text is valid if it is so in any of them.
    dialects: &'static [&'static str],
    /// What comes before the line's number in the program's messages.
    place: &'static str,
    /// What marks the line that says what is wrong.
    label: &'static str,
}

pub const PYTHON: Parser = Parser {
    program: "python3",
    dialects: &[
        "-I -S -W ignore -c 'import ast, sys; ast.parse(sys.stdin.buffer.read(), \"<file>\")'",
    ],
    place: "File \"<file>\", line ",
    label: "Error: ",
};
pub const JAVASCRIPT: Parser = Parser {
    program: "node",
    dialects: &["--check --input-type=module", "--check --input-type=commonjs"],
    place: "[stdin]:",
    label: "SyntaxError: ",
};
pub const RUST: Parser = Parser {
    program: "rustfmt",
    dialects: &["--edition 2024", "--edition 2021", "--edition 2015"],
    place: "<stdin>:",
    label: "error",
};
pub const BASH: Parser =
    Parser { program: "bash", dialects: &["-n -O extglob"], place: ": line ", label: ": line " };
pub const GO: Parser =
    Parser { program: "gofmt", dialects: &["-e"], place: "<standard input>:", label: ": " };

impl Parser {
    pub async fn parse(&self, step: &Step, sandbox: &Sandbox, text: &str) -> Parsed {
        let mut first = None;
        for arguments in self.dialects {
            match self.run(step, sandbox, arguments, text).await.unwrap_or(Parsed::Unknown) {
                Parsed::Valid => return Parsed::Valid,
                parsed => first.get_or_insert(parsed),
            };
        }
        first.unwrap_or(Parsed::Unknown)
    }

    async fn run(
        &self,
        step: &Step,
        sandbox: &Sandbox,
        arguments: &str,
        text: &str,
    ) -> Option<Parsed> {
        let config = &step.config;
        // The project may have put a program of its own on the path, as a virtual environment does.
        let is_outside = |path: &Path| {
            let paths = [path.into(), file::real_path(path)];
            !paths.iter().any(|path| path.starts_with(&config.folders.project))
        };
        let program = process::programs_named(self.program).find(|path| is_outside(path))?;
        let program = shlex::try_quote(program.to_str()?).ok()?;
        let script = format!("unset NODE_OPTIONS; exec {program} {arguments} >/dev/null");
        let command = process::confined_shell(&script, Path::new("/"), sandbox).ok()?;
        let mut command = capture::without(command, &hidden_in_sandbox(&step.model, config));
        command.stdin(capture::input(text.as_bytes()).ok()?);
        let ran = capture::run(command, TIMEOUT, MAX_OUTPUT_BYTES).await.ok()?;
        if ran.code == 0 { Some(Parsed::Valid) } else { self.read_error(&ran.stderr) }
    }

    fn read_error(&self, errors: &str) -> Option<Parsed> {
        let (_, after) = errors.split_once(self.place)?;
        let line = after.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        // The quoted source is indented, and may hold the label too.
        let mut unindented = errors.lines().filter(|line| !line.starts_with(' '));
        let message = unindented.find(|line| line.contains(self.label))?;
        // Node cannot read JSX, which many projects keep in `.js` files.
        let is_jsx = message.contains("Unexpected token '<'");
        if is_jsx { None } else { Some(Parsed::Invalid { line, message: message.into() }) }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn quoted_source_does_not_change_the_error(
        line in 1..100_000_usize,
        source in r#"(Error: |File "<file>", line 7|[é^ ]){0,6}"#,
    ) {
        let message = "SyntaxError: invalid syntax";
        let errors = format!("Traceback:\n  File \"<file>\", line {line}\n    {source}\n{message}");
        assert_eq!(PYTHON.read_error(&errors), Some(Parsed::Invalid { line, message: message.into() }));
    }
}
