# The helpdesk example, driven by the real AG-UI and Vercel clients and by Chromium.
. .ci/tools.sh
if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends chromium >/dev/null
fi
conda_tool node22 nodejs=22
postgres_tools

cargo build --workspace --all-features --example helpdesk --example scripted
EXAMPLES=$(realpath "${CARGO_TARGET_DIR:-target}/debug/examples")
CHROMIUM=${CHROMIUM:-$(command -v chromium)}
export EXAMPLES CHROMIUM

cd extensions/serve/clients
npm ci --ignore-scripts
npm run lint
npm test
