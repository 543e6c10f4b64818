//! Cutting text and Markdown.

use amphi_search::{Chunk, Chunking};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn texts(chunks: Vec<Chunk>) -> Vec<String> {
    chunks.into_iter().map(|chunk| chunk.text).collect()
}

#[test]
fn it_cuts_at_the_widest_gap_that_fits() {
    let cut = |text: &str| texts(Chunking::new(60, 0).unwrap().markdown(text));
    let words = "and it goes on for a while more";
    for (first, gap) in [
        ("One paragraph here", "\n\n"),
        ("One sentence is here.", " "),
        ("| a row | of a table |", "\n"),
    ] {
        let second = format!("| two, {words}\nto here");
        assert_eq!(cut(&format!("{first}{gap}{second}")), [first, &second]);
    }
    let code = "```\nlet a = 1;\n\n# no heading\nlet b = 2;\n```";
    assert_eq!(cut(&format!("Before the code comes:\n\n{code}")), ["Before the code comes:", code]);
    assert_eq!(
        cut(&"退款需要十四天。".repeat(3)),
        ["退款需要十四天。".repeat(2), "退款需要十四天。".into()]
    );
}

#[test]
fn a_passage_knows_its_headings_and_its_line() {
    let text = "---\ntitle: T\n---\n# A\n## `B` *b*\nOne.\n\nC\n-\nTwo.\n# D\n";
    let chunks = Chunking::default().markdown(text);
    let seen: Vec<_> = chunks.iter().map(|it| (&*it.heading, it.line, &*it.text)).collect();
    assert_eq!(
        seen,
        [
            ("", 1, "---\ntitle: T\n---"),
            ("A > B b", 6, "One."),
            ("A > C", 10, "Two."),
            ("D", 11, "# D")
        ]
    );
}

#[test]
fn an_overlap_repeats_whole_words() {
    let text = (10..40).map(|n| format!("w{n}")).collect::<Vec<_>>().join(" ");
    let chunks = texts(Chunking::new(60, 10).unwrap().text(&text));
    assert!(chunks[0].ends_with("w23 w24") && chunks[1].starts_with("w23 w24 w25"), "{chunks:?}");
    assert!(Chunking::new(49, 0).is_err() && Chunking::new(60, 21).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn passages_fit_stand_where_they_say_and_leave_nothing_out(
        pieces in prop::collection::vec(
            prop::sample::select(vec!["word", "é", "😀", "。", ". ", " ", "\u{3000}", "\n", "\n\n", "\r\n", "# ", "```", "|", "- ", "> ", "===", "    "]),
            0..400,
        ),
        size in 50..200_usize,
        overlap in 0..17_usize,
    ) {
        let (text, chunking) = (pieces.concat(), Chunking::new(size, overlap).unwrap());
        for chunk in [chunking.text(&text), chunking.markdown(&text)].concat() {
            prop_assert!((1..=size).contains(&chunk.text.len()) && chunk.text == chunk.text.trim());
            let rest = text.splitn(chunk.line as usize, '\n').last().unwrap();
            prop_assert!(rest.find(&chunk.text).is_some_and(|at| !rest[..at].contains('\n')));
        }
        let whole = Chunking::new(size, 0).unwrap();
        let squeezed = |text: &str| text.replace(char::is_whitespace, "");
        prop_assert_eq!(squeezed(&texts(whole.text(&text)).concat()), squeezed(&text));
        let kept: String = whole.markdown(&text).into_iter().map(|it| it.heading + &it.text).collect();
        prop_assert!(kept.matches('😀').count() >= text.matches('😀').count());
    }
}
