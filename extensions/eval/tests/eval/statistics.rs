//! The pinned figures are SciPy's, or closed forms worked out with it.

use amphi_eval::{Estimate, Verdict};

use crate::common::*;

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-7, "{actual} is not {expected}");
}

#[track_caller]
fn assert_estimate(actual: Option<Estimate>, expected: [f64; 3]) {
    let Estimate { value, low, high, .. } = actual.unwrap();
    [value, low, high].into_iter().zip(expected).for_each(|(a, e)| assert_near(a, e));
}

fn runs(counts: &[(u32, usize)]) -> Vec<u32> {
    counts.iter().flat_map(|&(passes, cases)| vec![passes; cases]).collect()
}

/// `binomtest(k, n).proportion_ci(method="wilson")`
#[tokio::test]
async fn one_repeat_gives_wilsons_interval() {
    for (passed, failed, expected) in [
        (23, 7, [23.0 / 30.0, 0.590716738, 0.882076119]),
        (0, 10, [0.0, 0.0, 0.2775328]),
        (10, 0, [1.0, 0.7224672, 1.0]),
        (1, 0, [1.0, 0.206549314, 1.0]),
    ] {
        let report = passing(&runs(&[(1, passed), (0, failed)]), 1).await;
        assert_estimate(report.summary().pass_rate, expected);
    }
}

#[tokio::test]
async fn repeats_that_agree_add_no_certainty() {
    let summary = passing(&runs(&[(5, 23), (0, 7)]), 5).await.summary();
    assert_estimate(summary.pass_rate, [23.0 / 30.0, 0.590716738, 0.882076119]);
    assert_eq!(summary.every_repeat, summary.pass_rate);
    assert_estimate(passing(&[5; 10], 5).await.summary().pass_rate, [1.0, 0.7224672, 1.0]);
}

#[tokio::test]
async fn repeats_that_differ_count_for_their_effective_size() {
    // p(1 - p) / sem(shares)² · (z / t₁₉)² = 55.39, between 20 cases and 100 trials.
    let passes = [5, 5, 5, 4, 4, 4, 3, 3, 5, 2, 4, 5, 3, 4, 5, 5, 1, 4, 3, 5];
    let summary = passing(&passes, 5).await.summary();
    assert_estimate(summary.pass_rate, [0.79, 0.665775409, 0.876609947]);
    assert_near(summary.every_repeat.unwrap().value, 0.4);

    // No spread at all is worth no more than 40 independent trials.
    let summary = passing(&[2; 10], 4).await.summary();
    assert_estimate(summary.pass_rate, [0.5, 0.351995269, 0.648004731]);
}

/// `binomtest(2, 12)`, and Agresti and Min's 8/42 ± z·√(13 − 64/42)/42.
#[tokio::test]
async fn one_repeat_gives_mcnemars_exact_test() {
    let before = passing(&runs(&[(0, 10), (1, 2), (1, 20), (0, 8)]), 1).await;
    let after = passing(&runs(&[(1, 10), (0, 2), (1, 20), (0, 8)]), 1).await;
    let comparison = after.compare(&before).unwrap();
    assert_near(comparison.p_value, 0.03857421875);
    assert_estimate(Some(comparison.difference), [0.2, 0.032388638, 0.348563743]);
    assert_eq!((comparison.verdict, comparison.changes.len()), (Verdict::Better, 12));
    assert_eq!(comparison.changes[0].after.case.id, "c10");

    let reversed = before.compare(&after).unwrap();
    assert_eq!((reversed.verdict, reversed.p_value), (Verdict::Worse, comparison.p_value));
    let same = after.compare(&after).unwrap();
    assert_eq!((same.verdict, same.p_value, same.changes.len()), (Verdict::Inconclusive, 1.0, 0));
}

/// `permutation_test((after - before,), mean, permutation_type="samples", n_resamples=inf)`
#[tokio::test]
async fn repeats_are_compared_by_case() {
    let before = passing(&[1, 2, 0, 2, 1, 0, 2, 1, 1, 0, 2, 1], 2).await;
    let after = passing(&[3, 3, 1, 2, 2, 2, 3, 3, 1, 0, 3, 3], 3).await;
    let comparison = after.compare(&before).unwrap();
    assert_near(comparison.p_value, 0.1015625);
    assert_near(comparison.difference.value, 0.180555556);

    // Sixty trials changed, but only three cases.
    let (before, after) = (passing(&[0; 3], 20).await, passing(&[20; 3], 20).await);
    assert_near(after.compare(&before).unwrap().p_value, 0.25);
}

/// `binomtest(1450, 3000)` exactly, and `binomtest(4900, 10000)` by the normal approximation.
#[tokio::test]
async fn thousands_of_changes_keep_the_p_value() {
    for (lost, won, expected, error) in
        [(1450, 1550, 0.0706690448, 1e-9), (4900, 5100, 0.0465855277, 1e-5)]
    {
        let before = passing(&runs(&[(1, lost), (0, won)]), 1).await;
        let after = passing(&runs(&[(0, lost), (1, won)]), 1).await;
        let p_value = after.compare(&before).unwrap().p_value;
        assert!((p_value - expected).abs() < error, "{p_value}");
    }
}
