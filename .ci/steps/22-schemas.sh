. .ci/shared.sh

if has_shared "the JSON Schema Test Suite"; then
  cargo test --workspace --test runtime -- --ignored schema_suite::
fi
