//! Adding and searching.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use amphi_core::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi_core::ranking::{dot, normalize};
use amphi_search::Chunking;
use amphi_search::conformance::{check, check_sample, write_sample};
use amphi_search::store::{InMemory, packed};

use crate::common::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_store_in_memory_keeps_the_contract() {
    check(async || InMemory::default(), tempfile::tempdir().unwrap().path()).await;
    let store = InMemory::default();
    write_sample(store.clone()).await;
    check_sample(store).await;
}

#[test]
fn filters_compare_like_with_like() {
    let fields = json!({"n": 2, "big": u64::MAX, "tags": ["a", "bc"], "day": "2026-03-01"});
    let fields = serde_json::from_value(fields).unwrap();
    let holding = [
        Filter::is("n", 2.0),
        Filter::at_most("n", 2),
        Filter::starts_with("tags", "b"),
        Filter::at_least("day", "2026"),
        !Filter::is("none", 1),
    ];
    let failing = [
        Filter::is("n", "2"),
        Filter::at_least("n", 3),
        Filter::is("big", u64::MAX - 1),
        Filter::is("tags", "b"),
        Filter::any_of("n", [0; 0]),
    ];
    assert!(holding.iter().all(|filter| filter.matches(&fields)));
    assert!(!failing.iter().any(|filter| filter.matches(&fields)));
}

#[tokio::test]
async fn bad_input_is_refused_by_its_cause_and_adds_nothing() {
    let index = Index::in_memory();
    let add = async |bad| index.add([Document::text("good", "Words."), bad]).await.unwrap_err();
    let filtered = async |filter| index.search("words").filter(filter).await.unwrap_err();
    let refusals = [
        (add(Document::text(" ", "Words.")).await, "its id"),
        (add(Document::text("a", "").with("owner", None::<&str>)).await, "`owner`"),
        (add(Document::text("a", "").with("deep", json!({"a": 1}))).await, "`deep`"),
        (add(Document::text("a", "x".repeat(17 << 20))).await, "16 MiB"),
        (add(Document::markdown("a", "# A\n".repeat(100_002))).await, "100000 passages"),
        (filtered(!Filter::is("owner", None::<&str>)).await, "`owner`"),
        (filtered((0..40).fold(Filter::is("a", 1), |filter, _| !filter)).await, "32 levels"),
        (index.search("words").limit(usize::MAX).await.unwrap_err(), "1,000 passages"),
        (index.search("words").min_similarity(f32::NAN).await.unwrap_err(), "cosine"),
        (index.tenant("").search("words").await.unwrap_err(), "a tenant's id"),
        (index.tenant("").erase().await.unwrap_err(), "a tenant's id"),
        (index.memories(" ").erase().await.unwrap_err(), "a user's id"),
    ];
    for (refusal, cause) in refusals {
        assert!(
            refusal.kind() == ErrorKind::Config && refusal.message().contains(cause),
            "{refusal}"
        );
    }
    assert!(index.documents().await.unwrap().is_empty());
}

#[tokio::test]
async fn another_chunking_cuts_a_document_anew() {
    let (store, text) = (InMemory::default(), "A sentence of some length. ".repeat(4));
    for (chunking, passages) in [(Chunking::default(), 1), (Chunking::new(60, 0).unwrap(), 2)] {
        let index = Index::builder().chunking(chunking).open(store.clone()).await.unwrap();
        index.add([Document::text("a", &text)]).await.unwrap();
        assert_eq!(index.search("sentence").await.unwrap().len(), passages);
    }
}

#[tokio::test]
async fn vectors_of_another_length_are_refused() {
    struct Growing(AtomicUsize);
    impl EmbeddingProvider for Growing {
        fn name(&self) -> &str {
            "growing"
        }
        async fn embed(&self, texts: &[&str], _: TextKind) -> Result<Embeddings> {
            Ok(Embeddings::new(
                vec![vec![1.0; self.0.fetch_add(1, SeqCst)]; texts.len()],
                Default::default(),
            ))
        }
    }
    let index = Index::builder().embedder(Growing(2.into())).in_memory();
    index.add([Document::text("a", "One.")]).await.unwrap();
    let refusal = index.add([Document::text("a", "Two.")]).await.unwrap_err();
    assert!(
        refusal.message().contains("vectors of 2 values, and `growing` now gives 3"),
        "{refusal}"
    );
    assert_eq!(index.search("one").await.unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn packing_keeps_a_cosine() {
    let unit = |length: usize, step: f32| {
        let mut vector: Vec<_> = (0..length).map(|n| (n as f32 * step).cos()).collect();
        normalize(&mut vector);
        vector
    };
    for (length, step) in [(1, 0.0), (384, 0.7), (384, 0.7001), (1536, 2.3), (3072, 0.7)] {
        let (a, b) = (unit(length, 0.7), unit(length, step));
        let packed_a: Vec<_> = packed::pack(&a).collect();
        assert!((packed::cosine(&packed_a, packed::pack(&b)) - dot(&a, &b)).abs() < 0.0002);
        assert!(packed::pack(&packed::unpack(packed_a.clone())).eq(packed_a));
    }
}
