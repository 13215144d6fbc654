#!/bin/sh
# Prints each file of a list that exists, as its place in the list and its content in base64.
# shellcheck disable=SC2154 # The list is set ahead of the script; see survey.go.
set -eu

place=0
printf '%s\n' "$paths" | while IFS= read -r path; do
  if [ -f "$path" ]; then
    content=$(base64 -w 0 <"$path")
    echo "$place $content"
  fi
  place=$((place + 1))
done
