#!/bin/sh
# Makes a kernel and a disk for QEMU in the folder $1, from the host image in $2.
# Runs after debian.sh. The script that $3 holds sets the machine up at each boot.
set -eu
umask 022
cd "$1"

bootstrap "$PWD/debian" --mode=root --variant=extract --include=linux-image-cloud-amd64
cp --archive "$2" root
# kubeadm reads the kernel's configuration.
mv debian/boot/config-* root/boot/
mv debian/boot/vmlinuz-* kernel
mv debian/lib/modules root/usr/lib/
chroot root depmod "$(ls root/usr/lib/modules)"

cd root
echo vm >etc/hostname
printf '%s\n' '127.0.0.1 localhost' '::1 localhost' '127.0.1.1 vm' >etc/hosts
: >etc/machine-id

# With a kernel of its own, the machine needs none of the allowances made for hosts.
rm -r etc/containerd etc/systemd/system/systemd-modules-load.service
# Without udev this would wait for its device until it timed out.
ln -s /dev/null etc/systemd/system/serial-getty@.service

# mkfs would turn zeros into holes, which a swap file must not have.
yes | head -c 64M >swapfile
chmod 600 swapfile
mkswap --quiet swapfile
echo '/swapfile none swap sw 0 0' >etc/fstab

printf '%s' "$3" >usr/local/sbin/lab-setup
chmod 755 usr/local/sbin/lab-setup
cat >etc/systemd/system/lab-setup.service <<END
[Unit]
Wants=network.target
Before=network.target network-online.target ssh.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/sbin/lab-setup
END
ln -s ../lab-setup.service etc/systemd/system/multi-user.target.wants/

cd ..
mkfs.ext4 -q -d root disk 8G
rm -rf debian root
