#!/bin/sh
# usage: version.sh VERSION SECONDS
# Spells a version so that dpkg and rpm take it, and put it in the right order.
#
#   v1.2.0-rc.1              1.2.0~rc.1
#   v1.2.0                   1.2.0
#   v1.2.0-dirty             1.2.0+0+dirty
#   v1.2.0-4-g1a2b3c4-dirty  1.2.0+4.g1a2b3c4+dirty
#   1a2b3c4                  0.0.0+SECONDS.1a2b3c4, since hashes have no order
set -eu

case $1 in
*[!A-Za-z0-9.+-]*) echo "No package can have the version \"$1\"; set VERSION to one such as v1.2.0" >&2 && exit 2 ;;
v[0-9]* | [0-9]*.*) echo "${1#v}" | sed -E 's/-([0-9]+)-(g[0-9a-f]+)/+\1.\2/; s/^([^+]*)-dirty$/\1+0-dirty/; s/-dirty$/+dirty/; s/-/~/; s/-/./g' ;;
*) echo "0.0.0+$2.$1" | sed 's/-dirty$/+dirty/; s/-/./g' ;;
esac
