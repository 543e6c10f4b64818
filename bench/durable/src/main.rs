//! `durable steps|waiting STORE`, where the store is a Postgres URL or a new SQLite file.

mod steps;
mod waiting;

use amphi::store::Store;
use anyhow::{Result, bail};

#[tokio::main]
async fn main() -> Result<()> {
    let [_, suite, place] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: durable steps|waiting STORE");
    };
    if place.starts_with("postgres") {
        run(suite, amphi::postgres::Store::connect(place).await?, place).await
    } else {
        run(suite, amphi::sqlite::Store::open(place)?, place).await
    }
}

async fn run(suite: &str, store: impl Store, place: &str) -> Result<()> {
    match suite {
        "steps" => steps::measure(store).await,
        "waiting" => waiting::measure(store, place).await,
        "worker" => waiting::work(store).await,
        _ => bail!("there is no suite `{suite}`"),
    }
}
