#!/bin/sh
# Adds a host's facts, its receipts and its failing checks to a probe. The checks come on standard
# input, as calls of check, since their variables may hold secrets.
# shellcheck disable=SC2154 # Variables come from the host driver's probe; see probe.go.

echo "more uname $(uname -snr)"
echo "more cpus $(getconf _NPROCESSORS_ONLN)"
sed -n 's/^MemTotal: *\([0-9]*\).*/more memory \1/p; s/^\(ID\|VERSION_ID\)=/more release &/p' /proc/meminfo /etc/os-release 2>/dev/null
ip -o address show scope global 2>/dev/null | sed -n '/ temporary /d; s/.* inet6\{0,1\} \([0-9a-f.:]*\).*/more global \1/p'

# check NUMBER ENVIRONMENT SCRIPT
check() {
  (
    printf %s "$3" >"$checks/$1" && chmod 700 "$checks/$1" || exit
    printf %s "$2" | timeout -s KILL "$check_seconds" sh -c "$launch" launch /dev/stdin "$checks/$1" || exit
  ) >/dev/null 2>&1 9>&- || echo "more failing $1"
}

if read_claim && [ "$held_cluster" = "$task_cluster" ]; then
  for receipt in "$receipts"/*.done; do
    [ ! -f "$receipt" ] || { read -r line <"$receipt" && echo "more receipt $line"; }
  done
  if [ -n "$has_checks" ] && [ "$held_log" = "$log" ]; then
    # The script's own filesystem may be full, which would say nothing of the check.
    checks=$(mktemp -d "$receipts/checks.XXXXXX") && printf x >"$checks/room" && {
      eval "$(cat)"
      wait
    }
    rm -rf "$checks"
  fi
fi
:
