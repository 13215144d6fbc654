#!/bin/sh
# Prints the revision in a stopped member's database, or nothing if that cannot be read.
# shellcheck disable=SC2154 # Variables come from the host driver's script; see restore.go.
env -i timeout 20 "$etcdutl" snapshot status "$data_dir/member/snap/db" --write-out fields 2>/dev/null | sed -n 's/^"Revision" : //p'
