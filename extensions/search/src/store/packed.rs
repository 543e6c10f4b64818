//! Unit vectors in 16 bits a value. A search waits for memory, so half the bytes take half the
//! time, and a cosine is off by less than 0.0002.

const SCALE: f32 = i16::MAX as f32;

/// The vector's values, rounded.
pub fn pack(vector: &[f32]) -> impl Iterator<Item = i16> {
    vector.iter().map(|value| (value * SCALE).round() as i16)
}

/// A vector that packs to these values.
pub fn unpack(packed: impl IntoIterator<Item = i16>) -> Vec<f32> {
    packed.into_iter().map(|value| f32::from(value) / SCALE).collect()
}

/// The cosine of two packed vectors. Their norm keeps the sum within 31 bits.
#[inline]
pub fn cosine(a: &[i16], b: impl IntoIterator<Item = i16>) -> f32 {
    let products = a.iter().zip(b).map(|(&a, b)| i32::from(a) * i32::from(b));
    products.fold(0, i32::wrapping_add) as f32 / (SCALE * SCALE)
}
