//! The passages, queries and vectors that both programs use, and how they are timed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use fastrand::Rng;

pub const DIMENSIONS: usize = 384;
pub const LIMIT: usize = 5;
const QUERIES: u64 = 100;

/// No passage has this word, so only its vector finds anything.
pub const PROBE: &str = "probe";

/// Words of a vocabulary of 50,000, as frequent as Zipf's law makes all but the 50 commonest.
fn words(seed: u64, count: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut word = || {
        let rank = (50.0 * 1000_f64.powf(rng.f64())) as usize;
        let letter = |place: u32, of: &str| of.as_bytes()[rank / 15_usize.pow(place) % 15] as char;
        let consonants = "bcdfghjklmnprtv";
        let [a, b, c, d] = [0, 1, 2, 3].map(|place| letter(place, consonants));
        format!("{a}a{b}o{c}u{d}")
    };
    (0..count).map(|_| word()).collect::<Vec<_>>().join(" ")
}

/// 640 bytes.
pub fn passage(number: usize) -> String {
    words(number as u64, 80)
}

/// A stand-in for a model, so that the stores alone are timed.
pub fn vector(text: &str) -> Vec<f32> {
    let mut hash = DefaultHasher::new();
    text.hash(&mut hash);
    let mut rng = Rng::with_seed(hash.finish());
    (0..DIMENSIONS).map(|_| rng.f32() - 0.5).collect()
}

/// The median milliseconds of queries of five words. `search` says how many passages it found.
pub async fn time_queries(search: impl AsyncFn(String) -> usize) -> f64 {
    let mut times = Vec::new();
    for number in 0..QUERIES {
        let (query, began) = (words(u64::MAX - number, 5), Instant::now());
        assert_eq!(search(query).await, LIMIT);
        times.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// The starts of what was found for [`PROBE`], which show that the stores agree.
pub fn nearest(texts: impl Iterator<Item = String>) -> String {
    texts.map(|text| text[..7].to_owned()).collect::<Vec<_>>().join(" ")
}
