#!/bin/sh
# Runs $reckon_script, and passes its output on in batches. Each line of the input asks for one, of so many bytes.
# shellcheck disable=SC2154 # The variable is set ahead of the script; see pace.go.
pass_on() {
  while read -r batch <&3; do
    said=$(dd bs=64K count="$batch" iflag=fullblock,count_bytes 2>&1 >&4) || return
    case $said in 0+0*) return 0 ;; esac
  done
  return 1
}

exec 3<&0 4>&1
status=$({
  {
    (eval "$reckon_script") </dev/null 3<&- 4>&- 5>&-
    echo $? >&5
  } | pass_on
} 5>&1) || exit
exit "$status"
