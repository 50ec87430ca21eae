#!/usr/bin/env bash
# Runs an MLflow tracking server on PostgreSQL, until Ctrl-C. Artifacts go through the server.
#
# Without MLFLOW_BACKEND_STORE_URI it runs a PostgreSQL of its own, on a private socket, so there is no password.
#   RAYSGL_MLFLOW_STATE   where the database and the artifacts are kept
#   MLFLOW_HOST, MLFLOW_PORT   127.0.0.1 and 5000; another host also needs MLFLOW_SERVER_ALLOWED_HOSTS
set -euo pipefail
state=${RAYSGL_MLFLOW_STATE:-${XDG_STATE_HOME:-$HOME/.local/state}/raysgl/mlflow}
venv=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin
[ ! -x "$venv/mlflow" ] || export PATH=$venv:$PATH
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
mkdir -p "$state/artifacts"
state=$(cd "$state" && pwd)

# PostgreSQL refuses to run as root, so root runs it as `postgres`, who may pass through to its folder.
database() {
  if [ "$(id -u)" = 0 ]; then
    setpriv --reuid postgres --regid postgres --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search "$@"
  else "$@"; fi
}

finish() {
  [ -z "${server:-}" ] || { kill -- "-$server" 2>/dev/null && wait "$server"; } || true
  [ -z "${sockets:-}" ] || { database pg_ctl -D "$state/postgres" -m fast -s stop; rm -rf "$sockets"; }
}
trap finish EXIT
trap exit INT TERM HUP

if [ -z "${MLFLOW_BACKEND_STORE_URI:-}" ]; then
  for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done
  command -v initdb >/dev/null || { echo "Install PostgreSQL, or set MLFLOW_BACKEND_STORE_URI." >&2; exit 1; }
  mkdir -p "$state/postgres"
  [ "$(id -u)" != 0 ] || chown postgres "$state/postgres"
  [ -f "$state/postgres/PG_VERSION" ] || database initdb -D "$state/postgres" -U mlflow -A trust -E UTF8 --no-locale >/dev/null
  private=$(database mktemp -d /tmp/raysgl-postgres.XXXXXX)
  database pg_ctl -D "$state/postgres" -l "$state/postgres/log" -o "-k $private -h ''" -s -w start
  sockets=$private
  export MLFLOW_BACKEND_STORE_URI="postgresql+psycopg2://mlflow@/postgres?host=$sockets"
fi

set -m
mlflow server --host "${MLFLOW_HOST:-127.0.0.1}" --port "${MLFLOW_PORT:-5000}" --workers "${MLFLOW_WORKERS:-2}" \
  --serve-artifacts --artifacts-destination "$state/artifacts" </dev/null &
server=$!
wait "$server"
