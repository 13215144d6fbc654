# The daemon watches this file: save an edit and the cluster follows.
apiVersion: reckon/v1
name: demo
ssh:
  user: ops
  identityFile: key
  knownHostsFile: known_hosts
nodes:
  - {name: "h[1:3]", address: "10.77.0.[11:13]", roles: [etcd, control-plane]}
  # Seven hosts are running, so h6 and h7 are free for any role.
  - {name: "h[4:5]", address: "10.77.0.[14:15]", roles: [worker]}
etcd:
  version: 3.6.17
kubernetes:
  version: 1.34.3
  # The hosts share a kernel, and may not resize its conntrack table.
  kubeProxy: {conntrack: {maxPerCore: 0}}
# The hosts cannot reach the internet, so programs and images come from the lab.
artifacts:
  mirror: mirror
containerd:
  registries:
    registry.k8s.io: {mirrors: ["http://10.77.0.1:5000"]}
    docker.io: {mirrors: ["http://10.77.0.1:5000"]}
