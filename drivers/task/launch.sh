#!/bin/sh
# launch.sh ENVIRONMENT SCRIPT runs a task's script or check as a login of root would find things.
umask 022
cd / || exit
export HOME=/root
# The variables may have any name, so none of this script's own is used after them.
if [ "$(head -c 2 "$2")" = '#!' ]; then set -- "$1" env "$2"; else set -- "$1" sh -e "$2"; fi
# shellcheck disable=SC1090 # It is made for each task; see task.go.
. "$1"
shift
exec "$@"
