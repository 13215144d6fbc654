# An etcd cluster, as reckon builds and keeps it. Put in your own hosts, then:
#
#   reckon validate -f cluster.yaml   check this file
#   reckon plan -f cluster.yaml       check the hosts and list the steps
#   reckon apply -f cluster.yaml      carry them out
#
# Lines that are commented out show a default, or an example where there is none.
apiVersion: reckon/v1
name: prod # cannot change once the cluster exists

# How to log in, as root or as a user with sudo. What is unset comes from
# ~/.ssh/config and the SSH agent. A node may have an ssh section of its own.
ssh:
  hostKeys: strict # or accept-new, to trust a host's key at first sight
  # user: ops
  # port: 22
  # identityFile: ~/.ssh/id_ed25519
  # proxyJump: ops@bastion.example.com
  # sudoPassword: {env: SUDO_PASSWORD} # a secret is {env: NAME} or {file: PATH}

# Linux hosts with systemd. Three members survive the loss of one, five of two.
nodes:
  - name: etcd[1:3] # a range: etcd1, etcd2 and etcd3
    address: 192.0.2.[11:13] # where SSH reaches them
    roles: [etcd]
    # internalAddress: 198.51.100.[11:13] # where they reach each other, if not the same
    # labels: {site: north}

etcd:
  version: 3.6.17
  # dataDir: /var/lib/etcd # cannot change once the cluster exists
  # sans: [etcd.example.com] # more names for the server certificates
  # args: # more flags; a change restarts the members one at a time
  #   quota-backend-bytes: 8589934592

# certificates:
#   validity: 8760h
#   renewBefore: 2920h # a third of the validity

# artifacts:
#   mirror: https://mirror.example.com/releases # or a folder

# policy:
#   approval: large # which edits wait for "reckon approve"; or disruptive, or always
#   maxRemovals: 3
#   concurrency: 50
