#!/bin/sh
# Founds an etcd cluster. A member's unit has started once it serves.
# shellcheck disable=SC2154,SC2086 # See common.sh; lists are words.
# shellcheck source=/dev/null
. "$kit/common.sh"

found() {
  certify_member "$1"
  send "$1" "$etcd_programs" "sh member.sh $1 new $founders; systemctl start etcd"
}

founders=$(peers $members)
authority etcd-ca
each found $members
