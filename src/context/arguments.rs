//! Puts the words that follow `/NAME` into a template or a skill.

use super::fill;

/// Arguments that have no place of their own go at the end.
pub(super) fn expand(body: &str, arguments: &str) -> String {
    let words = words(arguments);
    // With nothing to put there, `$1` may as well be part of a shell script.
    let mut body = if words.is_empty() { body.into() } else { mark_numbers(body) };
    for index in 0..9 {
        body = body.replace(&format!("$ARGUMENTS[{index}]"), &mark(index + 1));
    }
    let body = body.replace("$ARGUMENTS", "{{args}}");
    let mut placed = 0;
    let text = fill(&body, |name| {
        if let Some(number) = name.strip_prefix('$').and_then(|n| n.parse::<usize>().ok()) {
            placed = placed.max(number);
            return Some(words.get(number.checked_sub(1)?).copied().unwrap_or_default().into());
        }
        let default = if name == "args" { "" } else { name.strip_prefix("args:")?.trim() };
        placed = usize::MAX;
        Some(if arguments.is_empty() { default } else { arguments }.into())
    });
    match words.get(placed..).unwrap_or_default() {
        [] => text,
        _ if placed == 0 => format!("{text}\n\n{arguments}"),
        rest => format!("{text}\n\n{}", rest.join(" ")),
    }
}

/// The placeholder for a word of the arguments, counted from 1.
fn mark(number: u8) -> String {
    format!("{{{{${number}}}}}")
}

/// Turns `$1` into `{{$1}}`. A `$5` with no `$1` or `$2` about stays, and so does the `$1` of a shell
/// or SQL example in a template that takes its arguments whole.
fn mark_numbers(body: &str) -> String {
    let numbers = |text: &str| -> Vec<u8> {
        text.split('$').skip(1).filter_map(|piece| Some(leading_number(piece)?.0)).collect()
    };
    let in_prose: Vec<_> = body.split("```").step_by(2).flat_map(numbers).collect();
    // Claude Code counts from `$0`, and once counted from `$1`.
    let shift = u8::from(in_prose.contains(&0) && in_prose.contains(&1));
    let takes_all = body.contains("$ARGUMENTS") || body.contains("{{args");
    let meant = if takes_all { in_prose } else { numbers(body) };
    if !meant.contains(&1) && !meant.contains(&2) {
        return body.into();
    }
    let mut pieces = body.split('$');
    let mut marked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match leading_number(piece) {
            Some((number, rest)) if number + shift > 0 => marked += &(mark(number + shift) + rest),
            _ => marked.extend(["$", piece]),
        }
    }
    marked
}

/// The digit that follows a `$`, and the rest, unless it starts a sum of money.
fn leading_number(piece: &str) -> Option<(u8, &str)> {
    const SUFFIXES: [&str; 5] = ["k", "m", "mm", "b", "bn"];
    const MAGNITUDES: [&str; 2] = ["million", "billion"];
    let next_word = piece.get(1..)?.split(|c: char| !c.is_alphanumeric() && c != ' ').next()?;
    let (attached, rest) = next_word.split_once(' ').unwrap_or((next_word, ""));
    let attached = attached.to_lowercase();
    let is_sum = SUFFIXES.contains(&attached.as_str())
        || MAGNITUDES.contains(&attached.as_str())
        || (attached.is_empty() && MAGNITUDES.iter().any(|word| rest.starts_with(word)));
    match piece.as_bytes() {
        _ if is_sum => None,
        [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => None,
        [digit @ b'0'..=b'9', ..] => Some((digit - b'0', piece.get(1..)?)),
        _ => None,
    }
}

/// Splits arguments at spaces outside quotes. Unlike a shell, it leaves `#12`, `it's` and `\` alone.
pub fn words(arguments: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = arguments.trim();
    while !rest.is_empty() {
        let quoted =
            ['"', '\''].iter().find_map(|mark| rest.strip_prefix(*mark)?.split_once(*mark));
        let (word, after) = quoted.or(rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

#[test]
fn a_sum_of_money_is_no_argument() {
    let body = "Find $1M+, $2bn or $1 million in $ARGUMENTS";
    assert_eq!(expand(body, "a b"), "Find $1M+, $2bn or $1 million in a b");
    assert_eq!(expand("Move $1 to $2.bak", "a b"), "Move a to b.bak");
}
