#!/bin/sh
# Reads etcd's journal; see journal.go for what the facts mean.
# shellcheck disable=SC2154 # Variables come from the host driver's script.

# recent_trouble prints when etcd has lost and found a leader, and its last warning.
# The limit on lines bounds what a probe costs when etcd logs without pause.
recent_trouble() {
  journalctl --quiet _SYSTEMD_UNIT=etcd.service --since "-${crash_seconds}s" --reverse --lines 5000 --output short-unix 2>/dev/null |
    grep -aF -e 'raft.node: ' -e '"error":"' | grep -avF 'use of closed network connection' | tac | cut -b 1-2000 | LC_ALL=C sed -nE '
      /raft\.node: / s/^([0-9.]+) [^[]*\[([0-9]+)\]: .*raft\.node: ([0-9a-f]+ (lost|elected) leader [0-9a-f]+ at term [0-9]+).*/more etcd-leader \1 \2 \3/p
      /"level":"(warn|error)"/ { s/^[^{]*/more etcd-warning /; h; }
      $ { x; /^more etcd-warning / p; }' | tail -n 40
}

last_refusal() {
  journalctl --quiet _SYSTEMD_UNIT=etcd.service --since -30s --output cat | grep -aF 'rejected connection' | grep -aF "\"$peer\"" | tail -n 1
}
