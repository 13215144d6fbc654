package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// peer is one of several daemons, with a state folder, a copy of the file and a port of its own.
type peer struct {
	*rig
	daemon *daemon
	trap   atomic.Pointer[trap]
}

// trap sends a daemon a signal as soon as it has started an action.
type trap struct {
	at     crashPoint
	signal syscall.Signal
	sprung chan time.Time
}

func (r *rig) newPeer(listen string) *peer {
	p := &peer{rig: r.withNewOperator().save()}
	p.listen = listen
	p.start()
	return p
}

// start has it observe seldom unless the arguments say otherwise, so that an idle cluster is left alone.
func (p *peer) start(args ...string) {
	p.t.Helper()
	p.daemon = p.startDaemon(func(d *daemon, line logLine) {
		if set := p.trap.Load(); set != nil && set.at.counts(line) {
			p.trap.Store(nil)
			time.AfterFunc(set.at.after, func() {
				_ = d.process.Process.Signal(set.signal) // The test notices a daemon that has ended.
				set.sprung <- time.Now()
			})
		}
	}, append([]string{"-f", p.path, "--listen", p.listen, "--look-interval", "1h"}, args...)...)
	p.eventually("the daemon to be ready", p.isReady)
	d := p.daemon
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Logf("the daemon on %s logged:\n%s", p.listen, d.logged())
		}
	})
}

func (p *peer) isReady() bool {
	status, _ := p.get("/readyz")
	return status == http.StatusOK
}

func (p *peer) leads() bool { return strings.Contains(p.metrics(), `reckon_leader{cluster="test"} 1`) }

// saveAndSignal saves the peer's file, and returns when the signal was sent.
func (p *peer) saveAndSignal(signal syscall.Signal, at crashPoint) time.Time {
	p.t.Helper()
	set := &trap{at, signal, make(chan time.Time, 1)}
	p.trap.Store(set)
	p.save()
	p.eventually("the daemon to start "+at.action, func() bool { return len(set.sprung) > 0 })
	return <-set.sprung
}

// takesOver waits until the peer leads. The limit holds only in a soak, where no other test shares the machine.
func (p *peer) takesOver(since time.Time, limit time.Duration) {
	p.t.Helper()
	for !p.leads() {
		if time.Sleep(20 * time.Millisecond); time.Since(since) > patience {
			p.t.Fatal("the standby has not taken over")
		}
	}
	took := time.Since(since).Round(time.Millisecond)
	if p.t.Logf("taken over in %s", took); labtest.Soak() && took > limit {
		p.t.Errorf("the takeover took more than %s", limit)
	}
}

// leaderFirst waits until exactly one of the two leads.
func leaderFirst(a, b *peer) (leader, standby *peer) {
	a.t.Helper()
	a.eventually("a leader", func() bool {
		a, b = b, a
		return a.leads() && strings.Contains(b.metrics(), `reckon_leader{cluster="test"} 0`)
	})
	return a, b
}

// claims change with every action that a host admits.
func (r *rig) claims() (claims []string) {
	for i := range r.lab.Hosts() {
		claims = append(claims, r.sh(i+1, "cat /var/lib/reckon-host/claim"))
	}
	return claims
}

func (r *rig) sameClaims(before []string) {
	r.t.Helper()
	if now := r.claims(); !slices.Equal(now, before) {
		r.t.Fatalf("a host has taken a command: the claims were %q, and are %q", before, now)
	}
}

func daemonsTakeOverFromEachOther(r *rig) {
	r.members(1)
	servers := r.useOutsideNATS()
	leader, standby := leaderFirst(r.newPeer("127.0.0.1:9441"), r.newPeer("127.0.0.1:9442"))
	leader.wait()
	follower := &subscriber{nats: servers}
	follower.start()
	id := r.healthy(1)
	r.eventually("the standby to show what the leader knows", func() bool {
		_, report := standby.get("/api/v1/clusters/test")
		return strings.Contains(report, leader.state) && decode[status](r, report).Converged
	})
	_, story := standby.get("/api/v1/clusters/test/events?type=member.healthy")
	_, targets := standby.get("/api/v1/clusters/test/targets")
	r.says(story, "reckon.member.healthy")
	r.says(targets, r.host(1).Address().String())

	r.step("the leader is killed in the middle of a join, and the standby's file is stale")
	leader.members(1, 2, 3)
	standby.takesOver(leader.saveAndSignal(syscall.SIGKILL, crashPoint{action: "join", after: 100 * time.Millisecond}), 10*time.Second)
	leader.wait()
	r.healthy(1, 2, 3)

	r.step("a clean stop hands over, and a stale file that is read afresh changes nothing")
	follower.stop()
	mark := r.mark()
	leader.start()
	stopped := time.Now()
	standby.daemon.stop()
	leader.takesOver(stopped, time.Second)
	r.check(os.RemoveAll(standby.state))
	standby.start()
	r.says(standby.daemon.logged(), "the file differs from the current revision")
	standby.file.top = "policy: {maxRemovals: 2}"
	standby.save()
	r.eventually("the stale file's edit to be held", func() bool { return r.status().Held != nil })
	leader.wait()
	r.never(mark, "remove", "snapshot")
	standby.file = leader.file
	standby.save()
	r.eventually("the hold to end", func() bool { return r.status().Held == nil })
	if revision := r.status().Revision; revision != 2 {
		r.t.Fatalf("revision %d is in force", revision)
	}
	follower.start()

	r.step("the leader is frozen past its lease with a restart begun, and then goes on")
	leader, standby = leaderFirst(leader, standby)
	leader.file.etcd = "args: {snapshot-count: 12345}"
	standby.takesOver(leader.saveAndSignal(syscall.SIGSTOP, crashPoint{action: "restart"}), 10*time.Second)
	leader.wait()
	mark, runs, claims := r.mark(), r.runs(1, 2, 3), r.claims()
	r.check(leader.daemon.process.Process.Signal(syscall.SIGCONT))
	r.eventually("the frozen daemon to stand by", func() bool {
		return strings.Contains(leader.daemon.logged(), "the lease has run out") && leader.isReady() && !leader.leads()
	})
	r.sameRuns(runs, 1, 2, 3)
	r.sameClaims(claims)
	if late := r.log(mark); len(late) > 0 {
		r.t.Fatalf("the log has grown by %v", late)
	}

	if r.file = leader.file; labtest.Soak() {
		r.outliveFailures(servers, leader, standby)
	}
	if r.healthy(1, 2, 3) != id {
		r.t.Fatal("the cluster's id changed")
	}
	r.says(r.reckon("log", "verify"), "the log is intact")
	follower.hasSeen(r.log(0))
}

// outliveFailures takes NATS away from two daemons that observe the hosts often.
func (r *rig) outliveFailures(servers *natsCluster, peers ...*peer) {
	for _, p := range peers {
		p.daemon.stop()
		p.start(observeOften...)
	}
	r.step("the NATS server that leads the log is killed")
	servers.kill(servers.leaderOfLog())
	r.file.top = "hostAliases: {one.example: 192.0.2.1}"
	r.apply()
	r.sh(3, "grep -q one.example /etc/hosts")

	r.step("all are down, and a member stops while the lease still holds")
	claims := r.claims()
	servers.kill(1, 2, 3)
	r.sh(2, "systemctl stop etcd")
	for _, p := range peers {
		r.eventually("the daemon to give up", func() bool { return !p.isReady() && !p.leads() })
		_, why := p.get("/readyz")
		r.says(why, "NATS does not answer")
	}
	r.expect(1, []string{"status"}, "NATS does not answer")
	r.sameClaims(claims)
	r.says(r.sh(2, "systemctl show etcd -p ActiveState"), "=inactive")

	r.step("they come back")
	servers.start(1, 2, 3)
	r.eventually("the member to be started", func() bool { return r.sh(2, "systemctl is-active etcd || true") == "active" })
	r.wait()
	for _, p := range peers {
		r.eventually("the daemon to be ready", p.isReady)
	}
}

func TestSoakCommandsWorkThroughAnOutsideNATS(t *testing.T) {
	r := newRig(t, 4).members(1, 2, 3)
	backups, export := t.TempDir(), filepath.Join(t.TempDir(), "export")
	r.file.etcd = "backup: {to: " + backups + "}"

	r.step("a cluster moves there from the embedded NATS, with no restart")
	id, runs := r.apply().healthy(1, 2, 3), r.runs(1, 2, 3)
	r.reckon("log", "export", export)
	r.keyFile = filepath.Join(r.state, "reckon.key")
	r.useOutsideNATS()
	r.reckon("log", "import", export)
	r.expect(1, r.applyArgs(), "reckon adopt")
	r.expect(0, r.adoptArgs(), "nothing was restarted", "converged")
	r.sameRuns(runs, 1, 2, 3)

	r.step("with no daemon, a command leads")
	r.says(r.reckon("plan", "-f", r.members(1, 2, 3, 4).save().path), "join")
	if r.apply().healthy(1, 2, 3, 4) != id {
		t.Fatal("the cluster's id changed")
	}
	r.etcdctl(r.env(), "put", "marker", "before")
	r.reckon("backup", "now")
	r.etcdctl(r.env(), "put", "marker", "after")

	r.step("with one, it asks; only a restore takes the lead, since the snapshot is here")
	p := r.newPeer("127.0.0.1:9441")
	r.reckon("drain", r.host(1).Name())
	r.reckon("uncordon", r.host(1).Name())
	r.reckon("backup", "verify")
	mark := r.mark()
	r.check(os.Rename(backups, backups+".elsewhere"))
	r.check(os.Mkdir(backups, 0o700))
	r.expect(1, []string{"restore", "latest", "--dry-run"}, "the daemon that took it put it in "+backups)
	r.check(os.RemoveAll(backups))
	r.check(os.Rename(backups+".elsewhere", backups))
	r.reckon("restore", "latest", "--yes")
	r.says(r.etcdctl(r.env(), "get", "marker"), "before")
	r.eventually("the daemon to lead again", p.leads)
	takeovers := slices.DeleteFunc(r.log(mark), func(e events.Event) bool { return e.Type != events.ClusterTakenOver })
	r.says(string(takeovers[0].Data), r.state)
	r.reckon("log", "export", export+".2")
	r.reckon("destroy", "--yes")
	r.untouched(1, 2, 3, 4)
}
