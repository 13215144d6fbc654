#!/bin/sh
# Runs $script for at most $seconds. With $gather, its output is a text that is passed on in one piece.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see script.go.
if [ "$seconds" -le 0 ]; then
  echo 'the command came too late, or the clock of the host has jumped' >&2
  exit 77
fi
# A probe must be able to report that timeout is missing.
command -v timeout >/dev/null || exec sh -c "$script"
if [ -n "$gather" ]; then
  # Line by line, each would be a packet, and wake both ends.
  output=$(timeout -k 2 "$seconds" sh -c "$script")
  status=$?
  printf '%s\n' "$output"
  exit $status
fi
exec timeout -k 2 "$seconds" sh -c "$script"
