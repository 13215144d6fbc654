#!/bin/sh
# Prints why the system asks for a reboot, if it does. It fails if it cannot tell.
for mark in /run/reboot-required /run/reboot-needed; do
  [ ! -e $mark ] || { echo "$mark exists" && exit; }
done
# Debian leaves its mark for a kernel only if unattended-upgrades is installed.
kernel=$(find /boot -maxdepth 1 -type f -name 'vmlinu[xz]-*' ! -name "*-$(uname -r)" -newerct "@$(sed -n 's/^btime //p' /proc/stat)" 2>/dev/null | head -n 1)
[ -z "$kernel" ] || { echo "$kernel was installed since the boot" && exit; }

# Where apt has installed the system, dnf knows nothing of it.
if command -v apt-get >/dev/null && [ -e /etc/debian_version ] || ! command -v dnf >/dev/null; then
  exit 0
fi
# ask_dnf ends the script if dnf answers. Its status is 1 both for a reboot and for an error, so its words decide.
ask_dnf() {
  answer=$(LC_ALL=C dnf --cacheonly "$@" needs-restarting -r 2>&1 </dev/null) && exit
  case $answer in *'Reboot is required'*) echo 'dnf needs-restarting says so' && exit ;; esac
}
ask_dnf
# dnf 5 fails if a repository has no cache. Without any it lacks their advisories, and still knows the core packages.
ask_dnf --disablerepo='*'
case $answer in
  *'No such command'*) fix='install dnf-plugins-core' ;;
  *'Unknown argument "needs-restarting"'*) fix='install dnf5-plugins' ;;
  *) fix='repair dnf' ;;
esac
die "dnf needs-restarting cannot tell whether to reboot ($(printf %s "${answer:-it failed in silence}" | tail -n 3 | tr '\n' ' ')); $fix, or run with --reboot always"
