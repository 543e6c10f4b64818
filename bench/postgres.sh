# Sourced by benchmarks. Starts a new Postgres with its default settings, which stops when the script ends.
postgres_tools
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
