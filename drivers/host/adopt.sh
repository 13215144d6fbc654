#!/bin/sh
# Keeps a copy of what another tool has set up, and notes which units are still its own; see supersede.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see adopt.go.

keep() {
  for path; do
    [ ! -f "$path" ] || cp -pnL --parents "$path" "$adopted/"
  done
}

mkdir -p "$adopted"
for unit in $units; do
  ! is_our_unit "$unit" || continue
  # shellcheck disable=SC2046 # These are lists of paths.
  keep $(systemctl show "$unit" --value -p FragmentPath -p DropInPaths -p EnvironmentFiles)
  echo "$timers" >"$adopted/$unit"
done
# shellcheck disable=SC2086 # So is this, with globs.
keep $paths
