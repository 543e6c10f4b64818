//! The index, in real files.

use std::fs;
use std::path::Path;

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, ToolCall};
use amphi_search::conformance::{Topics, check, check_sample, write_sample};
use amphi_search::{Document, Index};
use amphi_sqlite::{SearchStore, Store};
use serde_json::json;
use tempfile::tempdir;

#[tokio::test(flavor = "multi_thread")]
async fn it_keeps_the_contract() {
    let (folder, mut numbers) = (tempdir().unwrap(), 0..);
    let fresh =
        async || SearchStore::open(folder.path().join(format!("{:?}.db", numbers.next()))).unwrap();
    check(fresh, folder.path()).await;
}

#[tokio::test]
async fn an_index_of_version_1_opens_and_so_does_a_new_one() {
    let folder = tempdir().unwrap();
    let [old, new] = ["old.db", "new.db"].map(|name| folder.path().join(name));
    write_sample(SearchStore::open(&new).unwrap()).await;
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/index-v1.db"), &old).unwrap();
    for path in [old, new] {
        check_sample(SearchStore::open(path).unwrap()).await;
    }
}

#[tokio::test]
async fn what_it_cannot_use_is_left_as_it_is() {
    let folder = tempdir().unwrap();
    let [runs, newer, terms] =
        ["runs.db", "newer.db", "terms.db"].map(|name| folder.path().join(name));
    drop(Store::open(&runs).unwrap());
    drop(SearchStore::open(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    for (path, cause) in
        [(&runs, "an index needs one of its own"), (&newer, "an index of version 99")]
    {
        let before = fs::read(path).unwrap();
        let refusal = SearchStore::open(path).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(fs::read(path).unwrap(), before);
    }

    write_sample(SearchStore::open(&terms).unwrap()).await;
    let change = "UPDATE setup SET body = json_set(body, '$.terms', 99)";
    rusqlite::Connection::open(&terms).unwrap().execute(change, []).unwrap();
    let opened =
        Index::builder().embedder(Topics("topics")).open(SearchStore::open(&terms).unwrap());
    assert!(opened.await.unwrap_err().message().contains("keywords of version 99"));
}

#[tokio::test(flavor = "multi_thread")]
async fn handles_that_write_at_once_lose_nothing() {
    let folder = tempdir().unwrap();
    let open = async || {
        Index::open(SearchStore::open(folder.path().join("index.db")).unwrap()).await.unwrap()
    };
    let mut tasks = tokio::task::JoinSet::new();
    for writer in 0..4 {
        let index = open().await;
        tasks.spawn(async move {
            for n in 0..10 {
                index.add([Document::text(format!("{writer} {n}"), "shared")]).await.unwrap();
            }
        });
    }
    tasks.join_all().await;
    assert_eq!(open().await.search("shared").limit(100).await.unwrap().len(), 40);
}

fn holds(folder: &Path, word: &str) -> bool {
    let has = |bytes: Vec<u8>| bytes.windows(word.len()).any(|window| window == word.as_bytes());
    fs::read_dir(folder).unwrap().any(|file| has(fs::read(file.unwrap().path()).unwrap()))
}

#[tokio::test]
async fn what_is_erased_is_gone_from_the_files() {
    let folder = tempdir().unwrap();
    let store = SearchStore::open(folder.path().join("index.db")).unwrap();
    let index = Index::builder().embedder(Topics("topics")).open(store).await.unwrap();
    let (ann, bob, acme) =
        (index.memories("annzzq"), index.memories("bob"), index.tenant("acmezzq"));
    // In turns, so that they share pages, and those are split and merged.
    for n in 0..60 {
        ann.remember(&format!("qqann fact {n} {}", "padding ".repeat(n))).await.unwrap();
        bob.remember(&format!("qqbob fact {n}")).await.unwrap();
        acme.add([Document::text(format!("qqid{}", n % 7), format!("qqacm {n}"))]).await.unwrap();
    }
    let single = bob.remember("qqsingl").await.unwrap();
    let is_kept = |word| holds(folder.path(), word);
    assert!(["qqann", "annzzq", "qqacm", "qqid", "acmezzq", "qqsingl"].into_iter().all(is_kept));

    bob.remember("qqmodel").await.unwrap();
    let agent =
        Agent::new(ScriptedModel::default()).tools(index.memory_tools(|_| Some("bob".into())));
    assert!(is_kept("qqmodel"));
    agent.call(ToolCall::new("forget", json!({"id": "qqmodel"}))).await.unwrap();
    assert!(!is_kept("model"));
    assert!(bob.forget(&single.id).await.unwrap());
    assert!(!is_kept("singl"));
    assert_eq!(ann.erase().await.unwrap(), 60);
    assert!(!is_kept("qann") && !is_kept("annzzq"));
    assert_eq!(acme.erase().await.unwrap(), 7);
    assert!(!is_kept("qacm") && !is_kept("qqid") && !is_kept("acmezzq"));
    assert_eq!(bob.recall("qqbob", 100).await.unwrap().len(), 60);
}
