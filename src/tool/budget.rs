//! How much of the window tool output may take.

use super::Output;
use crate::text::truncate;

const MOST: usize = 40_000;
const LEAST: usize = 400;

/// The bytes for each of `calls` results. Together they get about a quarter of the window.
pub fn share(context_window: u64, calls: usize) -> usize {
    (context_window as usize / calls.max(1)).clamp(LEAST, MOST)
}

pub fn fit(output: &mut Output, budget: usize) {
    if !output.paged && output.text.len() > budget {
        output.text = truncate::middle(&output.text, budget).into_owned();
    }
}
