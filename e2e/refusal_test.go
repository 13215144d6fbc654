package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestSoakPreflightReportsEveryFindingAndChangesNothing(t *testing.T) {
	r := newRig(t, 7).members(1, 2, 3, 4, 5, 6, 7)
	const lateClock = `printf '#!/bin/sh\nexec /bin/date -d "-%s" "$@"\n' >/usr/local/sbin/date; chmod 755 /usr/local/sbin/date`
	r.sh(1, "systemd-run --quiet nc -lk 2379; "+strings.ReplaceAll(lateClock, "%s", "1 hour"))
	r.sh(2, "rm /etc/sudoers.d/ops")
	r.sh(3, "mkdir /var/lib/etcd; mount -t tmpfs -o size=10m tmpfs /var/lib/etcd; touch /var/lib/etcd/precious")
	r.sh(4, "rm /usr/bin/flock")
	r.sh(5, "rm /etc/machine-id; echo "+r.sh(6, "cat /etc/machine-id")+" >/etc/machine-id")
	r.file.nodes[6] += ", internalAddress: 10.77.0.99"

	findings := []string{
		"h1  PortBusy", "port 2379", "h1  ClockSkew", "60 minutes behind", "h2  SudoRefused", "h3  LowDisk", "h3  ForeignEtcd",
		"h4  MissingTools", "flock (util-linux)", "h5  DuplicateMachineID", "h6  DuplicateMachineID", "h7  AddressMissing",
	}
	r.expect(1, []string{"plan", "-f", r.save().path}, findings...)
	if _, err := os.Stat(r.state); err == nil {
		t.Error("plan made a state folder")
	}
	r.expect(1, r.applyArgs(), findings...)
	r.untouched(1, 2, 3, 4, 5, 6, 7)

	// Two minutes are no trouble.
	r.sh(7, strings.ReplaceAll(lateClock, "%s", "2 minutes"))
	r.members(7).apply().healthy(7)
}

func TestSoakUncheckedDownloadsAndHostKeysAreRefused(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	good := r.file

	r.file.mirror = t.TempDir()
	const release = "github.com/etcd-io/etcd/releases/download/v" + etcdVersion
	r.expect(1, r.applyArgs(), "fetch fails", r.file.mirror)
	r.check(os.CopyFS(filepath.Join(r.file.mirror, release), os.DirFS(filepath.Join(good.mirror, release))))
	archives, err := filepath.Glob(filepath.Join(r.file.mirror, release, "*.tar.gz"))
	r.check(err)
	r.check(os.Truncate(archives[0], 1000000))
	r.expect(1, r.applyArgs(), "checksum", filepath.Base(archives[0]))
	r.untouched(1, 2, 3)

	// Another state folder, since the first has pinned the keys that it has seen.
	r = r.withNewOperator()
	known, err := os.ReadFile(good.knownHosts)
	r.check(err)
	lines := slices.DeleteFunc(strings.Split(string(known), "\n"), func(line string) bool { return strings.Contains(line, r.host(2).Address().String()) })
	r.file.mirror, r.file.knownHosts = good.mirror, filepath.Join(t.TempDir(), "known_hosts")
	r.check(os.WriteFile(r.file.knownHosts, []byte(strings.Join(lines, "\n")), 0o600))
	fingerprint, err := r.host(2).Fingerprint()
	r.check(err)
	r.expect(1, r.applyArgs(), "h2  HostKeyUnknown", fingerprint, "reckon trust h2")
	r.untouched(1, 2, 3)

	r.says(r.reckon("trust", "h2"), fingerprint)
	r.apply().healthy(1, 2, 3)
}

// freezeSSHDAsEtcdIsAsked stops a host's sshd in the daemon's next observation, between the probe and etcd's answer.
func (r *rig) freezeSSHDAsEtcdIsAsked(host int) {
	r.t.Helper()
	r.sh(host, fmt.Sprintf(`rule='INPUT -d 127.0.0.1 -p tcp --syn --dport 2379 -j DROP'
		iptables -I $rule
		timeout %.0f sh -c 'until ss -Htn state syn-sent dst 127.0.0.1:2379 | grep -q .; do sleep 0.02; done'
		pkill -STOP -x sshd
		iptables -D $rule`, patience.Seconds()))
}

func onlyOneStateFolderHoldsTheHosts(r *rig) {
	r.members(1, 2, 3)
	rivals := []*rig{r, r.withNewOperator()}
	results := make([]result, len(rivals))
	var race sync.WaitGroup
	for i, rival := range rivals {
		args := rival.applyArgs()
		race.Go(func() { results[i] = rival.try(args...) })
	}
	race.Wait()
	if results[0].status != 0 {
		slices.Reverse(rivals)
		slices.Reverse(results)
	}
	holder, other := rivals[0], rivals[1]
	if results[0].status != 0 || results[1].status != 1 {
		r.t.Fatalf("want one to act and one to be blocked:\n%s\n%s", results[0].all(), results[1].all())
	}
	r.says(results[1].all(), "ClaimedByOther", holder.state)
	id := holder.healthy(1, 2, 3)
	const identity = "cat /etc/etcd/pki/* /var/lib/reckon-host/claim | sha256sum"
	runs, files := r.runs(1, 2, 3), r.sh(2, identity)

	// So it is with a state folder that has been emptied.
	r.check(os.RemoveAll(other.state))
	other.expect(1, other.applyArgs(), "ClaimedByOther")
	other.reckon("destroy", "--yes")

	// A second daemon on the same folder, or on a busy port, does not start.
	d := holder.serve(observeOften...)
	holder.expect(1, []string{"serve", "-f", holder.path}, holder.state, "held by a reckon daemon", "--state-dir")
	other.expect(1, []string{"serve"}, "--nats-listen")
	other.expect(1, []string{"serve", "--nats-listen", "127.0.0.1:0"}, "--listen")

	// While no host answers, nothing is concluded, not even from the observations that were half done.
	mark := holder.mark()
	for i := 1; i <= 3; i++ {
		r.freezeSSHDAsEtcdIsAsked(i)
	}
	for _, name := range []string{"h1", "h2", "h3"} {
		holder.awaitBlock(name, "Unreachable")
	}
	if _, claimed := holder.status().block("test", "QuorumLost"); claimed {
		r.t.Error("hosts out of reach were taken for a lost quorum")
	}
	for i := 1; i <= 3; i++ {
		r.sh(i, "pkill -CONT -x sshd")
	}
	holder.wait()
	if actions := holder.actions(mark); len(actions) > 0 || r.sh(2, identity) != files || holder.healthy(1, 2, 3) != id {
		r.t.Errorf("the hosts were changed; the actions were %q", actions)
	}
	r.sameRuns(runs, 1, 2, 3)

	// An old copy of the state folder does nothing either.
	d.stop()
	stale := holder.withNewOperator()
	r.check(os.CopyFS(stale.state, os.DirFS(holder.state)))
	holder.file.etcd = "args: {snapshot-count: 2000}"
	holder.apply()
	runs = r.runs(1, 2, 3)
	stale.expect(1, stale.applyArgs(), "LogBehind")
	r.sameRuns(runs, 1, 2, 3)
}
