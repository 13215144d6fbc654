#!/bin/sh
# Logs in to every host at once, with OpenSSH as it comes.
# shellcheck disable=SC2154,SC2086 # See common.sh; lists are words.
# shellcheck source=/dev/null
. "$kit/common.sh"

log_in() { ssh -F none -i "$key" -o UserKnownHostsFile="$known_hosts" -o BatchMode=yes "ops@$1" true; }

each log_in $members $workers
