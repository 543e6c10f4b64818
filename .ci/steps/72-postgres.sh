# The Postgres store and index against a real server. Each test starts and stops its own.
. .ci/tools.sh
postgres_tools
cargo test --workspace --test postgres -- --ignored --test-threads 2
