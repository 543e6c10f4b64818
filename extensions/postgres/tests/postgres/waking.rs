//! How a process hears of what another has done.

use amphi_postgres::deadpool_postgres::{Manager, Pool};
use tokio_postgres::NoTls;

use crate::common::*;

const LISTENERS: &str = "FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND state = 'idle'";

fn pool(server: &Server) -> Pool {
    Pool::builder(Manager::new(server.url().parse().unwrap(), NoTls)).build().unwrap()
}

/// `other` answers a run that `store` has, and then cancels it.
async fn hears(store: &Store, other: &Store) {
    let wait = ask(other).await;
    let (claim, _) = store.claim(wait.run).await.unwrap();
    other.resolve(&wait.id, yes()).await.unwrap();
    assert_eq!(timeout(LONG, claim.news()).await.unwrap(), News::Input);

    let mut changes = store.changes();
    other.cancel(wait.run, "enough").await.unwrap();
    timeout(LONG, changes.wait_for(Some(wait.run))).await.unwrap();
    until("it hears why", async || claim.news().await == News::Cancelled("enough".into())).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn listening_goes_on_after_its_connection_is_killed() {
    let server = Server::start();
    let other = without_polling().with_pool(pool(&server)).await.unwrap();
    let store = without_polling().connect(server.url()).await.unwrap();
    let listens = async || server.count(&format!("SELECT {LISTENERS}")).await == 1;
    until("it listens", listens).await;
    hears(&store, &other).await;

    let kill = format!("SELECT pg_terminate_backend(pid, 10000) {LISTENERS}");
    assert_eq!(server.count(&kill).await, 1);
    hears(&store, &other).await;
    until("it listens again", listens).await;
    hears(&store, &other).await;

    drop(store);
    until("a dropped store stops listening", async || !listens().await).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_applications_pool_polls_or_is_told_where_to_listen() {
    let server = Server::start();
    let polling = Store::builder().with_pool(pool(&server)).await.unwrap();
    let other = without_polling().with_pool(pool(&server)).await.unwrap();
    hears(&polling, &other).await;
    assert_eq!(server.count(&format!("SELECT {LISTENERS}")).await, 0);

    let listening = without_polling().listen_on(server.url()).with_pool(pool(&server));
    hears(&listening.await.unwrap(), &other).await;
}
