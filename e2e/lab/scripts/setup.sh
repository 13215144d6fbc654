#!/bin/sh
# Gives a QEMU machine its keys and its address, which QEMU hands in as
# firmware files, so that all labs can boot from one disk.
set -eu
modprobe --all qemu_fw_cfg virtio_pci virtio_net
given=/sys/firmware/qemu_fw_cfg/by_name/opt/lab

install -m 600 "$given/host_key/raw" /etc/ssh/ssh_host_ed25519_key
install -m 644 "$given/authorized_keys/raw" /etc/ssh/authorized_keys
ip -batch "$given/network/raw"
