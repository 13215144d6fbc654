#!/bin/sh
# Adds the members after the third to what found.sh has made. They are installed
# at once, and join as learners, of which etcd admits one at a time.
# shellcheck disable=SC2154,SC2086 # See common.sh; lists are words.
# shellcheck source=/dev/null
. "$kit/common.sh"

# prepare HOST installs it, for a cluster of the hosts up to itself.
prepare() {
  certify_member "$1"
  send "$1" "$etcd_programs" "sh member.sh $1 existing $(peers ${members%"$1"*} "$1")"
}

set -- $members
voter=$1
shift 3
installs=
for host; do
  prepare "$host" &
  installs="$installs $!"
done
for host; do
  installs=${installs# }
  wait "${installs%% *}"
  installs=${installs#"${installs%% *}"}
  on "$host" "sh /opt/kit/join.sh $host $voter"
done
