#!/bin/sh
# Written by reckon, which undoes edits. Starts etcd, but never without its data.
#
# An etcd that finds no write-ahead log founds a cluster. So that a wiped member
# cannot come back as a second, empty cluster, a start without one takes a ticket:
# a file of initial-* flags that reckon puts under /run, good for one start.
set -eu

data_dir=$1
flags=/etc/etcd/etcd.flags
ticket=/run/reckon-ticket/flags

set -- "$data_dir"/member/wal/*.wal
if [ -e "$1" ]; then
  lines=$(cat "$flags")
elif [ -e "$ticket" ]; then
  lines=$(cat "$flags" "$ticket")
else
  echo "$data_dir holds no write-ahead log, so this member stays down until reckon has it join again" >&2
  exit 78
fi
rm -f "$ticket"

# One argument a line. A here-document would fail on a full disk.
set -f --
IFS='
'
for line in $lines; do
  case $line in -*) set -- "$@" "$line" ;; esac
done

# reckon compares the file with what runs, not with what is on disk.
sha256sum "$0" "$flags" /etc/systemd/system/etcd.service /etc/etcd/pki/ca.crt >/run/etcd/loaded

exec /usr/local/bin/etcd "$@"
