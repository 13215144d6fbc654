# The daemon watches this file: save an edit and the cluster follows.
apiVersion: reckon/v1
name: demo
ssh:
  user: ops
  identityFile: key
  knownHostsFile: known_hosts
etcd:
  version: 3.6.17
artifacts:
  mirror: mirror
nodes:
  # Five hosts are running. To grow to five members, end the ranges in 5 and 15.
  - {name: "h[1:3]", address: "10.77.0.[11:13]", roles: [etcd]}
