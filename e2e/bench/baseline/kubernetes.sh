#!/bin/sh
# Makes each member a control plane with etcd beside it, and adds the workers. The CAs
# are made here, so that no host is the first and none needs a token.
# shellcheck disable=SC2154,SC2086 # See common.sh; lists are words.
# shellcheck source=/dev/null
. "$kit/common.sh"

node_programs='containerd containerd-shim-runc-v2 ctr runc crictl kubeadm kubelet bridge host-local loopback portmap'

set_up() {
  mkdir -p "$1/pki"
  # The lab's h1 is at .11.
  issue ca "$1/pki/kubelet" "/O=system:nodes/CN=system:node:h$((${1##*.} - 10))" "$1"
  node="address=$1 members=\"$members\" workers=\"$workers\" registry=$registry version=$version sh node.sh"
  case " $members " in
    *" $1 "*)
      certify_member "$1"
      cp ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key sa.key sa.pub encryption.yaml "$1/pki"
      send "$1" "$etcd_programs $node_programs kubectl" "sh member.sh $1 new $founders; systemctl start --no-block etcd; $node"
      ;;
    *)
      cp ca.crt "$1/pki"
      send "$1" "$node_programs" "$node"
      ;;
  esac
}

founders=$(peers $members)
each authority etcd-ca ca front-proxy-ca
openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out sa.key -quiet
openssl pkey -in sa.key -pubout -out sa.pub
cat >encryption.yaml <<END
apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{secretbox: {keys: [{name: first, secret: "$(openssl rand -base64 32)"}]}}]}]
END
each set_up $members $workers

# A CoreDNS that starts before kube-proxy loses 30 s on its first connection.
on "${members%% *}" "export KUBECONFIG=/etc/kubernetes/admin.conf
  kubeadm init phase addon coredns --config /opt/kit/settings.yaml
  kubectl wait nodes --all --for condition=Ready --timeout 4m
  kubectl wait --namespace kube-system deployment/coredns --for condition=Available --timeout 4m"
