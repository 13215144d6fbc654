package e2e

import (
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
)

// These are states that no edit of the file can bring about at will.
func scriptsHandleInterruptedWork(r *rig) {
	preconditions := host.Preconditions{Claim: host.Claim{Cluster: "test", Log: "ours", Holder: "here"}, MachineID: r.sh(1, "cat /etc/machine-id")}
	act := func(script host.Script) error {
		preconditions.Claim.Fence, preconditions.Expires = preconditions.Claim.Fence+1, time.Now().Add(patience)
		_, err := host.Act(r.t.Context(), directRunner{host: r.host(1)}, preconditions, script, nil)
		return err
	}
	holds := func(command, want string) {
		r.t.Helper()
		if got := r.sh(1, command); got != want {
			r.t.Fatalf("%s gives %q, want %q", command, got, want)
		}
	}

	r.step("a file in our place is put back, though the first try at keeping it failed")
	ours := []host.File{host.File{Path: "/root/tool", Mode: 0o644, Group: "root"}.WithContent([]byte("ours"))}
	claim := host.Script{Body: "put_files", Files: ours, Purpose: host.ForMember, Unclaimed: host.TakeClaim, Displaces: []string{"/root/tool"}}
	r.sh(1, "echo theirs >/root/tool; ln -s /bin/false /usr/local/bin/cp")
	if act(claim) == nil {
		r.t.Fatal("the claim went on without a copy")
	}
	r.sh(1, "rm /usr/local/bin/cp")
	r.check(act(claim))
	holds("cat /root/tool", "ours")
	r.check(act(host.Script{Body: "withdraw /root/tool; release_claim", Purpose: host.ForMember}))
	holds("cat /root/tool; rm /root/tool; test ! -e /var/lib/reckon-host", "theirs")

	r.step("files that are sent ahead of a failure do not stay")
	r.check(act(kubernetes.Adopt()))
	if act(host.Script{Body: "false", Files: ours, Delivery: host.SendAhead}) == nil {
		r.t.Fatal("the script did not fail")
	}
	holds("ls /root", "")

	r.step("a write of /etc/hosts that was cut short loses none of the user's lines")
	r.sh(1, "echo '"+usersHosts+"' >/var/lib/reckon-host/hosts; head -c 12 /var/lib/reckon-host/hosts >/etc/hosts")
	r.check(act(host.SetAliases([]byte("192.0.2.5 files\n"))))
	holds("grep -v '^#' /etc/hosts", "192.0.2.5 files\n"+usersHosts)

	r.step("an adopted API server is halted, and one that a workload runs is not")
	r.sh(1, `cp /bin/sleep /srv/kube-apiserver
		systemd-run --quiet -p Type=exec /srv/kube-apiserver 1000
		systemd-run --quiet -p Type=exec -p PrivateNetwork=yes /srv/kube-apiserver 2000`)
	holds("pgrep -cx kube-apiserver", "2")
	r.check(act(kubernetes.Layout{Components: "/etc/kubernetes/component-files/"}.Halt(nil)))
	holds("ps -o args= -C kube-apiserver", "/srv/kube-apiserver 2000")
	r.sh(1, "rm -r /var/lib/reckon-host")
}
