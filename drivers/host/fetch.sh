#!/bin/sh
# Comes before a script that only reads, and so needs neither the lock nor the fence.
# shellcheck disable=SC2154 # The variables are set ahead of the script; see fetch.go.
set -eu
read -r actual </etc/machine-id || actual=
[ "$actual" = "$machine" ] || die "this is the machine $actual, not $machine"
read_claim || die 'the host has lost its claim'
claim_is_ours || die "the host is held by cluster $held_cluster of $held_by"
