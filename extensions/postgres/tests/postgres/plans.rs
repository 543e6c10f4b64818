//! How many rows a worker's query reads in a table that Postgres has not analysed yet.

use deadpool_postgres::{Manager, Pool};

use crate::common::*;

const READ: &str =
    "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'runs'";

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_look_for_due_runs_reads_neither_all_sleepers_nor_a_whole_backlog() {
    for (due_ms, taken) in [(i64::MAX / 2, 0), (1, 10)] {
        let server = Server::start();
        // One connection, so that its counts are the only ones to wait for.
        let manager = Manager::new(server.url().parse().unwrap(), tokio_postgres::NoTls);
        let pool = Pool::builder(manager).max_size(1).build().unwrap();
        let store = without_polling().with_pool(pool.clone()).await.unwrap();
        let fill = format!(
            "ALTER TABLE amphi.runs SET (autovacuum_enabled = false);
             INSERT INTO amphi.runs (id, agent, due_ms, started_ms, updated_ms, version)
             SELECT gen_random_uuid(), 'Asker', {due_ms}, 1, 1, gen_random_uuid()
             FROM generate_series(1, 20000)"
        );
        pool.get().await.unwrap().batch_execute(&fill).await.unwrap();
        let read = async || -> i64 {
            let client = pool.get().await.unwrap();
            client.batch_execute("SELECT pg_stat_force_next_flush()").await.unwrap();
            client.query_one(READ, &[]).await.unwrap().get(0)
        };

        // After five calls, Postgres may change to a plan that ignores the values.
        let (before, mut held) = (read().await, Vec::new());
        for _ in 0..8 {
            let due = store.claim_due(&["Asker".into()], &[], 10).await.unwrap();
            assert_eq!(due.runs.len(), taken);
            held.push(due);
        }
        let rows = read().await - before;
        assert!((1..2000).contains(&rows), "{rows} rows were read");
    }
}
