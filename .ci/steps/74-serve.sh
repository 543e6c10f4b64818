# The helpdesk example, driven by the real AG-UI and Vercel clients and by Chromium.
. .ci/tools.sh
if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends chromium >/dev/null
fi
conda_tool node22 nodejs=22
postgres_tools

HELPDESK=$(cargo build --workspace --all-features --example helpdesk --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*helpdesk\)".*/\1/p')
CHROMIUM=${CHROMIUM:-$(command -v chromium)}
export HELPDESK CHROMIUM

cd extensions/serve/clients
npm ci --ignore-scripts
npm run lint
npm test
