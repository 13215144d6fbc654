#!/bin/sh
# Runs every test that can run on this machine, and says so if that is not all.
# Arguments, if there are any, go to go test instead.
set -eu
cd "$(dirname "$0")/.."

if [ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ]; then
	.ci/packages.sh lab rpm
	# Not every system has these as packages. A test that lacks its program skips, or fails with CI=true.
	.ci/packages.sh prometheus || true
	.ci/packages.sh browser || true
fi

# Tests would build these on first use, but silently and against their time limit.
if obstacle=$(bin/lab check 2>&1); then
	bin/lab image >/dev/null &
	bin/lab mirror >/dev/null
	wait $!
fi

# Go's test cache cannot see that a binary, a script or the image has changed.
status=0
if [ $# -gt 0 ]; then
	go test -count=1 "$@" || status=$?
else
	# shellcheck disable=SC2046 # a list of packages
	go test -count=1 $(go list ./... | grep -v '/e2e$') || status=$?
	# These share out all of the machine's cores among themselves, so nothing runs beside them.
	go test -count=1 -timeout 45m ./e2e || status=$?
fi

if [ -n "$obstacle" ]; then
	echo
	echo "Left out: every test on real hosts, because ${obstacle#error: }."
	if [ "${CI:-}" = true ]; then
		echo "With CI=true, that is a failure."
		status=1
	fi
fi
exit "$status"
