//! Spreading plain work over the processor's cores.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Less work than this, in microseconds, is done before another thread has started.
const MIN_MICROSECONDS: usize = 2000;
const MAX_THREADS: usize = 8;

/// `items` mapped in order. `microseconds` is a rough guess at the whole work.
pub fn map<T: Sync, U: Send>(
    items: &[T],
    microseconds: usize,
    work: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    if microseconds < MIN_MICROSECONDS {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    // Many small batches keep every thread busy when some items take longer.
    let batches: Vec<_> = items.chunks(items.len().div_ceil(threads * 16).max(1)).collect();
    let next = AtomicUsize::new(0);
    let take_batches = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = numbers.map_while(|n| Some((n, batches.get(n)?.iter().map(&work).collect())));
        done.collect::<Vec<(usize, Vec<U>)>>()
    };
    let mut done = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(take_batches)).collect();
        let mut done = take_batches();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(number, _)| *number);
    done.into_iter().flat_map(|(_, results)| results).collect()
}
