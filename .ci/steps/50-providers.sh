. .ci/shared.sh

# Real traffic, decoded and sent back.
if has_shared "the providers' recorded traffic"; then
  cargo test --workspace --test providers -- --ignored recordings
fi

cargo test -p amphi-providers --features prices --test providers -- the_table_prices

# Each provider builds alone, without a warning.
for feature in anthropic deepseek gemini ollama openai openai-chat azure bedrock vertex; do
  cargo clippy -p amphi --lib --no-default-features --features "$feature" -- -D warnings
done
