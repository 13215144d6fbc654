package fsm

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// The ports of the API server, and of the balancer on every node's loopback.
const (
	APIPort      = 6443
	BalancerPort = 6444
	KubeletPort  = 10250
)

// Kubernetes is what is known of the Kubernetes cluster as a whole.
type Kubernetes struct {
	// Keys are its CAs, its service-account key and its encryption key.
	Keys     *Authority
	Rotation *Rotation
	// KeyRotations holds those that are under way.
	KeyRotations map[Key]*KeyRotation
	// Unbridged is the event that last replaced an expired CA. A pod from before then trusts no API server.
	Unbridged events.Sequence
	// System is nil until an API server has been asked. Changed is when it last differed.
	System  *System
	Changed time.Time
	// Advanced holds, for each of the system's rollouts, when it began or last replaced a pod.
	Advanced map[ManagedFile]time.Time
	// Stale says that an action may have changed the system since it was read.
	Stale bool
	// Unswept says that a restore may have brought back Nodes that are gone.
	Unswept bool
	Addons  Addons
	Admins  Admins
	// Verifying says that the API servers have begun to verify kubelets.
	Verifying bool

	// newSecretsKey is the event that last made a key for Secrets.
	newSecretsKey events.Sequence
	// restored is the event that began the last restore, or brought the retired keys back for one.
	restored events.Sequence
	// changed is the last event after which a read must have begun to count.
	changed events.Sequence
}

// NodeRecord is the node machine of a host, with what its rules remember.
type NodeRecord struct {
	Standing
	// Listed says that its Node object may exist.
	Listed bool
	// Started says that its kubelet has been started, so that pods may be running.
	Started bool
	// IP is its internal address, resolved.
	IP netip.Addr
	// Moved is its last move to another address. See [NodeRecord.FormerIP].
	Moved Move
	// Subnet numbers its share of the pod network, from 1. It is 0 while it has none.
	Subnet int
	// Version is what its kubelet last said that it runs, and APIVersion what its API server last served as.
	Version, APIVersion config.Version
	// Proven is what its services had loaded when each was last ready.
	Proven Digests
	// Restarted is when reckon last started some of them afresh.
	Restarted time.Time
	// Rolled is when reckon last gave some of them new files. Trying are those that its Trial is about.
	Rolled time.Time
	Trying []Service
	// Pinning is [PinningOf] the settings that its kubelet was last started with.
	Pinning   string
	Repinning *Repinning
	// Disrupted says that reckon restarted some of them and has not seen all recover since.
	Disrupted bool
	// Unanswered is since when its kubelet or containerd has been seen to run and not to answer, or zero.
	Unanswered time.Time
	// Unenforced is since when it has been seen not to enforce NetworkPolicy, or zero.
	Unenforced time.Time
	// Trouble is the last complaint that was seen since it was healthy. One that crashes over and over is not always caught at it.
	Trouble string
	// Eviction is set from the first try at draining it until it is uncordoned or deleted.
	Eviction *Eviction
	// DrainCost is set only in a preview. The log never holds it.
	DrainCost DrainCost
	// Verifiable says that its kubelet was last seen with a certificate that an API server can verify.
	Verifiable bool
	// Force lets its drain override disruption budgets and delete bare pods.
	Force bool
	// Candidacy is as it was last seen, and has been so since CandidacySince.
	Candidacy      Candidacy
	CandidacySince time.Time
	// FormerAPI is where the kubelet of an adopted node reaches the API, until that runs in reckon's layout.
	FormerAPI string
	// StaleControlPlane says that its control plane, and StaleKubelet that its kubelet, may have cached what a restore has undone.
	StaleControlPlane, StaleKubelet bool
	Tokens                          Tokens
}

// Eviction is how far the draining of a node has come.
type Eviction struct {
	Since time.Time
	// Done says that no pod was left at the last try. Until then, Holding names one that was.
	Done    bool
	Holding string
	// Abandoned says that the node was out of reach then, so that its pods may have been left where they are.
	Abandoned bool
}

// NodeDeparting reports whether Kubernetes is to be taken off the host.
func (h *Host) NodeDeparting() bool { return !h.Node.Wanted || h.MustClean }

// HasNode reports whether the host's node machine is of any concern.
func (h *Host) HasNode() bool { return h.Node.inUse() || h.Node.Listed }

// WantsControlPlane reports whether the host is to run a control plane.
func (h *Host) WantsControlPlane() bool {
	return !h.NodeDeparting() && h.Config.Has(config.RoleControlPlane)
}

// NodeSeen returns the node's part of the latest observation, which is empty if there is none.
func (h *Host) NodeSeen() *NodeObservation {
	if h.Observation == nil || h.Observation.Node == nil {
		return &NodeObservation{}
	}
	return h.Observation.Node
}

// HasControlPlane reports whether the host was last seen with any part of one.
func (h *Host) HasControlPlane() bool {
	return h.Node.Touched && !h.Impostor() && (h.NodeSeen().Files[FileKubeKeys] != "" || h.runsControlPlane())
}

// runsControlPlane reports whether some of one was last seen running, or would run with the kubelet.
func (h *Host) runsControlPlane() bool {
	seen := h.NodeSeen()
	return h.Node.Touched && slices.ContainsFunc(ControlPlane, func(service Service) bool { return seen.Files[service.Files()[0]] != "" || seen.Runs(service) })
}

// IsWorker reports whether the node runs ordinary pods, or is to.
func (h *Host) IsWorker() bool {
	object := h.NodeSeen().Object
	if object == nil && h.Node.Listed && !h.WantsControlPlane() && !h.HasControlPlane() {
		// The file no longer says what it was, and the API cannot be asked.
		return true
	}
	return h.Config.Has(config.RoleWorker) || object != nil && object.Worker
}

// LacksKubelet reports whether no kubelet was seen on the host, nor its settings or certificates.
func (h *Host) LacksKubelet() bool {
	seen := h.NodeSeen()
	return len(seen.Certificates) == 0 && seen.Files[FileKubeletSettings] == "" && !seen.Runs(Kubelet)
}

// RunsNode reports whether pods may be running on the host.
func (h *Host) RunsNode() bool { return h.Node.Started && !h.LacksKubelet() }

// ServesAPI reports whether the host was last seen with an API server that is ready. One that
// outlives its Node, or belongs to another name of the machine, is not the host's to count on.
func (h *Host) ServesAPI() bool {
	return h.Identified() && h.Node.Touched && h.Node.Listed && !h.MustClean && !h.Node.StaleControlPlane && h.NodeSeen().Services[APIServer].Ready
}

// HasNodes reports whether Kubernetes has been started anywhere.
func (s *State) HasNodes() bool {
	return slices.ContainsFunc(s.Hosts, func(h *Host) bool { return h.Node.Listed })
}

// MayHaveWorkloads reports whether a node has been started, or a restore may have brought workloads to nodes that are yet to start.
func (s *State) MayHaveWorkloads() bool {
	restores := s.Kubernetes.restored != 0 || len(s.Inherited) > 0
	return restores && s.Kubernetes.Keys != nil || slices.ContainsFunc(s.Hosts, func(h *Host) bool { return h.Node.Started })
}

// NodeServices returns the services that the node is to run.
func (s *State) NodeServices(h *Host) []Service {
	services := []Service{Containerd, Kubelet}
	if h.WantsControlPlane() {
		services = append(services, ControlPlane...)
	}
	if spec := s.Spec().Kubernetes; spec != nil && spec.NodeEndpoint() == "" {
		services = append(services, Balancer)
	}
	return services
}

// NodeUnhealthyReason says why a host's node is not healthy, or nothing if it is. It
// names the first of the readiness gates that is shut.
func (s *State) NodeUnhealthyReason(h *Host) string {
	if unhealthyReason := s.serviceUnhealthyReason(h); unhealthyReason != "" {
		return unhealthyReason
	}
	switch object := h.NodeSeen().Object; {
	case object == nil:
		return "it cannot reach the API"
	case !object.Exists:
		return "its Node object is gone"
	case object.NoNetwork:
		return "it has no pod network"
	case !object.Ready:
		return "its Node is not Ready"
	case object.Pressure != "":
		return "its Node has " + object.Pressure + ", so its kubelet evicts pods"
	case object.Probing:
		return "its kubelet has yet to find its pods ready again"
	}
	return ""
}

func (s *State) serviceUnhealthyReason(h *Host) string {
	switch {
	case h.Failure != nil || h.Observation == nil:
		return "its host cannot be reached"
	case h.Impostor():
		return "another machine has its address"
	}
	seen := h.NodeSeen()
	switch service, stability := seen.Crashing(); {
	case !slices.Contains(s.NodeServices(h), service):
	case stability == Unstable:
		return h.nameOf(service) + " keeps crashing"
	default:
		return h.nameOf(service) + " has crashed"
	}
	for _, service := range s.NodeServices(h) {
		switch {
		case seen.Settled(service):
		case service.InPod() && seen.Files[service.Files()[0]] == "" && h.Node.Proven[service.Files()[0]] == "":
			// An edit has asked for it, and it has yet to be set up.
		case seen.Override(service) != "":
			return "the kubelet takes " + h.nameOf(service) + " from " + seen.Override(service)
		case !service.InPod() && !seen.Runs(service):
			return string(service) + " is not running"
		default:
			return h.nameOf(service) + " is not ready"
		}
	}
	return ""
}

func (h *Host) nameOf(service Service) string {
	if service.InPod() {
		return "pod " + string(service) + "-" + h.ID.Name
	}
	return string(service)
}

// noteNode keeps what the host's observation proves of its node.
func (s *State) noteNode(h *Host, now time.Time) {
	node, seen := &h.Node, h.NodeSeen()
	if seen.IP.IsValid() {
		node.IP = seen.IP
	}
	if !node.Touched || h.MustClean {
		return
	}
	h.noteCandidacy(now)
	if object := seen.Object; object != nil && object.Exists && s.ownsName(h) {
		// Whoever made it, a Node of its name has to go when it leaves.
		node.Listed, node.Version = true, object.Version
	}
	if seen.Services[Kubelet].Loaded[FileKubeletUnit] != "" {
		node.FormerAPI = ""
	}
	if !node.Listed {
		// What runs there may do so under another name.
		return
	}
	node.Started = node.Started || seen.Runs(Kubelet)
	s.noteKubeletTrust(h)
	if api := seen.Services[APIServer]; api.Ready {
		node.APIVersion = api.Version
	}
	if node.Unanswered = cmp.Or(node.Unanswered, now); len(seen.Unanswering()) == 0 {
		node.Unanswered = time.Time{}
	}
	h.notePolicy(now)
	trouble := seen.Trouble
	if seen.Quote != "" {
		trouble = strings.TrimPrefix(trouble+"; the kubelet says: "+seen.Quote, "; ")
	}
	if node.Trouble = cmp.Or(trouble, node.Trouble); s.NodeUnhealthyReason(h) == "" {
		node.Trouble = ""
	}
	if h.Busy > 0 {
		return
	}
	if next := node.Repinning; next != nil && seen.kubeletSettings() != next.From {
		node.Pinning, node.Repinning = next.To, nil
	}
	if node.Eviction != nil && node.Eviction.Done && seen.Object != nil && (seen.Object.Schedulable || node.Eviction.Abandoned && seen.Object.Ready) {
		// Someone has lifted the cordon, the Node was made anew, or a node that was given up is back. So it may have pods.
		node.Eviction = &Eviction{Since: now}
	}
	if h.AwaitsBoot() {
		return
	}
	if h.noteProven(); s.nodeWorks(h) {
		node.Disrupted = false
	}
}

// noteProven keeps what the node's services are ready with. Of one that is on trial, that proves nothing yet.
func (h *Host) noteProven() {
	node, seen := &h.Node, h.NodeSeen()
	if node.Trial == nil {
		node.Trying = nil
	}
	for service, running := range seen.Services {
		if seen.Settled(service) && !slices.Contains(node.Trying, service) {
			node.Proven = node.Proven.With(running.Loaded)
		}
	}
}

// nodeWorks reports whether the node is healthy, a pod network aside.
func (s *State) nodeWorks(h *Host) bool {
	object := h.NodeSeen().Object
	return s.serviceUnhealthyReason(h) == "" && object != nil && (object.Ready || object.NoNetwork) && object.Pressure == "" && !object.Probing
}

// ownsName reports whether a Node with the host's name is the host's own.
func (s *State) ownsName(h *Host) bool {
	other := s.Namesake(h)
	return other == nil || !other.Node.Listed && (h.Node.Wanted || !other.Node.Wanted)
}

// shareSubnets gives each node that lacks one the lowest share of the pod network that is free.
func (s *State) shareSubnets() {
	taken := map[int]bool{}
	for _, h := range s.Hosts {
		if !h.Node.Wanted && !h.Node.Listed {
			h.Node.Subnet = 0
		}
		taken[h.Node.Subnet] = true
	}
	spec := s.Spec().Kubernetes
	if spec == nil {
		return
	}
	next, last := 1, 1<<min(spec.Network.NodeBits()-spec.Network.Pods.Bits(), 24)
	for _, h := range s.Hosts {
		for taken[next] {
			next++
		}
		if h.Node.Wanted && h.Node.Subnet == 0 && next <= last {
			h.Node.Subnet, taken[next] = next, true
		}
	}
}

// untouch forgets what was on the host. Its Node object is not there.
func (n *NodeRecord) untouch() {
	n.Touched, n.Started, n.Disrupted, n.Proven, n.APIVersion, n.FormerAPI = false, false, false, nil, config.Version{}, ""
	n.Trial, n.Trying, n.Rolled = nil, nil, time.Time{}
}

// unlist forgets its Node object.
func (n *NodeRecord) unlist() {
	n.Listed, n.Started, n.Disrupted, n.Eviction, n.Version = false, false, false, nil, config.Version{}
	n.Tokens = Tokens{}
}
