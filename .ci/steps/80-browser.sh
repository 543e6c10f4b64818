# The npm package: built, linted, and tested under Node and in Chromium and Firefox.
. .ci/tools.sh

bindgen=$(cargo pkgid wasm-bindgen | sed 's/.*@//')
export PATH=$TOOLS/wasm-bindgen-$bindgen/bin:$PATH
[ -x "$TOOLS/wasm-bindgen-$bindgen/bin/wasm-bindgen" ] ||
  cargo install --quiet --debug --locked "wasm-bindgen-cli@$bindgen" --bin wasm-bindgen --root "$TOOLS/wasm-bindgen-$bindgen"
missing=()
[ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null || missing+=(chromium)
[ -n "${FIREFOX:-}" ] || command -v firefox-esr firefox >/dev/null || missing+=(firefox-esr)
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >/dev/null
fi
wasm_rust
conda_tool node22 nodejs=22

cd extensions/web
npm ci
npm run build
npm run build -- bundle
npm run lint
npm test
