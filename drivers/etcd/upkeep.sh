#!/bin/sh
# Snapshots and the care of a member's database. It follows member.sh.
# shellcheck disable=SC2154 # Variables come from the host driver's script; see scripts.go.

must() { ctl 0 'nothing counts as done' "$@"; }

database_size() { stat -c %s "$data_dir/member/snap/db" 2>/dev/null || echo 0; }

# has_room makes way for a third snapshot in a folder, and leaves as much again to spare.
has_room() {
  rm -f "$1"/*.db.part
  set -- "$1"/2*Z-*.db
  while [ $# -gt 2 ]; do
    rm -f "$1"
    shift
  done
  [ $(($(stat -f -c '%a * %S' "${1%/*/*}"))) -gt $((2 * size)) ]
}

snapshot() {
  size=$(database_size)
  for folder in "$home/snapshots" "$data_dir/${aside_prefix}snapshots"; do
    has_room "$folder" || continue
    mkdir -p "$folder"
    # A snapshot has no time limit, and would wait that long for a member that is down.
    must endpoint status
    must snapshot save "$folder/$(date -u +%Y%m%dT%H%M%SZ)-$fence-$label.db"
    return
  done
  die "neither $home nor $data_dir has room for a snapshot of $((size / 1048576)) MiB"
}

schedule() {
  if [ -z "$files" ]; then
    stop_timer
    # shellcheck disable=SC2086 # The paths hold no spaces.
    rm -f $timer_files
    return
  fi
  put_files
  rm -f /run/etcd-backup/failure
  # This reloads systemd too.
  systemctl enable --quiet "$backup_timer"
  systemctl restart "$backup_timer"
}

# etcd writes a whole copy first, and some versions end if that fails.
defragment() {
  [ $(($(stat -f -c '%a * %S' "$data_dir"))) -gt "$(database_size)" ] || die "$data_dir has no room for a copy of the database"
  must defrag --command-timeout 5m
}

compact() { ctl 0 'has been compacted' compaction --physical --command-timeout 5m "$revision"; }

disarm() {
  must alarm list
  case $answer in *CORRUPT*) die 'etcd has raised CORRUPT too' ;; esac
  must alarm disarm
}
