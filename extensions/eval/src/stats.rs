//! Intervals and tests. The case is the unit throughout, since its repeats are not independent.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The standard normal's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// The exact test takes about this many additions at most.
const MOST_EXACT_WORK: u64 = 20_000_000;

/// A rate, or a difference of two, with its 95% confidence interval. 1 is 100%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// What was measured.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

/// The mean of the cases' pass rates, from each case's passes and trials. Cases with no trial are
/// left out. The interval is Wilson's, at Korn and Graubard's effective sample size.
pub(crate) fn pass_rate(cases: impl Iterator<Item = (usize, usize)>) -> Option<Estimate> {
    let cases: Vec<_> = cases.filter(|&(_, trials)| trials > 0).collect();
    let shares = || cases.iter().map(|&(passes, trials)| passes as f64 / trials as f64);
    let n = (!cases.is_empty()).then_some(cases.len() as f64)?;
    let p = shares().sum::<f64>() / n;
    let size = match StudentsT::new(0.0, 1.0, n - 1.0) {
        Ok(t) if 0.0 < p && p < 1.0 => {
            let variance = shares().map(|share| (share - p).powi(2)).sum::<f64>() / (n - 1.0);
            let size = n * p * (1.0 - p) / variance * (Z / t.inverse_cdf(0.975)).powi(2);
            // Repeats are worth no less than one trial of a case, and no more than independent ones.
            let independent = n * n / cases.iter().map(|&(_, of)| 1.0 / of as f64).sum::<f64>();
            size.min(independent).max(n)
        }
        // Nothing shows how far the repeats of a case agree, so assume that they always do.
        _ => n,
    };
    let scale = 1.0 + Z * Z / size;
    let centre = (p + Z * Z / (2.0 * size)) / scale;
    let half = Z * (p * (1.0 - p) / size + Z * Z / (4.0 * size * size)).sqrt() / scale;
    Some(Estimate {
        value: p,
        low: (centre - half).clamp(0.0, p),
        high: (centre + half).clamp(p, 1.0),
    })
}

/// The mean of the cases' changes, each counted in `1 / unit`, with Agresti and Min's interval: two
/// made-up cases keep it from shrinking to a point when all changes are alike.
pub(crate) fn mean_change(changes: &[i64], unit: f64) -> Estimate {
    let sum = changes.iter().map(|&change| change as f64).sum::<f64>() / unit;
    let squares = changes.iter().map(|&change| (change as f64 / unit).powi(2)).sum::<f64>();
    let (value, n) = (sum / changes.len() as f64, changes.len() as f64 + 2.0);
    let half = Z * (squares + 1.0 - sum * sum / n).sqrt() / n;
    Estimate {
        value,
        low: (sum / n - half).clamp(-1.0, value),
        high: (sum / n + half).clamp(value, 1.0),
    }
}

/// The two-sided p-value of the paired permutation test: the chance of a sum this far from zero, if
/// each change were as likely to have the other sign. With one repeat it is McNemar's exact test.
pub(crate) fn p_value(changes: &[i64]) -> f64 {
    let sizes = || changes.iter().map(|change| change.unsigned_abs()).filter(|&size| size > 0);
    let step = sizes().fold(0, gcd).max(1);
    let sizes: Vec<_> = sizes().map(|size| size / step).collect();
    let (total, observed) =
        (sizes.iter().sum::<u64>(), changes.iter().sum::<i64>().unsigned_abs() / step);
    if observed == 0 {
        return 1.0;
    }
    // The sum is as large as the observed one if the flipped sizes add up to no more than this.
    let slack = (total - observed) / 2;
    if slack.saturating_mul(sizes.len() as u64) > MOST_EXACT_WORK {
        let deviation = sizes.iter().map(|&size| (size as f64).powi(2)).sum::<f64>().sqrt();
        // Sums lie 2 apart, so the continuity correction is 1.
        return 2.0 * Normal::standard().sf((observed - 1) as f64 / deviation);
    }
    let mut chances = vec![0.0; slack as usize + 1];
    chances[0] = 1.0;
    for size in sizes {
        for sum in (0..chances.len()).rev() {
            let flipped = sum.checked_sub(size as usize).map_or(0.0, |rest| chances[rest]);
            chances[sum] = (chances[sum] + flipped) / 2.0;
        }
    }
    (2.0 * chances.iter().sum::<f64>()).min(1.0)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
