#!/bin/sh
# Pulls $images side by side. It goes through the CRI, as the kubelet does, so
# that the mirrors and credentials in effect are the same.
# shellcheck disable=SC2154 # Variables come from the host driver's script; see containerd.go.

cri() { /usr/local/bin/crictl --runtime-endpoint unix:///run/containerd/containerd.sock --timeout 15m "$@"; }

pull() {
  ! cri inspecti --quiet "$1" >/dev/null 2>&1 || return 0
  answer=$(cri pull "$1" 2>&1) && return
  # The cause comes last, after the same words many times over.
  printf 'cannot pull %s: %s\n' "$1" "$(printf '%s\n' "$answer" | tail -n 1 | sed 's/.*failed to resolve [a-z]* *\(\\*"[^ ]*"\)*: //; s/\\"/"/g; s/"$//')" >&2
  return 1
}

pulls=
for image in $images; do
  pull "$image" 9>&- &
  pulls="$pulls $!"
done
status=0
for pid in $pulls; do
  wait "$pid" || status=1
done
[ $status = 0 ] || exit $status
put_files
