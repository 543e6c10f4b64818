//! Checks on tools' names that run in the compiler.

use crate::agent::{Named, ToolOf};

/// For each name, whether it stands earlier in the list too. It hashes, because the compiler
/// interprets this and a list may hold hundreds.
pub const fn repeats<const N: usize>(names: [&str; N]) -> [bool; N] {
    let (mut repeated, mut table) = ([false; N], [[usize::MAX; 2]; N]);
    let mut index = 0;
    while index < N {
        let mut slot = hash(names[index]) % (2 * N);
        while table[slot / 2][slot % 2] != usize::MAX && !repeated[index] {
            repeated[index] = same(names[table[slot / 2][slot % 2]], names[index]);
            slot = (slot + 1) % (2 * N);
        }
        if !repeated[index] {
            table[slot / 2][slot % 2] = index;
        }
        index += 1;
    }
    repeated
}

/// Whether any of `names` stands in one of the `other` lists.
pub const fn overlaps(mut names: &[&str], other: &[&[&str]]) -> bool {
    while let [name, rest @ ..] = names {
        let mut lists = other;
        while let [list, later @ ..] = lists {
            let mut list = *list;
            while let [known, more @ ..] = list {
                if same(name, known) {
                    return true;
                }
                list = more;
            }
            lists = later;
        }
        names = rest;
    }
    false
}

/// The name of a tool that the agent `A` has.
pub const fn name_in<A, C: Named + ToolOf<A>>() -> &'static str {
    C::NAME
}

const fn hash(name: &str) -> usize {
    let (mut rest, mut hash) = (name.as_bytes(), 0u32);
    while let [byte, after @ ..] = rest {
        (rest, hash) = (after, (hash ^ *byte as u32).wrapping_mul(0x0100_0193));
    }
    hash as usize
}

const fn same(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([x, rest_a @ ..], [y, rest_b @ ..]) = (a, b)
        && *x == *y
    {
        (a, b) = (rest_a, rest_b);
    }
    a.is_empty() && b.is_empty()
}
