//! One ranking from two.

use std::collections::HashMap;
use std::hash::Hash;

use super::hits::{Hit, best};

/// The keywords' share of a score. It is enough to put an exact name first among near meanings.
const KEYWORD_SHARE: f32 = 0.25;

/// The `limit` best by both keywords and meaning, with scores from 0 to 1.
///
/// `keywords` has positive scores of any scale, and `similar` has cosines. Give each several times
/// `limit` candidates, or all. An item may be missing from one, and either may be empty.
pub fn fuse<K: Clone + Eq + Hash>(
    keywords: &[Hit<K>],
    similar: &[Hit<K>],
    limit: usize,
) -> Vec<Hit<K>> {
    let (mut fused, mut places) = (Vec::<Hit<&K>>::new(), HashMap::new());
    // No shared word is a score of 0, while models differ in the cosine of unrelated texts.
    for (hits, share, zero) in
        [(similar, 1.0 - KEYWORD_SHARE, f32::INFINITY), (keywords, KEYWORD_SHARE, 0.0)]
    {
        let hits = hits.iter().filter(|hit| hit.score.is_finite());
        let (low, high) = hits.clone().fold((zero, f32::NEG_INFINITY), |(low, high), hit| {
            (low.min(hit.score), high.max(hit.score))
        });
        for Hit { key, score } in hits {
            let place = *places.entry(key).or_insert(fused.len());
            if place == fused.len() {
                fused.push(Hit { key, score: 0.0 });
            }
            fused[place].score +=
                share * if high > low { (score - low) / (high - low) } else { 1.0 };
        }
    }
    let owned = |Hit { key, score }: Hit<&K>| Hit { key: key.clone(), score };
    best(fused, limit).into_iter().map(owned).collect()
}
