#!/bin/sh
# Prints why the system asks for a reboot, if it does.
for mark in /run/reboot-required /run/reboot-needed; do
  [ ! -e $mark ] || { echo "$mark exists" && exit; }
done
# Debian leaves its mark for a kernel only if unattended-upgrades is installed.
kernel=$(find /boot -maxdepth 1 -type f -name 'vmlinu[xz]-*' ! -name "*-$(uname -r)" -newerct "@$(sed -n 's/^btime //p' /proc/stat)" 2>/dev/null | head -n 1)
if [ -n "$kernel" ]; then
  echo "$kernel was installed since the boot"
elif command -v dnf >/dev/null && LC_ALL=C dnf --cacheonly needs-restarting -r 2>/dev/null | grep -q '^Reboot is required'; then
  echo 'dnf needs-restarting says so'
fi
