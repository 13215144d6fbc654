package fsm

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/reckon/reckon/events"
)

func TestFoldingADraftsEventsGivesTheDraftsState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, folded := draftOf("abc"), NewState("prod")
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
			if diff := cmp.Diff(d.State, folded, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(machine{}), cmp.AllowUnexported(State{}, Host{}, Etcd{})); diff != "" {
				t.Fatalf("-draft +fold:\n%s", diff)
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
	look := func(t *rapid.T) {
		h := host(t)
		d.Observe(h, sightingOf(t, h))
	}
	return map[string]func(*rapid.T){
		"look": look,
		"look at all": func(t *rapid.T) {
			for _, h := range d.Hosts {
				d.Observe(h, sightingOf(t, h))
			}
		},
		"miss": func(t *rapid.T) {
			d.Miss(host(t), Failure{Block: events.Block{Reason: one(t, "reason", "Unreachable", "HostKeyChanged")}})
		},
		"list": func(t *rapid.T) {
			list := Membership{Cluster: 1}
			for _, h := range d.Hosts {
				if !d.Etcd.Retired[memberOf(h)] && one(t, "listed", true, true, false) {
					list.Peers = append(list.Peers, Peer{memberOf(h), h.ID.PeerURL(), one(t, "learner", false, false, true), one(t, "started", true, false)})
				}
			}
			d.ObserveMembership(host(t), d.Sequence, list)
		},
		"start": func(t *rapid.T) {
			h := one(t, "host", slices.DeleteFunc(slices.Clone(d.Hosts), func(h *Host) bool { return !h.Known() })...)
			action := Action{Verb: one(t, "verb", Found, Found, IssueCerts, Join, Start, Restart, Snapshot, Remove, Clean, Drain), Host: h.ID, Member: h.Member.ID}
			if action.Verb == Found {
				action.Founding = &Founding{"token", []HostID{h.ID}}
			}
			d.Record(&ActionStarted{action})
		},
		"end": func(t *rapid.T) {
			outcome := one(t, "action", d.Open...).Outcome(d.Now)
			d.Record(one[Fact](t, "outcome", &ActionSucceeded{Outcome: outcome}, &ActionFailed{Outcome: outcome, Error: "no"}, &ActionFailed{Outcome: outcome, Interrupted: true}))
		},
		"edit": func(t *rapid.T) {
			record := revisionOf(d, one[Digest](t, "hosts", "abc", "ab", "abcd", "d"))
			d.Record(one[Fact](t, "verdict", &RevisionAccepted{record}, &RevisionHeld{record}, &RevisionRejected{events.Revision{Reason: "no"}}))
		},
		"ask": func(t *rapid.T) {
			id := host(t).ID
			block := Block{id, events.Block{Reason: "MemberDown"}}
			d.Record(one[Fact](t, "request",
				&HostDraining{Host: id}, &HostUncordoned{Host: id}, &HostTrusted{Host: id, Machine: true}, &HostTrusted{Host: id, Filesystem: true},
				&Blocked{block}, &Unblocked{block}, &Paused{}, &Resumed{}, &Retried{}, &Converged{}, &Diverged{}, &DestroyRequested{}))
		},
	}
}

func memberOf(h *Host) ID { return ID(h.ID.Name[0]) }

func sightingOf(t *rapid.T, h *Host) *Sighting {
	seen := &Sighting{MachineID: one(t, "machine", h.ID.Name, h.ID.Name, h.ID.Name, "clone"), Filesystem: one(t, "filesystem", "volume", "root"), Files: Digests{}}
	stage := one(t, "stage", 4, 4, 3, 2, 1, 0)
	if stage >= 1 {
		seen.Claim, seen.Certificates = &Claim{Log: "ours", Member: true}, map[Part]Certificate{}
		for _, leaf := range Leaves {
			seen.Certificates[leaf] = Certificate{NotAfter: epoch}
		}
		for _, part := range append([]Part{PartCA}, Setup...) {
			seen.Files[part] = "digest"
		}
	}
	if stage >= 2 {
		seen.Data = &Data{1, memberOf(h)}
	}
	if stage >= 3 {
		seen.Process, seen.Answer = &Process{Loaded: seen.Files}, &Answer{Cluster: 1, Member: memberOf(h), Serving: stage >= 4}
	}
	return seen
}
