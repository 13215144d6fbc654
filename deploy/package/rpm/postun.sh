#!/bin/sh
# $1 counts the versions that remain. After an upgrade, a service that runs is restarted.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	[ "$1" = 0 ] || systemctl try-restart reckon.service || true
fi
