//! Leases that lapse, replies that are lost, and a server that restarts or refuses a row.

use crate::common::*;
use crate::relay::{Link, Relay};

const LEASE: Duration = Duration::from_secs(2);

async fn take_due(store: &Store) -> Vec<amphi_store::Taken<amphi_postgres::Hold>> {
    store.claim_due(&["Asker".into()], &[], 10).await.unwrap().runs
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn an_owner_that_is_cut_off_loses_its_run_and_its_session() {
    let server = Server::start();
    let (relay, other) = (Relay::to(&server).await, server.store().await);
    let owner = Store::builder().lease(LEASE).with_pool(relay.pool()).await.unwrap();
    let id = asker(&other).run("Yes?").queue().await.unwrap();
    let (claim, mut entries) = owner.claim(id).await.unwrap();
    let (_, start) = entries.pop_first().unwrap();
    let _lock = owner.lock("s").await.unwrap();

    assert!(timeout(LEASE * 3, other.lock("s")).await.is_err(), "a lock is renewed");
    assert!(take_due(&other).await.is_empty(), "a claim is renewed");

    relay.set(Link::Down);
    let late = claim.record(path(&[7]), start);
    let mut taken = Vec::new();
    until("the lease lapses", async || {
        taken.extend(take_due(&other).await);
        !taken.is_empty()
    })
    .await;
    timeout(LONG, other.lock("s")).await.expect("the lock lapses").unwrap();

    relay.set(Link::Up);
    assert!(late.await.unwrap_err().message().contains("no longer owns"));
    assert!(claim.release(Ending::Done("late".into())).await.is_err());
    assert!(!other.steps(id).await.unwrap().contains_key(&path(&[7])));
    taken[0].claim.release(Ending::Done("in time".into())).await.unwrap();
    assert_eq!(owner.outcome::<String>(id).await.unwrap(), "in time");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_lapsed_lease_leaves_a_waiting_run_waiting() {
    let server = Server::start();
    let (owner, other) =
        (without_polling().connect(server.url()).await.unwrap(), server.store().await);
    let id = ask(&owner).await.run;
    let _claim = owner.claim(id).await.unwrap();
    server.execute("UPDATE amphi.runs SET lease_ms = 0").await;
    until("the run is freed", async || {
        assert!(take_due(&other).await.is_empty());
        server.count("SELECT FROM amphi.runs WHERE claim IS NULL").await == 1
    })
    .await;
    assert_eq!(other.run(id).await.unwrap().unwrap().status, Status::Waiting);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_write_that_is_sent_again_does_not_undo_an_answer() {
    let server = Server::start();
    let (relay, other) = (Relay::to(&server).await, server.store().await);
    let owner = without_polling().with_pool(relay.pool()).await.unwrap();
    let wait = ask(&owner).await;
    let (claim, entries) = owner.claim(wait.run).await.unwrap();

    relay.set(Link::LosesReplies);
    let written = claim.record(wait.step.clone(), entries[&wait.step].clone());
    let is_stored = "SELECT FROM amphi.runs WHERE written > 0";
    until("the write is stored", async || server.count(is_stored).await == 1).await;
    other.resolve(&wait.id, yes()).await.unwrap();
    relay.set(Link::Up);
    written.await.unwrap();

    claim.release(Ending::Interrupted).await.unwrap();
    assert_eq!(asker(&other).resume(wait.run).await.unwrap().output, "yes");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_claim_whose_reply_is_lost_still_holds() {
    let server = Server::start();
    let relay = Relay::to(&server).await;
    let store = without_polling().with_pool(relay.pool()).await.unwrap();
    let id = ask(&store).await.run;

    relay.set(Link::LosesReplies);
    let mend = async {
        let is_claimed = "SELECT FROM amphi.runs WHERE claim IS NOT NULL";
        until("the run is claimed", async || server.count(is_claimed).await == 1).await;
        relay.set(Link::Up);
    };
    let (claim, entries) = tokio::join!(store.claim(id), mend).0.unwrap();
    assert_eq!(entries.len(), 2);
    claim.release(Ending::Interrupted).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_claim_outlives_a_restart() {
    let server = Server::start();
    let store = Store::builder().lease(LEASE).connect(server.url()).await.unwrap();
    let wait = ask(&store).await;
    let (claim, entries) = store.claim(wait.run).await.unwrap();

    server.control("stop");
    let written = claim.record(path(&[1]), entries[&wait.step].clone());
    let outage = async {
        sleep(LEASE * 2).await;
        server.control("start");
    };
    let (written, listed, ()) = tokio::join!(written, store.runs(), outage);
    assert_eq!((written.unwrap(), listed.unwrap().len()), ((), 1));
    claim.release(Ending::Interrupted).await.unwrap();
    assert_eq!(store.steps(wait.run).await.unwrap().len(), 3);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_row_that_is_refused_fails_its_run_alone() {
    let server = Server::start();
    let store = server.store().await;
    server.execute("ALTER TABLE amphi.steps ADD CHECK (path <> '[13]')").await;
    let (first, second) = (ask(&store).await, ask(&store).await);
    let ((unlucky, entries), (lucky, _)) =
        tokio::try_join!(store.claim(first.run), store.claim(second.run)).unwrap();
    let write = |claim, index| Claim::record(claim, path(&[index]), entries[&path(&[])].clone());

    let (refused, beside, after) =
        tokio::join!(write(&unlucky, 13), write(&lucky, 1), write(&unlucky, 14));
    assert!(refused.unwrap_err().message().contains("check constraint"));
    assert!(beside.is_ok() && after.is_err());
    assert_eq!(store.steps(first.run).await.unwrap().len(), 2);
    assert_eq!(store.steps(second.run).await.unwrap().len(), 3);
}
