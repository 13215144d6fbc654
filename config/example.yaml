# This file describes a Kubernetes cluster and its etcd. Put in your own hosts, then run:
#
#   reckon validate -f cluster.yaml   check this file
#   reckon plan -f cluster.yaml       check the hosts and list the steps
#   reckon apply -f cluster.yaml      carry them out
#
# For etcd alone, remove the kubernetes section, the workers and the role control-plane.
# A line that is commented out shows the default, or an example if there is no default.
apiVersion: reckon/v1
name: prod # cannot change once the cluster exists

# How to log in, as root or as a user with sudo. Anything unset comes from
# ~/.ssh/config and the SSH agent. A node may have an ssh section of its own.
ssh:
  hostKeys: strict # or accept-new, to trust a host's key on first use
  # user: ops
  # port: 22
  # identityFile: ~/.ssh/id_ed25519
  # proxyJump: ops@bastion.example.com
  # sudoPassword: {env: SUDO_PASSWORD} # a secret is {env: NAME} or {file: PATH}

# Linux hosts with systemd. Three etcd members tolerate one failure, and five tolerate two.
nodes:
  - name: cp[1:3] # a range: cp1, cp2 and cp3
    address: 192.0.2.[11:13] # where SSH reaches them
    roles: [etcd, control-plane] # add worker to run ordinary pods here too
    # internalAddress: 198.51.100.[11:13] # where other nodes reach them, if that differs
  - name: w[1:2]
    address: 192.0.2.[21:22]
    roles: [worker]
    # labels: {site: north}
    # taints: ["dedicated=batch:PreferNoSchedule"]
    # kubelet: {maxPods: 200} # laid over kubernetes.kubelet, for these nodes
    # startupTaints: [example.com/starting:NoSchedule] # set once, for another controller to remove

etcd:
  version: 3.6.17
  # dataDir: /var/lib/etcd # cannot change once the cluster exists
  # sans: [etcd.example.com] # extra names for the server certificates
  # args: # extra flags; a change restarts the members one at a time
  #   quota-backend-bytes: 8589934592
  # backup: # on by default, and encrypted; "reckon status" says if they would not survive this machine
  #   enabled: true
  #   every: 6h
  #   keep: 28
  #   continuous: true # the daemon records every write between backups, so any moment can be restored
  #   hostDir: /var/lib/reckon-host/backups # where each member stores its own snapshots
  #   to: s3://example-backups/etcd # or a folder; by default, the folder backups in the state folder
  #   s3: # by default, AWS with its standard credential sources
  #     endpoint: https://s3.example.com
  #     accessKey: {env: S3_ACCESS_KEY}
  #     secretKey: {env: S3_SECRET_KEY}

kubernetes:
  version: 1.34.3
  # endpoint: api.example.com:6443 # your own load balancer; by default every node runs a local one
  # virtualAddress: 192.0.2.10 # floats among the control planes; endpoint is then only a name for it
  # sans: [api.example.com] # extra names for the API servers' certificates
  # imageRepository: registry.k8s.io
  # network: # the plugin, the ranges and the port cannot change once the cluster exists
  #   plugin: builtin # or none, to install your own
  #   pods: 10.244.0.0/16 # a /24 for each node; neither range may be in use on your network
  #   services: 10.96.0.0/12
  #   port: 4789 # UDP, between the nodes
  #   policy: auto # enforce NetworkPolicy on each node whose kernel can; or true, or false
  # apiServer: # also controllerManager and scheduler
  #   args: {event-ttl: 2h}
  #   files: # mounted in its pod; from is a path or a secret
  #     - {from: {env: API_TOKENS}, to: /etc/kubernetes/tokens.csv}
  # kubelet: # fields of a KubeletConfiguration
  #   maxPods: 110

# containerd:
#   proxy: # for image pulls
#     https: http://proxy.example.com:3128
#     noProxy: [.example.com]
#   registries:
#     docker.io:
#       mirrors: ["https://mirror.example.com"]
#     registry.example.com:
#       username: puller
#       password: {env: REGISTRY_PASSWORD}

# hostAliases: # written to /etc/hosts on every host
#   registry.example.com: 192.0.2.5

# prepare:
#   packages: true # install what a node lacks, with apt or dnf
#   firewall: true # have an active firewall admit the cluster's own traffic
#   allow: # and these sources too
#     api: [198.51.100.0/24]

# certificates:
#   validity: 8760h
#   renewBefore: 2920h # a third of the validity

# artifacts:
#   mirror: https://mirror.example.com/releases # or a folder that "reckon bundle" has filled
#   hostsDownload: true # the default with a URL; false sends everything over SSH

# policy:
#   approval: large # which edits wait for "reckon approve"; or disruptive, or always
#   maxRemovals: 3
#   maxUnavailable: 10% # of the workers
#   drainTimeout: 10m
#   readyTimeout: 4m
#   settle: 15s # how long the first host of a rolling change must stay healthy
#   concurrency: 50
#   windows: [{from: "22:00", to: "04:00", days: [tue-thu], timeZone: Europe/Berlin}] # for planned work; repairs never wait
#   canary: {hosts: [cp1], wait: 1h} # these go first; wait may also be approval

# notifications: # the daemon sends what a person must act on, and its resolution
#   - {name: on-call, url: {env: SLACK_WEBHOOK_URL}, format: slack} # or cloudevents

# Your own scripts and files for the hosts. For manifests and Helm charts, see the key addons.
# tasks:
#   - {name: time, at: before-install, check: "timedatectl | grep -q 'NTP.*active'", run: timedatectl set-ntp true}
