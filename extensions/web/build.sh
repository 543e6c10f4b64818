#!/usr/bin/env bash
# Builds the package into dist/. With `bundle`, builds examples/bundle.rs for the tests instead.
set -euo pipefail
cd "$(dirname "$0")"

cargo_field() { node -p "JSON.parse(fs.readFileSync(0)).$1"; }
target=$(cargo metadata --format-version 1 --no-deps | cargo_field target_directory)
target=$target/wasm32-unknown-unknown/web
bindgen=$(cargo pkgid wasm-bindgen | sed 's/.*@//')

missing() {
  echo "$1" >&2
  exit 1
}
[ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] ||
  missing "Rust has no wasm target: rustup target add wasm32-unknown-unknown"
[ "$(wasm-bindgen --version 2>/dev/null)" = "wasm-bindgen $bindgen" ] ||
  missing "wasm-bindgen $bindgen is needed: cargo install wasm-bindgen-cli@$bindgen"

# Panic messages name source files, and the builder's folders are nobody's business.
export RUSTFLAGS="${RUSTFLAGS:-} --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"

# runtime FOLDER FILE CARGO_ARGUMENT...
runtime() {
  local folder=$1 file=$2
  shift 2
  cargo rustc -p amphi-web --target wasm32-unknown-unknown --profile web "$@"
  wasm-bindgen --target web --remove-name-section --out-dir "$folder" --out-name amphi "$target/$file"
}

if [ "${1:-}" = bundle ]; then
  runtime test/bundle examples/bundle.wasm --example bundle
  exit
fi
rm -rf dist
# These run only the plain loop, with no journal or session.
RUSTFLAGS+=" --cfg amphi_bare"
runtime dist/wasm/core amphi_web.wasm --lib --crate-type cdylib
runtime dist/wasm/providers amphi_web.wasm --lib --crate-type cdylib --features providers
tsc -p ts
