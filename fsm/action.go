package fsm

import (
	"time"

	"github.com/reckon/reckon/events"
)

// Action is one step, with every choice that the planner made about it.
type Action struct {
	Verb Verb   `json:"action"`
	Why  string `json:"why"`
	// Host is what the action is about. It is zero for one about the whole cluster.
	Host HostID `json:"host,omitzero"`
	// Via is the serving voter whose host runs the action, if Host does not.
	Via HostID `json:"via,omitzero"`

	Release  ReleaseID     `json:"release,omitzero"`
	Files    []ManagedFile `json:"parts,omitempty"`
	Founding *Founding     `json:"founding,omitempty"`
	Member   ID            `json:"member,omitempty"`
	Gate     *Gate         `json:"gate,omitempty"`

	// Roll is the one that it is a step of. Canary says that its host is one, and Follows that its host has waited for those.
	Roll    Roll `json:"roll,omitempty"`
	Canary  bool `json:"canary,omitempty"`
	Follows bool `json:"follows,omitempty"`
	// Always has a host reboot whether or not its system asks for that.
	Always bool `json:"always,omitempty"`

	// Packages are those to install.
	Packages Packages `json:"packages,omitzero"`
	// Group is the one to make administrators.
	Group string `json:"group,omitempty"`
	// CA says which one a step of a replacement is about.
	CA CA `json:"ca,omitempty"`
	// Key does so for a step of a key's replacement.
	Key Key `json:"key,omitempty"`

	Task  *TaskOrder  `json:"task,omitempty"`
	Addon *AddonOrder `json:"addon,omitempty"`
	// Defaults are those that the cluster takes up as the action starts.
	Defaults []Default `json:"defaults,omitempty"`
	// Untried is what a run ends without.
	Untried []RunResult `json:"untried,omitempty"`

	// Damaged says that the data which is set aside is a member's own, and that etcd cannot run on it.
	Damaged bool `json:"damaged,omitempty"`
	// KeepRecent has a compaction keep the newer half of the history, or what has come after the revision KeepFrom if that is less.
	KeepRecent bool  `json:"keepRecent,omitempty"`
	KeepFrom   int64 `json:"keepFrom,omitempty"`
	// KeepAll has the host's timer remove none of its earlier snapshots.
	KeepAll bool `json:"keepAll,omitempty"`
	// Pause has an adoption end in one.
	Pause bool `json:"pause,omitempty"`

	// Services are those of a node that the action starts afresh.
	Services []Service `json:"services,omitempty"`
	// First are those that it restarts ahead of all other hosts, which puts its own on [Trial].
	First []Service `json:"first,omitempty"`
	// Discard are the files of its own that the kubelet starts without.
	Discard []KubeletState `json:"discard,omitempty"`
	// Duplicates are the digests of those to move out of the manifests' folder.
	Duplicates []Digest `json:"duplicates,omitempty"`
	// Through are the hosts whose API, or whose member, the action may use. They stay free for other actions.
	Through []HostID `json:"through,omitempty"`
	// Logins are the hosts on which the SSH login key must give root, if a backup is to be encrypted to it.
	Logins []HostID `json:"logins,omitempty"`
	// Chain is the one that a backup continues. Early says that it is taken for a chain's sake, and not because it is due.
	Chain string `json:"chain,omitempty"`
	Early bool   `json:"early,omitempty"`
	// BeforeUpgrade is the revision whose version of Kubernetes waits for a backup.
	BeforeUpgrade int `json:"beforeUpgrade,omitempty"`
	// Standbys are the other control planes that must be ready just before the action takes effect.
	Standbys []HostID `json:"standbys,omitempty"`
	// IfBroken holds the action back if the host's API server turns out to be ready after all.
	IfBroken bool `json:"ifBroken,omitempty"`
	// HandOver has a drain move the virtual address away from the host.
	HandOver bool `json:"handOver,omitempty"`
	// Force lets an eviction override disruption budgets and delete bare pods, and a service-account key be retired while tokens depend on it.
	Force bool `json:"force,omitempty"`
	// Lost says that the node is leaving and its host is out of reach, so nothing waits for the host.
	Lost bool `json:"lost,omitempty"`
}

// Runner returns the host that the action's commands run on.
func (a Action) Runner() HostID {
	if a.Via != (HostID{}) {
		return a.Via
	}
	return a.Host
}

// Linger is [Verb.Linger], with the time that a task or a chart's hooks are allowed.
func (a Action) Linger() time.Duration { return a.Verb.Linger() + a.usersTime() }

// Timeout is [Verb.Timeout], likewise.
func (a Action) Timeout() time.Duration { return a.Verb.Timeout() + a.usersTime() }

func (a Action) usersTime() time.Duration {
	switch {
	case a.Verb == RunTask:
		return a.Task.Timeout.Duration
	case a.Addon != nil:
		return maxHooks * a.Addon.Timeout.Duration
	}
	return 0
}

// Gate is the condition that live etcd must meet just before an action takes effect.
type Gate struct {
	// OtherVoters are the other voters that may be counted on.
	OtherVoters []HostID `json:"witnesses,omitempty"`
	// Need is how many of them must answer a linearizable read, each with the
	// member list that the action was planned on.
	Need int `json:"need"`
	// Cold also admits the action if no voter at all is serving.
	Cold bool `json:"cold,omitempty"`
	// Transferee is who takes over if the action's host turns out to lead.
	Transferee HostID `json:"heir,omitzero"`
	// Answers says that its member was seen serving, and so must say whether it leads.
	Answers bool `json:"answers,omitempty"`
}

// Founding fixes who founds the cluster.
type Founding struct {
	Token    string   `json:"token"`
	Founders []HostID `json:"founders"`
	// Restores says that they begin with a snapshot's data, and never empty.
	Restores bool `json:"restores,omitempty"`
}

// Yield is what an action produced, besides its effect on a host.
type Yield struct {
	Authority *Authority `json:"authority,omitempty"`
	Programs  Digests    `json:"programs,omitempty"`
	// Holding names a pod that an eviction has left on the node, and why.
	Holding string `json:"holding,omitempty"`
	// Discarded describes the [DrainCost] of the pods that it has evicted.
	Discarded string        `json:"discarded,omitempty"`
	Backup    *BackupRecord `json:"backup,omitempty"`
	// Drill is one that a backup has found a note of in the destination, and that is news to the log.
	Drill    *events.Backup         `json:"drill,omitempty"`
	Task     *events.Task           `json:"task,omitempty"`
	Recovery *events.RecoveryTotals `json:"recovery,omitempty"`
	// RebootFor says why the host is to reboot, if it is.
	RebootFor string `json:"rebootFor,omitempty"`
	// Reissued are the Secrets that have been given a new token.
	Reissued []string `json:"reissued,omitempty"`
	// Transfer says how programs and images have reached the host.
	Transfer events.Transfer `json:"transfer,omitzero"`
}

// OpenAction is an action that has started and has no outcome yet.
type OpenAction struct {
	Action
	Sequence events.Sequence
	Since    time.Time
}
