#!/bin/sh
# Prints what is on the host, a fact a line. Whatever cannot be found out fails
# the whole probe, so that it is never taken for something that is not there.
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
  mkdir -p "$run/digests"
fi

echo "arch $(uname -m)"
if exists /etc/machine-id && read -r id </etc/machine-id; then echo "machine $id"; fi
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

cached_digest() {
  entry=$(digest_entry "$1") || return
  if [ -s "$entry" ]; then
    read -r digest <"$entry"
    return
  fi
  digest=$(sha256sum <"$1") || return
  digest=${digest%% *}
  [ ! -d "$run/digests" ] || echo "$digest" >"$entry" || :
}

for unit in $units; do
  properties=$(systemctl show "$unit" -p LoadState -p ActiveState -p MainPID -p UnitFileState -p NeedDaemonReload) || exit
  for property in $properties; do
    echo "unit $unit $property"
    case $property in MainPID=*) pid=${property#*=} ;; esac
  done
  tries=0
  while [ "$pid" != 0 ] && [ -d "/proc/$pid" ]; do
    if read -r name 2>/dev/null <"/proc/$pid/comm" && cached_digest "/proc/$pid/exe"; then
      echo "process $unit $name $digest"
      break
    fi
    # One that is just ending cannot be read either.
    [ $((tries += 1)) -lt 40 ] || die "cannot examine process $pid of $unit"
    sleep 0.05
  done
done

present=
for path in $small_files; do
  if [ -f "$path" ]; then present="$present $path"; fi
done
# shellcheck disable=SC2086 # The paths are reckon's own, and hold no spaces.
if [ -n "$present" ]; then
  sums=$(sha256sum $present) || exit
  echo "$sums" | sed 's/^/digest /'
fi
for path in $large_files; do
  [ -f "$path" ] || continue
  cached_digest "$path" || exit
  echo "digest $digest $path"
  present="$present $path"
done
# shellcheck disable=SC2086
[ -z "$present" ] || stat -L -c 'mode %n %a %U %G' $present || exit
for path in $read_files; do
  if [ -f "$path" ]; then
    content=$(head -c 65536 "$path" | base64 -w0) || exit
    echo "content $path $content"
  fi
done

examine_folders() {
  nearest=$head_folder
  while ! exists "$nearest"; do nearest=$(dirname "$nearest"); done
  mounts=$(findmnt -n -r -o TARGET,UUID -T "$nearest") || die "cannot tell which filesystem $nearest is on"
  echo "$mounts" | sed 's/^/mount /'
  stat -f -c 'free %a %S' "$nearest" || exit
  if exists "$folder"; then
    entries=$(ls -Aq "$folder") || exit
    [ -z "$entries" ] || echo "$entries" | head -n 100 | sed 's/^/entry /'
  fi
  if exists "$head_folder"; then
    ls "$head_folder" >/dev/null || exit
    for path in "$head_folder"/*"$head_suffix"; do
      exists "$path" || continue
      bytes=$(od -An -v -tx1 -N 256 "$path") || exit
      echo "head $(echo "$bytes" | tr -d ' \n')"
      break
    done
  fi
}
[ -z "$folder" ] || examine_folders

cat /proc/net/tcp /proc/net/tcp6 2>/dev/null | sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/listens \1/p'
if [ -n "$name_to_resolve" ]; then
  timeout 10 getent ahosts "$name_to_resolve" | sed -n 's/^\([0-9a-f.:]*\) *STREAM.*/resolved \1/p'
fi
[ ! -e /etc/hosts ] || sed -n "/^$aliases_begin\$/,/^$aliases_end\$/s/^[^#]/alias &/p" /etc/hosts
ip -o address 2>/dev/null | sed -n 's/.* inet6\{0,1\} \([0-9a-f.:]*\).*/address \1/p'
eval "$more" || exit
echo "clock $(date +%s)"
