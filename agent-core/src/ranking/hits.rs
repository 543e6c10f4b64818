//! Scored items, and keeping the best of them.

/// One item of a ranking.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit<K> {
    /// Which item.
    pub key: K,
    /// Higher is better. Only scores of one ranking can be compared.
    pub score: f32,
}

/// The `limit` best of `hits`, best first. Of equals the earlier comes first, and NaN is left out.
pub fn best<K>(hits: impl IntoIterator<Item = Hit<K>>, limit: usize) -> Vec<Hit<K>> {
    best_where(hits, limit, |_| true)
}

/// Asks `keep` only about hits that could be among the best.
pub(super) fn best_where<K>(
    hits: impl IntoIterator<Item = Hit<K>>,
    limit: usize,
    mut keep: impl FnMut(&K) -> bool,
) -> Vec<Hit<K>> {
    let trim = |kept: &mut Vec<Hit<K>>| {
        kept.sort_by(|a, b| b.score.total_cmp(&a.score));
        kept.truncate(limit);
    };
    let (mut kept, mut floor) = (Vec::new(), f32::NEG_INFINITY);
    for hit in hits {
        if hit.score > floor && keep(&hit.key) {
            kept.push(hit);
            if kept.len() > limit.saturating_mul(2) {
                trim(&mut kept);
                floor = kept.last().map_or(f32::INFINITY, |worst| worst.score);
            }
        }
    }
    trim(&mut kept);
    kept
}
