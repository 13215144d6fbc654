#!/bin/sh
# Prints what is on the host, a fact a line. Whatever cannot be found out fails
# the whole probe, so that it is never taken for something that is not there.
# Its cost is in the programs that it starts, so each is given all of its files at once.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see probe.go.
set -u

# An action whose end nobody saw is waited for, and then shut out.
if [ "$settle" != 0 ] && read_claim && [ "$held_log" = "$log" ]; then
  lock 5
  if read_claim && [ "$held_fence" -le "$settle" ]; then
    write_claim "$held_cluster" "$held_log" $((settle + 1)) "$held_by" || exit
  fi
fi
if read_claim; then
  echo "claim $held_cluster $held_log $held_fence $held_by"
  for purpose in member node; do
    [ ! -e "$home/claim.$purpose" ] || echo "purpose $purpose"
  done
  [ -d "$digests" ] || mkdir "$digests" 2>/dev/null
  [ -e "$reserve" ] || { mkdir -p "$run" 2>/dev/null && fill_reserve; }
fi

echo "arch $(uname -m)"
if exists /etc/machine-id && read -r id </etc/machine-id; then echo "machine $id"; fi
if read -r id 2>/dev/null </proc/sys/kernel/random/boot_id; then echo "boot $id"; fi
if command -v apt-get >/dev/null && [ -e /etc/debian_version ]; then
  echo 'package-manager apt'
elif command -v dnf >/dev/null; then
  echo 'package-manager dnf'
fi
complete=yes
for tool in $tools; do
  command -v "$tool" >/dev/null || { echo "missing $tool" && complete=; }
done
if [ -z "$complete" ] || [ ! -d /run/systemd/system ]; then
  [ ! -d /run/systemd/system ] || echo 'systemd'
  echo "clock $(date +%s)"
  exit 0
fi
echo 'systemd'

# cached_digest PATH ENTRY
cached_digest() {
  if read -r digest 2>/dev/null <"$2" && [ ${#digest} = 64 ]; then return; fi
  hash_large "$1" || return
  digest=$sum
  [ ! -d "$digests" ] || echo "$digest" 2>/dev/null >"$2" || :
}

# examine_process UNIT PID
examine_process() {
  tries=0
  while [ "$2" != 0 ] && [ -d "/proc/$2" ]; do
    if read -r name 2>/dev/null <"/proc/$2/comm" && entry=$(digest_entry "/proc/$2/exe") && cached_digest "/proc/$2/exe" "$entry"; then
      echo "process $1 $name $digest"
      return
    fi
    # One that is just ending cannot be read either.
    [ $((tries += 1)) -lt 40 ] || die "cannot examine process $2 of $1"
    sleep 0.05
  done
}

# said_between UNIT FROM UNTIL
said_between() { journalctl --quiet --unit "$1" --since "@$2" --until "@$3" --output cat 2>/dev/null | grep -aE "$last_words" | cut -c 1-2000; }

# examine_crashes UNIT prints when systemd has lately had to restart the unit. It goes by restarts, which is
# how often that was since someone started it, and by waiting, which says that another restart is due.
# Without --reverse, some versions of journalctl count --lines from the start of --since.
examine_crashes() {
  times=$(journalctl --quiet --since "-${crash_seconds}s" --reverse --lines "$restarts" --output short-unix _PID=1 "UNIT=$1" MESSAGE_ID=5eb03494b6584870a536b337290809b3 2>/dev/null |
    cut -d ' ' -f 1 | head -n 10 | tac)
  if [ -z "$times" ] && [ "$restarts" != 0 ] && last=$(date -d "$started" +%s 2>/dev/null) && [ "$last" -gt $(($(date +%s) - crash_seconds)) ]; then
    # The journal does not keep such lines, and all that is known is when the last restart was.
    times=$(yes "$last" | head -n $((restarts < 3 ? restarts : 3)))
  fi
  [ -z "$waiting" ] || times="$times $(date +%s.%N)"
  earlier='' began='' ended=''
  for time in $times; do
    echo "unit $1 Crash=${time%.*}"
    earlier=$began began=$ended ended=$time
  done
  [ -n "$began" ] || return 0
  # The last run may have begun only after systemd was asked, or have yet to reach the journal.
  said=$(said_between "$1" "$began" "$ended")
  [ -n "$said" ] || [ -z "$earlier" ] || said=$(said_between "$1" "$earlier" "$began")
  # What etcd says first is the cause, and what the kubelet says last.
  { printf '%s\n' "$said" | head -n 6 && printf '%s\n' "$said" | tail -n +7 | tail -n 4; } | while read -r line; do
    [ -z "$line" ] || printf 'unit %s LastWords=%s\n' "$1" "$line"
  done
}

# A blank line ends each unit's properties.
examine_units() {
  properties=$(TZ=UTC systemctl show "$@" -p ExecMainStartTimestamp -p LoadState -p ActiveState -p SubState -p MainPID -p NRestarts -p UnitFileState -p NeedDaemonReload) || exit
  restarts=0 waiting='' stopped=''
  printf '%s\n\n' "$properties" | while read -r property; do
    case $property in
      '')
        if [ -z "$stopped" ] && [ "$restarts$waiting" != 0 ]; then examine_crashes "$1"; fi
        restarts=0 waiting='' stopped=''
        shift
        continue
        ;;
      MainPID=*) examine_process "$1" "${property#*=}" ;;
      ExecMainStartTimestamp=*) started=${property#*=} ;;
      NRestarts=*) restarts=${property#*=} ;;
      SubState=auto-restart*) waiting=yes ;;
      ActiveState=inactive | ActiveState=failed) stopped=yes ;;
    esac
    echo "unit $1 $property"
  done || exit
}

# any_present PATH... sets found to those that are files.
any_present() {
  found=
  for path; do
    if [ -f "$path" ]; then found="$found $path"; fi
  done
  [ -n "$found" ]
}

# facts KEY LINES prints a fact for each line.
facts() {
  words=$IFS IFS='
'
  set -f
  for value in $2; do printf '%s %s\n' "$1" "$value"; done
  set +f
  IFS=$words
}

# shellcheck disable=SC2086 # The paths are reckon's own, and hold no spaces.
examine_files() {
  if any_present $small_files; then
    sums=$(sha256sum $found) || exit
    facts digest "$sums"
  fi
  if any_present $large_files; then
    entries=$(digest_entry $found) || die "cannot examine one of$found"
    set -- $entries
    for path in $found; do
      cached_digest "$path" "$1" || exit
      echo "digest $digest $path"
      shift
    done
  fi
  if any_present $small_files $large_files; then stat -L -c 'mode %n %a %U %G' $found || exit; fi
  # Each line of these comes after its file's path. The status 1 says that all are empty.
  if any_present $read_files; then grep -aHo -m 500 '^[[:print:]]\{1,200\}' $found || [ $? = 1 ] || exit; fi
}

# systemd deletes a unit's notes when its process ends, so a reading holds only if every process has outlived it.
# shellcheck disable=SC2086 # Splitting is meant.
examine_together() {
  properties=
  [ -z "$units" ] || examine_units $units
  examine_files
  for property in $properties; do
    case $property in MainPID=[1-9]*) [ -d "/proc/${property#*=}" ] || return 75 ;; esac
  done
}
for _ in 1 2 3 4 5; do
  reading=$(examine_together) && break
  [ $? = 75 ] || exit 1
done
[ -z "$reading" ] || printf '%s\n' "$reading"

examine_folders() {
  nearest=$head_folder
  while ! exists "$nearest"; do
    nearest=${nearest%/*}
    nearest=${nearest:-/}
  done
  mounts=$(findmnt -n -r -o TARGET,UUID -T "$nearest") || die "cannot tell which filesystem $nearest is on"
  facts mount "$mounts"
  stat -f -c 'free %a %S' "$nearest" || exit
  if exists "$folder"; then
    entries=$(ls -Aq "$folder") || exit
    [ ${#entries} -lt 10000 ] || entries=$(echo "$entries" | head -n 100)
    facts entry "$entries"
  fi
  if exists "$head_folder"; then
    ls "$head_folder" >/dev/null || exit
    for path in "$head_folder"/*"$head_suffix"; do
      exists "$path" || continue
      bytes=$(od -An -v -tx1 -N 256 "$path") || exit
      # shellcheck disable=SC2086 # Splitting drops the white space.
      printf %s 'head ' $bytes && echo
      break
    done
  fi
}
[ -z "$folder" ] || examine_folders

# examine_disks FOLDER... describes the filesystem that each is on, or would be on.
examine_disks() {
  for path; do
    while [ ! -e "$path/" ]; do path=${path%/*}; done
    shift
    set -- "$@" "$path/"
  done
  rows=$(df -B1 --output=size,avail,itotal,iavail,target "$@") || exit
  words=$IFS IFS='
'
  # The first row holds the headings. Not even root may write to a filesystem that is read-only.
  for row in ${rows#*"$IFS"}; do
    if [ -w "$1" ]; then printf 'disk rw %s\n' "$row"; else printf 'disk ro %s\n' "$row"; fi
    shift
  done
  IFS=$words
}
# shellcheck disable=SC2086 # The paths hold no spaces.
examine_disks "$home" "$run" $disks

# To fill /proc/net/tcp, the kernel goes through its whole table of connections. ss asks for listeners alone.
if sockets=$(ss -Hltn 2>/dev/null); then
  set -f
  for word in $sockets; do
    case ${word##*:} in "$word" | '' | *[!0-9]*) ;; *) printf 'listens %04X\n' "${word##*:}" ;; esac
  done
  set +f
else
  sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/listens \1/p' /proc/net/tcp /proc/net/tcp6 2>/dev/null
fi
if [ -n "$name_to_resolve" ]; then
  timeout 10 getent ahosts "$name_to_resolve" | sed -n 's/^\([0-9a-f.:]*\) *STREAM.*/resolved \1/p'
fi
[ ! -e /etc/hosts ] || sed -n "/^$aliases_begin\$/,/^$aliases_end\$/s/^[^#]/alias &/p" /etc/hosts
ip -o address 2>/dev/null | sed -n 's/.* inet6\{0,1\} \([0-9a-f.:]*\).*/address \1/p'
eval "$more" || exit
echo "clock $(date +%s)"
