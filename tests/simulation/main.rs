//! A seeded simulation on virtual time. It makes up agents and workflows, disturbs them at any
//! await, resumes them, and checks the invariants against a model of the outside world.
//!
//! `AMPHI_SEEDS=0..1000000 cargo test --release --test simulation` tries more seeds, or one.

mod case;
mod checks;
mod driver;
mod program;
mod stores;
mod world;

use std::ops::Range;

use case::Case;

fn seeds() -> Range<u64> {
    let range = std::env::var("AMPHI_SEEDS").unwrap_or("0..3000".into());
    let (first, end) = range.split_once("..").expect("AMPHI_SEEDS is a range such as 0..1000");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The smallest case that still fails, by taking away one thing at a time.
fn shrink(case: Case, finding: String) -> (Case, String) {
    let smaller =
        case.smaller().into_iter().find_map(|case| Some((driver::run(&case).err()?, case)));
    match smaller {
        Some((finding, smaller)) => shrink(smaller, finding),
        None => (case, finding),
    }
}

#[test]
fn the_invariants_hold_whatever_happens() {
    explore(Case::generate);
}

#[test]
fn they_hold_with_branches_signals_deadlines_and_retries() {
    explore(Case::generate_wide);
}

fn explore(generate: fn(u64) -> Case) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let first_failure = |offset| {
        let mut own = seeds().skip(offset).step_by(threads);
        own.find_map(|seed| Some((seed, driver::run(&generate(seed)).err()?)))
    };
    let failure = std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|offset| scope.spawn(move || first_failure(offset))).collect();
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).min()
    });
    if let Some((seed, finding)) = failure {
        let (case, finding) = shrink(generate(seed), finding);
        panic!("seed {seed} fails. At its smallest:\n{case:?}\n{finding}");
    }
}

/// These once failed, and lie beyond the usual range. A change to the generator renumbers them.
#[test]
fn rare_cases_hold_too() {
    let plain = [7678, 8894, 24_484, 31_205, 31_524, 60_167, 912_723].map(Case::generate);
    for case @ Case { seed, .. } in
        plain.iter().chain(&[5514, 20_176, 35_569, 105_250].map(Case::generate_wide))
    {
        if let Err(finding) = driver::run(case) {
            panic!("seed {seed} fails:\n{finding}");
        }
    }
}

#[test]
fn a_seed_always_tells_the_same_story() {
    for seed in 0..50 {
        assert_eq!(
            driver::run(&Case::generate(seed)),
            driver::run(&Case::generate(seed)),
            "seed {seed}"
        );
    }
}
