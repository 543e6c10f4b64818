. .ci/shared.sh

# Real traffic, decoded and sent back.
if has_shared "the providers' recorded traffic"; then
  cargo test --workspace --test providers -- --ignored recordings
fi
if has_shared "tool search on real tools"; then
  cargo test --workspace --test providers -- --ignored savings::
fi

# Amphi with one provider. A program adds `tokio-macros`, which docs/performance.md counts too.
# Lower this when a crate goes.
most_crates=119
crates=$(cargo tree --quiet --locked -p amphi --no-default-features --features openai-chat,rustls \
  --target x86_64-unknown-linux-gnu -e normal --prefix none | cut -d' ' -f1,2 | sort -u | wc -l)
echo "Amphi with one provider has $crates crates"
[ "$crates" -le "$most_crates" ] || { echo "that is more than $most_crates" >&2; exit 1; }

# Each provider builds alone, without a warning.
for feature in anthropic deepseek gemini ollama openai openai-chat azure bedrock vertex prices; do
  cargo clippy -p amphi --lib --no-default-features --features "$feature" -- -D warnings
done
