//! `grep`, `glob` and `ls`: one parallel walk that honours ignore files. Only the rows that come
//! first by path are kept, so the order is stable and memory is bounded, however large the tree.

mod grep;
mod list;
mod utf8_check;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context as _, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
pub use grep::Grep;
use ignore::{DirEntry, WalkState};
pub use list::{Glob, Ls};

use super::page::Page;
use super::target::Target;
use crate::host::{lock, walk};
use crate::text::glob;
use crate::tool::{Context, Output};

const PAGE_ROWS: usize = 300;
const MAX_SKIPPED: usize = 100_000;

struct Search {
    root: Target,
    depth: Option<usize>,
    page: Page,
}

impl Search {
    fn new(path: Option<&str>, offset: Option<usize>, context: &Context) -> Result<Self> {
        let folders = &context.config.folders;
        let root = Target::to_read(path.filter(|path| !path.is_empty()).unwrap_or("."), context)?;
        if !root.stored.try_exists().with_context(|| format!("cannot open {}", root.shown))? {
            return Err(root.missing(folders));
        }
        let page = Page::new(offset, PAGE_ROWS, context.budget);
        ensure!(page.skip < MAX_SKIPPED, "`offset` is over {MAX_SKIPPED}. Narrow the search.");
        Ok(Self { root, depth: None, page })
    }

    /// Each thread gets a visitor of its own, which gives the rows for an entry.
    fn run<V>(&self, context: &Context, noun: &str, visitor: impl Fn() -> V) -> Result<Output>
    where
        V: FnMut(&DirEntry) -> Vec<String> + Send,
    {
        let root = &self.root;
        if root.stored.is_dir() {
            root.stored.read_dir().with_context(|| format!("cannot open {}", root.shown))?;
        }
        let first = Mutex::new(First { needed: self.page.rows_needed(), ..First::default() });
        walk::builder(&context.config.folders.project, &root.stored)
            .max_depth(self.depth)
            .build_parallel()
            .run(|| {
                let mut visit = visitor();
                let first = &first;
                Box::new(move |entry| match entry {
                    _ if context.cancel.is_cancelled() => WalkState::Quit,
                    Ok(entry) if lock(first).comes_too_late(entry.path()) => WalkState::Skip,
                    Ok(entry) => {
                        let rows = visit(&entry);
                        if !rows.is_empty() {
                            lock(first).add(entry.into_path(), rows);
                        }
                        WalkState::Continue
                    }
                    Err(_) => WalkState::Continue,
                })
            });
        if context.cancel.is_cancelled() {
            return Ok(Output::cancelled());
        }
        let rows = std::mem::take(&mut lock(&first).rows).into_values().flatten();
        let mut output = self.page.show(rows, noun)?;
        if output.text.is_empty() {
            output.text =
                "Nothing found. Ignored and secret files are left out; `read` can open one.".into();
        }
        Ok(output)
    }

    /// The path by which the model knows an entry of the walk.
    fn name_of<'a>(&self, entry: &'a DirEntry) -> Cow<'a, Path> {
        if self.root.stored == self.root.real {
            return entry.path().into();
        }
        self.root.real.iter().chain(self.inside(entry.path())).collect::<PathBuf>().into()
    }

    /// `path` from the root of the search.
    fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root.stored).unwrap_or(path)
    }
}

/// The first `needed` rows by path, or a few more.
#[derive(Default)]
struct First {
    rows: BTreeMap<PathBuf, Vec<String>>,
    count: usize,
    needed: usize,
}

impl First {
    /// If so, all that is inside `path` comes too late as well.
    fn comes_too_late(&self, path: &Path) -> bool {
        self.count >= self.needed && self.rows.last_key_value().is_some_and(|(last, _)| path > last)
    }

    fn add(&mut self, path: PathBuf, rows: Vec<String>) {
        self.count += rows.len();
        self.rows.insert(path, rows);
        while let Some(last) = self.rows.last_entry()
            && self.count - last.get().len() >= self.needed
        {
            self.count -= last.remove().len();
        }
    }
}

/// As in ignore files, a pattern without a slash matches a name at any depth.
fn matcher(pattern: &str) -> Result<GlobMatcher> {
    let pattern = if pattern.contains('/') { pattern.into() } else { format!("**/{pattern}") };
    glob::compile(GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true))
        .context("the glob is invalid; write it like `src/**/*.rs`")
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}
