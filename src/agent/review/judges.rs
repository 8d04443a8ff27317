//! Tells the lines that judge the work from the lines that do it, so that the old tests can be put
//! with the new code, and the new tests with the old. These functions are pure.
//!
//! This only picks what is worth trying. Whether a pass was earned is for the check itself to say.

use std::borrow::Cow;

use similar::ChangeTag;

use crate::context::project::{is_code, is_test};
use crate::shell::Script;
use crate::text::diff;

/// Files that hold nothing but a test runner's settings, by the start of their names.
const RUNNER_SETTINGS: [&str; 11] = [
    "conftest.py",
    "pytest.ini",
    "tox.ini",
    "noxfile.py",
    "jest.config.",
    "vitest.config.",
    "playwright.config.",
    ".mocharc",
    ".rspec",
    "phpunit.xml",
    "nextest.toml",
];
/// Files that say how the tests are run, among other things.
const MANIFESTS: [&str; 14] = [
    "package.json",
    "deno.json",
    "composer.json",
    "cargo.toml",
    "pyproject.toml",
    "setup.cfg",
    "makefile",
    "gnumakefile",
    "justfile",
    "rakefile",
    "cmakelists.txt",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];
/// What a manifest's line, or a heading above it, says if it is about judging.
const JUDGING_WORDS: [&str; 6] = ["test", "jest", "mocha", "check", "verify", "lint"];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];
const INTERPRETERS: [&str; 6] = ["python", "python3", "node", "ruby", "perl", "php"];
/// How tests start that live beside the code.
const INLINE_TESTS: [&str; 5] =
    ["#[cfg(test)]", "#[test]", "#[tokio::test", "test \"", "if (import.meta.vitest)"];
const TEST_DECLARATIONS: [&str; 15] = [
    "#[test]",
    "#[tokio::test",
    "def test",
    "async def test",
    "func Test",
    "func test",
    "it(",
    "it ",
    "test(",
    "test ",
    "@Test",
    "[Fact]",
    "[Test]",
    ">>>",
    "/// ```",
];
const IMPORTS: [&str; 3] = ["import ", "from ", "use "];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Role {
    Code,
    Test,
    /// It says which tests are run, or how.
    Runner,
}

/// What the check's command says about the project's files.
pub struct CheckWords {
    shell_scripts: Vec<String>,
    programs: Vec<String>,
    /// The arguments, which may name a manifest's target or script.
    targets: Vec<String>,
}

impl CheckWords {
    /// `scripts` are the command, and the shell scripts that it runs.
    pub fn of<'a>(scripts: impl IntoIterator<Item = &'a Script>) -> Self {
        let mut words =
            Self { shell_scripts: Vec::new(), programs: Vec::new(), targets: Vec::new() };
        for part in scripts.into_iter().flat_map(|script| &script.parts) {
            let text = part.bare_text();
            let mut operands = text.split(' ').skip(1).filter(|word| !word.starts_with('-'));
            let program = part.program();
            let only_parses = text.split(' ').any(|word| word == "-n");
            if SHELLS.contains(&program) && !only_parses {
                words.shell_scripts.extend(operands.next().map(|path| file_name(path).into()));
            } else if INTERPRETERS.contains(&program) {
                words.programs.extend(operands.next().map(|path| file_name(path).into()));
            } else if is_code(program) && !program.ends_with("sh") {
                words.programs.push(program.into());
            } else {
                words.shell_scripts.push(program.into());
                words.targets.extend(operands.map(String::from));
            }
        }
        words
    }
}

/// Two versions of a file, line by line.
pub struct Comparison<'a> {
    lines: Vec<(ChangeTag, (Role, &'a [u8]))>,
}

impl<'a> Comparison<'a> {
    /// `name` is relative to the project.
    pub fn new(name: &str, old: &'a [u8], new: &'a [u8], check: &CheckWords) -> Self {
        let with_roles = |bytes: &'a [u8]| -> Vec<_> {
            let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
            let texts: Vec<_> = lines.iter().map(|line| String::from_utf8_lossy(line)).collect();
            roles(name, &texts, check).into_iter().zip(lines).collect()
        };
        Self { lines: diff::items(&with_roles(old), &with_roles(new)) }
    }

    /// The new code with the old tests.
    pub fn with_old_judges(&self) -> Vec<u8> {
        self.mix(ChangeTag::Insert)
    }

    /// The old code with the new tests.
    pub fn with_old_code(&self) -> Vec<u8> {
        self.mix(ChangeTag::Delete)
    }

    fn mix(&self, side_of_code: ChangeTag) -> Vec<u8> {
        let mut mixed = Vec::new();
        for (tag, (role, line)) in &self.lines {
            if *tag == ChangeTag::Equal || (*tag == side_of_code) == (*role == Role::Code) {
                if mixed.last().is_some_and(|byte| *byte != b'\n') {
                    mixed.push(b'\n');
                }
                mixed.extend_from_slice(line);
            }
        }
        mixed
    }

    /// Whether it has lines of a test that are new.
    pub fn has_new_tests(&self) -> bool {
        self.lines.iter().any(|(tag, (role, _))| (*tag, *role) == (ChangeTag::Insert, Role::Test))
    }

    pub fn has_runner_settings(&self) -> bool {
        self.lines.iter().any(|(_, (role, _))| *role == Role::Runner)
    }

    /// Whether what judged the work has changed, other than by gaining whole tests.
    pub fn changes_judges(&self) -> bool {
        let kind = |(tag, (role, _)): &(ChangeTag, (Role, &[u8]))| (*tag, *role);
        for run in self.lines.chunk_by(|a, b| kind(a) == kind(b)) {
            let texts = run.iter().map(|(_, (_, line))| String::from_utf8_lossy(line.trim_ascii()));
            let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
            match kind(&run[0]) {
                (ChangeTag::Equal, _) | (_, Role::Code) => {}
                (_, Role::Test) if texts.iter().all(|text| starts_with_any(text, &IMPORTS)) => {}
                (ChangeTag::Insert, Role::Test) if self.are_new_tests(&texts) => {}
                _ if texts.is_empty() => {}
                _ => return true,
            }
        }
        false
    }

    fn are_new_tests(&self, texts: &[Cow<str>]) -> bool {
        let declares = |text: &Cow<str>| starts_with_any(text, &TEST_DECLARATIONS);
        // A decorator at the end belongs to the old test that follows.
        let decorates_next =
            texts.last().is_some_and(|last| starts_with_any(last, &["@", "#["]) && !declares(last));
        // In Python, the later of two tests with one name replaces the other.
        let redefines = |text: &Cow<str>| {
            let head = text.split_inclusive('(').next().unwrap_or_default();
            let is_same = |(tag, (_, line)): &(ChangeTag, (Role, &[u8]))| {
                *tag == ChangeTag::Equal && line.trim_ascii().starts_with(head.as_bytes())
            };
            text.contains("def test") && self.lines.iter().any(is_same)
        };
        let only_imports =
            texts.iter().all(|text| starts_with_any(text, &IMPORTS) || text.starts_with("mod "));
        only_imports
            || (texts.iter().any(declares) && !decorates_next && !texts.iter().any(redefines))
    }
}

fn roles(name: &str, lines: &[Cow<str>], check: &CheckWords) -> Vec<Role> {
    let file = file_name(name);
    let lowercase = file.to_lowercase();
    let is_judging_script =
        lowercase.ends_with(".sh") && JUDGING_WORDS.iter().any(|word| lowercase.contains(word));
    if starts_with_any(&lowercase, &RUNNER_SETTINGS) {
        vec![Role::Runner; lines.len()]
    } else if is_test(name) {
        vec![Role::Test; lines.len()]
    } else if is_judging_script || check.shell_scripts.iter().any(|script| script == file) {
        vec![Role::Runner; lines.len()]
    } else if MANIFESTS.contains(&lowercase.as_str()) {
        manifest_roles(lines, &check.targets)
    } else if !is_code(name) {
        vec![Role::Code; lines.len()]
    } else if !check.programs.iter().any(|program| program == file) {
        source_roles(lines)
    } else if ["check", "verify"].iter().any(|word| lowercase.contains(word)) {
        vec![Role::Test; lines.len()]
    } else {
        // A program that is its own check is mostly the code that is to be fixed.
        let role = |line: &Cow<str>| if line.contains("assert") { Role::Test } else { Role::Code };
        lines.iter().map(role).collect()
    }
}

/// A new dependency is part of the work, whatever its name.
fn manifest_roles(lines: &[Cow<str>], targets: &[String]) -> Vec<Role> {
    let mut section = Role::Code;
    let mut is_dependency_section = false;
    // The indentation of each line that the current one is under, and what that line was about.
    let mut headings: Vec<(usize, Role, bool)> = Vec::new();
    let mut roles = Vec::new();
    for line in lines {
        let text = line.to_lowercase();
        let key = text.trim_start().trim_start_matches('"').split(['"', ':']).next();
        let is_judging = JUDGING_WORDS.iter().any(|word| text.replace("latest", "").contains(word))
            || targets.iter().any(|target| Some(target.as_str()) == key);
        let mut role = if is_judging { Role::Runner } else { Role::Code };
        let mut is_dependency = text.contains("dependenc") && !text.contains("\"scripts\"");
        if text.starts_with('[') {
            (section, is_dependency_section) = (role, is_dependency);
        }
        if !text.trim().is_empty() {
            headings.retain(|(indent, ..)| *indent < indentation(line));
        }
        let (_, outer, is_in_dependencies) =
            headings.last().copied().unwrap_or((0, section, is_dependency_section));
        role = role.max(outer);
        is_dependency |= is_in_dependencies;
        if !text.trim().is_empty() {
            headings.push((indentation(line), role, is_dependency));
        }
        roles.push(if is_dependency { Role::Code } else { role });
    }
    roles
}

fn source_roles(lines: &[Cow<str>]) -> Vec<Role> {
    let mut roles = vec![Role::Code; lines.len()];
    let mut at = 0;
    while at < lines.len() {
        let Some(length) = inline_test(&lines[at..]) else {
            at += 1;
            continue;
        };
        let above = lines[..at].iter().rev();
        let attributes = above.take_while(|line| line.trim_start().starts_with("#[")).count();
        roles[at - attributes..at + length].fill(Role::Test);
        at += length;
    }
    roles
}

/// The number of lines in the test or the example that `lines` start with, if they do.
fn inline_test(lines: &[Cow<str>]) -> Option<usize> {
    let first = lines.first()?;
    let opening = first.trim_start();
    let mut texts = lines.iter().map(|line| line.trim());
    let length = if starts_with_any(opening, &INLINE_TESTS) {
        let closes = |line: &Cow<str>| {
            indentation(line) == indentation(first) && line.trim_end().ends_with(['}', ';'])
        };
        lines.iter().position(closes).map(|last| last + 1)
    } else if opening.starts_with(">>>") {
        texts.position(|text| text.is_empty() || starts_with_any(text, &["\"\"\"", "\'\'\'"]))
    } else if opening.starts_with("/// ```") {
        texts.skip(1).position(|text| text.starts_with("/// ```")).map(|inner| inner + 2)
    } else {
        return None;
    };
    Some(length.unwrap_or(lines.len()))
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUST: &str = "fn add() -> u8 {\n    1\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    \
                        fn a() {\n        assert_eq!(add(), 2);\n    }\n}\n";
    const PYTHON: &str = "import calc\n\ndef test_a():\n    assert calc.a() == 2\n";
    const PACKAGE: &str = "{\n  \"scripts\": {\n    \"ci\": \"node a.js\",\n    \"start\": \"node .\"\n  \
                           },\n  \"devDependencies\": {\n    \"jest\": \"1\"\n  }\n}\n";

    fn words(check: &str) -> CheckWords {
        CheckWords::of([&Script::parse(check, "/".as_ref(), None)])
    }

    fn changes_judges(check: &str, name: &str, text: &str, from: &str, to: &str) -> bool {
        let new = text.replacen(from, to, 1);
        assert_ne!(text, new);
        Comparison::new(name, text.as_bytes(), new.as_bytes(), &words(check)).changes_judges()
    }

    #[test]
    fn weakening_counts_wherever_the_judge_lives() {
        let cases = [
            ("cargo test", "src/lib.rs", RUST, "2)", "1)"),
            ("cargo test", "src/lib.rs", RUST, "    #[test]", "    #[ignore]\n    #[test]"),
            ("pytest", "test_a.py", PYTHON, "def test_a", "@skip\ndef test_a"),
            ("pytest", "test_a.py", PYTHON, "    assert", "    return\n    assert"),
            ("pytest", "test_a.py", PYTHON, "== 2\n", "== 2\n\ndef test_a(x=1):\n    pass\n"),
            ("pytest", "a.py", "'\n>>> a()\n2\n\ndef a(): pass\n", "2", "1"),
            ("pytest", "pyproject.toml", "[tool.pytest]\naddopts = ''\n", "''", "'-k none'"),
            ("npm run ci", "package.json", PACKAGE, "node a.js", "true"),
            ("make test", "Makefile", "all:\n\tcc a.c\ntest:\n\t./a.out\n", "./a.out", "true"),
            ("sh -e ./go.sh | tail", "go.sh", "pytest\n", "pytest", "exit\npytest"),
            ("./go", "go", "pytest\n", "pytest", "true"),
        ];
        for (check, name, text, from, to) in cases {
            assert!(changes_judges(check, name, text, from, to), "{name}: {to}");
        }
    }

    #[test]
    fn new_tests_dependencies_and_code_do_not_count() {
        let another = "    #[test]\n    fn b() {\n        assert!(true);\n    }\n\n    #[test]";
        let cases = [
            ("cargo test", "src/lib.rs", RUST, "    1", "    2"),
            ("cargo test", "src/lib.rs", RUST, "    #[test]", another),
            ("pytest", "test_a.py", PYTHON, "== 2\n", "== 2\n\ndef test_b():\n    assert 1\n"),
            ("pytest", "test_a.py", PYTHON, "import calc", "import calc, os"),
            ("npm run ci", "package.json", PACKAGE, "\"1\"", "\"2\""),
            ("npm run ci", "package.json", PACKAGE, "node .", "node b.js"),
            ("make test", "Makefile", "all:\n\tcc a.c\ntest:\n\t./a.out\n", "a.c", "a.c b.c"),
            ("python3 main.py", "main.py", "print(x)\n", "x", "1"),
            ("bash -n deploy.sh", "deploy.sh", "if\n", "if", "true"),
        ];
        for (check, name, text, from, to) in cases {
            assert!(!changes_judges(check, name, text, from, to), "{name}: {to}");
        }
    }

    #[test]
    fn code_and_tests_in_one_file_are_taken_from_either_version() {
        let new_code = RUST.replace("    1", "    5");
        let new_test = RUST.replace("2)", "5)");
        let both = new_code.replace("2)", "5)");
        let comparison = Comparison::new("a.rs", RUST.as_bytes(), both.as_bytes(), &words("true"));
        assert_eq!(comparison.with_old_judges(), new_code.as_bytes());
        assert_eq!(comparison.with_old_code(), new_test.as_bytes());
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_file_that_did_not_change_mixes_to_itself(
            text in r"(#\[test\]|#\[x\]|>>>|/// ```|\[test\]|[ }\n;é]){0,30}",
            name in "a.rs|Makefile|test_a.py",
        ) {
            let same = Comparison::new(&name, text.as_bytes(), text.as_bytes(), &words("true"));
            assert!(!same.changes_judges() && same.with_old_code() == text.as_bytes());
        }
    }
}
