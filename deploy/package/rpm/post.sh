#!/bin/sh
# $1 counts the versions installed. At the first, the system's presets say whether the service is enabled.
if [ "$1" = 1 ]; then
	systemctl --no-reload preset reckon.service >/dev/null 2>&1 || true
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
