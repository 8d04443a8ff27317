//! Secrets that show by their form: passwords in URLs, private keys and tokens with a known prefix.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use crate::text::{credentials, truncate};

const MAX_TOKEN_BYTES: usize = 2048;
/// A key's lines are at least this long, but for the last.
const KEY_LINE_BYTES: usize = 40;
const SHORT_KEY_LINE_BYTES: usize = 16;
/// A key has ended if this much text goes by without a line of it.
const MAX_KEY_GAP: usize = 200;

const URL_PASSWORD: &str = "URL password";
const PRIVATE_KEY: &str = "private key";

/// What each form is called, and the texts that announce it.
#[rustfmt::skip]
const FORMS: &[(&str, &[&str])] = &[
    (URL_PASSWORD, &["://"]),
    (PRIVATE_KEY, &["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]),
    ("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"]),
    ("GitLab token", &["glpat-", "glrt-", "gldt-"]),
    ("package token", &["npm_", "pypi-", "rubygems_", "dckr_pat_"]),
    ("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xapp-"]),
    ("Stripe key", &["sk_live_", "rk_live_", "sk_test_", "whsec_"]),
    ("AWS key", &["AKIA", "ASIA"]),
    ("Google key", &["AIza", "GOCSPX-", "ya29."]),
    ("API key", &["sk-", "gsk_", "xai-", "hf_", "tvly-", "SG.", "dop_v1_", "shpat_", "hvs.", "AGE-SECRET-KEY-"]),
];

static ANNOUNCERS: LazyLock<(AhoCorasick, Vec<&str>)> = LazyLock::new(|| {
    let pairs = FORMS.iter().flat_map(|(name, texts)| texts.iter().map(move |text| (*text, *name)));
    let (texts, names): (Vec<_>, _) = pairs.unzip();
    let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
    (automaton.expect("a test uses these few short patterns"), names)
});

pub fn is_name(name: &str) -> bool {
    FORMS.iter().any(|(own, _)| *own == name)
}

/// The place and name of each secret, in order. A key is found line by line, so that what stands
/// beside its lines, such as their numbers, is kept.
pub fn find(text: &str) -> Vec<(Range<usize>, &'static str)> {
    let (announcers, names) = &*ANNOUNCERS;
    let mut found: Vec<(Range<usize>, _)> = Vec::new();
    for announcer in announcers.find_iter(text) {
        if found.last().is_some_and(|(span, _)| announcer.start() < span.end) {
            continue;
        }
        let name = names[announcer.pattern().as_usize()];
        let (before, after) = text.split_at(announcer.end());
        let shift = |span: Range<usize>| (before.len() + span.start..before.len() + span.end, name);
        match name {
            URL_PASSWORD => found.extend(credentials::url_password(after).map(shift)),
            PRIVATE_KEY if truncate::tail(before, 40).contains("BEGIN") => {
                found.extend(key_lines(after).into_iter().map(shift));
            }
            PRIVATE_KEY => {}
            _ => found.extend(token(text, announcer.range()).map(|span| (span, name))),
        }
    }
    found
}

fn token(text: &str, prefix: Range<usize>) -> Option<Range<usize>> {
    let before = text.get(..prefix.start)?;
    if before.ends_with(|c: char| c.is_ascii_alphanumeric()) && !before.ends_with("\\n") {
        return None;
    }
    let rest = truncate::head(text.get(prefix.end..)?, MAX_TOKEN_BYTES);
    let body = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)).next()?;
    let span = prefix.start..prefix.end + body.len();
    let has = |class: fn(&u8) -> bool| body.as_bytes().iter().any(class);
    let is_mixed =
        has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let is_real =
        credentials::looks_random(text.get(span.clone())?) || (body.len() >= 20 && is_mixed);
    if is_real && !body.ends_with("EXAMPLE") { Some(span) } else { None }
}

/// The lines of Base64 in `text`, which follows the header of a key.
fn key_lines(text: &str) -> Vec<Range<usize>> {
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let mut lines: Vec<Range<usize>> = Vec::new();
    let mut at = 0;
    while let Some(rest) = text.as_bytes().get(at..)
        && !rest.starts_with(b"-----END")
        && at - lines.last().map_or(0, |line| line.end) < MAX_KEY_GAP
    {
        let length = rest.iter().take_while(|byte| is_base64(byte)).count();
        if length >= if lines.is_empty() { KEY_LINE_BYTES } else { SHORT_KEY_LINE_BYTES } {
            lines.push(at..at + length);
        }
        // In JSON, the lines are parted by `\n`.
        at += if rest.starts_with(b"\\") { 2 } else { length.max(1) };
    }
    lines
}
