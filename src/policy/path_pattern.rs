//! The argument of a rule, read as a path. It is about files, however a call spells their names.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::host::{Folders, spelling};
use crate::shell::{Access, FileUse};
use crate::text::glob;

/// The characters that have a meaning in a glob.
pub const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// A fixed start, and the glob that must match the rest of a path.
#[derive(Debug)]
pub struct PathPattern {
    /// The start as it is written, and where its links lead if they are followed.
    starts: Vec<PathBuf>,
    rest: Option<Rest>,
    /// A pattern that begins with a wildcard also matches paths outside the project.
    is_floating: bool,
    /// Whether a match for a folder holds for all that is in it.
    covers_content: bool,
}

#[derive(Debug)]
struct Rest {
    exact: GlobMatcher,
    any_case: GlobMatcher,
}

impl PathPattern {
    /// `source` starts at the project's root, at `~` or at `/`. `follows_links` is asked about its
    /// fixed start.
    pub fn new(
        source: &str,
        folders: &Folders,
        covers_content: bool,
        follows_links: impl Fn(&Path) -> bool,
    ) -> Option<Self> {
        let (start, rest) = split(source);
        let FileUse { given, real, .. } =
            FileUse::new(&folders.resolve_in_project(start.as_ref()), Access::Read);
        let mut starts = vec![given.clone()];
        if real != given && follows_links(&given) {
            starts.push(real);
        }
        let rest = match rest.trim_end_matches('/') {
            "" => None,
            rest => {
                let mut builder = GlobBuilder::new(rest);
                let exact = glob::compile(builder.backslash_escape(true)).ok()?;
                Some(Rest { exact, any_case: glob::compile(builder.case_insensitive(true)).ok()? })
            }
        };
        Some(Self { starts, is_floating: start.is_empty() && rest.is_some(), rest, covers_content })
    }

    pub fn matches(&self, path: &Path, folders: &Folders) -> bool {
        let mut tails = self.starts.iter().filter_map(|start| spelling::strip_folder(path, start));
        let Some(rest) = &self.rest else {
            return tails.any(|tail| self.covers_content || tail.as_os_str().is_empty());
        };
        let fits = |tail: &Path| {
            let depth = if self.covers_content { usize::MAX } else { 1 };
            let mut candidates = tail.ancestors().take(depth);
            candidates.any(|candidate| {
                // `*/build/**` covers a search of `a/build`.
                let forms = [candidate.into(), candidate.join("")];
                let any = |glob: &GlobMatcher| forms.iter().any(|form| glob.is_match(form));
                any(&rest.any_case) && (any(&rest.exact) || spelling::ignores_case(path))
            })
        };
        tails.any(fits) || (self.is_floating && self.floats_to(path, folders, rest))
    }

    /// The folders above the project are not what a pattern such as `*test` has in mind, so only
    /// a path outside it is matched through its folders.
    fn floats_to(&self, path: &Path, folders: &Folders, rest: &Rest) -> bool {
        let is_outside = !path.starts_with(&folders.project);
        let depth = if self.covers_content && is_outside { usize::MAX } else { 1 };
        path.ancestors().take(depth).any(|candidate| {
            rest.exact.is_match(candidate) || rest.exact.is_match(folders.show_from_home(candidate))
        })
    }

    /// Where it points, wildcards aside.
    pub fn aims(&self) -> Vec<PathBuf> {
        let rest = self.rest.as_ref().map_or("", |rest| rest.exact.glob().glob());
        let plain = rest.replace("**/", "").replace(SPECIAL, "");
        let aim =
            |start: &PathBuf| start.join(plain.trim_start_matches('/')).components().collect();
        self.starts.iter().map(aim).collect()
    }
}

/// The folders before the first wildcard, without their escapes, and the rest as it is.
fn split(source: &str) -> (String, &str) {
    let mut plain = String::new();
    let mut folder_ends = (0, 0);
    let mut characters = source.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '*' | '?' | '[' | '{' => {
                plain.truncate(folder_ends.0);
                return (plain, source.get(folder_ends.1..).unwrap_or_default());
            }
            '\\' => plain.extend(characters.next().map(|(_, escaped)| escaped)),
            _ => plain.push(character),
        }
        if character == '/' {
            folder_ends = (plain.len(), at + 1);
        }
    }
    (plain, "")
}
