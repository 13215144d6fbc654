#!/bin/sh
# usage: lay-out.sh BINARY DESTDIR PREFIX
# Installs a binary that runs here, with the man pages and completions that it writes, and the unit.
set -eu
umask 022
binary=$1 prefix=$3 to=$2$3

mkdir -p "$to/bin" "$to/lib/systemd/system" "$to/share/bash-completion/completions" \
	"$to/share/zsh/site-functions" "$to/share/fish/vendor_completions.d"
"$binary" man "$to/share/man/man1"
"$binary" completion bash >"$to/share/bash-completion/completions/reckon"
"$binary" completion zsh >"$to/share/zsh/site-functions/_reckon"
"$binary" completion fish >"$to/share/fish/vendor_completions.d/reckon.fish"
sed "s|^ExecStart=/usr/|ExecStart=$prefix/|" "$(dirname "$0")/systemd/reckon.service" >"$to/lib/systemd/system/reckon.service"
install -m 755 "$binary" "$to/bin/reckon"
