#!/bin/sh
# usage: join.sh ADDRESS VOTER
# Runs on an installed host, and makes it a voter.
set -eu
cd /etc/etcd/pki
voter=$2

# ctl tries until etcd agrees.
ctl() {
  until etcdctl --endpoints "https://$voter:2379" --cacert ca.crt --cert client.crt --key client.key "$@" 2>/dev/null; do sleep 0.02; done
}

# It answers "Member ID added to cluster …".
added=$(ctl member add "$1" --learner --peer-urls "https://$1:2380")
systemctl start etcd
# shellcheck disable=SC2086
set -- $added
ctl member promote "$2"
