package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/forecast"
)

// A sweep may have deleted the Node of any host, even if it failed later on.
func TestEveryNodeIsObservedAfterASweep(t *testing.T) {
	for _, end := range []string{"succeed", "fail"} {
		s := &scenario{t: t, files: map[string]string{}}
		s.run([]string{"built", "a:ec", "v:w"})
		s.Record(&fsm.ActionStarted{Action: fsm.Action{Verb: fsm.Sweep}})
		if s.host("v").NeedsObservation() {
			t.Fatal("v needs an observation before the sweep has ended")
		}
		if s.run([]string{end, "sweep"}); !s.host("a").NeedsObservation() || !s.host("v").NeedsObservation() {
			t.Errorf("after %q, the sightings from before the sweep still count", end)
		}
	}
}

// runUpkeep runs a scenario's command about backups, restores, CAs or reboots.
func (s *scenario) runUpkeep(command string, args []string) {
	switch command {
	case "backup":
		s.request(&fsm.BackupRequested{}, admit.CheckBackup(s.State))
	case "restore":
		snapshot, off := s.snapshotOf(args)
		s.request(admit.Restore(s.State, snapshot, off, "someone", s.Now))
	case "expire":
		authority, _ := s.AuthorityOf(fsm.CA(args[0]))
		authority.NotAfter = s.Now
	case "lacks":
		delete(s.Defaults, fsm.Default(args[0]))
	case "allow":
		s.Record(&fsm.Approved{Defaults: []fsm.Default{fsm.Default(args[0])}})
	case "cancel":
		s.Record(&fsm.RestoreCancelled{})
	case "rotate-ca":
		keepOld := slices.Contains(args, "keep-old")
		s.request(admit.Rotation(s.State, fsm.CA(args[0]), keepOld, "", s.Now))
	case "rotate-key":
		s.request(admit.KeyRotation(s.State, fsm.Key(args[0]), slices.Contains(args, "keep-old"), slices.Contains(args, "force"), ""))
	case "reboot":
		for _, name := range args {
			s.Record(&fsm.RebootRequested{Host: s.host(name).ID})
		}
	default:
		s.t.Fatalf("there is no command %q", command)
	}
}

// request records a fact, or says why it is refused, without the fix.
func (s *scenario) request(fact fsm.Fact, refusal error) {
	if refusal != nil {
		cause, _, _ := strings.Cut(refusal.Error(), ";")
		s.say("refused:", cause)
		return
	}
	s.Record(fact)
}

func (s *scenario) snapshotOf(args []string) (snapshot admit.Snapshot, off []string) {
	snapshot = admit.Snapshot{Name: "the snapshot", SHA256: "digest", Cluster: s.Cluster, Lineage: s.Etcd.Lineage}
	for _, arg := range args {
		switch key, value, _ := strings.Cut(arg, "="); key {
		case "off":
			off = append(off, value)
		case "other-cluster":
			snapshot.Cluster = "staging"
		case "other-keys":
			snapshot.Lineage = "another"
		case "newer":
			snapshot.Version = config.Version{Major: 3, Minor: s.Spec().Etcd.Version.Minor + 1}
		case "bare":
			snapshot.Cluster, snapshot.Lineage, snapshot.Members = "", "", []fsm.ID{0xf1}
		case "retired-signer":
			snapshot.RetiredSigner = true
		case "foreign":
			snapshot.Foreign = true
		default:
			s.t.Fatalf("a restore takes no %q", arg)
		}
	}
	return snapshot, off
}

func TestRevokedAdministratorsAreNeverBoundAgain(t *testing.T) {
	s := &scenario{t: t, files: map[string]string{}}
	s.run([]string{"built", "a:ec", "v:w"})
	see := func(group string) {
		system := *s.Kubernetes.System
		system.Admins = group
		s.ObserveSystem(s.host("a"), s.Sequence, system)
	}
	groups := []string{s.AdminGroup()}
	// The binding is deleted, and later an old copy of it is applied.
	for _, seen := range []string{"", groups[0]} {
		see(seen)
		steps, _, err := forecast.Run(s.State, s.Now)
		if err != nil || len(steps) != 2 || steps[0].Verb != fsm.BindAdmins || !slices.Equal(steps[1].Files, []fsm.ManagedFile{fsm.FileAdminCert}) {
			t.Fatalf("the steps are %+v, %v", steps, err)
		}
		if slices.Contains(groups, steps[0].Group) || steps[0].Group != s.AdminGroup() {
			t.Fatalf("after %q, %s is bound and %s is handed out", groups, steps[0].Group, s.AdminGroup())
		}
		groups = append(groups, steps[0].Group)
	}
}

func TestDatabaseThatGrowsAndShrinksIsNoNews(t *testing.T) {
	for host, sizes := range map[string][]string{
		"a":     {"uses=5/5", "uses=48/48", "uses=20/30"},
		"a:ecw": {"uses=5/5", "uses=70/70", "uses=55/70"},
	} {
		s := &scenario{t: t, files: map[string]string{}}
		s.run([]string{"built", host})
		before := s.Sequence
		for _, size := range sizes {
			if s.run([]string{"see", "a", size}); s.Sequence != before {
				t.Errorf("with the roles of %s, %s is logged", host, size)
			}
		}
	}
}

func TestApprovalCoversOnlyTheDefaultsThatItsBlockNames(t *testing.T) {
	s := &scenario{t: t, files: map[string]string{}}
	s.run([]string{"built", "a"})
	clear(s.Defaults)
	s.run([]string{"see", "a", "uses=56/56"})
	s.run([]string{"approve"})
	if len(s.Defaults) != 1 || !s.Defaults[fsm.DefaultCompaction] {
		t.Errorf("the cluster has taken up %v", s.Defaults)
	}
}

func TestBackupForUsersAndRolesDoesNotWaitTenMinutes(t *testing.T) {
	for due, want := range map[string]bool{fsm.DueForAuth: true, "another reason": false} {
		s := &scenario{t: t, files: map[string]string{}}
		s.run([]string{"built", "a"})
		s.Backups.EarlyInARow, s.Backups.Chain.Due, s.Backups.Last.Taken = 20, due, s.Now.Add(-31*time.Second)
		s.run([]string{"next"})
		if got := strings.Contains(s.output.String(), "backup"); got != want {
			t.Errorf("when %s, the next step is %s", due, s.output.String())
		}
	}
}
