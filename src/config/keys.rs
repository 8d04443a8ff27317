//! API keys.

const MASK: &str = "[hidden]";

/// `line` without the key that it gives to a command.
pub fn hide(line: &str) -> String {
    let (command, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line, ""));
    if command.eq_ignore_ascii_case("/key") && !rest.is_empty() {
        return format!("{command} {MASK}");
    }
    let secret = ["api_key=", "header."].into_iter().filter_map(|word| line.split_once(word));
    match secret.map(|(before, _)| before).min_by_key(|before| before.len()) {
        Some(before) if command.starts_with('/') => format!("{before}{MASK}"),
        _ => line.into(),
    }
}
