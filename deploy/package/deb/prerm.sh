#!/bin/sh
# Stops the service before a removal. Through an upgrade it runs on.
set -eu
[ -d /run/systemd/system ] || exit 0

case $1 in
remove)
	rm -f /run/reckon.upgrading
	deb-systemd-invoke stop reckon.service || true
	;;
# dpkg gives postinst the same arguments after an upgrade as after a removal and a new installation.
upgrade) touch /run/reckon.upgrading ;;
esac
