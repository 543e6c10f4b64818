# The confined shell, for real. As root, it is tested as an ordinary user too.
command -v bwrap >/dev/null || { apt-get update -qq && apt-get install -qqy bubblewrap; }
cargo test --workspace --test toolbox -- --ignored
cargo test --workspace --all-features --example coder -- --ignored

[ "$EUID" = 0 ] || exit 0
tests=$(cargo test --workspace --test toolbox --no-run --message-format json |
  sed -n 's/.*"executable":"\([^"]*\/toolbox-[^"\/]*\)".*/\1/p')
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
install -m 755 "$tests" "$folder/tests"
chmod 755 "$folder"
cd "$folder"
# That user cannot reach root's Rust.
setpriv --reuid nobody --regid nogroup --clear-groups env -i PATH=/usr/bin:/bin \
  ./tests --ignored --skip builds_a_crate
