//! Finds out whether a command failed inside a script's last pipeline. `cargo test | tail` exits
//! with 0 either way, and `pipefail` would change what scripts do.

use std::borrow::Cow;

use crate::protocol::ShellCommand;
use crate::shell::Part;

/// It is on the script's first line, so that line numbers in errors stay right.
const TRAP: &str = r#"[ -z "$BASH" ] || trap '{ printf "\033]agent-pipeline;%s\007" "${PIPESTATUS[*]}"; } 2>/dev/null' EXIT; "#;
const REPORT_START: &str = "\x1b]agent-pipeline;";
/// A command gets this when the next one has read enough, as `head` does.
const BROKEN_PIPE: i32 = 141;

/// The script, made to report as it exits. With `exec`, the report might end up in a file.
pub fn watched(command: &ShellCommand) -> Cow<'_, str> {
    let ShellCommand { script, parsed, .. } = command;
    if parsed.has_pipeline && !parsed.parts.iter().any(Part::is_exec) {
        format!("{TRAP}{script}").into()
    } else {
        script.into()
    }
}

/// Takes the report out of `output`, and returns the exit statuses if any is a failure.
pub fn take_failure(output: &mut String) -> Option<Vec<i32>> {
    // A syntax error quotes the line.
    if output.contains(TRAP) {
        *output = output.replace(TRAP, "");
    }
    let (before, rest) = output.rsplit_once(REPORT_START)?;
    let (report, after) = rest.split_once('\x07')?;
    let codes: Vec<i32> = report.split(' ').flat_map(str::parse).collect();
    *output = format!("{before}{after}");
    let has_failed = codes.iter().any(|code| ![0, BROKEN_PIPE].contains(code));
    if has_failed && codes.last() == Some(&0) { Some(codes) } else { None }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn the_report_is_taken_out_of_any_output(
        printed in "(\x1b\\]agent-pipeline;|\x07|[1 é\n]){0,8}",
        first in 0..=255,
    ) {
        let mut output = format!("{printed}{REPORT_START}{first} 0\x07");
        let has_failed = ![0, BROKEN_PIPE].contains(&first);
        assert_eq!(take_failure(&mut output), has_failed.then(|| vec![first, 0]));
        assert_eq!(output, printed);
    }
}
