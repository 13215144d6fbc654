#!/bin/sh
# Runs a program on the demo's network, the only place from which its daemon
# and hosts can be reached. The name that this is linked as in .demo says which.
set -eu
[ "$(id -u)" = 0 ] || exec sudo "$0" "$@"

demo=$(cd "$(dirname "$0")" && pwd)
bin=${demo%/*}/bin
export RECKON_STATE_DIR="$demo/state"

# credentials does what "reckon env" is for, unless the caller has done it already.
credentials() {
	if [ "${RECKON_CLUSTER:-}" != demo ]; then
		settings=$("$demo/reckon" env)
		eval "$settings"
	fi
}

case ${0##*/} in
reckon) program=$bin/reckon ;;
etcdctl) program=$demo/programs/etcdctl && credentials ;;
subscribe) program=$bin/subscribe && credentials ;;
*) echo "Run this as .demo/reckon, .demo/etcdctl or .demo/subscribe." >&2 && exit 2 ;;
esac
exec "$bin/lab" --name demo run "$program" "$@"
