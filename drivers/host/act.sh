#!/bin/sh
# Comes before the body of every action. It admits the action, receives its
# files beside their places, and takes the lock. The body calls put_files.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see act.go.
set -eu

# Losing the connection must not stop a change half-way.
trap '' HUP PIPE
trap 'exit 124' TERM
trap 'finish' EXIT
suffix=.reckon-$log-$fence
on_exit=:
reserve_in_use=
adopted=$home/adopted
displaced=$home/displaced-by-$purpose

finish() {
  [ $? = 0 ] || keep_files=
  $on_exit || :
  [ -z "$reserve_in_use" ] || fill_reserve
  [ -n "$keep_files" ] || with_files left_over rm -f
}

refuse() {
  echo "$*" >&2
  exit 77
}

admit() {
  read -r actual </etc/machine-id || actual=
  [ "$actual" = "$machine" ] || refuse "this is the machine $actual, not $machine"
  if read_claim; then
    claim_is_ours || refuse "the host is held by cluster $held_cluster of $held_by"
    [ "$held_log" != "$log" ] || [ "$held_fence" -le "$fence" ] || refuse "the host has moved on since action $fence"
    [ -n "$purpose" ] && [ ! -e "$home/claim.$purpose" ] || return 0
  fi
  case $unclaimed in
    claim) ;;
    skip) [ -e "$evidence" ] || exit 0 ;;
    *) refuse 'the host has lost its claim' ;;
  esac
}

# set_aliases makes reckon's block in /etc/hosts hold the lines, or takes it out if there are none.
# A node's boot puts it back from the copy.
set_aliases() {
  if [ -e "$home/hosts" ]; then
    # The last write was cut short.
    case $(cat "$home/hosts") in "$(cat /etc/hosts)"*) write_hosts ;; *) rm "$home/hosts" ;; esac
  fi
  rm -f "$home/aliases"
  [ -z "$1" ] || printf '%s\n%s%s\n' "$aliases_begin" "$1" "$aliases_end" >"$home/aliases"
  [ -n "$1" ] || grep -qxF "$aliases_begin" /etc/hosts 2>/dev/null || return 0
  # The block goes first, so that the user's own lines stay as they are to the last byte.
  {
    [ -z "$1" ] || cat "$home/aliases"
    if grep -qxF "$aliases_end" /etc/hosts; then sed "/^$aliases_begin\$/,/^$aliases_end\$/d" /etc/hosts; else sed "/^$aliases_begin\$/d" /etc/hosts; fi
  } >"$home/hosts"
  flush "$home/hosts" "$home"
  write_hosts
}

# /etc/hosts may be a link, or mounted over, so it is written in place.
write_hosts() {
  cat "$home/hosts" >/etc/hosts
  flush /etc/hosts
  rm "$home/hosts"
}

firewall=/usr/local/bin/reckon-firewall

open_firewall() {
  put_files
  read_unit reckon-firewall.service
  if ! unit_has UnitFileState=enabled; then
    systemctl enable --quiet reckon-firewall.service
  elif unit_has NeedDaemonReload=yes; then
    systemctl daemon-reload
  fi
  # It would go on with the script that it has read, and report what it has seen of these files as they arrived.
  systemctl stop reckon-firewall.service
  on_exit='systemctl start reckon-firewall.service'
  $firewall apply 9>&-
}

remove_firewall_rules() {
  [ -e $firewall ] || return 0
  systemctl disable --quiet --now reckon-firewall.service 2>/dev/null || :
  [ ! -e /etc/reckon-firewall/rules ] || $firewall remove 9>&-
  rm -rf /etc/reckon-firewall /run/reckon-firewall /etc/systemd/system/reckon-firewall.service $firewall
  systemctl daemon-reload
}

# keep_displaced copies what was at our paths before reckon came: all of it, or nothing.
keep_displaced() {
  if [ -e "$evidence" ] || [ -e "$displaced" ]; then return 0; fi
  set --
  for path in $displaces; do
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$@" "$path"; fi
  done
  [ $# -gt 0 ] || return 0
  rm -rf "$displaced.part"
  mkdir "$displaced.part"
  cp -a --parents "$@" "$displaced.part/"
  sync -f "$displaced.part"
  mv "$displaced.part" "$displaced"
}

# withdraw PATH... removes files of ours, and puts back what they displaced.
withdraw() {
  for path; do
    rm -f "$path" "$path".reckon-*
    if [ -e "$displaced$path" ] || [ -L "$displaced$path" ]; then cp -a "$displaced$path" "$path"; fi
  done
}

# release_claim gives the host up for this script's purpose, and altogether if that was its last.
release_claim() {
  for mark in "$home/claim.member" "$home/claim.node"; do
    if [ -e "$mark" ] && [ "$mark" != "$home/claim.$purpose" ]; then
      rm -rf "$home/claim.$purpose" "$displaced"
      return
    fi
  done
  set_aliases ''
  remove_firewall_rules
  rm -f "$home/claim" "$home/claim.$purpose"
  [ ! -e "$adopted/masks" ] || while read -r mask; do rm -f "$mask"; done <"$adopted/masks"
  rm -rf "$run" "$digests" "$home/tasks" "$adopted" "$displaced"
  rmdir "$home" 2>/dev/null || :
}

is_our_unit() { grep -qs '^# Written by reckon' "/etc/systemd/system/$1"; }

# supersede UNIT DIRECTIVES does its work once, when our unit has taken the place of an adopted one. It turns the
# other tool's timers off, and blanks the drop-ins that have one of the directives, which would overrule ours.
supersede() {
  if [ ! -e "$adopted/$1" ] || ! is_our_unit "$1"; then return 0; fi
  for drop_in in $(systemctl show "$1" --value -p DropInPaths); do
    case $drop_in in */"$1".d/*) grep -qE "^[[:space:]]*($2)=" "$drop_in" || continue ;; *) continue ;; esac
    mask=/etc/systemd/system/$1.d/${drop_in##*/}
    echo "$mask" >>"$adopted/masks"
    (umask 022 && mkdir -p "${mask%/*}" && rm -f "$mask" && echo "# Blanked by reckon. There is a copy in $adopted." >"$mask")
    flush "$mask"
  done
  read -r timers <"$adopted/$1"
  for timer in $timers; do systemctl disable --quiet --now "$timer" 2>/dev/null || :; done
  systemctl daemon-reload
  rm "$adopted/$1"
}

# split_file MODE:GROUP:SIZE:DIGEST:PATH sets those five. To read them from a here-document would need room on the disk.
split_file() {
  mode=${1%%:*} path=${1#*:}
  group=${path%%:*} path=${path#*:}
  size=${path%%:*} path=${path#*:}
  digest=${path%%:*} path=${path#*:}
}

# each_file calls a function with path, mode, group, size and digest set for each file.
each_file() {
  for listed_file in $files; do
    split_file "$listed_file"
    "$1"
  done
}

# with_files CHOICE COMMAND... runs the command once, on all the paths that the function CHOICE sets chosen to.
# Starting a program costs more than anything that it does to a small file.
with_files() {
  choice=$1 words=$#
  shift
  for listed_file in $files; do
    split_file "$listed_file"
    if "$choice"; then set -- "$@" "$chosen"; fi
  done
  [ $# -lt "$words" ] || "$@"
}

arrived() { chosen=$path$suffix; }
left_over() { arrived && [ -e "$chosen" ]; }
of_kind() { arrived && [ "$mode:$group" = "$kind" ]; }
placed() { chosen=$path; }
its_folder() { chosen=${path%/*} && first_seen "$chosen"; }

# first_seen WORD reports whether seen lacks the word, and adds it.
first_seen() {
  case " $seen " in *" $1 "*) return 1 ;; esac
  seen="$seen $1"
}

is_large() { [ "$size" -ge 1000000 ]; }

receive_file() {
  set -- "$path".reckon-"$log"-*
  if [ -e "$1" ] || [ -L "$1" ]; then rm -f "$@"; fi
  [ -d "${path%/*}/" ] || (umask 022 && mkdir -p "${path%/*}")
  case " $parcels " in *" $path "*)
    receive_parcel
    # A download outlives its connection, and must not go on to delete what a later action has received.
    admit
    return
    ;;
  esac
  dd of="$path$suffix" bs=128K count="$size" iflag=fullblock,count_bytes status=none
  if is_large; then hash_large "$path$suffix"; else sum=$(sha256sum <"$path$suffix"); fi
  [ "${sum%% *}" = "$digest" ] || die "$path did not arrive whole"
}

receive_files() {
  each_file receive_file
  exec 8>&-
  with_files arrived chmod u+x
}

# incoming prints where the newest version of a file lies.
incoming() {
  if [ -e "$1$suffix" ]; then echo "$1$suffix"; else echo "$1"; fi
}

# prepare_kind gives the first file of each mode and group, and all others like it, their owner and mode.
prepare_kind() {
  kind=$mode:$group
  first_seen "$kind" || return 0
  with_files of_kind chown "root:${kind#*:}"
  with_files of_kind chmod "${kind%:*}"
}

place_file() { mv -fT "$path$suffix" "$path"; }

# The note only saves the next probe some work, so it is no matter if there is no room for it.
note_digest() {
  is_large || return 0
  [ -d "$digests" ] || mkdir -p "$digests" 2>/dev/null || return 0
  echo "$digest" 2>/dev/null >"$(digest_entry "$path")" || :
}

# put_files moves the files into place, each whole and all close together.
put_files() {
  seen=
  each_file prepare_kind
  with_files arrived flush
  each_file place_file
  seen=
  with_files its_folder flush
  each_file note_digest
  if [ -e /sys/fs/selinux/enforce ]; then with_files placed restorecon 9>&- || :; fi
}

# read_unit UNIT asks systemd once for all that unit_has is then asked about.
read_unit() { unit_view=$(systemctl show "$1" -p LoadState -p ActiveState -p Job -p MainPID -p UnitFileState -p NeedDaemonReload -p FragmentPath); }

# unit_has PROPERTY=VALUE
unit_has() {
  for property in $unit_view; do
    [ "$property" != "$1" ] || return 0
  done
  return 1
}

admit
[ -z "$receive" ] || receive_files
lock 10
admit
if [ -z "$held_log" ]; then
  mkdir -p "$home"
  rm -f "$home/claim.member" "$home/claim.node"
fi
if [ -n "$purpose" ] && [ ! -s "$home/claim.$purpose" ]; then
  keep_displaced
  # A task's claim leaves the mark empty, so that what comes after it is still the first.
  printf %s "${for_task-claimed}" >"$home/claim.$purpose"
  flush "$home/claim.$purpose"
fi
write_claim "$cluster" "$log" "$fence" "$holder"
if true 2>/dev/null >"$reserve"; then reserve_in_use=yes; fi
