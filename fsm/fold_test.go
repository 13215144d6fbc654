package fsm

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// specOf returns a spec with a host for each letter of the digest. A capital is the
// same name as a control plane and a worker too, and a + moves the last host to another address.
func specOf(digest Digest) (*config.Cluster, error) {
	spec := &config.Cluster{Name: "prod", Etcd: config.Etcd{DataDir: "/var/lib/etcd"}}
	for _, letter := range digest {
		if letter == '+' {
			spec.Nodes[len(spec.Nodes)-1].InternalAddress = "198.51.100.1"
			continue
		}
		name, roles := unicode.ToLower(letter), []config.Role{config.RoleEtcd}
		if name != letter {
			roles = append(roles, config.RoleControlPlane, config.RoleWorker)
			spec.Kubernetes = &config.Kubernetes{Network: config.Network{Pods: netip.MustParsePrefix("10.244.0.0/23")}}
		}
		address := fmt.Sprint("192.0.2.", int(name))
		spec.Nodes = append(spec.Nodes, config.Node{Name: string(name), Address: address, InternalAddress: address, Roles: roles})
	}
	return spec, nil
}

func revisionOf(d *Draft, hosts Digest) RevisionRecord {
	spec, _ := specOf(hosts)
	return RevisionRecord{Revision: events.Revision{Number: d.Revisions + 1}, Digest: hosts, Spec: spec}
}

func draftOf(hosts Digest) *Draft {
	d := &Draft{State: NewState("prod"), Now: epoch}
	d.Record(&Created{Format: Format, Log: "ours"})
	d.Record(&RevisionAccepted{revisionOf(d, hosts)})
	return d
}

func fold(log []events.Event, specs SpecSource) (*State, error) {
	state := NewState("prod")
	for _, event := range log {
		if err := state.Fold(event, specs); err != nil {
			return nil, err
		}
	}
	return state, nil
}

func TestFoldRefusesALogThatItCannotTrust(t *testing.T) {
	event := func(sequence events.Sequence, kind events.Type, data string) events.Event {
		return events.Event{Sequence: sequence, Type: kind, Data: []byte(data)}
	}
	created := event(1, events.ClusterCreated, `{"format":1,"log":"ours"}`)
	revision := event(2, events.RevisionAccepted, `{"number":1,"digest":"a"}`)
	const host = `"host":{"name":"a","address":"192.0.2.97"}`
	for name, test := range map[string]struct {
		log  []events.Event
		want string
	}{
		"a newer format":          {[]events.Event{event(1, events.ClusterCreated, fmt.Sprintf(`{"format":%d}`, Format+1))}, "upgrade reckon"},
		"an unknown type":         {[]events.Event{created, event(2, "reckon.cluster.teleported", `{}`)}, "upgrade reckon"},
		"a gap":                   {[]events.Event{created, event(3, events.ClusterPaused, `{}`)}, "event 3 follows event 1"},
		"a lost beginning":        {[]events.Event{event(1, events.ClusterPaused, `{}`)}, "a log begins with"},
		"data that is cut short":  {[]events.Event{created, event(2, events.ClusterPaused, `{"by":`)}, "event 2"},
		"a host that is not kept": {[]events.Event{created, event(2, events.HostDraining, `{`+host+`}`)}, "there is no host a"},
		"an end with no start":    {[]events.Event{created, event(2, events.ActionSucceeded, `{"started":"1"}`)}, "action 1 is not open"},
		"a step that skips":       {[]events.Event{created, revision, event(3, events.MemberHealthy, `{`+host+`,"from":"absent","to":"healthy"}`)}, "no step from absent to healthy"},
		"a step from elsewhere":   {[]events.Event{created, revision, event(3, events.MemberHealthy, `{`+host+`,"from":"member","to":"healthy"}`)}, "a is absent, not member"},
		"a second cluster id": {
			[]events.Event{created, event(2, events.ClusterObserved, `{"cluster":"1"}`), event(3, events.ClusterObserved, `{"cluster":"2"}`)},
			"the cluster's id is 1, not 2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := fold(test.log, specOf); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
		})
	}
}

func TestFoldFailsWithoutARevisionsSpec(t *testing.T) {
	log, _ := draftOf("a").Take()
	lost := errors.New("the blob is lost")
	if _, err := fold(log, func(Digest) (*config.Cluster, error) { return nil, lost }); !errors.Is(err, lost) {
		t.Errorf("got %v, want %v", err, lost)
	}
}

func TestDraftMakesNoEventThatTheMachineRefuses(t *testing.T) {
	d := draftOf("a")
	d.Record(&Transition{events.KindMember, d.Hosts[0].ID, events.Transition{From: string(Absent), To: string(Healthy)}})
	d.Record(&Paused{})
	if log, err := d.Take(); err == nil || len(log) != 2 {
		t.Errorf("got %d events and %v, want the first two and an error", len(log), err)
	}
}

func TestObservationThatFindsNoChangeLiftsDoubtWithoutAnEvent(t *testing.T) {
	d := draftOf("a")
	h := d.Hosts[0]
	d.Observe(h, &Observation{MachineID: "m"})
	before := d.Sequence
	d.Doubt()
	if h.Known() {
		t.Fatal("a doubted host counts as known")
	}
	d.Observe(h, &Observation{MachineID: "m", Files: Digests{}, Exposed: []ManagedFile{}})
	if !h.Known() || d.Sequence != before {
		t.Errorf("known is %t after %d more events", h.Known(), d.Sequence-before)
	}
}

func TestFailureFromBeforeARevisionIsNotHeldAgainstIt(t *testing.T) {
	d := draftOf("a")
	fail := func() { d.Record(&ActionFailed{Outcome: d.Open[0].Outcome(d.Now), Error: "no such release"}) }
	d.Record(&ActionStarted{Action{Verb: Fetch}})
	d.Record(&RevisionAccepted{revisionOf(d, "ab")})
	if fail(); d.Failing(HostID{}) {
		t.Error("the old revision's failure counts")
	}
	d.Record(&ActionStarted{Action{Verb: Fetch}})
	if fail(); !d.Failing(HostID{}) {
		t.Error("the new revision's failure does not count")
	}
}

func TestDrainLeavesNoCleanUpOwed(t *testing.T) {
	d := draftOf("a")
	d.Record(&ActionStarted{Action{Verb: Drain, Host: d.Hosts[0].ID}})
	if d.Hosts[0].Touched() {
		t.Error("a drain marks its host as touched")
	}
}

func TestFounderThatIsDroppedWithNothingOfOursOnItIsStillKnownAsAMember(t *testing.T) {
	d := draftOf("abc")
	d.Etcd.Founding = &Founding{Token: "token"}
	formed := Membership{Cluster: 9}
	for i, h := range d.Hosts {
		d.Etcd.Founding.Founders = append(d.Etcd.Founding.Founders, h.ID)
		formed.Peers = append(formed.Peers, Peer{ID: ID(i + 1), URL: h.ID.PeerURL(), Started: true})
	}
	d.Record(&RevisionAccepted{revisionOf(d, "ab")})
	d.Record(&membershipObserved{Membership: formed})
	if h := d.HostOf(3); h == nil || h.ID.Name != "c" {
		t.Fatalf("the host of the third member is %+v", h)
	}
}
