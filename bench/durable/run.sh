#!/usr/bin/env bash
# `run.sh steps [ROUNDS]` or `run.sh waiting`, on a new Postgres with its default settings.
set -euo pipefail
cd "$(dirname "$0")/../.."
. .ci/tools.sh
postgres_tools
export CARGO_TARGET_DIR=$PWD/target
cargo build --quiet --release --manifest-path bench/Cargo.toml -p durable
durable=$CARGO_TARGET_DIR/release/durable

work=$(mktemp -d)
as_server=()
if [ "$EUID" = 0 ]; then
  chown 65534:65534 "$work"
  as_server=(setpriv --reuid 65534 --regid 65534 --clear-groups)
fi
server() { (cd "$work" && "${as_server[@]}" "$@" >/dev/null); }
trap 'server pg_ctl -D data -m immediate stop; rm -rf "$work"' EXIT
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
server initdb -D data -U postgres -A trust -E UTF8 --no-locale
server pg_ctl -D data -l log -o "-p $port -h 127.0.0.1 -k ''" start
url=postgresql://postgres@127.0.0.1:$port

# measure COMMAND...: gives the command the URL of an empty database.
measure() {
  psql -q "$url/postgres" -c 'SET client_min_messages = error' \
    -c 'DROP DATABASE IF EXISTS bench WITH (FORCE)' -c 'CREATE DATABASE bench'
  "$@" "$url/bench"
}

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
