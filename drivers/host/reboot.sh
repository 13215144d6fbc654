#!/bin/sh
# Reboots the host, once this script has had time to answer.
# shellcheck disable=SC2154 # boot is set ahead of the script; see act.go.
read -r present </proc/sys/kernel/random/boot_id
[ "$present" = "$boot" ] || exit 0
systemd-run --quiet --collect --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot
