#!/bin/sh
# The launcher's second half, run as root. It reads scripts, and runs each between
# two marks on each stream. See launcher.go for what may be written here.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
umask 077
cd / || exit
echo "$0:ready" >&2
# dd takes exactly so many bytes, and leaves the rest of the input.
reckon_take() { dd bs="$1" count=1 iflag=fullblock 2>/dev/null; }
while read -r reckon_mark reckon_size reckon_input; do
  reckon_script=$(reckon_take "$reckon_size")
  # Half a script must never run.
  [ "${#reckon_script}" -eq "$reckon_size" ] || exit
  echo "$reckon_mark:begin"
  echo "$reckon_mark:begin" >&2
  case $reckon_input in rest) (eval "$reckon_script") ;; 0) (eval "$reckon_script") </dev/null ;; *) reckon_take "$reckon_input" | (eval "$reckon_script") ;; esac
  echo "$reckon_mark:end $?"
  echo "$reckon_mark:end 0" >&2
  # What a script has left of its input must never be taken for another.
  if [ "$reckon_input" = rest ]; then exit; fi
done
