# An evaluation's page in a real browser, 10,000 cases, and the BFCL harness on a scripted model.
. .ci/shared.sh

command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qqy chromium; }
cargo test --workspace --test eval -- --ignored
if has_shared "the BFCL cases"; then
  AMPHI_BFCL=../shared/datasets/bfcl.jsonl cargo test --workspace --all-features --example bfcl -- --ignored
fi
