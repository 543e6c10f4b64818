//! Splitting work into batches, and doing a few at once.

use std::ops::Range;

use amphi_core::Result;
use futures_util::{StreamExt, stream};

/// Runs of neighbours within both limits. An item that is over `most_size` goes alone.
pub(crate) fn batches(
    sizes: impl Iterator<Item = usize>,
    most_items: usize,
    most_size: usize,
) -> Vec<Range<usize>> {
    let (mut batches, mut used) = (Vec::<Range<usize>>::new(), 0);
    for (at, size) in sizes.enumerate() {
        match batches.last_mut() {
            Some(last) if last.len() < most_items && used + size <= most_size => {
                (last.end, used) = (at + 1, used + size);
            }
            _ => {
                batches.push(at..at + 1);
                used = size;
            }
        }
    }
    batches
}

/// The results in the batches' order. The first failure drops the work under way.
pub(crate) async fn in_order<T, F: Future<Output = Result<T>>>(
    batches: Vec<Range<usize>>,
    at_once: usize,
    work: impl Fn(Range<usize>) -> F,
) -> Result<Vec<T>> {
    let placed = |batch: Range<usize>| {
        let (start, working) = (batch.start, work(batch));
        async move { working.await.map(|made| (start, made)) }
    };
    let mut done = Vec::with_capacity(batches.len());
    let mut under_way = stream::iter(batches).map(placed).buffer_unordered(at_once);
    while let Some(result) = under_way.next().await {
        done.push(result?);
    }
    done.sort_unstable_by_key(|(start, _)| *start);
    Ok(done.into_iter().map(|(_, made)| made).collect())
}
