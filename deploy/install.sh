#!/bin/sh
# usage: install.sh DESTDIR PREFIX
# Builds bin/reckon and installs it.
set -eu
cd "$(dirname "$0")/.."

case $2 in
*[!A-Za-z0-9/._+@-]* | [!/]* | '')
	echo "PREFIX is \"$2\", and the unit needs an absolute path of letters, digits and /._+@-; for a folder at home, write PREFIX=\$HOME/.local" >&2
	exit 2
	;;
esac

# Under sudo the checkout's owner builds, in a login of their own: they have Go
# and its caches, and the checkout gains no files that only root can delete.
build() {
	if [ "$(id -u)" = 0 ] && [ "${SUDO_UID:-0}" != 0 ] && [ -n "$(find . -prune -user "$SUDO_UID")" ]; then
		sudo -u "#$SUDO_UID" -i env VERSION="${VERSION:-}" "$PWD/deploy/build.sh" bin/reckon
	else
		deploy/build.sh bin/reckon
	fi
}

status=0
build || status=$?
if [ $status = 127 ] && [ -x bin/reckon ]; then
	echo "Installing bin/reckon as it was last built." >&2
elif [ $status = 127 ]; then
	echo "Or run \"make bin/reckon\" in a shell that has Go, and then this again." >&2
	exit 1
elif [ $status != 0 ]; then
	exit $status
fi

deploy/lay-out.sh bin/reckon "$1" "${2%/}"
echo "Installed $(bin/reckon version) in $1$2"
