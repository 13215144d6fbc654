package fsm

import (
	"net/netip"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// hostMoved hands a node on to its new address, with its Node object and its pods.
type hostMoved struct {
	Host HostID `json:"host"`
	From string `json:"from"`
}

func (f *hostMoved) about() (events.Type, HostID) { return events.HostMoved, f.Host }

func (f *hostMoved) apply(s *State, _ time.Time) error {
	from, to := s.Host(HostID{f.Host.Name, f.From}), s.Host(f.Host)
	if from == nil {
		return noSuchHost(HostID{f.Host.Name, f.From})
	}
	own := to.Node
	to.Node = from.Node
	// Force belongs to a host's maintenance, which stays behind.
	to.Node.Standing, to.Node.IP, to.Node.Force, to.Node.Trial = own.Standing, own.IP, own.Force, from.Node.Trial
	to.Node.Moved = Move{from.Node.IP, from.Node.Proven[FileKubeletUnit]}
	from.Node.unlist()
	from.Node.untouch()
	s.shareSubnets()
	return nil
}

// Move holds the address that a node had, and the unit that its kubelet had there.
type Move struct {
	From netip.Addr
	Unit Digest
}

// FormerIP returns the address that the node may still be sending from, until its kubelet has been ready at the new one.
func (n *NodeRecord) FormerIP() netip.Addr {
	if n.Moved.Unit != n.Proven[FileKubeletUnit] {
		return netip.Addr{}
	}
	return n.Moved.From
}

type systemObserved struct{ System }

func (*systemObserved) about() (events.Type, HostID) { return events.ClusterSystemObserved, HostID{} }

func (f *systemObserved) apply(s *State, now time.Time) error {
	k := &s.Kubernetes
	if k.Stale || k.System == nil || k.System.DNS != f.DNS || k.System.Leaderless != f.Leaderless {
		k.Changed = now
	}
	before, advanced := k.System, map[ManagedFile]time.Time{}
	for file, rollout := range f.Rollouts {
		advanced[file] = now
		if earlier, rolling := k.Advanced[file]; rolling && before != nil && before.Files[file] == f.Files[file] && before.Rollouts[file].Updated == rollout.Updated {
			advanced[file] = earlier
		}
	}
	k.Advanced = advanced
	k.System, k.Stale, k.changed = &f.System, false, s.Sequence
	s.noteAdmins(f.Admins)
	s.noteAddons(before, now)
	return nil
}

// nodeActionStarted notes what an action may do to a node before anyone sees it.
func (s *State) nodeActionStarted(action Action, now time.Time) {
	if h := s.Host(action.Host); action.Verb.OfNode() {
		if slices.Contains(action.Files, FileKubeletSettings) && slices.Contains(action.Services, Kubelet) {
			h.Node.Repinning = &Repinning{From: h.NodeSeen().kubeletSettings(), To: PinningOf(s.Spec().Kubernetes, h.Config)}
		}
		if slices.Contains(action.Files, FileAPIServer) {
			s.Kubernetes.Verifying = s.VerifiesKubelets()
		}
		if len(action.First) > 0 {
			h.Node.Trying = slices.Concat(slices.DeleteFunc(slices.Clone(h.Node.Trying), func(service Service) bool { return slices.Contains(action.First, service) }), action.First)
		}
		if action.Verb == RestartNode || action.Verb == StartNode && len(action.Files) > 0 {
			h.Node.Rolled = now
		}
	}
	switch h := s.Host(action.Host); action.Verb {
	case JoinNode, Label:
		h.Node.Listed = true
	case RestartNode:
		// Another try at what keeps failing is no reason to wait for the node afresh.
		if h.Node.Disrupted = true; s.Attempt(h.ID, RestartNode).Last == nil {
			h.Node.Restarted, h.Node.Trouble = now, ""
		}
	case Evict:
		if h.Node.Eviction == nil {
			h.Node.Eviction = &Eviction{Since: now}
		}
	case Uncordon:
		// Pods may come back from here on, however the action ends.
		h.Node.Eviction, h.TaskHistory.Returned = nil, s.Sequence
	default:
	}
}

func (s *State) nodeActionSucceeded(action Action, yield Yield, now time.Time) {
	if h := s.Host(action.Host); len(action.Services) > 0 && (len(action.Files) > 0 || s.Attempt(h.ID, action.Verb).Tries == 1) {
		// Starting the same thing over and over is no reason to go on waiting for it.
		h.Node.Restarted = now
	}
	if slices.Contains(action.Services, Kubelet) {
		s.Host(action.Host).Node.StaleKubelet = false
	}
	switch h := s.Host(action.Host); action.Verb {
	case CreateKeys:
		if s.Phase == Kept {
			s.Kubernetes.Keys, s.Kubernetes.newSecretsKey = yield.Authority, s.Sequence
		}
	case JoinNode:
		h.Node.Started = true
	case Evict:
		if eviction := h.Node.Eviction; eviction != nil {
			h.Node.Eviction = &Eviction{eviction.Since, yield.Holding == "", yield.Holding, action.Lost}
		}
	case Demote:
		h.Node.Proven, h.Node.APIVersion = h.Node.Proven.Without(FileAPIServer, FileControllerManager, FileScheduler), config.Version{}
	case DeleteNode:
		h.Node.unlist()
		s.shareSubnets()
	case CleanNode:
		h.Node.untouch()
		h.noteCleaned()
	default:
	}
}
