#!/bin/sh
# usage: member.sh ADDRESS new|existing PEERS
# Runs on a host, in its unpacked archive, and installs etcd.
set -eu
pki=/etc/etcd/pki

useradd --system --user-group etcd
mkdir /etc/etcd
chmod 755 etcd etcdctl etcdutl
mv etcd etcdctl etcdutl /usr/local/bin
mv etcd-pki $pki
chown -R etcd $pki
cat >/etc/systemd/system/etcd.service <<END
[Service]
Type=notify
User=etcd
StateDirectory=etcd
Restart=always
ExecStart=/usr/local/bin/etcd --name $1 --data-dir /var/lib/etcd --initial-cluster-state $2 --initial-cluster $3 \
  --listen-peer-urls https://$1:2380 --initial-advertise-peer-urls https://$1:2380 \
  --listen-client-urls https://$1:2379,https://127.0.0.1:2379 --advertise-client-urls https://$1:2379 \
  --client-cert-auth --trusted-ca-file $pki/ca.crt --cert-file $pki/client.crt --key-file $pki/client.key \
  --peer-client-cert-auth --peer-trusted-ca-file $pki/ca.crt --peer-cert-file $pki/client.crt --peer-key-file $pki/client.key

[Install]
WantedBy=multi-user.target
END
systemctl enable --quiet --no-reload etcd
