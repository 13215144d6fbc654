#!/bin/sh
# Installs the system that every lab host boots from into the folder $1.
# The cache is keyed by this file's digest, so any edit builds a new image.
set -eu
umask 022
root=$1
suite=bookworm # its systemd still boots on cgroup v1

# The last three are for tests. Python is left out on purpose: reckon must not need it.
packages='systemd systemd-sysv dbus openssh-server sudo ca-certificates
	iproute2 iptables conntrack kmod procps nftables curl netcat-openbsd'

# A machine that runs the same release knows the best mirror for it. Anywhere
# else, Ubuntu included, mmdebstrap's default applies.
set --
for sources in /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list; do
	if grep -Eqs "^(Suites:|deb) (.* )?$suite( |\$)" "$sources"; then
		set -- "$sources"
		break
	fi
done
mmdebstrap --mode=root --variant=apt --include="$packages" "$suite" "$root" "$@"

cd "$root"

# Identity belongs to each host, and this machine's network settings to none.
rm -f etc/ssh/ssh_host_* etc/machine-id var/lib/dbus/machine-id etc/hostname
rm -f etc/resolv.conf etc/apt/sources.list etc/apt/sources.list.d/*
touch etc/resolv.conf

# These would act on the kernel, clock or consoles that hosts share with the machine.
for unit in systemd-binfmt systemd-modules-load systemd-pstore systemd-random-seed \
	systemd-timesyncd console-getty getty@ getty-static; do
	ln -sf /dev/null "etc/systemd/system/$unit.service"
done
# And these would wake up in the middle of a test.
rm -f etc/systemd/system/timers.target.wants/*

chroot . useradd --create-home --shell /bin/bash --password '*' ops
echo 'ops ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/ops
chmod 440 etc/sudoers.d/ops

# The lab's key comes first; a test may still give one user a key of its own.
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys .ssh/authorized_keys' >etc/ssh/sshd_config.d/lab.conf
