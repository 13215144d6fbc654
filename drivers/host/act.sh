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
adopted=$home/adopted

finish() {
  $on_exit || :
  [ -n "$keep_files" ] || each_file discard_file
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
    # A claim that names no purpose is a member's.
    [ -e "$home/claim.node" ] || [ -e "$home/claim.member" ] || : >"$home/claim.member"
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
  rm -f "$home/aliases"
  [ -z "$1" ] || printf '%s\n%s%s\n' "$aliases_begin" "$1" "$aliases_end" >"$home/aliases"
  [ -n "$1" ] || grep -qxF "$aliases_begin" /etc/hosts 2>/dev/null || return 0
  # The block goes first, so that the user's own lines stay as they are to the last byte.
  {
    [ -z "$1" ] || cat "$home/aliases"
    if grep -qxF "$aliases_end" /etc/hosts; then sed "/^$aliases_begin\$/,/^$aliases_end\$/d" /etc/hosts; else sed "/^$aliases_begin\$/d" /etc/hosts; fi
  } >"$run/hosts"
  # It may be a link, or mounted over, so it is written in place.
  cat "$run/hosts" >/etc/hosts
  sync /etc/hosts
}

# release_claim gives the host up for this script's purpose, and altogether if that was its last.
release_claim() {
  for mark in "$home/claim.member" "$home/claim.node"; do
    if [ -e "$mark" ] && [ "$mark" != "$home/claim.$purpose" ]; then
      rm -f "$home/claim.$purpose"
      return
    fi
  done
  set_aliases ''
  rm -f "$home/claim" "$home/claim.$purpose"
  [ ! -e "$adopted/masks" ] || while read -r mask; do rm -f "$mask"; done <"$adopted/masks"
  rm -rf "$run" "$digests" "$home/tasks" "$adopted"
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
    sync "$mask"
  done
  read -r timers <"$adopted/$1"
  for timer in $timers; do systemctl disable --quiet --now "$timer" 2>/dev/null || :; done
  systemctl daemon-reload
  rm "$adopted/$1"
}

# each_file calls a function with path, mode, group, size and digest set for each file.
each_file() {
  while read -r path mode group size digest <&3; do
    [ -z "$path" ] || "$1"
  done 3<<EOF
$files
EOF
}

discard_file() { rm -f "$path$suffix"; }

receive_file() {
  rm -f "$path".reckon-"$log"-*
  (umask 022 && mkdir -p "${path%/*}")
  dd of="$path$suffix" bs=1M count="$size" iflag=fullblock,count_bytes status=none
  sum=$(sha256sum <"$path$suffix")
  [ "${sum%% *}" = "$digest" ] || die "$path did not arrive whole"
  chmod u+x "$path$suffix"
}

# incoming prints where the newest version of a file lies.
incoming() {
  if [ -e "$1$suffix" ]; then echo "$1$suffix"; else echo "$1"; fi
}

prepare_file() {
  chown "root:$group" "$path$suffix"
  chmod "$mode" "$path$suffix"
  sync "$path$suffix"
}

place_file() { mv -fT "$path$suffix" "$path"; }

settle_file() {
  sync "${path%/*}"
  [ "$size" -lt 1000000 ] || { mkdir -p "$digests" && echo "$digest" >"$(digest_entry "$path")"; }
  if [ -e /sys/fs/selinux/enforce ]; then restorecon "$path" || :; fi
}

# put_files moves the files into place, each whole and all close together.
put_files() {
  each_file prepare_file
  each_file place_file
  each_file settle_file
}

admit
[ -z "$receive" ] || each_file receive_file
lock 10
admit
first_claim=
if [ -z "$held_log" ]; then
  mkdir -p "$home"
  rm -f "$home/claim.member" "$home/claim.node"
fi
if [ -n "$purpose" ] && [ ! -s "$home/claim.$purpose" ]; then
  # shellcheck disable=SC2034 # For the body.
  first_claim=yes
  # A task's claim leaves the mark empty, so that what comes after it is still the first.
  printf %s "${for_task-claimed}" >"$home/claim.$purpose"
fi
write_claim "$cluster" "$log" "$fence" "$holder"
