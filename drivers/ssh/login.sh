#!/bin/sh
# The launcher's first half, run as the user who logged in. It starts the
# second half, $1, as root. $2 is -S if there is a password to give, and -n if there
# is none. See launcher.go for what may be written here.
export PATH="$PATH:/usr/local/bin:/usr/bin:/bin" LC_ALL=C
echo "$0:login" >&2
if [ "$(id -u)" = 0 ]; then exec /bin/sh -c "$1" "$0"; fi
command -v sudo >/dev/null || { echo "$0:nosudo" >&2; exit 1; }
exec sudo "$2" -p "$0:password" /bin/sh -c "$1" "$0"
