package fsm

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/reckon/reckon/events"
)

var sameState = cmp.Options{
	// cmp is slow, so it is spared the parts that are identical.
	cmp.FilterValues(reflect.DeepEqual, cmp.Ignore()),
	cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}),
	cmpopts.IgnoreTypes(machine{}, lastReport{}, outages{}), cmpopts.IgnoreFields(Etcd{}, "unlogged"),
	cmp.AllowUnexported(State{}, roster{}, Host{}, ListEntry{}, Etcd{}, Kubernetes{}, Backups{}, RestoreRecord{}),
}

func TestFoldingADraftsEventsGivesTheDraftsState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, folded := draftOf(one[Digest](t, "hosts", "abc", "ABc", "ABC")), NewState("prod")
		// A clock as a process has it: in a zone, and with a monotonic reading.
		d.Now = time.Now().In(time.FixedZone("", 3600))
		moves := movesOn(d)
		moves[""] = func(t *rapid.T) {
			d.Now = d.Now.Add(time.Duration(rapid.Int64Range(0, int64(time.Minute)).Draw(t, "pause")))
			d.Advance()
			batch, err := d.Take()
			if err != nil {
				t.Fatal(err)
			}
			for _, event := range batch {
				if err := folded.Fold(stored(t, event), specOf); err != nil {
					t.Fatal(err)
				}
			}
			if diff := cmp.Diff(d.State, folded, sameState); diff != "" {
				t.Fatalf("-draft +fold:\n%s", diff)
			}
			if slices.Contains(d.Etcd.Former, d.Etcd.Cluster) {
				t.Fatalf("cluster %s is kept, though a restore has given it up", d.Etcd.Cluster)
			}
			shares, counted := map[int]HostID{}, newRoster()
			for _, h := range d.Hosts {
				if other, taken := shares[h.Node.Subnet]; taken && h.Node.Subnet != 0 {
					t.Fatalf("%v and %v have the same share of the pod network", other, h.ID)
				}
				shares[h.Node.Subnet] = h.ID
				counted.add(h)
			}
			if !reflect.DeepEqual(d.roster, counted) {
				t.Fatalf("the roster is %+v, and the hosts come to %+v", d.roster, counted)
			}
		}
		t.Repeat(moves)
	})
}

// stored returns the event as a log gives it back.
func stored(t *rapid.T, event events.Event) (read events.Event) {
	encoded, err := json.Marshal(event)
	if err == nil {
		err = json.Unmarshal(encoded, &read)
	}
	if err != nil {
		t.Fatal(err)
	}
	return read
}

func one[T any](t *rapid.T, label string, choices ...T) T {
	if len(choices) == 0 {
		t.Skip("there is no " + label)
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, label)]
}

// movesOn returns what a loop may record, in any order and with little regard for sense.
func movesOn(d *Draft) map[string]func(*rapid.T) {
	host := func(t *rapid.T) *Host { return one(t, "host", d.Hosts...) }
	observe := func(t *rapid.T) {
		h := host(t)
		d.Observe(h, observationOf(t, h))
	}
	return map[string]func(*rapid.T){
		"observe": observe,
		"observe all": func(t *rapid.T) {
			for _, h := range d.Hosts {
				d.Observe(h, observationOf(t, h))
			}
		},
		"miss": func(t *rapid.T) {
			d.Miss(host(t), Failure{Block: events.Block{Reason: one(t, "reason", "Unreachable", "HostKeyChanged")}})
		},
		"list": func(t *rapid.T) {
			list := Membership{Cluster: one(t, "cluster", clusterOf(d), clusterOf(d), 1)}
			for _, h := range d.Hosts {
				if !d.Etcd.Retired[memberOf(h)] && one(t, "listed", true, true, false) {
					list.Peers = append(list.Peers, Peer{memberOf(h), h.ID.PeerURL(), one(t, "learner", false, false, true), one(t, "started", true, false)})
				}
			}
			from := host(t)
			progress := Progress{Revision: rapid.Int64Range(1, 3).Draw(t, "revision")}
			d.NoteReport(from, d.ObservationStart(), MemberReport{Cluster: list.Cluster, Member: from.Member.ID, Peers: list.Peers, Progress: progress})
		},
		"start": func(t *rapid.T) {
			h := one(t, "host", slices.DeleteFunc(slices.Clone(d.Hosts), func(h *Host) bool { return !h.Known() })...)
			action := Action{Verb: one(t, "verb", Found, Found, IssueCerts, Join, Start, Restart, Snapshot, Remove, Clean, Drain), Host: h.ID, Member: h.Member.ID}
			if action.Verb == Found {
				action.Founding = &Founding{Token: "token", Founders: []HostID{h.ID}}
			}
			d.Record(&ActionStarted{action})
		},
		"start on a node": func(t *rapid.T) {
			h := one(t, "host", slices.DeleteFunc(slices.Clone(d.Hosts), func(h *Host) bool { return !h.Known() || !h.HasNode() })...)
			verb := one(t, "verb", append(slices.DeleteFunc(Verbs(), func(verb Verb) bool { return !verb.OfNode() }), CertifyNode, JoinNode, JoinNode)...)
			d.Record(&ActionStarted{Action{Verb: verb, Host: h.ID, Services: one(t, "services", nil, []Service{Kubelet})}})
		},
		"start upkeep": func(t *rapid.T) {
			h := one(t, "host", slices.DeleteFunc(slices.Clone(d.Hosts), func(h *Host) bool { return !h.Known() })...)
			actions := []Action{{Verb: Backup}, {Verb: Sweep}, {Verb: FinishRestore}}
			for _, verb := range []Verb{Schedule, PrepareRestore, Restore, Defragment, Compact, Disarm, Reboot} {
				actions = append(actions, Action{Verb: verb, Host: h.ID})
			}
			d.Record(&ActionStarted{one(t, "action", actions...)})
		},
		"commit a restore": func(t *rapid.T) {
			if d.Restore == nil || d.Restore.Committed {
				t.Skip("there is none to commit")
			}
			d.Record(&ActionStarted{Action{Verb: CommitRestore}})
		},
		"replace a CA": func(t *rapid.T) {
			ca := one(t, "CA", EtcdCA, KubernetesCA)
			switch authority, rotation := d.AuthorityOf(ca); {
			case authority == nil:
				d.Record(&ActionStarted{Action{Verb: map[CA]Verb{EtcdCA: CreateCA, KubernetesCA: CreateKeys}[ca]}})
			case rotation == nil:
				d.Record(&RotationRequested{Rotation: events.Rotation{CA: string(ca)}, KeepOld: one(t, "keep the old", true, false)})
			default:
				d.Record(&ActionStarted{Action{Verb: rotation.Next, CA: ca}})
			}
		},
		"ask for upkeep": func(t *rapid.T) {
			id := host(t).ID
			restore := &RestoreRequested{Restoration: Restoration{
				Revision: int64(d.Sequence), Stopping: []HostID{id}, Founding: Founding{Token: "restore", Founders: []HostID{id}, Restores: true},
			}}
			d.Record(one[Fact](t, "request", restore, restore, &RestoreCancelled{}, &BackupRequested{}, &RebootRequested{Host: id}, &Imported{Log: "heir", Inherits: true}))
		},
		"read the system": func(t *rapid.T) {
			d.ObserveSystem(host(t), d.Sequence, System{Files: one(t, "parts", nil, Digests{FileCoreDNS: "digest"}), DNS: one(t, "dns", true, false)})
		},
		"end": func(t *rapid.T) {
			outcome := one(t, "action", d.Open...).Outcome(d.Now)
			done := &ActionSucceeded{outcome, Yield{
				Holding: one(t, "holding", "", "", "a pod"), Authority: &Authority{Key: fmt.Sprint(outcome.Started)}, Backup: &BackupRecord{Backup: events.Backup{Taken: epoch}},
			}}
			d.Record(one[Fact](t, "outcome", done, &ActionFailed{Outcome: outcome, Error: "no"}, &ActionFailed{Outcome: outcome, Interrupted: true}))
		},
		"edit": func(t *rapid.T) {
			record := revisionOf(d, one[Digest](t, "hosts", "abc", "ab", "abcd", "d", "ABc", "AB+c", "AbCD"))
			d.Record(one[Fact](t, "verdict", &RevisionAccepted{record}, &RevisionHeld{record}, &RevisionRejected{events.Revision{Reason: "no"}}))
		},
		"ask": func(t *rapid.T) {
			id := host(t).ID
			block := Block{id, events.Block{Reason: "MemberDown"}}
			d.Record(one[Fact](t, "request",
				&HostDraining{Host: id}, &HostDraining{Host: id, Force: true}, &HostUncordoned{Host: id}, &HostTrusted{Host: id, Machine: true}, &HostTrusted{Host: id, Filesystem: true},
				&Blocked{block}, &Unblocked{block}, &Paused{}, &Resumed{}, &Retried{}, &Converged{}, &Diverged{}, &DestroyRequested{}))
		},
	}
}

// clusterOf returns an id that the cluster has not had before a restore.
func clusterOf(d *Draft) ID { return ID(len(d.Etcd.Former) + 1) }

func memberOf(h *Host) ID { return ID(h.ID.Name[0]) }

func observationOf(t *rapid.T, h *Host) *Observation {
	seen := &Observation{MachineID: one(t, "machine", h.ID.Name, h.ID.Name, h.ID.Name, "clone"), Filesystem: one(t, "filesystem", "volume", "root"), Files: Digests{}}
	seen.Boot, seen.Restored = one(t, "boot", "first", "second"), one(t, "restored", "", "restore")
	stage := one(t, "stage", 4, 4, 3, 2, 1, 0)
	if stage >= 1 {
		seen.Claim, seen.Certificates = &Claim{Log: "ours", Member: true}, map[ManagedFile]Certificate{}
		for _, leaf := range Leaves {
			seen.Certificates[leaf] = Certificate{NotAfter: epoch}
		}
		for _, file := range append([]ManagedFile{FileCA}, Setup...) {
			seen.Files[file] = "digest"
		}
	}
	if stage >= 2 {
		seen.Data = &Data{1, memberOf(h)}
	}
	if stage >= 3 {
		seen.Process, seen.Answer = &Process{Loaded: seen.Files}, &Answer{Cluster: 1, Member: memberOf(h), Serving: stage >= 4}
		seen.Answer.Alarms = one(t, "alarms", nil, nil, []Alarm{NoSpace})
	}
	if h.HasNode() {
		if seen.Node = nodeObservationOf(t, h); len(seen.Node.Files) > 0 {
			seen.Claim = &Claim{Log: "ours", Member: stage >= 1, Node: true}
		}
	}
	return seen
}

func nodeObservationOf(t *rapid.T, h *Host) *NodeObservation {
	seen := &NodeObservation{IP: netip.MustParseAddr(h.ID.Address), Files: Digests{}, Services: map[Service]Running{}}
	stage := one(t, "stage of the node", 4, 4, 3, 2, 1, 0)
	if stage >= 1 {
		seen.Certificates = map[ManagedFile]Certificate{FileKubeletCert: {NotAfter: epoch}}
		for _, file := range []ManagedFile{FileKubeCA, FileKubelet, FileImages, FileAPIServer, FileControllerManager, FileScheduler, FileBalancer} {
			seen.Files[file] = "digest"
		}
	}
	for _, service := range Services {
		if stage >= 3 || stage == 2 && service == Containerd {
			seen.Services[service] = Running{Loaded: Digests{service.Files()[0]: "digest"}, Ready: stage >= 4}
		}
	}
	if stage >= 3 {
		seen.Object = one(t, "object", &NodeObject{Exists: true, Ready: true}, &NodeObject{Exists: true, Cordoned: true}, &NodeObject{}, nil)
		seen.Trouble = one(t, "trouble", "", "no answer in 1 s", "no answer in 2 s")
	}
	return seen
}
