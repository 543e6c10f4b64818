# Local embedding models: tiny ones of each kind, and MiniLM from Hugging Face.
. .ci/shared.sh

skipped=(--skip in_this_environment)
has_shared "MiniLM's recall on MetaTool" || skipped+=(--skip metatool)
cargo test --workspace --all-features --test local -- --include-ignored --nocapture "${skipped[@]}"
