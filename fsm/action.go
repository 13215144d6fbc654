package fsm

import (
	"cmp"
	"time"

	"github.com/reckon/reckon/config"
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

	Release  ReleaseID `json:"release,omitzero"`
	Parts    []Part    `json:"parts,omitempty"`
	Founding *Founding `json:"founding,omitempty"`
	Member   ID        `json:"member,omitempty"`
	Gate     *Gate     `json:"gate,omitempty"`

	// CA says which one a step of a replacement is about.
	CA CA `json:"ca,omitempty"`

	Task  *TaskOrder  `json:"task,omitempty"`
	Addon *AddonOrder `json:"addon,omitempty"`
	// Untried is what a run ends without.
	Untried []RunResult `json:"untried,omitempty"`

	// Pause has an adoption end in one.
	Pause bool `json:"pause,omitempty"`

	// Services are those of a node that the action starts afresh.
	Services []Service `json:"services,omitempty"`
	// Through are the hosts whose API, or whose member, the action may use. They stay free for other actions.
	Through []HostID `json:"through,omitempty"`
	// Standbys are the other control planes that must be ready just before the action takes effect.
	Standbys []HostID `json:"standbys,omitempty"`
	// IfBroken holds the action back if the host's API server turns out to be ready after all.
	IfBroken bool `json:"ifBroken,omitempty"`
	// Force lets an eviction override disruption budgets and delete bare pods.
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

// Linger is [Verb.Linger], with the time that a task is allowed.
func (a Action) Linger() time.Duration { return a.Verb.Linger() + a.taskTime() }

// Timeout is [Verb.Timeout], likewise.
func (a Action) Timeout() time.Duration { return a.Verb.Timeout() + a.taskTime() }

func (a Action) taskTime() time.Duration {
	if a.Verb != RunTask {
		return 0
	}
	return a.Task.Timeout.Duration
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
	// Restores says that they begin with a snapshot's data, and never empty.
	Restores bool `json:"restores,omitempty"`
}

// Project is an upstream project, or a program that has a download of its own.
type Project string

// The projects.
const (
	ProjectEtcd       Project = "etcd"
	ProjectContainerd Project = "containerd"
	ProjectRunc       Project = "runc"
	ProjectCrictl     Project = "crictl"
	ProjectCNI        Project = "cni-plugins"
	ProjectKubeadm    Project = "kubeadm"
	ProjectKubelet    Project = "kubelet"
	ProjectKubectl    Project = "kubectl"
)

// Programs returns the parts that come from the project's download.
func (p Project) Programs() []Part {
	switch p {
	case ProjectEtcd:
		return Programs
	case ProjectContainerd:
		return []Part{PartContainerd, PartCtr, PartShim}
	case ProjectCNI:
		return CNIPlugins
	default:
		return []Part{Part(p)}
	}
}

// ReleaseID names a download.
type ReleaseID struct {
	Project Project        `json:"project"`
	Version config.Version `json:"version"`
	Arch    string         `json:"arch"`
}

func (r ReleaseID) String() string {
	return string(r.Project) + " " + r.Version.String() + " for " + r.Arch
}

// Authority describes the CA of etcd, or the keys of Kubernetes, which lie sealed beside the log.
type Authority struct {
	// Key is its name in the store.
	Key string `json:"key"`
	// Files holds the digests of the parts that are made of it.
	Files Digests `json:"files"`
	// Issuers holds the digest of each certificate that signs leaves, where that is not the part's own.
	Issuers  Digests   `json:"issuers,omitempty"`
	NotAfter time.Time `json:"notAfter"`
}

// Issuer returns the digest of the certificate in a part that signs leaves.
func (a *Authority) Issuer(part Part) Digest { return cmp.Or(a.Issuers[part], a.Files[part]) }

// Yield is what an action produced, besides its effect on a host.
type Yield struct {
	Authority *Authority `json:"authority,omitempty"`
	Programs  Digests    `json:"programs,omitempty"`
	// Holding names a pod that an eviction has left on the node, and why.
	Holding string        `json:"holding,omitempty"`
	Backup  *BackupRecord `json:"backup,omitempty"`
	Task    *events.Task  `json:"task,omitempty"`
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
	// release tells one download from another.
	release ReleaseID
	// name is that of a task or an addon, and run the request that a task belongs to.
	name string
	run  events.Sequence
}

func keyOf(action Action) attemptKey {
	key := attemptKey{host: action.Host, verb: action.Verb}
	if action.Verb == Fetch {
		key.release = action.Release
	}
	if action.Task != nil {
		key.name, key.run = action.Task.Name, action.Task.Run
	}
	if action.Addon != nil {
		key.name = action.Addon.Name
	}
	return key
}
