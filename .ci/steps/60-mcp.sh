# MCP and delegation against the real programs: the reference server, the conformance suite, Codex
# and Claude Code. They are private copies, and run with no network but loopback, an empty
# environment and a scratch home folder, so they reach no account and no settings.
. .ci/tools.sh
conda_tool node22 nodejs=22
packages=(
  @anthropic-ai/claude-code@2.1.358
  @modelcontextprotocol/conformance@0.1.16
  @modelcontextprotocol/server-everything@2026.8.31
  @openai/codex@0.177.4
)
prefix=$TOOLS/mcp-npm
if [ "$(cat "$prefix/.installed" 2>/dev/null)" != "${packages[*]}" ]; then
  npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund "${packages[@]}"
  echo "${packages[*]}" >"$prefix/.installed"
fi
command -v ip >/dev/null || { apt-get update -qq && apt-get install -qqy iproute2; }

tests=$(cargo test --workspace --test mcp --no-run --message-format json |
  sed -n 's/.*"executable":"\([^"]*\/mcp-[^"\/]*\)".*/\1/p')
home=$(mktemp -d "$TOOLS/home.XXXXXX")
trap 'rm -rf "$home"' EXIT
isolate=(unshare --net)
[ "$EUID" = 0 ] || isolate+=(--map-root-user)
"${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
  env -i HOME="$home" PATH="$TOOLS/node22/bin:/usr/bin:/bin" \
  AMPHI_ISOLATED_NODE_MODULES="$prefix/node_modules" \
  "$tests" --ignored --nocapture --test-threads 2 --skip dataset::

. .ci/shared.sh
if has_shared "the tools of real MCP servers"; then
  cargo test --workspace --test mcp -- --ignored --nocapture dataset::
fi
