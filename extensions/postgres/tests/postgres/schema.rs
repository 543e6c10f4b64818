//! Creating a store, upgrading it, and leaving alone what is not one.

use futures_util::future::join_all;

use crate::common::*;

async fn refusal(builder: Builder, server: &Server) -> String {
    builder.connect(server.url()).await.unwrap_err().to_string()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn replicas_that_start_together_migrate_once() {
    let server = Server::start();
    for round in 0..5 {
        let start =
            || tokio::spawn(Store::builder().schema(format!("s{round}")).connect(server.url()));
        for store in join_all((0..12).map(|_| start())).await {
            assert!(store.unwrap().unwrap().runs().await.unwrap().is_empty());
        }
        assert_eq!(server.count(&format!("TABLE s{round}.amphi_migrations")).await, 1);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_store_of_version_1_opens_and_its_runs_finish() {
    let server = Server::start();
    server.execute(include_str!("../fixtures/store-v1.sql")).await;
    let store = server.store().await;
    let statuses: Vec<_> = store.runs().await.unwrap().iter().map(|run| run.status).collect();
    assert_eq!(statuses, [Status::Done, Status::Waiting, Status::Queued]);

    let agent = asker(&store).sessions(store.clone());
    assert_eq!(agent.resume("queued".into()).await.unwrap_err().kind(), ErrorKind::Suspended);
    for wait in store.waits().await.unwrap() {
        store.resolve(&wait.id, yes()).await.unwrap();
    }
    for id in ["done", "waiting", "queued"] {
        assert_eq!(agent.resume(id.into()).await.unwrap().output, "yes");
    }
    assert_eq!(store.load("chat").await.unwrap().messages.len(), 4);
    assert_eq!(store.document("note").await.unwrap().unwrap().body, json!({"kept": true}));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn what_it_cannot_use_is_left_as_it_is() {
    let server = Server::start();
    assert!(refusal(Store::builder().existing(), &server).await.contains("holds no store"));
    assert_eq!(server.count("SELECT FROM pg_namespace WHERE nspname = 'amphi'").await, 0);

    ask(&server.store().await).await;
    let existing = Store::builder().existing().connect(server.url()).await.unwrap();
    assert_eq!(existing.runs().await.unwrap().len(), 1);
    server.execute("INSERT INTO amphi.amphi_migrations VALUES (99)").await;
    assert!(refusal(Store::builder(), &server).await.contains("version 99"));
    assert_eq!(server.count("TABLE amphi.amphi_migrations").await, 2);

    server.execute("CREATE SCHEMA theirs; CREATE TABLE theirs.sessions ()").await;
    assert!(refusal(Store::builder().schema("theirs"), &server).await.contains("already exists"));
    assert_eq!(server.count("SELECT FROM pg_tables WHERE schemaname = 'theirs'").await, 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_schemas_name_stays_text() {
    let server = Server::start();
    let name = r#"A"; DROP x; --'$1 {now} {schema} $$ \é"#;
    let store = without_polling().schema(name).connect(server.url()).await.unwrap();
    let other = Store::builder().schema(name).connect(server.url()).await.unwrap();
    let wait = ask(&store).await;
    let (claim, _) = store.claim(wait.run).await.unwrap();
    other.resolve(&wait.id, yes()).await.unwrap();
    assert_eq!(timeout(LONG, claim.news()).await.unwrap(), News::Input);
    let found = "SELECT FROM pg_namespace WHERE nspname = $1::text";
    assert_eq!(server.client().await.query(found, &[&name]).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_role_needs_no_more_than_its_schema() {
    let server = Server::start();
    let roles =
        "CREATE ROLE owner LOGIN; CREATE ROLE app LOGIN; CREATE SCHEMA amphi AUTHORIZATION owner";
    server.execute(roles).await;
    let connect = |role| Store::connect(server.url().replace("postgres@", &format!("{role}@")));
    connect("owner").await.unwrap();
    let grants = "GRANT USAGE ON SCHEMA amphi TO app;
                  GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA amphi TO app";
    server.execute(grants).await;
    let store = connect("app").await.unwrap();
    let wait = store.resolve(&ask(&store).await.id, yes()).await.unwrap();
    assert_eq!(asker(&store).resume(wait.run).await.unwrap().output, "yes");
    assert!(store.swap_document("d", None, Some(json!(1))).await.unwrap());
}
