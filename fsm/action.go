package fsm

import (
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Verb names what an action does.
type Verb string

// The actions. Each is idempotent.
const (
	// CreateCA makes the cluster's certificate authority and seals it in the store.
	CreateCA Verb = "create-ca"
	// Fetch downloads and checks a release of etcd.
	Fetch Verb = "fetch"
	// IssueCerts claims the host and gives it the CA and fresh leaf certificates.
	IssueCerts Verb = "certs"
	// Install delivers parts and enables the unit. It starts and stops nothing.
	Install Verb = "install"
	// Found starts a founder for the first time.
	Found Verb = "found"
	// AddLearner puts the host in the member list.
	AddLearner Verb = "add-learner"
	// Join starts a learner for the first time.
	Join Verb = "join"
	// Promote makes a learner a voter.
	Promote Verb = "promote"
	// Start starts a member that has its data.
	Start Verb = "start"
	// Restart delivers parts to a running member and restarts it.
	Restart Verb = "restart"
	// Snapshot saves etcd's data on a serving member's host.
	Snapshot Verb = "snapshot"
	// Remove takes a member off the member list.
	Remove Verb = "remove"
	// SetAside stops etcd and moves its data out of the way.
	SetAside Verb = "set-aside"
	// Clean sets data aside and removes all else of ours from the host.
	Clean Verb = "clean"
	// Drain passes the gate and moves leadership away, to begin maintenance.
	Drain Verb = "drain"
)

// ChangesMembership reports whether the action edits etcd's member list.
func (v Verb) ChangesMembership() bool { return v == AddLearner || v == Promote || v == Remove }

// TakesTurn reports whether the action bears on quorum. Only one such is open at a time.
func (v Verb) TakesTurn() bool {
	return v.ChangesMembership() || v == Restart || v == Drain || v == Snapshot
}

// Timeout is the longest that the action may take.
func (v Verb) Timeout() time.Duration {
	if v == Fetch || v == Install || v == Restart || v == Snapshot {
		return 20 * time.Minute
	}
	return v.Linger() + 15*time.Second
}

// Linger is how long after it was sent the command that gives the action its
// effect can still run. Hosts enforce this on themselves, so an action on a
// host that cannot be reached is known to be over after that long.
func (v Verb) Linger() time.Duration {
	if v.ChangesMembership() || v == Drain {
		return 20 * time.Second
	}
	return time.Minute
}

// Action is one step, with every choice that the planner made about it.
type Action struct {
	Verb Verb   `json:"action"`
	Why  string `json:"why"`
	// Host is what the action is about. It is zero for one about the whole cluster.
	Host HostID `json:"host,omitzero"`
	// Via is the serving voter whose host runs the action, if Host does not.
	Via HostID `json:"via,omitzero"`

	Release  ReleaseID `json:"release,omitzero"`
	Parts    []Part    `json:"parts,omitempty"`
	Founding *Founding `json:"founding,omitempty"`
	Member   ID        `json:"member,omitempty"`
	Gate     *Gate     `json:"gate,omitempty"`
}

// Runner returns the host that the action's commands run on.
func (a Action) Runner() HostID {
	if a.Via != (HostID{}) {
		return a.Via
	}
	return a.Host
}

// Gate is the condition that live etcd must meet just before an action takes effect.
type Gate struct {
	// Witnesses are the other voters that may be counted on.
	Witnesses []HostID `json:"witnesses,omitempty"`
	// Need is how many of them must answer a linearizable read, each with the
	// member list that the action was planned on.
	Need int `json:"need"`
	// Cold also admits the action if no voter at all is serving.
	Cold bool `json:"cold,omitempty"`
	// Heir is who takes over if the action's host turns out to lead.
	Heir HostID `json:"heir,omitzero"`
}

// Founding fixes who founds the cluster.
type Founding struct {
	Token    string   `json:"token"`
	Founders []HostID `json:"founders"`
}

// ReleaseID names a download of etcd.
type ReleaseID struct {
	Version config.Version `json:"version"`
	Arch    string         `json:"arch"`
}

// Authority describes the cluster's CA, whose key lies sealed beside the log.
type Authority struct {
	// Key is its name in the store.
	Key string `json:"key"`
	// Files holds PartCA and PartCAKey.
	Files    Digests   `json:"files"`
	NotAfter time.Time `json:"notAfter"`
}

// Yield is what an action about the whole cluster produced.
type Yield struct {
	Authority *Authority `json:"authority,omitempty"`
	Programs  Digests    `json:"programs,omitempty"`
}

// OpenAction is an action that has started and has no outcome yet.
type OpenAction struct {
	Action
	Sequence events.Sequence
	Since    time.Time
}

// Attempt sums up the latest run of tries at one action on one host.
type Attempt struct {
	// Tries counts the tries that followed closely on each other.
	Tries int
	// Failures counts the failures since the last success.
	Failures int
	Ended    time.Time
	// Last is the latest failure, if the latest try failed.
	Last *ActionFailed
}

type attemptKey struct {
	host HostID
	verb Verb
}
