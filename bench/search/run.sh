#!/usr/bin/env bash
# `run.sh [PASSAGES...]`: adds and queries in each store, and queries rig's in-memory store.
set -euo pipefail
cd "$(dirname "$0")/../.."
. .ci/tools.sh
export CARGO_TARGET_DIR=$PWD/target
cargo build --quiet --release --manifest-path bench/Cargo.toml -p search
cargo build --quiet --release --manifest-path bench/search/rig/Cargo.toml --ignore-rust-version
. bench/postgres.sh

for size in ${@:-10000 100000}; do
  echo "at a load of $(cut -d' ' -f1 /proc/loadavg)"
  # In turns, so that a busy machine slows both.
  for _ in 1 2 3; do
    target/release/search-with-rig "$size"
    target/release/search "$size" memory
  done
  target/release/search "$size" sqlite
  measure target/release/search "$size"
done
