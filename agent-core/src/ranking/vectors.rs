//! Comparing vectors.

/// The dot product, which for vectors of unit length is their cosine. Values that only the longer
/// one has are left out.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Separate sums, since the compiler may not reorder one sum into vector instructions.
    const LANES: usize = 16;
    let shared = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) =
        (a[..shared].as_chunks::<LANES>(), b[..shared].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// Scales a vector to unit length. One of all zeros stays as it is.
pub fn normalize(vector: &mut [f32]) {
    let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if length > 0.0 {
        vector.iter_mut().for_each(|value| *value = (f64::from(*value) / length) as f32);
    }
}
