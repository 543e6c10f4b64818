#!/usr/bin/env bash
# `run.sh steps [ROUNDS]` or `run.sh waiting`, on a new Postgres with its default settings.
set -euo pipefail
cd "$(dirname "$0")/../.."
. .ci/tools.sh
export CARGO_TARGET_DIR=$PWD/target
cargo build --quiet --release --manifest-path bench/Cargo.toml -p durable
durable=$CARGO_TARGET_DIR/release/durable

. bench/postgres.sh

if [ "${1:-steps}" = waiting ]; then
  echo "Postgres, at a load of $(cut -d' ' -f1 /proc/loadavg)"
  measure "$durable" waiting
  echo "SQLite, at a load of $(cut -d' ' -f1 /proc/loadavg)"
  "$durable" waiting "$work/amphi.db"
  exit
fi

peers=$TOOLS/durable-peers
[ -d "$peers" ] || python3 -m venv "$peers"
"$peers/bin/pip" install --quiet --disable-pip-version-check -r bench/durable/requirements.txt
for round in $(seq "${2:-3}"); do
  echo "round $round, at a load of $(cut -d' ' -f1 /proc/loadavg)"
  measure "$durable" steps
  for peer in langgraph dbos-threads dbos-async; do
    for processes in 1 2; do
      measure "$peers/bin/python" bench/durable/peers.py "$peer" "$processes"
    done
  done
done
