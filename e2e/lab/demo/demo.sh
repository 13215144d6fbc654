#!/bin/sh
# "make demo" and "make demo-down", which build what this needs in bin.
set -eu
cd "$(dirname "$0")/../../.."
here=e2e/lab/demo

fail() {
	echo "$*" >&2
	exit 1
}

step() { printf '\n==> %s\n' "$*"; }

# Only the lab needs root. Builds, and the file to edit, stay the user's own.
sudo=
[ "$(uname)" = Linux ] || fail "The demo needs Linux: its hosts are namespaces."
if [ "$(id -u)" != 0 ]; then
	command -v sudo >/dev/null || fail "The demo needs root or sudo, to make namespaces and mounts."
	echo "The demo uses sudo, to make namespaces and mounts."
	sudo=sudo
fi

lab() { $sudo bin/lab --name demo "$@"; }

daemon_answers() { lab run curl --noproxy '*' -fs -o /dev/null http://127.0.0.1:9440/healthz; }

boot_hosts() {
	if lab run true 2>/dev/null; then
		[ -f .demo/cluster.yaml ] ||
			fail 'A lab named demo is up, but not from this checkout. To remove it: make demo-down'
		step "The hosts are there already; powering on and plugging in any that need it"
		lab heal h1 h2 h3 h4 h5
		lab start h1 h2 h3 h4 h5
		return
	fi

	step "Preparing etcd and five hosts"
	down # whatever outlasted a reboot of this machine
	version=$(sed -n 's/^  version: //p' "$here/cluster.yaml")
	mirror=$(bin/lab mirror "$version")
	etcdctl=$(bin/lab etcdctl "$version")
	lab up 5
	dir=$(lab dir)

	mkdir .demo
	ln -s "$dir/key" "$dir/known_hosts" "$mirror" .demo/
	ln -s "${etcdctl%/*}" .demo/programs
	for name in reckon etcdctl subscribe; do
		ln -s "../$here/inside.sh" ".demo/$name"
	done
	cp "$here/cluster.yaml" .demo/
}

start_daemon() {
	if daemon_answers; then
		step "The daemon is running already"
		return
	fi
	step "Starting the daemon, with its log in .demo/reckon.log"
	$sudo setsid --fork .demo/reckon serve -f .demo/cluster.yaml </dev/null >>.demo/reckon.log 2>&1
	for _ in $(seq 300); do
		daemon_answers && return
		sleep 0.1
	done
	tail .demo/reckon.log >&2
	fail "The daemon did not start; above is the end of its log."
}

print_hints() {
	lab="${sudo:+sudo }bin/lab"
	[ "${LAB:-demo}" = demo ] || lab="$lab --name demo"
	cat <<END

  # Look at the cluster, and use it
  .demo/reckon status
  .demo/etcdctl member list -w table

  # Edit the file: grow to five members
  sed -i 's/1:3]/1:5]/; s/11:13]/11:15]/' .demo/cluster.yaml
  .demo/reckon wait -f .demo/cluster.yaml

  # Break a host, and watch (Ctrl-C ends the watching)
  $lab sh h2 rm -r /etc/etcd/pki
  .demo/reckon status --watch

  # Cut the power and bring it back; there are also cut, heal and wipe
  $lab stop h3
  $lab start h3

  # Subscribe over NATS, with the Go program in events/examples/subscribe
  .demo/subscribe

  # Scrape the metrics
  $lab run curl -s http://127.0.0.1:9440/metrics

  # Remove all of it
  make demo-down
END
}

up() {
	.ci/packages.sh lab demo
	lab check
	boot_hosts
	start_daemon
	step "Waiting for the cluster to converge"
	.demo/reckon wait -f .demo/cluster.yaml --timeout 5m
	step "The cluster is running. Things to try:"
	print_hints
}

down() {
	# This ends the daemon too. Where no lab can run, there is none to remove.
	if lab check 2>/dev/null; then
		lab down
	fi
	$sudo rm -rf .demo
}

case ${1:-} in
up) up ;;
down) down ;;
*) fail "usage: $0 up|down" ;;
esac
