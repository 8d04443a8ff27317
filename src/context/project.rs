//! What a glance at a project's files says about it.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use crate::host::git::{Git, GitFolders};
use crate::host::{clock, file};
use crate::text::{json, truncate};

#[rustfmt::skip]
const CODE_EXTENSIONS: &[&str] = &[
    "bash", "c", "cc", "cjs", "clj", "cpp", "cs", "cxx", "dart", "erl", "ex", "exs", "go", "h",
    "hpp", "hs", "java", "jl", "js", "jsx", "kt", "lua", "m", "mjs", "ml", "php", "pl", "py", "r",
    "rb", "rs", "scala", "sh", "sql", "svelte", "swift", "ts", "tsx", "vue", "zig",
];
const TEST_FOLDERS: [&str; 6] = ["test", "tests", "spec", "__tests__", "testdata", "__snapshots__"];
const TEST_WORDS: [&str; 4] = ["test", "tests", "spec", "conftest"];
/// The file that each package manager leaves in a project.
const LOCK_FILES: [(&str, &str); 13] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
    ("uv.lock", "uv"),
    ("poetry.lock", "poetry"),
    ("pdm.lock", "pdm"),
    ("Pipfile.lock", "pipenv"),
    ("Cargo.toml", "cargo"),
    ("go.mod", "go"),
    ("Gemfile.lock", "bundler"),
    ("composer.lock", "composer"),
];

/// The package managers whose files are in `folder`.
pub fn package_managers(folder: &Path) -> Vec<&'static str> {
    let present = LOCK_FILES.iter().filter(|(name, _)| folder.join(name).is_file());
    let mut managers: Vec<_> = present.map(|(_, manager)| *manager).collect();
    managers.dedup();
    managers
}

pub fn is_code(path: &str) -> bool {
    let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
    extension.is_some_and(|extension| CODE_EXTENSIONS.contains(&extension.as_str()))
}

/// Whether `path`, which is relative to the project, is a test or the data of one.
pub fn is_test(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let is_named_so = stem.split(['_', '-', '.']).any(|word| TEST_WORDS.contains(&word))
        || ["Test", "Tests", "Spec"].iter().any(|end| stem.ends_with(end));
    folders.split('/').any(|folder| TEST_FOLDERS.contains(&folder.to_lowercase().as_str()))
        || (is_named_so && is_code(name))
}

/// The command that runs the tests in `folder`, if there is an obvious one.
pub fn test_command(folder: &Path) -> Option<&'static str> {
    let has = |name: &str| folder.join(name).is_file();
    let text = |name: &str| file::read_text(&folder.join(name)).ok().flatten().unwrap_or_default();
    let package: Value = json::parse(&text("package.json")).unwrap_or_default();
    // `npm init` writes a script that only fails.
    let has_script = package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"));
    let has_pytest = has("pytest.ini")
        || has("conftest.py")
        || ["pyproject.toml", "tox.ini", "setup.cfg"].iter().any(|it| text(it).contains("pytest"));
    let managers = package_managers(folder);
    let uses = |manager| managers.contains(&manager);
    let candidates = [
        (has("Cargo.toml"), "cargo test"),
        (has("go.mod"), "go test ./..."),
        (has_script && uses("pnpm"), "pnpm test"),
        (has_script && uses("yarn"), "yarn test"),
        (has_script && uses("bun"), "bun run test"),
        (has_script, "npm test"),
        (has_pytest && uses("uv"), "uv run pytest"),
        (has_pytest && uses("poetry"), "poetry run pytest"),
        (has_pytest, "pytest"),
        (text("Makefile").lines().any(|line| line.starts_with("test:")), "make test"),
    ];
    candidates.into_iter().find(|(applies, _)| *applies).map(|(_, command)| command)
}

/// The branch, or the start of a detached commit. It is read from git's own files, since
/// starting git would take longer than a frame, unless they are in a format that only git reads.
pub fn branch(project: &Path) -> Option<String> {
    let head = file::read_text(&GitFolders::of(project)?.own.join("HEAD")).ok()??;
    if head.trim() != "ref: refs/heads/.invalid" {
        return Some(head.trim().strip_prefix("ref: refs/heads/").or(head.get(..7))?.into());
    }
    let git = Git::at(project);
    let branch = git.line(&["symbolic-ref", "--quiet", "--short", "HEAD"]);
    branch.or_else(|_| git.line(&["rev-parse", "--short", "HEAD"])).ok()
}

/// The facts that change from day to day. They go with a prompt, because in the system prompt they
/// would spoil the server's cache.
pub fn environment(project: &Path) -> String {
    let branch =
        branch(project).map(|name| format!(" Git branch: {}.", truncate::one_line(&name, 100)));
    format!("Date: {}.{}", clock::local(Timestamp::now()).date(), branch.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::is_test;

    #[test]
    fn tests_are_known_by_their_names() {
        let tests = "tests/a.json test_a.py a_test.go src/a.spec.ts src/ATest.java src/tests.rs";
        for path in tests.split(' ') {
            assert!(is_test(path), "{path}");
        }
        let others = "src/latest.py contest/a.rs docs/spec.md attest.go";
        for path in others.split(' ') {
            assert!(!is_test(path), "{path}");
        }
    }
}
