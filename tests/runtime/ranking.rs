//! Terms, BM25 and fusion.

use amphi::ranking::{Hit, KeywordIndex, best, dot, fuse, normalize, terms};
use proptest::prelude::*;

use crate::common::seeded;

fn keys<K>(hits: Vec<Hit<K>>) -> Vec<K> {
    hits.into_iter().map(|hit| hit.key).collect()
}

fn hits<K>(scored: impl IntoIterator<Item = (K, f32)>) -> Vec<Hit<K>> {
    scored.into_iter().map(|(key, score)| Hit { key, score }).collect()
}

/// Stores keep terms, so a change here needs a new `TERMS_VERSION`.
#[test]
fn texts_are_split_into_these_terms() {
    assert_eq!(amphi::ranking::TERMS_VERSION, 1);
    for (text, expected) in [
        ("get_file-info.v2", "get file info v 2 v2"),
        ("parseHTTPRequest URLs", "pars http request parsehttprequest url"),
        ("What's the user's name?", "user name"),
        ("caresses ponies agreed hopping filing happy", "caress poni agre hop file happi"),
        ("relational generalizations adoption controlling", "relat gener adopt control"),
        ("\u{feff}Straße, CAFÉ cafe\u{301} İzmir ＰＤＦ", "strass cafe cafe izmir pdf"),
        ("Погода ΟΔΟΣ हिन्दी।", "погода οδοσ हिन्दी"),
        ("用bing搜索，网", "用 bing 搜 搜索 索 网"),
        ("\"*' -- 🙂", ""),
    ] {
        assert_eq!(terms(text).join(" "), expected, "{text}");
    }
}

#[test]
fn rare_words_short_texts_and_heavy_fields_rank_first() {
    let mut index = KeywordIndex::new();
    index.insert("long", "read a file, or a folder, or a link, from a disk or a share");
    index.insert("short", "read a file");
    index.insert("rare", "compress a folder");
    index.insert_weighted("titled", &[("reading", 3.0), ("a file", 1.0)]);
    index.insert("chinese", "查询城市的天气预报");
    assert_eq!(keys(index.search("reads", 9)), ["titled", "short", "long"]);
    assert_eq!(keys(index.search("compressed files", 1)), ["rare"]);
    assert_eq!(keys(index.search("明天天气怎么样", 9)), ["chinese"]);
    assert_eq!(keys(index.search_where("read", 1, |key| *key == "long")), ["long"]);
    assert_eq!(index.search("the unknown", 9), []);
    assert_eq!(index.search("read", 0), []);
}

#[test]
fn fusion_goes_by_meaning_and_lets_keywords_settle_near_ties() {
    let similar = hits([("a", 0.81), ("b", 0.8), ("c", 0.2), ("d", 0.1)]);
    let keywords = hits([("c", 30.0), ("b", 20.0), ("e", 1.0)]);
    assert_eq!(keys(fuse(&keywords, &similar, 9)), ["b", "a", "c", "e", "d"]);
    assert_eq!(keys(fuse(&keywords, &[], 2)), ["c", "b"]);
    assert_eq!(keys(fuse(&[], &hits([("nan", f32::NAN), ("only", -0.5)]), 2)), ["only"]);
}

#[test]
fn unit_vectors_give_their_cosine() {
    let (mut ones, mut one, mut zero) = ([1.0; 25], [0.0; 25], [0.0; 3]);
    one[24] = 1e30;
    [&mut ones[..], &mut one, &mut zero].into_iter().for_each(normalize);
    assert!((dot(&ones, &ones) - 1.0).abs() < 1e-6 && (dot(&ones, &one) - 0.2).abs() < 1e-6);
    assert_eq!(dot(&zero, &ones), 0.0);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_term_has_no_space_or_ascii_punctuation(text in "\\PC{0,60}|[a-zA-Z ]{0,60}") {
        for term in terms(&text) {
            prop_assert!(!term.is_empty());
            prop_assert!(!term.contains(|c: char| c.is_whitespace() || c.is_ascii_punctuation()));
        }
    }

    #[test]
    fn the_best_are_the_start_of_a_stable_sort(scores in prop::collection::vec(0..9_u8, 0..60), limit in 0..9_usize) {
        let mut all = hits(scores.into_iter().map(f32::from).enumerate());
        let found = best(all.clone(), limit);
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all.truncate(limit);
        prop_assert_eq!(found, all);
    }

    #[test]
    fn an_edited_index_ranks_like_a_new_one(
        edits in prop::collection::vec((0..8_u8, prop::option::of("([x-z]{1,2} ){0,6}")), 0..60),
        query in "[x-z]{1,2}",
    ) {
        let (mut edited, mut kept) = (KeywordIndex::new(), Vec::new());
        for (key, text) in edits {
            let was_there = kept.extract_if(.., |(known, _)| *known == key).count() > 0;
            match text {
                Some(text) => {
                    edited.insert(key, &text);
                    kept.push((key, text));
                }
                None => prop_assert_eq!(edited.remove(&key), was_there),
            }
        }
        let mut new = KeywordIndex::new();
        kept.iter().for_each(|(key, text)| new.insert(*key, text));
        prop_assert_eq!(edited.len(), kept.len());
        prop_assert_eq!(edited.search(&query, 5), new.search(&query, 5));
    }
}
