#!/bin/sh
# Is a host's power supply: boots it, and boots it again whenever it reboots.
# Runs in the machine's namespaces, and in the host's folder and cgroups.
set -eu
boot_script=$1 image=$2 lab_netns=$3 netns=$4 cut_mark=$5

# Wait to be put in the host's cgroups, which is how Stop knows us. Should our
# starter die before that, there is nothing to read and we exit.
read -r _
exec </dev/null

# renew_cgroups NAME makes an empty group below each of the host's own.
renew_cgroups() {
	while read -r group; do
		[ ! -d "$group/$1" ] || find "$group/$1" -depth -type d -delete
		mkdir "$group/$1"
		# A new v1 cpuset has no processors and no memory, and so admits no process.
		if [ -e "$group/cpuset.cpu_exclusive" ]; then
			cat "$group/cpuset.cpus" >"$group/$1/cpuset.cpus"
			cat "$group/cpuset.mems" >"$group/$1/cpuset.mems"
		fi
	done <cgroups
}

# A fresh network stack makes routes and firewall rules last no longer than a boot.
renew_network() {
	if [ -e "/run/netns/$netns" ]; then
		ip -netns "$lab_netns" -batch cards.remove
		ip netns delete "$netns"
	fi
	ip netns add "$netns"
	ip -netns "$lab_netns" -batch cards.add
	[ -e "$cut_mark" ] || ip -netns "$lab_netns" -batch cards.plug
	ip -netns "$netns" -batch cards.configure
}

# On v2 a group that holds processes cannot hand controllers down, and the
# host's systemd cannot move what it does not see. So we keep out of its group.
renew_cgroups power
while read -r group; do
	echo $$ >"$group/power/cgroup.procs"
done <cgroups
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
	read -r group <cgroups
	for parent in "${group%/*}" "$group"; do
		read -r controllers <"$parent/cgroup.controllers"
		for controller in $controllers; do
			# Only pods need controllers, so a machine that withholds one may still run hosts.
			echo "+$controller" >"$parent/cgroup.subtree_control" || true
		done
	done
fi

# shellcheck disable=SC2016 # for the host's PID 1 to expand
enter_cgroups='while read -r group; do echo 0 >"$group/host/cgroup.procs"; done <cgroups; exec unshare --cgroup "$@"'

# The kernel reports a PID namespace's reboot as SIGHUP, and its halt as SIGINT.
rebooted=129
status=$rebooted
while [ "$status" = "$rebooted" ]; do
	renew_cgroups host
	renew_network
	status=0
	nsenter --net="/run/netns/$netns" unshare --mount --uts --ipc --pid --fork --kill-child \
		sh -ec "$enter_cgroups" sh sh -c "$boot_script" boot.sh "$image" || status=$?
done
exit "$status"
