# What users get, built outside the checkout with the oldest Rust that the crates declare.
. .ci/tools.sh

# workspace EXPRESSION: prints the items of a Python expression over `cargo metadata`.
workspace() {
  cargo metadata --no-deps --format-version 1 | python3 -c "
import json, sys
meta: dict = json.load(sys.stdin)
public: list[dict] = [crate for crate in meta['packages'] if crate['publish'] != []]
print(*($1))"
}

# says TEXT COMMAND...: fails unless the command succeeds and prints the text.
says() {
  local said
  said=$("${@:2}")
  grep -qF -- "$1" <<<"$said" || { echo "'${*:2}' did not print '$1', but: $said" >&2; return 1; }
}

missing=$(workspace "f'{crate[\"name\"]}:{key}' for crate in public
  for key in ['description', 'license', 'keywords', 'categories', 'readme', 'rust_version']
  if not crate[key]")
[ -z "$missing" ] || { echo "missing package metadata: $missing" >&2; exit 1; }

oldest=$(workspace "{crate['rust_version'] for crate in public}")
if [[ $(rustc --version) != "rustc $oldest"[.\ ]* ]]; then
  if rustup run "$oldest" rustc --version 2>/dev/null; then
    export RUSTUP_TOOLCHAIN=$oldest
  else
    conda_tool "rust-$oldest" "rust=$oldest"
  fi
fi
says "rustc $oldest" rustc --version

echo "--> each feature alone"
for feature in "" $(workspace "name for crate in public if crate['name'] == 'amphi' for name in crate['features']"); do
  cargo check --quiet --locked -p amphi --lib --no-default-features --features "$feature"
done

echo "--> TLS is rustls, and only on request"
crates_with() { cargo tree --quiet --locked -p amphi -e normal --prefix none --no-default-features --features "$1"; }
without_tls=$(crates_with "$(workspace "name for crate in public if crate['name'] == 'amphi'
  for name in crate['features'] if name not in ['default', 'rustls']")")
with_tls=$(crates_with default,mcp)
says "rustls v" echo "$with_tls"
if grep -E '^(rustls|native-tls|openssl-sys) ' <<<"$without_tls" || grep -E '^(native-tls|openssl-sys) ' <<<"$with_tls"; then
  exit 1
fi

# The same target folder, profile and lock file as the other steps, so that their builds are reused.
CARGO_TARGET_DIR=$(workspace "[meta['target_directory']]")
export CARGO_TARGET_DIR CARGO_PROFILE_DEV_DEBUG=false
unset AMPHI_MODEL AMPHI_STORE
crates=$(workspace "crate['name'] for crate in public")
version=$(workspace "{crate['version'] for crate in public}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
repository=$work/amphi

# A repository of the files as they are now, committed or not.
mkdir "$repository"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -xC "$repository"
git -C "$repository" init --quiet
git -C "$repository" add --all
git -C "$repository" -c user.name=CI -c user.email=ci@localhost commit --quiet --no-gpg-sign -m Snapshot

# chats PROGRAM: starts the chat server, sends it a message, and stops it as a deploy would.
chats() (
  exec 3< <(PORT=0 exec "$1")
  server=$!
  trap 'kill "$server" 2>/dev/null || true' EXIT
  read -r -t 60 _ _ address <&3
  ask() { curl -sSf --max-time 60 --noproxy '*' "$address$1" "${@:2}"; }
  says "<title>Chat</title>" ask /
  says "Words in your message: 3." ask /ag-ui -H "content-type: application/json" \
    -d '{"threadId": "first", "messages": [{"id": "1", "role": "user", "content": "one two three"}]}'
  kill "$server"
  wait "$server"
)

# runs TEMPLATE PROJECT: runs the built project in its folder, and reads its trace.
runs() (
  cd "$2"
  program=$CARGO_TARGET_DIR/debug/$2
  case $1 in
    agent) says "This reply is scripted" "$program"; says "tool count_words" amphi trace ;;
    workflow) says "Model calls: 1. Recovered steps: 1." "$program"; says "recovery of step 0" amphi trace ;;
    chat) chats "$program"; says "tool count_words" amphi trace ;;
    worker)
      says "Queued" "$program" queue Another job
      says "Done: This reply is scripted" "$program"
      says "tool publish" amphi trace
      says "done" amphi runs list
      ;;
  esac
)

# passes COUNT: builds the projects in this folder, and fails unless each passes its test.
passes() {
  local said
  cp "$repository/Cargo.lock" .
  said=$(cargo test --quiet --workspace)
  [ "$(grep -c "ok. 1 passed" <<<"$said")" = "$1" ] || { echo "$said" >&2; return 1; }
  cargo build --quiet --workspace
}

echo "--> cargo install --git"
cd "$work"
cargo install --quiet --locked --debug --git "file://$repository" --root "$work/installed" amphi-cli
export PATH=$work/installed/bin:$PATH
says "amphi $version" amphi --version

echo "--> each starting point, from the git URL"
templates="agent workflow chat worker"
for template in $templates; do
  task=()
  [ $template != agent ] || task=(--task $'- Say "hi" \\ {task} */\r\n"# \xe2\x80\xae fn main() {}')
  amphi new $template-by-git --template $template "${task[@]}" >/dev/null
  says "git = \"file://$repository\"" cat $template-by-git/Cargo.toml
  (cd $template-by-git; passes 1)
  runs $template $template-by-git
done
says '- Say "hi" \ {task} */' amphi trace agent-by-git

echo "--> each starting point, from the archives"
cd "$repository"
cargo package --quiet --no-verify $(printf -- '-p %s ' $crates)
mkdir -p "$work/archives/.cargo"
cd "$work/archives"
echo "[patch.crates-io]" >.cargo/config.toml
for crate in $crates; do
  tar -xmf "$CARGO_TARGET_DIR/package/$crate-$version.crate"
  echo "$crate = { path = '$crate-$version' }" >>.cargo/config.toml
done
# Nothing but the archives is left to build from.
find "$repository" -mindepth 1 -maxdepth 1 ! -name Cargo.lock -exec rm -rf {} +
# Each has been built alone above, so here they join one workspace, which builds Amphi once.
mkdir projects
cd projects
printf '[workspace]\nmembers = ["*-by-archive"]\nresolver = "3"\n' >Cargo.toml
for template in $templates; do
  amphi new $template-by-archive --template $template --path "../amphi-$version" >/dev/null
  sed -i '/^\[workspace]$/d' $template-by-archive/Cargo.toml
done
passes 4
for template in $templates; do
  runs $template $template-by-archive
done
cd ..

echo "--> every archive, with every feature"
printf '[workspace]\nmembers = ["amphi-*"]\nresolver = "3"\n' >Cargo.toml
cp "$repository/Cargo.lock" .
cargo check --quiet --workspace --all-features
