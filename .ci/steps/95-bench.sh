# The benchmark and the fuzzers are outside the workspace, so they are linted here.
export CARGO_TARGET_DIR=$PWD/target
for folder in bench fuzz bench/clients/{autoagents,rig,swiftide} bench/search/rig; do
  cargo fmt --manifest-path "$folder/Cargo.toml" --all --check
  # Only the fuzzers' own build can reach the providers' entry point for them.
  flags=$([ "$folder" != fuzz ] || echo "--cfg fuzzing")
  RUSTFLAGS=$flags cargo clippy --manifest-path "$folder/Cargo.toml" --workspace --all-features --ignore-rust-version -- -D warnings
done
