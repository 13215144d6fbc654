#!/bin/sh
# Comes before act.sh if there are programs or images among the files. Each is downloaded, or arrives in parts.
# shellcheck disable=SC2154 # The variables are set ahead of the script, or by split_file; see link.go.

# receive_parcel fills $path$suffix. $origins has a word PATH:SIZE:DIGEST:MEMBER:URL, after a space, for each file to download.
receive_parcel() {
  true >"$path$suffix"
  case $origins in
    *" $path:"*) download_parcel "${origins#*" $path:"}" ;;
    *)
      receive_parts
      has_digest "$path$suffix" "$digest" || die "$path did not arrive whole"
      ;;
  esac
}

has_digest() { hash_large "$1" && [ "$sum" = "$2" ]; }

# take SIZE [OPERAND...] copies so much of the input, and no more.
take() {
  take_size=$1
  shift
  dd bs=128K count="$take_size" iflag=fullblock,count_bytes status=none "$@"
}

# A line before each part has its size and, if it is compressed, how much of the input it takes.
receive_parts() {
  to_come=$size
  while [ "$to_come" -gt 0 ] && read -r part_size compressed_size; do
    if [ -z "$compressed_size" ]; then
      take "$part_size" of="$path$suffix" oflag=append conv=notrunc
    else
      command -v gzip >/dev/null || exit 68
      complaint=$(take "$compressed_size" | gzip -dc 2>&1 >>"$path$suffix") || die "$path did not arrive whole:${complaint##*:}"
    fi
    to_come=$((to_come - part_size))
  done
}

# give_up REASON has the daemon run the script again, and send the files.
give_up() {
  printf '%s\n' "$*" >&2
  exit 69
}

download_parcel() {
  origin=${1%% *}
  origin_size=${origin%%:*} origin=${origin#*:}
  origin_digest=${origin%%:*} origin=${origin#*:}
  origin_member=${origin%%:*} origin_url=${origin#*:}
  # Messages go into the log, and a path may hold a token.
  origin_server=${origin_url#*://}
  origin_name="${origin_url##*/} from ${origin_server%%/*}"
  if [ -z "$origin_member" ]; then
    download "$path$suffix"
    return
  fi
  { command -v tar && command -v gzip; } >/dev/null || give_up 'it lacks tar or gzip'
  if [ "${open_archive-}" != "$origin_digest" ]; then
    # The archive is a file without a name, so it is gone however the script ends. Its next member may need it too.
    exec 8>"$path$suffix.archive"
    rm "$path$suffix.archive"
    download /proc/self/fd/8
    open_archive=$origin_digest
  fi
  # tar reads only an archive that has the daemon's digest, and creates no file.
  tar -xzOf - --no-anchored --no-recursion "$origin_member" </proc/self/fd/8 2>/dev/null | take "$size" of="$path$suffix" || :
  has_digest "$path$suffix" "$digest" || give_up "$origin_name: $origin_member cannot be unpacked from it"
}

# download FILE fills an empty file from the origin. The reasons are fixed texts, since the downloader's own may quote a redirect's token.
download() {
  { command -v curl || command -v wget; } >/dev/null || give_up 'it has neither curl nor wget'
  outcome=$({ run_downloader | save_download "$1"; } 3>&1 2>/dev/null) || :
  ! has_digest "$1" "$origin_digest" || return 0
  case $outcome in
    *silent*) outcome="the server did not deliver within $step_seconds s" ;;
    *slow*) outcome='it is slower than 1 MB/s' ;;
    *unwritten*) outcome="${path%/*} has no room for it" ;;
    'curl 6') outcome='the name does not resolve' ;;
    'curl 7' | 'curl 18' | 'curl 52' | 'curl 56' | 'wget 4') outcome='the server cannot be reached, or hangs up' ;;
    'curl 22' | 'wget 6' | 'wget 8') outcome='the server answers with an error, such as 404, 403 or 500' ;;
    'curl 51' | 'curl 60' | 'curl 77' | 'wget 5') outcome="the server's certificate is not trusted" ;;
    '' | *whole*) outcome='its checksum is wrong' ;;
    *) outcome="${outcome% *} ended with status ${outcome#* }" ;;
  esac
  give_up "$origin_name: $outcome"
}

# run_downloader prints the downloader's process id, and then the download.
run_downloader() {
  if command -v curl >/dev/null; then
    set -- curl -q --silent --fail --globoff --location --max-redirs 5 --proto '=http,https'
  else
    set -- wget --no-config --no-hsts --quiet --tries 1 --max-redirect 5 -O -
  fi
  sh -c 'echo $$; exec "$@"' sh "$@" "$origin_url" </dev/null 3>&- || echo "$1 $?" >&3
}

# save_download FILE takes no more than the daemon has, in steps that must each arrive in time.
save_download() {
  read -r downloader
  to_come=$origin_size verdict=whole
  while [ "$to_come" -gt 0 ]; do
    step=$((to_come < step_seconds * 1000000 ? to_come : step_seconds * 1000000))
    timeout --foreground "$step_seconds" dd bs=128K count="$step" iflag=fullblock,count_bytes status=none >>"$1" || {
      if [ $? != 124 ]; then verdict=unwritten; elif [ -s "$1" ]; then verdict=slow; else verdict=silent; fi
      break
    }
    to_come=$((to_come - step))
    # The downloader has ended, and its status says why.
    [ "$(stat -Lc %s "$1")" = $((origin_size - to_come)) ] || return 0
  done
  echo "$verdict" >&3
  kill "$downloader"
}
