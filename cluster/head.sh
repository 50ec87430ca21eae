#!/usr/bin/env bash
# Starts or stops a Ray head on this machine, with token authentication.
#
#   cluster/head.sh start [options of `ray start`]
#   cluster/head.sh stop
#
# It listens on loopback. For other machines to join, set RAYSGL_HEAD_IP to this one's address on a private network.
set -euo pipefail
state=${RAYSGL_HEAD_STATE:-${XDG_STATE_HOME:-$HOME/.local/state}/raysgl/head}
venv=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin
[ ! -x "$venv/ray" ] || export PATH=$venv:$PATH # a job's `python` is the head's

current=${RAY_TMPDIR:-${TMPDIR:-/tmp}}/ray/ray_current_cluster # where ray.init() looks for a head

running() { [ -f "$state/pid" ] && ps -p "$(cat "$state/pid")" -o args= | grep -q 'start --head'; }

case ${1:-} in
start)
  shift
  if running; then echo "The head is already running." >&2; exit 1; fi
  export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
  export GRPC_ENABLE_FORK_SUPPORT=0 # else the server that Ray forks for a ray:// client can die at its start
  if [ -n "${RAYSGL_HEAD_IP:-}" ]; then
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1
    set -- --node-ip-address "$RAYSGL_HEAD_IP" "$@"
  else
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 # the one setting that keeps Ray on 127.0.0.1
  fi
  mkdir -p "$state"
  ray get-auth-token --generate >/dev/null 2>&1
  : >"$state/log"
  set -m # a process group of its own, which outlives this terminal
  PYTHONUNBUFFERED=1 nohup ray start --head --block --dashboard-host 127.0.0.1 --dashboard-agent-listen-port 0 "$@" >"$state/log" 2>&1 </dev/null &
  echo $! >"$state/pid"
  until grep -q 'Ray runtime started' "$state/log"; do
    if ! kill -0 $! 2>/dev/null; then tail -n 20 "$state/log" >&2; exit 1; fi
    sleep 0.5
  done
  cp "$current" "$state/address" 2>/dev/null || true
  echo "The head is up. Its log is $state/log."
  ;;
stop)
  # Only this head: `ray stop` would end every Ray on the machine.
  if running; then
    kill "$(cat "$state/pid")"
    while running; do sleep 0.5; done
  fi
  ! cmp -s "$current" "$state/address" || rm -f "$current"
  rm -f "$state/pid" "$state/address"
  echo "The head is stopped."
  ;;
*)
  sed -n '2,7s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
