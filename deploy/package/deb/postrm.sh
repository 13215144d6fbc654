#!/bin/sh
# Even a purge leaves the state folder: the hosts take commands from that log
# alone, and no backup can be opened without its key.
set -eu

if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
if [ "$1" = purge ]; then
	deb-systemd-helper purge reckon.service >/dev/null || true
	[ ! -d /var/lib/reckon ] || echo "reckon: /var/lib/reckon, with the clusters' logs and their key, is left as it is."
fi
