//! Fuzzy search of the project's paths, on a thread that starts at the first `@`.

use std::cmp::Reverse;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::host::{Folders, walk};
use crate::text::unicode;

const MAX_PATHS: usize = 500_000;
const MAX_MATCHES: usize = 50;
/// A list older than this is made again, after it has served once more.
const MAX_INDEX_AGE: Duration = Duration::from_secs(10);

/// Returns where to send queries. Each answer goes to `report`; queries that pile up are skipped.
pub fn serve(
    folders: Folders,
    report: impl Fn(String, Vec<String>) + Send + 'static,
) -> mpsc::Sender<String> {
    let (sender, queries) = mpsc::channel::<String>();
    std::thread::spawn(move || {
        let mut index = Index::new(&folders);
        while let Ok(query) = queries.recv() {
            let query = queries.try_iter().last().unwrap_or(query);
            report(query.clone(), index.search(&query));
            if index.made.elapsed() > MAX_INDEX_AGE {
                index = Index::new(&folders);
            }
        }
    });
    sender
}

pub struct Index {
    paths: Vec<String>,
    made: Instant,
    /// The last query and the paths that matched it. A longer query can only match fewer.
    narrowed: (String, Vec<usize>),
}

impl Index {
    pub fn new(folders: &Folders) -> Self {
        let root = &folders.cwd;
        let name = |entry: ignore::DirEntry| {
            let path = entry.path().strip_prefix(root).ok()?.to_str()?;
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            if path.is_empty() { None } else { Some(unicode::composed(path).into_owned() + slash) }
        };
        let entries = walk::builder(&folders.project, root).build().flatten();
        let paths: Vec<_> = entries.filter_map(name).take(MAX_PATHS).collect();
        Self { narrowed: (String::new(), (0..paths.len()).collect()), paths, made: Instant::now() }
    }

    /// The best matches, and among equals the shallowest.
    pub fn search(&mut self, query: &str) -> Vec<String> {
        let query = &*unicode::composed(query);
        let (last_query, candidates) = &mut self.narrowed;
        if !query.starts_with(last_query.as_str()) {
            *candidates = (0..self.paths.len()).collect();
        }
        let pattern =
            Pattern::new(query, CaseMatching::Smart, Normalization::Smart, AtomKind::Fuzzy);
        let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
        let mut buffer = Vec::new();
        let mut found = Vec::new();
        candidates.retain(|index| {
            let path = &self.paths[*index];
            let score = pattern.score(Utf32Str::new(path, &mut buffer), &mut matcher);
            let depth = || path.trim_end_matches('/').bytes().filter(|byte| *byte == b'/').count();
            let is_hidden = path.starts_with('.');
            found.extend(score.map(|score| (Reverse(score), is_hidden, depth(), path.len(), path)));
            score.is_some()
        });
        *last_query = query.into();
        if found.len() > MAX_MATCHES {
            found.select_nth_unstable(MAX_MATCHES);
            found.truncate(MAX_MATCHES);
        }
        found.sort_unstable();
        found.into_iter().map(|(.., path)| path.clone()).collect()
    }
}
