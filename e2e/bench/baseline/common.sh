#!/bin/sh
# What the baselines share. They are the happy path and no more: they check nothing,
# sync nothing and cannot be run twice. Each runs in a folder of its own, and is given:
#
#   kit                this folder
#   programs           a folder of unpacked programs
#   key, known_hosts   for ssh
#   members, workers   the hosts' addresses
#   registry, version  where the images are, and which Kubernetes
# shellcheck disable=SC2154 # Those are in the environment.
set -eu

# on HOST COMMAND runs it as root over a kept connection, with the key exchange and the cipher that cost least.
on() {
  ssh -F none -i "$key" -o UserKnownHostsFile="$known_hosts" -o BatchMode=yes \
    -o ControlMaster=auto -o ControlPath=%h.socket -o ControlPersist=3 \
    -o KexAlgorithms=curve25519-sha256 -c aes128-gcm@openssh.com "ops@$1" "sudo sh -ec '$2'"
}

# each FUNCTION HOST... calls it for all at once, and fails if one call does.
each() {
  work=$1 calls=
  shift
  for host; do
    "$work" "$host" &
    calls="$calls $!"
  done
  for call in $calls; do wait "$call"; done
}

# authority NAME makes NAME.crt and NAME.key.
authority() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -subj "/CN=$1" -keyout "$1.key" -out "$1.crt" 2>/dev/null
}

# issue AUTHORITY PATH SUBJECT ADDRESS makes PATH.crt and PATH.key, for a server and a client.
issue() {
  openssl req -x509 -CA "$1.crt" -CAkey "$1.key" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 -subj "$3" \
    -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth -addext "subjectAltName=IP:$4,IP:127.0.0.1" \
    -keyout "$2.key" -out "$2.crt" 2>/dev/null
}

# send HOST PROGRAMS COMMAND unpacks one archive on the host, of the programs, the kit and the host's folder. It runs the command there.
send() {
  # shellcheck disable=SC2086 # The programs are words.
  tar -chb 512 -C "$1" . -C "$kit" . -C "$programs" $2 | on "$1" "mkdir /opt/kit; cd /opt/kit; tar -xob 512; $3"
}

# shellcheck disable=SC2034 # For the baselines.
etcd_programs='etcd etcdctl etcdutl'

# certify_member HOST gives it one certificate for its peers, its clients and itself.
certify_member() {
  mkdir -p "$1/etcd-pki"
  issue etcd-ca "$1/etcd-pki/client" "/CN=$1" "$1"
  cp etcd-ca.crt "$1/etcd-pki/ca.crt"
}

# peers HOST... prints etcd's initial-cluster.
peers() {
  list=
  for host; do list=$list,$host=https://$host:2380; done
  echo "${list#,}"
}
