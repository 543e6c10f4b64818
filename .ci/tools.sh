# Sourced by steps that need programs beyond Rust. They are installed once, outside the checkout.
TOOLS=${AMPHI_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/amphi-tools}
mkdir -p "$TOOLS"

# conda_tool NAME PACKAGE...: puts the packages' programs first on PATH.
conda_tool() {
  local prefix=$TOOLS/$1
  shift
  if [ ! -e "$prefix/.installed" ]; then
    rm -rf "$prefix"
    micromamba create -qy -p "$prefix" -c conda-forge "$@"
    touch "$prefix/.installed"
  fi
  export PATH=$prefix/bin:$PATH
}

# Makes `cargo` one that can build for wasm32-unknown-unknown.
wasm_rust() {
  [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] ||
    conda_tool wasm-rust rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0
}

# Puts Postgres, with pgvector, on PATH. Its server never runs as root, and no other user can read root's home.
postgres_tools() {
  local TOOLS=$TOOLS
  [ "$EUID" != 0 ] || TOOLS=/var/cache/amphi-tools
  conda_tool postgres-vector postgresql=18 pgvector openssl
}
