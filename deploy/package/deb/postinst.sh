#!/bin/sh
# Enables and starts the service. An upgrade restarts one that runs, and leaves
# one that the administrator has stopped or disabled as it is.
set -eu
[ "$1" = configure ] || exit 0

# True also at the first installation.
if deb-systemd-helper --quiet was-enabled reckon.service; then
	deb-systemd-helper enable reckon.service >/dev/null || true
else
	deb-systemd-helper update-state reckon.service >/dev/null || true
fi

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ -e /run/reckon.upgrading ]; then
	rm /run/reckon.upgrading
	deb-systemd-invoke try-restart reckon.service || true
else
	deb-systemd-invoke start reckon.service || true
fi
