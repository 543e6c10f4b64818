# A trace's page, type-checked and in a real browser.
. .ci/tools.sh

[ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qqy chromium; }
conda_tool node22 nodejs=22
(cd extensions/trace/tests/browser && npm ci && npm run lint)
cargo test --workspace --test trace -- --ignored
