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

version() { sed -n "/^$1:/{n;s/^  version: //p}" "$here/cluster.yaml"; }

boot_hosts() {
	if lab run true 2>/dev/null; then
		[ -f .demo/cluster.yaml ] ||
			fail 'A lab named demo is up, but not from this checkout. To remove it: make demo-down'
		step "The hosts are there already; powering on and plugging in any that need it"
		lab heal 1 2 3 4 5 6 7
		lab start 1 2 3 4 5 6 7
		return
	fi

	step "Preparing etcd, Kubernetes and seven hosts; the first time, this takes some minutes"
	down # whatever outlasted a reboot of this machine
	lab image >/dev/null &
	image=$!
	mirror=$(bin/lab mirror "$(version etcd)" "$(version kubernetes)")
	wait $image
	etcdctl=$(bin/lab etcdctl "$(version etcd)")
	kubectl=$(bin/lab kubectl "$(version kubernetes)")
	lab up 7
	# Its images lie in the user's cache.
	$sudo env XDG_CACHE_HOME="${XDG_CACHE_HOME:-$HOME/.cache}" bin/lab --name demo registry >/dev/null
	dir=$(lab dir)

	mkdir .demo
	ln -s "$dir/key" "$dir/known_hosts" "$mirror" "$kubectl" .demo/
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

# write_kubeconfig makes the API reachable from this machine's own loopback, whichever hosts serve it.
write_kubeconfig() {
	[ -s .demo/api ] || seq -f '10.77.0.%g:6443' 11 17 | xargs $sudo bin/lab --name demo forward >.demo/api
	(umask 077 && .demo/reckon kubeconfig --server "https://$(cat .demo/api)" --ttl 720h >.demo/kubeconfig)
}

print_hints() {
	lab="${sudo:+sudo }bin/lab"
	[ "${LAB:-demo}" = demo ] || lab="$lab --name demo"
	cat <<END

  # Keep the page open while you try the rest: http://$(cat .demo/page)

  # Look at the cluster, and use it
  .demo/kubectl --kubeconfig .demo/kubeconfig get nodes
  .demo/kubectl --kubeconfig .demo/kubeconfig create deployment web --image lab/workload:1 -- httpd -f
  .demo/reckon status
  .demo/etcdctl member list -w table

  # Edit the file: add two workers
  sed -i 's/4:5]/4:7]/; s/14:15]/14:17]/' .demo/cluster.yaml
  .demo/reckon wait -f .demo/cluster.yaml

  # Break a host, and watch (Ctrl-C ends the watching)
  $lab sh h2 rm -r /etc/etcd/pki /etc/kubernetes/manifests/kube-scheduler.yaml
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
	.demo/reckon wait -f .demo/cluster.yaml --timeout 10m
	write_kubeconfig
	[ -s .demo/page ] || lab forward 127.0.0.1:9440 >.demo/page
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
