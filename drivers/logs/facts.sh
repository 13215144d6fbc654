#!/bin/sh
# Describes a host for a bug report. It prints no environment, command line or file of settings, since those may hold secrets.
show() {
  command -v "$1" >/dev/null || return 0
  echo "\$ $*"
  timeout --foreground 3 "$@" 2>&1 | head -n 60
  echo
}

show date --iso-8601=seconds
show uname -srvm
show grep PRETTY_NAME /etc/os-release
show cat /proc/uptime /proc/loadavg
show nproc
show grep -E '^(Mem|Swap)' /proc/meminfo
show grep -rs '' /proc/pressure
show etcd --version
show kubelet --version
show containerd --version
show runc --version
show systemctl show --property Id,ActiveState,SubState,Result,NRestarts,ActiveEnterTimestamp etcd kubelet containerd reckon-node reckon-virtual-address
show systemctl --failed --no-legend --plain
show df --local --exclude-type tmpfs --exclude-type overlay --human-readable --output=target,fstype,size,pcent,ipcent
show ip -brief address
show ip route
