//! Putting `new_text` into the file's own bytes. Lines that the model only repeated for context
//! keep theirs, with whatever endings, spaces and quotes they had.

use anyhow::{Result, bail};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::find::{Match, Reindent};
use crate::text::encoding::{TextFile, line_ending, with_line_ending};

/// The file's new body. The `matches` are in order and do not overlap.
pub fn splice(file: &TextFile, matches: &[Match], old: &str, new: &str) -> Result<Vec<u8>> {
    let old: Vec<_> = old.split_inclusive('\n').collect();
    let new: Vec<_> = new.split_inclusive('\n').collect();
    let steps = capture_diff_slices(Algorithm::Myers, &old, &new);
    // A model that writes out `\r` is in charge of the endings.
    let explicit = old.iter().any(|line| line.ends_with("\r\n"));
    let usual = line_ending(&file.body).unwrap_or("\n");
    let mut body = Vec::new();
    let mut done = 0;
    for Match { span, indent } in matches {
        body.extend(&file.body[done..span.start]);
        done = span.end;
        let real: Vec<_> = file.body[span.clone()].split_inclusive(|byte| *byte == b'\n').collect();
        let rest_of_line = file.body[span.start..].split_inclusive(|byte| *byte == b'\n').next();
        let local = rest_of_line.and_then(line_ending).unwrap_or(usual);
        for (tag, from, to) in steps.iter().map(|step| step.as_tag_tuple()) {
            let was = real.iter().skip(from.start).take(from.len()).copied();
            let was: Vec<u8> = was.flatten().copied().collect();
            if tag == DiffTag::Equal {
                body.extend(was);
                continue;
            }
            let ending = if explicit { "\n" } else { line_ending(&was).unwrap_or(local) };
            body.extend(replacement(file, &was, &new[to], indent, ending)?);
        }
    }
    body.extend(&file.body[done..]);
    Ok(body)
}

fn replacement(
    file: &TextFile,
    was: &[u8],
    lines: &[&str],
    indent: &Reindent,
    ending: &str,
) -> Result<Vec<u8>> {
    let text: String = lines.iter().map(|line| indent.line(line)).collect();
    let text = with_line_ending(&text, ending);
    let pieces: Vec<_> = text.split(char::REPLACEMENT_CHARACTER).collect();
    if pieces.len() == 1 || !file.has_undecodable_bytes() {
        return Ok(file.encode(&text)?.into_owned());
    }
    // Each U+FFFD stands for bytes that `read` could not decode. They go back in the same order.
    let strays = was.utf8_chunks().map(|chunk| chunk.invalid()).filter(|bytes| !bytes.is_empty());
    let mut strays: Vec<_> = strays.collect();
    strays.push(b"");
    if strays.len() != pieces.len() {
        bail!(
            "new_text has U+FFFD, which stands for bytes that are not UTF-8, and it is unclear \
             which. Edit a smaller piece that leaves those characters out."
        );
    }
    let mut bytes = Vec::new();
    for (piece, stray) in pieces.into_iter().zip(strays) {
        bytes.extend(file.encode(piece)?.iter().chain(stray));
    }
    Ok(bytes)
}
