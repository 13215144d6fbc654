#!/bin/sh
# usage: build.sh FILE
# Builds a static reckon for GOOS and GOARCH, as VERSION if that is set. Ends with 127 if there is no Go.
set -eu
cd "$(dirname "$0")/.."

# sudo leaves Go's usual folder out of the PATH.
PATH=$PATH:/usr/local/go/bin
if ! command -v go >/dev/null; then
	echo "$(id -un) has no go on the PATH; install Go 1.26 or later, or add its folder" >&2
	exit 127
fi

version=${VERSION:-$(deploy/version.sh)} || echo "Git cannot describe this checkout, so the version is unknown; set VERSION to name it." >&2
CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags "-s -w -X main.version=$version" -o "$1" ./cmd/reckon
