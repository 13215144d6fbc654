#!/bin/sh
# The launcher's second half, run as root. It reads a script and runs it between
# two marks on each stream. See launcher.go for what may be written here.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
umask 077
cd / || exit
echo "$0:ready" >&2
read -r reckon_mark reckon_size || exit
# dd takes exactly the script, and leaves the rest of the input to it.
reckon_script=$(dd bs="$reckon_size" count=1 iflag=fullblock 2>/dev/null)
# Half a script must never run.
[ "${#reckon_script}" -eq "$reckon_size" ] || exit
echo "$reckon_mark:begin"
echo "$reckon_mark:begin" >&2
(eval "$reckon_script")
echo "$reckon_mark:end $?"
echo "$reckon_mark:end 0" >&2
