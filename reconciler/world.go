package reconciler

import (
	"context"
	"net/netip"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// World is all that lies outside the log. Its methods are called from many
// goroutines, and return promptly once their context ends.
type World interface {
	// Observe finds out what is on a host. It changes nothing there but, for a
	// visit that settles an action, the fence.
	Observe(ctx context.Context, visit Visit) VisitResult
	// Do carries out an action. An error that is not a *Fault counts as a settled one.
	Do(ctx context.Context, order Order) (fsm.Yield, error)
}

// Target is a host, and the identity that it must prove to have.
type Target struct {
	ID        fsm.HostID
	Node      config.Node
	HostKey   string
	MachineID string
	// IP is its internal address, resolved, if that is known.
	IP netip.Addr
	// Boot is the one that it was last seen in.
	Boot    string
	DataDir string
	// FullDisks are those that it was last seen with.
	FullDisks []fsm.FullDisk
	// Member is its id in the member list, or 0.
	Member fsm.ID
	// Version is what its member last said that it runs.
	Version config.Version
	// HasMember and HasNode say which of its machines are of any concern.
	HasMember, HasNode bool
	// AsNode is set if HasNode is. Joining says that its kubelet has yet to start.
	AsNode  render.Node
	Joining bool
	// NodeUnhealthy says that it has started, and was last seen not to be healthy.
	NodeUnhealthy bool
	// DrainHeld says that the last try at draining it has left a pod there.
	DrainHeld bool
	// FormerAPI and Unclaimed are as in the host's records.
	FormerAPI string
	Unclaimed *fsm.HostAdopted
}

// ClusterContext is on whose behalf a host is visited.
type ClusterContext struct {
	// Claim is ours. Its Fence is the sequence of the action, in an order.
	Claim fsm.Claim
	Spec  *config.Cluster
	// Authority is etcd's CA, and Keys are those of Kubernetes. Each is nil until it is made.
	Authority, Keys *fsm.Authority
	// Inherited are the logs whose claims are as good as ours.
	Inherited []string
	// Forks is as in the state.
	Forks map[string]time.Time
	// Retries grows when an operator asks for refused credentials to be tried again.
	Retries int
}

// Visit asks for an observation.
type Visit struct {
	ClusterContext
	Host Target
	// Settle, if not 0, is an action whose end nobody saw. The observation waits for
	// its command to finish, and makes the host refuse it if it comes later.
	Settle events.Sequence
	// Peers are the other voters that were last seen running, whose links the observation tries. Down are the rest.
	Peers []Target
	Down  []fsm.HostID
	// Starting says that the member has never been healthy, and is stopped or was just acted on. Its journal can have no news.
	Starting bool
	// Sample is a write that the member must hold. The leader gives a new one if it has come past Sampled.
	Sample  fsm.Sample
	Sampled int64
	// NeedsRevision has the observation read the database of a member that ends again and again or, if Disputed, is silent at all.
	NeedsRevision, Disputed bool
	// Preview has the observation find out what a drain would cost.
	Preview bool
	// Checks are the tasks whose checks the observation is to run.
	Checks []render.Step
	// OnContact, if set, may be called until the next visit: when the host is lost, when it is back, and when its connection ends.
	OnContact func(lost bool)
}

// VisitResult is what a visit found: an observation or a failure, or neither if the
// action that it was to settle is still running.
type VisitResult struct {
	Observation *fsm.Observation
	Failure     *fsm.Failure
	// MemberReport is set if the host's etcd answered, or its database was read.
	MemberReport *fsm.MemberReport
	// DBSize and DBInUse are in bytes.
	DBSize, DBInUse int64
	// System is set if the host's API server answered.
	System *fsm.System
	// DrainCost is set for a preview.
	DrainCost fsm.DrainCost
}

// Order is an action with all that it takes to carry it out.
type Order struct {
	ClusterContext
	fsm.Action
	// Fleet is set for an action of a node or about a key, if the spec has Kubernetes.
	Fleet *render.Fleet
	// Targets holds every host that the action names.
	Targets map[fsm.HostID]Target
	// HostsDownload says that the host is to download programs and images, if it can.
	HostsDownload bool
	// Programs is what the action's release must hold.
	Programs fsm.Digests
	// Membership is the list that the action was planned on.
	Membership fsm.Membership
	// Reached is the furthest that any member has been seen to come. The gate counts on none that is behind it, or lacks the sample.
	Reached fsm.Progress
	Sample  fsm.Sample
	// Restoration is set while a restore is under way, and Lineage once etcd has been founded.
	Restoration *fsm.Restoration
	Lineage     string
	// Recovery is set for one.
	Recovery fsm.Recovery
	// Recipients names those of the last backup, and Opened those whose keys have been seen to open one.
	Recipients, Opened []string
	// OldCA is set while the action's CA is being replaced.
	OldCA *fsm.Authority
	// Firewall holds the files with which to open one.
	Firewall []render.File
	// Step is set for a task that is to run.
	Step render.Step
	// Nodes holds, for a sweep, the name of every node with its share of the pod network, where that is certain.
	Nodes map[string]netip.Prefix
	// Progress is told of the bytes that are transferred.
	Progress func(done, total int64)
}

// Fault is an action's failure.
type Fault struct {
	Err error
	// Output is the end of what the host printed.
	Output string
	// Fix is set where the cause is known, and will not pass by itself.
	Fix string
	// Task is set if a task ran to its end.
	Task *events.Task
	// Refused says that the live gate has kept a task from beginning.
	Refused bool
	// Unsettled says that a command may still be running on the host.
	Unsettled bool
}

func (f *Fault) Error() string { return f.Err.Error() }
func (f *Fault) Unwrap() error { return f.Err }
