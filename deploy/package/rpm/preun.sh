#!/bin/sh
# $1 counts the versions that will remain: none after a removal.
if [ "$1" = 0 ]; then
	systemctl --no-reload disable reckon.service >/dev/null 2>&1 || true
	if [ -d /run/systemd/system ]; then
		systemctl stop reckon.service || true
	fi
fi
