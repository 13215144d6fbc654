#!/bin/sh
# Sets up an etcd member as KubeKey and Kubespray do. Its programs and certificates are in place.
# shellcheck disable=SC2154 # The test sets name, address, members and more.
set -eu
ssl=/etc/ssl/etcd/ssl host=$(hostname)

cat >/etc/etcd.env <<END
ETCD_DATA_DIR=/var/lib/etcd
ETCD_NAME=$name
ETCD_ADVERTISE_CLIENT_URLS=https://$address:2379
ETCD_LISTEN_CLIENT_URLS=https://$address:2379,https://127.0.0.1:2379
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$address:2380
ETCD_LISTEN_PEER_URLS=https://$address:2380
ETCD_INITIAL_CLUSTER=$members
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_SNAPSHOT_COUNT=1
ETCD_SNAPSHOT_COUNT=12345
$more
ETCD_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_CERT_FILE=$ssl/member-$host.pem
ETCD_KEY_FILE=$ssl/member-$host-key.pem
ETCD_CLIENT_CERT_AUTH=true
ETCD_PEER_TRUSTED_CA_FILE=$ssl/ca.pem
ETCD_PEER_CERT_FILE=$ssl/member-$host.pem
ETCD_PEER_KEY_FILE=$ssl/member-$host-key.pem
ETCD_PEER_CLIENT_CERT_AUTH=True
ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
ETCDCTL_CACERT=$ssl/ca.pem
ETCDCTL_CERT=$ssl/member-$host.pem
ETCDCTL_KEY=$ssl/member-$host-key.pem
END

cd /etc/systemd/system
cat >etcd.service <<END
[Service]
Type=notify
User=root
EnvironmentFile=/etc/etcd.env
ExecStart=/usr/local/bin/etcd
Restart=always
Nice=5
[Install]
WantedBy=multi-user.target
END
mkdir etcd.service.d
printf '[Service]\nEnvironment=ETCD_DATA_DIR=/var/lib/etcd\n' >etcd.service.d/variables.conf
printf '[Service]\nType=oneshot\nExecStart=/bin/true\n' >backup-etcd.service
printf '[Timer]\nOnCalendar=daily\n[Install]\nWantedBy=multi-user.target\n' >backup-etcd.timer
systemctl enable --quiet --now --no-block etcd.service backup-etcd.timer
