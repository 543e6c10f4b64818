//! `cargo run --release --manifest-path bench/Cargo.toml [peers|wide|early|build|stress] [FILTER]`

mod builds;
mod chart;
mod clients;
mod mock;
mod suites;
mod tls;
mod wire;

use rustix::process::{Resource, getrlimit, setrlimit};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // Thousands of connections are open at once, here and in the clients.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files)?;

    let argument = |index| std::env::args().nth(index).unwrap_or_default();
    match &*argument(1) {
        "" | "peers" => suites::peers(&argument(2)).await,
        "wide" => suites::wide(&argument(2)).await,
        "early" => suites::early().await,
        "stress" => suites::stress(argument(2).parse().unwrap_or(100_000)).await,
        "build" => builds::compare(&argument(2)).await,
        other => {
            anyhow::bail!("there is no suite `{other}`: use peers, wide, early, build or stress")
        }
    }
}
