#!/bin/sh
# Prints the version of the checkout in the working folder, or nothing if it is none.
set -eu

# Git would describe any repository that a source archive was unpacked in.
[ -e .git ] || exit 0

version=$(git describe --tags --match 'v[0-9]*' --always)
# Unlike describe --dirty, this counts new files, which Go compiles too.
changes=$(git --no-optional-locks status --porcelain --untracked-files=normal)
echo "$version${changes:+-dirty}"
