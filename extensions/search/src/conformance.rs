//! The tests that every [`Storage`] must pass.

use std::fs;
use std::path::Path;

use amphi_core::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi_core::{ErrorKind, Result, Usage};
use serde_json::json;

use crate::adding::Added;
use crate::document::Document;
use crate::filter::Filter;
use crate::folder::Folder;
use crate::index::Index;
use crate::query::Query;
use crate::store::Storage;

/// An embedder for tests, of this name. It knows words for animals, for vehicles and for food.
#[derive(Clone, Copy, Debug)]
pub struct Topics(pub &'static str);

impl EmbeddingProvider for Topics {
    fn name(&self) -> &str {
        self.0
    }

    async fn embed(&self, texts: &[&str], _: TextKind) -> Result<Embeddings> {
        let topics = [["cat", "dog", "pet"], ["car", "bus", "drive"], ["soup", "bread", "eat"]];
        let vector = |text: &&str| {
            let text = text.to_lowercase();
            let words = || text.split(|c: char| !c.is_alphabetic());
            topics.map(|topic| words().filter(|word| topic.contains(word)).count() as f32).into()
        };
        Ok(Embeddings::new(
            texts.iter().map(vector).collect(),
            Usage::tokens(texts.len() as u64, 0),
        ))
    }
}

/// Tests a store, by keywords alone and with vectors. `fresh` gives a new and empty one each time,
/// and `scratch` is an empty folder.
///
/// # Panics
/// If it breaks the contract.
pub async fn check<S: Storage + Clone>(mut fresh: impl AsyncFnMut() -> S, scratch: &Path) {
    for (name, builder) in
        [("keywords", Index::builder()), ("both", Index::builder().embedder(Topics("topics")))]
    {
        let index = builder.open(fresh().await).await.unwrap();
        assert!(found(index.search("anything")).await.is_empty());
        documents_come_back_and_are_replaced(&index.tenant("a")).await;
        rare_words_count_most(&index.tenant("b")).await;
        any_text_stays_text(&index.tenant("'\"\\%_é")).await;
        filters_agree(&index.tenant("c")).await;
        a_filter_comes_before_the_limit(&index.tenant("d")).await;
        folders_are_kept_apart(&index.tenant("e"), &scratch.join(name)).await;
        writers_at_once_leave_one_version(&index.tenant("f")).await;
        owners_are_kept_apart(&index).await;
    }
    vectors_find_and_are_reused(fresh().await).await;
    the_first_embedder_holds(fresh().await).await;
}

/// Fills a new store with what [`check_sample`] expects. Keep the result as a fixture of its format.
///
/// # Panics
/// If the store fails.
pub async fn write_sample(store: impl Storage) -> Added {
    let index = Index::builder().embedder(Topics("topics")).open(store).await.unwrap();
    index.tenant("acme").memories("ann").remember("Has a dog.").await.unwrap();
    index.tenant("acme").add([Document::text("menu", "Soup.")]).await.unwrap();
    let rules = Document::markdown(
        "rules",
        "# Animals\nA cat travels free.\n# Parking\nLeave the car outside.",
    );
    index
        .add([rules.titled("Rules").url("https://example.com/rules").with("year", 2026)])
        .await
        .unwrap()
}

/// Tests a store that [`write_sample`] filled, in this release or an earlier one.
///
/// # Panics
/// If something is missing, or would be embedded again.
pub async fn check_sample(store: impl Storage + Clone) {
    let index = Index::builder().embedder(Topics("topics")).open(store.clone()).await.unwrap();
    for query in ["travelling", "pet"] {
        let passages = index.search(query).filter(Filter::is("year", 2026)).await.unwrap();
        assert_eq!(passages.iter().map(|it| it.source()).collect::<Vec<_>>(), ["Rules: Animals"]);
    }
    assert_eq!(found(index.tenant("acme").search("eat")).await, ["menu"]);
    let memories = index.tenant("acme").memories("ann");
    assert_eq!(memories.list().await.unwrap(), [memories.remember("has a DOG.").await.unwrap()]);
    assert_eq!(write_sample(store).await.unchanged, 1);
    assert_eq!(add(&index, &[("more", "Bread.")]).await.new, 1);
    assert_eq!(index.add([Document::text("menu", "Soup.")]).await.unwrap().embedded, 1);
    assert_eq!(
        index.tenant("acme").add([Document::text("copy", "Soup.")]).await.unwrap().embedded,
        0
    );
}

/// The ids of the passages' documents, in order.
async fn found(query: Query) -> Vec<String> {
    query.await.unwrap().into_iter().map(|passage| passage.document.id).collect()
}

async fn add(index: &Index, texts: &[(&str, &str)]) -> Added {
    index.add(texts.iter().map(|(id, text)| Document::markdown(*id, *text))).await.unwrap()
}

async fn documents_come_back_and_are_replaced(index: &Index) {
    add(index, &[("blank", " \n")]).await;
    let terms =
        Document::markdown("terms", "# Sale\nPrices are net.\n\n## Refunds\n\nThey take 14 days.");
    let terms = terms.titled("Conditions").url("https://example.com/t").with("year", 2026);
    assert_eq!(index.add([terms.clone()]).await.unwrap().new, 1);
    let passages = index.search("refunded").await.unwrap();
    let [passage] = &passages[..] else { panic!("{passages:?}") };
    assert_eq!((&*passage.source(), passage.line), ("Conditions: Sale > Refunds", 6));
    assert_eq!(
        (&*passage.text, &passage.document.fields["year"]),
        ("They take 14 days.", &json!(2026))
    );
    assert_eq!(passage.document, index.documents().await.unwrap()[1]);
    assert_eq!(found(index.search("conditions")).await.len(), 2, "a title is searched");
    assert_eq!(index.add([terms]).await.unwrap().unchanged, 1);

    assert_eq!(
        add(index, &[("terms", "Lost."), ("terms", "No returns."), ("blank", "Filled.")])
            .await
            .changed,
        2
    );
    assert!(found(index.search("refund prices lost")).await.is_empty());
    assert_eq!(found(index.search("returns")).await, ["terms"]);
    assert_eq!(index.remove(["terms", "terms", "never"]).await.unwrap(), 1);
    assert_eq!(found(index.search("returns filled")).await, ["blank"]);
}

async fn rare_words_count_most(index: &Index) {
    let common =
        (0..20).map(|n| Document::text(format!("common {n}"), "invoice invoice invoice sent"));
    index.add(common).await.unwrap();
    add(index, &[("rare", "a letter about a chargeback"), ("both", "invoice with a chargeback")])
        .await;
    let ids = found(index.search("invoice chargeback").limit(3)).await;
    assert_eq!(ids.len(), 3);
    assert!(ids[..2].iter().all(|id| ["rare", "both"].contains(&&**id)), "{ids:?}");
}

async fn any_text_stays_text(index: &Index) {
    let (id, long) = ("'; \\ \"{schema}\" $1 %\n".repeat(300), "x".repeat(5000));
    let odd = Document::whole(&id, format!("naïve\0 退款需要十四天 {long}"))
        .with("a\"\\.$", "\"\\\n\u{1}😀");
    index.add([odd]).await.unwrap();
    for query in ["naive", "退款", &long, "\"naïve\" AND (NEAR* -x:y ^ ' \\ \0 & | !"] {
        assert_eq!(found(index.search(query)).await, [&*id], "{query}");
    }
    assert_eq!(
        found(index.search("naive").filter(Filter::is("a\"\\.$", "\"\\\n\u{1}😀"))).await,
        [&*id]
    );
    assert!(found(index.search("\"*")).await.is_empty());
    assert_eq!(index.remove([id]).await.unwrap(), 1);
}

async fn filters_agree(index: &Index) {
    let values = json!([
        1,
        1.0,
        -2.5,
        1e21,
        u64::MAX,
        u64::MAX - 1,
        "1",
        "B",
        "a",
        "ab",
        "é",
        "",
        true,
        false
    ]);
    let values = values.as_array().unwrap();
    let held = values.iter().cloned().chain([json!([]), json!(["a", 1, true])]);
    let documents =
        held.enumerate().map(|(n, value)| Document::text(n.to_string(), "a cat").with("f", value));
    index.add(documents.chain([Document::text("none", "a cat")])).await.unwrap();

    let tests = |value: &serde_json::Value| {
        [Filter::is, Filter::at_least, Filter::at_most].map(|test| test("f", value.clone()))
    };
    let mut filters: Vec<_> = values.iter().flat_map(tests).collect();
    filters.extend([
        Filter::starts_with("f", "a"),
        Filter::any_of("f", Vec::<u8>::new()),
        Filter::any_of("f", 0..5000),
        Filter::All(Vec::new()),
        Filter::is("f", "a").or(Filter::is("f", "B")).and(!Filter::is("f", 1)),
    ]);
    let documents = index.documents().await.unwrap();
    for filter in filters.into_iter().flat_map(|filter| [!filter.clone(), filter]) {
        let passing = documents.iter().filter(|it| filter.matches(&it.fields));
        let mut ids = found(index.search("cat").limit(100).filter(filter.clone())).await;
        ids.sort();
        assert_eq!(ids, passing.map(|it| &*it.id).collect::<Vec<_>>(), "{filter:?}");
    }
}

async fn a_filter_comes_before_the_limit(index: &Index) {
    let better = (0..600).map(|n| Document::text(n.to_string(), "cat cat cat"));
    index
        .add(better.chain([Document::text("mine", "a cat on a bus to town").with("mine", true)]))
        .await
        .unwrap();
    assert_eq!(found(index.search("cat").filter(Filter::is("mine", true))).await, ["mine"]);
    assert_eq!(found(index.search("cat").limit(1000)).await.len(), 601);
}

async fn folders_are_kept_apart(index: &Index, scratch: &Path) {
    for folder in ["docs", "docs2"] {
        fs::create_dir_all(scratch.join(folder)).unwrap();
        fs::write(scratch.join(folder).join("a.md"), "Words.").unwrap();
        index.add_folder(Folder::new(scratch.join(folder)).named(folder)).await.unwrap();
    }
    add(index, &[("docs/own.md", "Words.")]).await;
    fs::remove_file(scratch.join("docs/a.md")).unwrap();
    assert_eq!(
        index.add_folder(Folder::new(scratch.join("docs")).named("docs")).await.unwrap().removed,
        1
    );
    let left: Vec<_> = index.documents().await.unwrap().into_iter().map(|it| it.id).collect();
    assert_eq!(left, ["docs/own.md", "docs2/a.md"]);
}

async fn writers_at_once_leave_one_version(index: &Index) {
    let mut tasks = tokio::task::JoinSet::new();
    for n in 0..12 {
        let (index, text) = (index.clone(), format!("# One\nversion {n}\n# Two\nversion {n}"));
        tasks.spawn(async move {
            add(&index, &[("a", &text), ("b", &text)]).await;
            index.search("version").limit(10).await.unwrap()
        });
    }
    let mut seen = tasks.join_all().await;
    seen.push(index.search("version").limit(10).await.unwrap());
    assert_eq!(seen[12].len(), 4);
    for passages in seen {
        let mut texts: Vec<_> =
            passages.iter().filter(|it| it.document.id == "a").map(|it| &it.text).collect();
        texts.dedup();
        assert!(texts.len() <= 1, "{texts:?}");
    }
}

async fn owners_are_kept_apart(index: &Index) {
    let names = ["x", "X", "xy", "x\"/", "x\"/documents", "%", "null"];
    let owners: Vec<_> =
        names.iter().map(|name| index.tenant(*name)).chain([index.clone()]).collect();
    for (n, owner) in owners.iter().enumerate() {
        assert_eq!(add(owner, &[("same", &format!("dog {n}"))]).await.new, 1);
        for user in ["u", "u2"] {
            owner.memories(user).remember(&format!("dog {n} of {user}")).await.unwrap();
        }
    }
    assert_eq!(owners[0].erase().await.unwrap(), 3);
    assert!(owners[0].memories("u").list().await.unwrap().is_empty());
    assert!(found(owners[0].search("dog")).await.is_empty());
    for (n, owner) in owners.iter().enumerate().skip(1) {
        let texts: Vec<_> =
            owner.search("dog").await.unwrap().into_iter().map(|it| it.text).collect();
        assert_eq!(texts, [format!("dog {n}")]);
        assert_eq!(owner.memories("u").erase().await.unwrap(), 1);
        let left = owner.memories("u2").recall("dog", 10).await.unwrap();
        assert_eq!(left.iter().map(|it| &*it.text).collect::<Vec<_>>(), [format!("dog {n} of u2")]);
        assert!(!owner.memories("u").forget(&left[0].id).await.unwrap());
        assert!(owner.memories("u2").forget(&left[0].id).await.unwrap());
    }
}

async fn vectors_find_and_are_reused(store: impl Storage) {
    let index = Index::builder().embedder(Topics("topics")).open(store).await.unwrap();
    let added = add(
        &index,
        &[("a", "# A\nA cat.\n# B\nA bus."), ("b", "Soup in a car."), ("c", "Soup in a car.")],
    )
    .await;
    assert_eq!((added.embedded, added.usage.input), (3, 3));
    assert_eq!(index.search("pet").await.unwrap()[0].text, "A cat.");
    assert_eq!(found(index.search("drive")).await.len(), 3);
    assert_eq!(found(index.search("drive").min_similarity(0.8)).await, ["a"]);

    assert_eq!(add(&index, &[("a", "# New\nBread.\n# A\nA cat.\n# B\nA bus.")]).await.embedded, 1);
    assert_eq!(index.search("drive").await.unwrap()[0].line, 6);
    let elsewhere = add(&index.tenant("other"), &[("b", "Soup in a car.")]).await;
    assert_eq!(elsewhere.embedded, 1, "a tenant cannot tell what another holds");
}

async fn the_first_embedder_holds(store: impl Storage + Clone) {
    let open = async |name| Index::builder().embedder(Topics(name)).open(store.clone()).await;
    let (first, second) = (open("it's first").await.unwrap(), open("second").await.unwrap());
    add(&first, &[("a", "A cat.")]).await;
    let refusals = [
        second.add([Document::text("a", "A bus.")]).await.unwrap_err(),
        second.search("cat").await.unwrap_err(),
        open("second").await.unwrap_err(),
        Index::open(store.clone()).await.unwrap_err(),
    ];
    for refusal in refusals {
        assert!(
            refusal.kind() == ErrorKind::Config && refusal.message().contains("`it's first`"),
            "{refusal}"
        );
    }
    assert_eq!(found(open("it's first").await.unwrap().search("pet")).await, ["a"]);
}
