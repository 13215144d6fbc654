#!/bin/sh
# Runs on a host, in its unpacked archive, and makes it a node as reckon would: containerd,
# a VXLAN pod network, a local HAProxy over the control planes, and kubeadm's phases.
# shellcheck disable=SC2154,SC2086 # kubernetes.sh sets the variables; lists are words.
set -eu
umask 022
pki=/etc/kubernetes/pki
balancer=docker.io/library/haproxy:3.2-alpine
pause=registry.k8s.io/pause:3.10.1

install_files() {
  mkdir -p /opt/cni/bin /etc/cni/net.d /etc/kubernetes/manifests /etc/haproxy /etc/containerd/certs.d/_default
  mv containerd containerd-shim-runc-v2 ctr runc crictl kube[acl]* /usr/local/bin
  mv bridge host-local loopback portmap /opt/cni/bin
  mv pki $pki
  echo "server = \"http://$registry\"" >/etc/containerd/certs.d/_default/hosts.toml
  cat >/etc/containerd/config.toml <<END
version = 3
imports = ["/etc/containerd/conf.d/*.toml"]
[plugins."io.containerd.cri.v1.images"]
use_local_image_pull = true
pinned_images.sandbox = "$pause"
registry.config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
END
  unit containerd 'Type=notify
Delegate=yes
KillMode=process'
  unit kubelet '' "--config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/node.conf --node-ip $address"
  systemctl enable --quiet --no-reload containerd kubelet
}

# unit NAME SETTINGS [ARGUMENTS]
unit() {
  printf '[Service]\n%s\nRestart=always\nExecStart=/usr/local/bin/%s %s\n[Install]\nWantedBy=multi-user.target\n' "$2" "$1" "${3-}" >"/etc/systemd/system/$1.service"
}

# A host's pods are in the subnet that has the last number of its address.
make_network() {
  own=${address##*.}
  echo 1 >/proc/sys/net/ipv4/ip_forward
  {
    echo "link add pods-vxlan address 02:00:00:00:00:$own up type vxlan id 1 local $address dev eth0 dstport 4789 nolearning"
    echo "address add 10.244.$own.0/32 dev pods-vxlan"
    for peer in $members $workers; do
      [ "$peer" != "$address" ] || continue
      echo "neigh add 10.244.${peer##*.}.0 lladdr 02:00:00:00:00:${peer##*.} dev pods-vxlan"
      echo "route add 10.244.${peer##*.}.0/24 via 10.244.${peer##*.}.0 dev pods-vxlan onlink"
    done
  } | ip -batch -
  for peer in $members $workers; do
    [ "$peer" = "$address" ] || echo "fdb add 02:00:00:00:00:${peer##*.} dev pods-vxlan dst $peer"
  done | bridge -batch -
  iptables -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE
  cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "mtu": 1450, "ipam": {"type": "host-local", "subnet": "10.244.$own.0/24"}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
}

# write_settings SERVER names the API server that the kubelet is to use.
write_settings() {
  endpoints='' backends=''
  for peer in $members; do
    endpoints="$endpoints https://$peer:2379,"
    backends="$backends  server $peer $peer:6443 check check-ssl verify none inter 2s downinter 500ms rise 1
"
  done
  cat >/etc/haproxy/haproxy.cfg <<END
listen api
  bind 127.0.0.1:6444
  timeout connect 1s
  timeout client 4h
  timeout server 4h
  option httpchk GET /readyz
$backends
END
  cat >/etc/kubernetes/manifests/haproxy.yaml <<END
apiVersion: v1
kind: Pod
metadata: {name: haproxy, namespace: kube-system}
spec:
  hostNetwork: true
  containers:
    - {name: haproxy, image: "$balancer", command: [haproxy, -db, -n, "4000", -f, /etc/haproxy], volumeMounts: [{name: settings, mountPath: /etc/haproxy}]}
  volumes: [{name: settings, hostPath: {path: /etc/haproxy}}]
END
  cat >/etc/kubernetes/node.conf <<END
apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: node, user: node}}]
clusters: [{name: node, cluster: {server: "https://$1", certificate-authority: $pki/ca.crt}}]
users: [{name: node, user: {client-certificate: $pki/kubelet.crt, client-key: $pki/kubelet.key}}]
END
  cat >settings.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $address}
nodeRegistration: {criSocket: "unix:///run/containerd/containerd.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v$version
controlPlaneEndpoint: 127.0.0.1:6444
encryptionAlgorithm: ECDSA-P256
networking: {podSubnet: 10.244.0.0/16}
etcd: {external: {endpoints: [$endpoints], caFile: /etc/etcd/pki/ca.crt, certFile: /etc/etcd/pki/client.crt, keyFile: /etc/etcd/pki/client.key}}
apiServer:
  extraArgs: [{name: encryption-provider-config, value: $pki/encryption.yaml}]
controllerManager: {extraArgs: [{name: allocate-node-cidrs, value: "false"}]}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
}

# pull COMPONENT... pulls their images, and those that every node needs, side by side.
pull() {
  systemctl start containerd
  images="$balancer $pause"
  for component in kube-proxy "$@"; do images="$images registry.k8s.io/$component:v$version"; done
  for image in $images; do crictl --runtime-endpoint unix:///run/containerd/containerd.sock pull "$image" >/dev/null 2>&1 & done
  wait
}

phase() { kubeadm init phase "$@" --config settings.yaml >/dev/null; }

answers() { until curl --silent --fail --insecure --connect-timeout 0.3 --output /dev/null "https://$1"; do sleep 0.4; done; }

control_plane() {
  write_settings 127.0.0.1:6443
  pull kube-apiserver kube-controller-manager kube-scheduler &
  phase certs all
  phase kubeconfig all
  phase control-plane all
  wait
  phase kubelet-start
  answers 127.0.0.1:6443/readyz
  answers 127.0.0.1:6444/readyz
  if [ "$address" = "${members%% *}" ]; then
    phase upload-config all
    phase bootstrap-token
    phase addon kube-proxy
  fi
  answers 127.0.0.1:10257/healthz
  answers 127.0.0.1:10259/readyz
  phase mark-control-plane
}

# A kubelet that starts before any API server would back off for seconds.
worker() {
  write_settings 127.0.0.1:6444
  pull
  answers "${members%% *}:6443/readyz"
  # kubeadm takes a CA without its key for an outside one, and would ask for a control plane's certificates.
  sed -i 's|^kubernetesVersion:|certificatesDir: /nonexistent\n&|' settings.yaml
  printf '%s\n' --- 'apiVersion: kubelet.config.k8s.io/v1beta1' 'kind: KubeletConfiguration' "authentication: {x509: {clientCAFile: $pki/ca.crt}}" >>settings.yaml
  phase kubelet-start
}

install_files
make_network
case " $members " in
  *" $address "*) control_plane ;;
  *) worker ;;
esac
# The API answers at its Service's address once kube-proxy runs.
answers 10.96.0.1/readyz
