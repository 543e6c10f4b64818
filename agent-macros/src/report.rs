//! Collecting mistakes, so that one does not hide the next.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::ToTokens;

#[derive(Default)]
pub struct Report(Vec<syn::Error>);

impl Report {
    pub fn error(&mut self, at: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(at, message));
    }

    pub fn accept<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl ToTokens for Report {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(syn::Error::to_compile_error));
    }
}

/// How many characters were added, dropped, changed or swapped with a neighbour.
pub fn edit_distance(from: &str, to: &str) -> usize {
    let [from, to] = [from, to].map(|text| text.chars().collect::<Vec<_>>());
    // `costs[i][j]` turns the first `i` of one into the first `j` of the other.
    let mut costs: Vec<Vec<usize>> =
        (0..=from.len()).map(|i| (i..=i + to.len()).collect()).collect();
    for i in 0..from.len() {
        for j in 0..to.len() {
            let changed = costs[i][j] + usize::from(from[i] != to[j]);
            let mut least = changed.min(costs[i][j + 1] + 1).min(costs[i + 1][j] + 1);
            if i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j] {
                least = least.min(costs[i - 1][j - 1] + 1);
            }
            costs[i + 1][j + 1] = least;
        }
    }
    costs[from.len()][to.len()]
}

/// The candidate that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |candidate: &str| edit_distance(&name, &candidate.to_lowercase());
    let best = candidates.into_iter().min_by_key(|candidate| distance(candidate))?;
    let shares_stem =
        name.len() > 2 && best.len() > 2 && (best.contains(&name) || name.contains(best));
    (distance(best) <= (name.len() / 3).max(1) || shares_stem).then_some(best)
}

/// Suggests the nearest candidate, or else lists them all.
pub fn advice(name: &str, candidates: &[&str]) -> String {
    match nearest(name, candidates.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of `{}`", candidates.join("`, `")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_kind_of_slip_counts_once() {
        let slips = ["right", "rigth", "riht", "rightt", "light", "irgth", "", "rïght"];
        assert_eq!(slips.map(|slip| super::edit_distance(slip, "right")), [0, 1, 1, 1, 1, 2, 5, 1]);
    }
}
