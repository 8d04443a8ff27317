//! Finds out whether a command failed inside a pipeline. `cargo test | tail` exits with 0 either way,
//! and `pipefail` would change what scripts do. So bash is asked to report it, among the output.

use std::borrow::Cow;

use memchr::memmem;

use super::Script;

/// Defines a function that reports the first pipeline in which only the end succeeded. A command
/// gets status 141 when the next one has read enough, as `head` does. The report goes to a copy of
/// the output, which the script does not redirect. It is all on the script's first line, so that line
/// numbers in errors stay right.
const REPORTER: &str = r#"[ -z "$BASH" ] || { exec 19>&1; _agent_pipeline() { case ${_agent_failed-}:${1//141/0} in :*[1-9]*' 0') _agent_failed=1; printf '\033]agent-pipeline;%s\007' "$1" >&19;; esac; }; }; "#;
/// Calls it after each command. Passing `$_` last keeps that variable as it was.
const TRAP: &str = r#"[ -z "$BASH" ] || trap '{ _agent_pipeline "${PIPESTATUS[*]}" "$_"; } 2>/dev/null' DEBUG EXIT; "#;
const REPORT_START: &[u8] = b"\x1b]agent-pipeline;";
const REPORT_END: u8 = 7;

/// `source`, made to report. `script` is its parse.
pub fn watched<'a>(source: &'a str, script: &Script) -> Cow<'a, str> {
    if !script.has_pipeline {
        return source.into();
    }
    let mut watched = format!("{REPORTER}{TRAP}");
    let mut done = 0;
    // A subshell starts without traps.
    for start in &script.subshells {
        watched.extend([source.get(done..*start).unwrap_or_default(), TRAP]);
        done = *start;
    }
    (watched + source.get(done..).unwrap_or_default()).into()
}

/// Takes the reports out of a piece of output, and returns the exit statuses in the first.
pub fn take_failure(output: &mut Vec<u8>) -> Option<Vec<i32>> {
    // A syntax error quotes the line.
    for added in [REPORTER, TRAP] {
        while let Some(start) = memmem::rfind(output, added.as_bytes()) {
            output.drain(start..start + added.len());
        }
    }
    let mut first = None;
    while let Some(start) = memmem::rfind(output, REPORT_START)
        && let Some(length) = memchr::memchr(REPORT_END, &output[start..])
    {
        let report: Vec<_> = output.drain(start..=start + length).collect();
        let codes = String::from_utf8_lossy(&report[REPORT_START.len()..length]);
        first = Some(codes.split(' ').flat_map(str::parse).collect());
    }
    first
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn the_report_is_taken_out_of_any_output(
        before in "(\x1b\\]|\x07|[1 é\n]){0,8}",
        after in "(\x1b\\]|\x07|[1 é\n]){0,8}",
        code in 1..=255,
    ) {
        let mut output = format!("{before}\x1b]agent-pipeline;{code} 0\x07{after}").into_bytes();
        assert_eq!(take_failure(&mut output), Some(vec![code, 0]));
        assert_eq!(output, format!("{before}{after}").into_bytes());
    }
}
