#!/bin/sh
# Installs the system that every lab host boots from into the folder $1.
# Runs after debian.sh. The cache is keyed by both, so any edit builds a new image.
set -eu
umask 022
root=$1

# The last three are for tests. Python is left out on purpose: reckon must not need it.
packages='systemd systemd-sysv dbus openssh-server sudo ca-certificates
	iproute2 iptables conntrack ethtool kmod mount procps nftables curl netcat-openbsd'

bootstrap "$root" --mode=root --variant=apt --include="$packages"

cd "$root"

# Identity belongs to each host, and this machine's network settings to none.
rm -f etc/ssh/ssh_host_* etc/machine-id var/lib/dbus/machine-id etc/hostname
rm -f etc/resolv.conf etc/apt/sources.list etc/apt/sources.list.d/*
# Nothing answers there, but CoreDNS exits if it has nowhere to forward to.
echo 'nameserver 10.77.0.1' >etc/resolv.conf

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

# Lowering a process's OOM score takes CAP_SYS_RESOURCE, which a machine that is
# itself a sandbox may lack. No pod would start there without this.
mkdir -p etc/containerd/conf.d
cat >etc/containerd/conf.d/lab.toml <<END
version = 3

[plugins."io.containerd.cri.v1.runtime"]
restrict_oom_score_adj = true
END

# Or a container that ignores SIGTERM would hold up a reboot for 90 seconds.
mkdir etc/systemd/system/cri-containerd-.scope.d
printf '[Scope]\nTimeoutStopSec=2\n' >etc/systemd/system/cri-containerd-.scope.d/lab.conf
