#!/bin/sh
# Prints a member's database, with or without a quorum.
# shellcheck disable=SC2154 # Variables come from the host driver's script; see restore.go.

ctl() { env -i "$etcdctl" --endpoints "$endpoint" --cacert "$ca" --cert "$client_cert" --key "$client_key" "$@" >/dev/null 2>&1; }

copy=$data_dir/${aside_prefix}salvage.db
trap 'rm -f "$copy" "$copy.part"' EXIT
trap 'exit 124' HUP PIPE TERM
room=$(($(stat -f -c '%a * %S' "$data_dir") - $(stat -c %s "$data_dir/member/snap/db")))
if [ $room -gt 134217728 ] && ctl endpoint status && ctl snapshot save "$copy"; then
  cat "$copy"
else
  # One that has started without a quorum answers no client, and applies nothing more.
  cat "$data_dir/member/snap/db"
fi
