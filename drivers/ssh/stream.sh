#!/bin/sh
# Runs $reckon_script for as long as a line of input comes every minute. sshd itself ends no command that has no terminal.
# shellcheck disable=SC2154 # The variable is set ahead of the script; see stream.go.
exec 3<&0
# Without a limit, timeout still gives the script a process group, and passes a signal on to all of that.
timeout -k 2 0 sh -c "$reckon_script" </dev/null 3<&- &
script=$!
{
  while timeout 60 sh -c 'read -r _'; do :; done
  kill "$script"
} <&3 >/dev/null 2>&1 &
watcher=$!
wait "$script"
status=$?
kill "$watcher" 2>/dev/null
exit "$status"
