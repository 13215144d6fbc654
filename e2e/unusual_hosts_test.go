package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// These hosts are set up, or go wrong, in ways that could mislead a careless tool.

func TestSoakUnusualHostSettingsAreHandled(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	for i := 1; i <= 3; i++ {
		r.sh(i, "echo ETCDCTL_ENDPOINTS=https://127.0.0.1:1 >>/etc/environment; echo 'Defaults env_keep += ETCDCTL_ENDPOINTS' >/etc/sudoers.d/env")
	}

	// A volume that is not mounted may hold anything.
	r.sh(3, "mkdir /volume /var/lib/etcd; echo '/volume /var/lib/etcd none bind,noauto 0 0' >>/etc/fstab; systemctl daemon-reload")
	r.expect(1, r.members(1).apply().members(1, 3).applyArgs(), "the volume at /var/lib/etcd is not mounted")
	r.sh(3, "mount /var/lib/etcd")
	r.members(1, 2, 3).apply().healthy(1, 2, 3)

	// A write-ahead log on a volume of its own is not gone when that is away.
	mark := r.mark()
	r.sh(2, "systemctl stop etcd; mv /var/lib/etcd/member/wal /root/wal; ln -s /away/wal /var/lib/etcd/member/wal")
	r.expect(1, r.applyArgs(), "ProbeFailed", "is a link to something that is not there")
	r.never(mark, "remove")
	r.sh(2, "rm /var/lib/etcd/member/wal; mv /root/wal /var/lib/etcd/member/")
	r.apply()

	// A drop-in that goes round the launcher is named, and costs no restart.
	r.sh(1, `printf '[Service]\nExecStart=\nExecStart=/usr/local/bin/etcd %s\n' "$(grep ^- /etc/etcd/etcd.flags | xargs)" >/etc/systemd/system/etcd.service.d/own.conf
		systemctl daemon-reload; systemctl restart etcd`)
	runs := r.runs(1, 2, 3)
	r.expect(1, r.applyArgs(), "replaces ExecStart")
	r.sameRuns(runs, 1, 2, 3)
	r.sh(1, "rm /etc/systemd/system/etcd.service.d/own.conf")
	r.apply()

	// A host finishes its boot without a quorum.
	for _, h := range r.lab.Hosts() {
		r.check(h.Stop())
	}
	r.check(r.host(1).Start())
	r.eventually("the boot to finish", func() bool {
		return r.sh(1, "systemctl show --value -p ActiveState multi-user.target etcd.service") == "active\n\nactivating"
	})
	r.check(r.host(2).Start())
	r.check(r.host(3).Start())

	// A host that has lost its claim is cleaned all the same.
	r.sh(2, "rm -r /var/lib/reckon-host")
	r.reckon("destroy", "--yes")
	r.sh(2, "userdel etcd") // that reckon made the user was noted beside the claim
	r.untouched(1, 2, 3)
}

func raisingTheQuotaEndsNOSPACE(r *rig) {
	r.members(1)
	env := r.apply().env()
	// No defragmentation gives this back.
	r.etcdctl(env, "put", "large", strings.Repeat("x", 120000))
	r.file.etcd = "args: {quota-backend-bytes: 100000}"
	r.try(r.applyArgs()...)
	r.says(r.tryEtcdctl(env, "put", "small", "x").all(), "space exceeded")
	r.expect(1, r.applyArgs(), "EtcdAlarm", "NOSPACE", "raise quota-backend-bytes")

	r.file.etcd = ""
	r.apply().etcdctl(env, "put", "small", "x")
}

func TestSoakLeaderStaysUpWhileTheOthersCannotReachEachOther(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3).apply()
	r.serve()
	leader := r.hostNamed(r.leader())
	b, c := leader%3+1, (leader+1)%3+1
	r.sh(b, fmt.Sprintf(`nft add table inet wall; nft add chain inet wall in '{ type filter hook input priority 0; }'
		nft add rule inet wall in ip saddr %s drop`, r.host(c).Address()))

	got := r.expect(1, []string{"drain", r.host(leader).Name()})
	if !strings.Contains(got.all(), "too few voters") {
		t.Fatalf("the drain failed for another reason:\n%s", got.all())
	}
}
