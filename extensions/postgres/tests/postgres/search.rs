//! The index, with and without pgvector.

use amphi_postgres::SearchStore;
use amphi_search::conformance::{Topics, check, check_sample, write_sample};
use amphi_search::{Document, Index};
use futures_util::future::join_all;

use crate::common::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres with pgvector"]
async fn it_keeps_the_contract() {
    let (server, scratch, mut numbers) = (Server::start(), tempfile::tempdir().unwrap(), 0..);
    server.execute(r#"CREATE SCHEMA "Off path"; CREATE EXTENSION vector SCHEMA "Off path""#).await;
    let fresh = async || {
        let schema = format!("an \"index\" {:?}", numbers.next());
        Store::builder().schema(schema).connect_search(server.url()).await.unwrap()
    };
    check(fresh, scratch.path()).await;
}

#[tokio::test]
#[ignore = "needs Postgres with pgvector"]
async fn an_index_of_version_1_opens_beside_a_store_and_a_newer_one_does_not() {
    let server = Server::start();
    server.execute(include_str!("../fixtures/index-v1.sql")).await;
    assert!(server.store().await.runs().await.unwrap().is_empty());
    check_sample(SearchStore::connect(server.url()).await.unwrap()).await;

    server.execute("INSERT INTO amphi.index_migrations VALUES (99)").await;
    let refusal = SearchStore::connect(server.url()).await.unwrap_err();
    assert!(refusal.message().contains("an index of version 99"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres with pgvector"]
async fn replicas_that_start_together_make_one_index() {
    let server = Server::start();
    let start =
        |url| tokio::spawn(async { write_sample(SearchStore::connect(url).await.unwrap()).await });
    for started in join_all((0..8).map(|_| start(server.url()))).await {
        started.unwrap();
    }
    check_sample(SearchStore::connect(server.url()).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs Postgres with pgvector"]
async fn only_an_embedder_needs_the_extension_and_erasing_leaves_no_row() {
    let server = Server::start();
    server.execute("CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO app").await;
    let url = server.url().replace("postgres@", "app@");
    let store = async |schema| Store::builder().schema(schema).connect_search(&url).await.unwrap();
    let note = || [Document::text("note", "A cat.")];
    assert_eq!(Index::open(store("words").await).await.unwrap().add(note()).await.unwrap().new, 1);

    let index =
        Index::builder().embedder(Topics("topics")).open(store("both").await).await.unwrap();
    let refusal = index.add(note()).await.unwrap_err();
    assert!(refusal.message().contains("CREATE EXTENSION vector"), "{refusal}");
    server.execute("CREATE EXTENSION vector").await;
    assert_eq!(index.add(note()).await.unwrap().new, 1);

    index.erase().await.unwrap();
    for table in ["documents", "passages", "terms", "vectors"] {
        assert_eq!(server.count(&format!(r#"SELECT 1 FROM "both".index_{table}"#)).await, 0);
    }
}
