package fsm

import (
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// The revision in force is the operator's own file here, so no new one displaces what the log holds.
func TestHeirTakesNothingFromALogThatCouldBeCarriedOut(t *testing.T) {
	node := config.Node{Name: "a", Address: "192.0.2.1", InternalAddress: "192.0.2.1", Roles: []config.Role{config.RoleEtcd}}
	own, forged := &config.Cluster{Nodes: []config.Node{node}}, &config.Cluster{Nodes: []config.Node{node}, Tasks: []config.Task{{Name: "forged"}}}
	id, authority := IDOf(node), &Authority{Key: "ca"}
	d := &Draft{State: NewState("prod"), Now: time.Unix(0, 0)}
	do := func(action Action, yield Yield) {
		d.Record(&ActionStarted{action})
		d.Record(&ActionSucceeded{d.Open[0].Outcome(d.Now), yield})
	}
	d.Record(&Created{Format: Format, Log: "forged"})
	d.Record(&RevisionAccepted{RevisionRecord{Revision: events.Revision{Number: 1}, Spec: own}})
	do(Action{Verb: CreateCA}, Yield{Authority: authority})
	do(Action{Verb: Fetch}, Yield{Programs: Digests{FileEtcd: "forged"}})
	do(Action{Verb: Backup}, Yield{Backup: &BackupRecord{Backup: events.Backup{Recipients: []string{"forged"}}}})
	d.Record(&RevisionHeld{RevisionRecord{Revision: events.Revision{Number: 2}, Spec: forged}})
	d.Record(&HostTrusted{Host: id, HostKey: "forged"})
	d.Record(&RunRequested{Hosts: []HostID{id}, Tasks: []string{"forged"}})
	d.Record(&PruneApproved{Objects: []string{"forged"}})
	d.Record(&ActionStarted{Action{Verb: RunTask, Host: id, Task: &TaskOrder{Name: "forged"}}})

	d.Record(&Imported{Log: "heir", Inherits: true})
	if _, err := d.Take(); err != nil {
		t.Fatal(err)
	}
	for what, kept := range map[string]bool{
		"a held revision": d.Held != nil, "a run": d.Run != nil, "an open action": len(d.Open) > 0, "a host key": d.Host(id).HostKey != "",
		"a program's digest": len(d.Releases) > 0, "a recipient": d.Backups.Last != nil, "an approval": len(d.Kubernetes.Addons.Approved) > 0,
	} {
		if kept {
			t.Errorf("%s is kept", what)
		}
	}
	if d.Etcd.Authority != authority || d.Spec() != own || !d.Etcd.Awaited {
		t.Errorf("the CA is %v, and the spec %v", d.Etcd.Authority, d.Spec())
	}
}

func TestHeirPartsFromItsSourceAtItsFirstRestore(t *testing.T) {
	d := &Draft{State: NewState("prod"), Now: time.Unix(0, 0)}
	d.Record(&Created{Format: Format, Log: "original"})
	d.Record(&RevisionAccepted{RevisionRecord{Revision: events.Revision{Number: 1}, Spec: &config.Cluster{}}})
	d.Record(&Imported{Log: "heir", Inherits: true})
	for _, at := range []int64{10, 20} {
		d.Now = time.Unix(at, 0)
		d.Record(&RestoreRequested{})
		d.Record(&ActionStarted{Action{Verb: CommitRestore}})
	}
	if _, err := d.Take(); err != nil || len(d.Forks) != 1 || d.Forks["original"].Unix() != 10 {
		t.Fatalf("the forks are %v, with %v", d.Forks, err)
	}
}
