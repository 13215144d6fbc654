package reconciler

import (
	"net/netip"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func targetOf(s *fsm.State, h *fsm.Host) Target {
	target := Target{
		ID: h.ID, IP: h.IP(), Node: h.Config, HostKey: h.HostKey, MachineID: h.MachineID, DataDir: s.DataDir(h), Member: h.Member.ID, Version: h.Member.Version,
		HasMember: s.HasMember(h), HasNode: h.HasNode(), FormerAPI: h.Node.FormerAPI, Unclaimed: h.Unclaimed,
	}
	if h.Observation != nil {
		target.Boot, target.FullDisks = h.Observation.Boot, h.Observation.Preflight.FullDisks
	}
	if target.HasNode {
		target.AsNode, target.Joining = render.NodeOf(h), !h.Node.Started && h.Node.Wanted
		target.NodeUnhealthy = h.Node.Started && h.Node.State != fsm.Healthy
		target.DrainHeld = h.Node.Eviction != nil && h.Node.Eviction.Holding != ""
	}
	return target
}

func contextOf(s *fsm.State, holder string) ClusterContext {
	return ClusterContext{fsm.Claim{Cluster: s.Cluster, Log: s.LogID, Holder: holder}, s.Spec(), s.Etcd.Authority, s.Kubernetes.Keys, s.Inherited, s.Forks, s.Retries}
}

func orderFor(s *fsm.State, fleet *render.Fleet, open fsm.OpenAction, holder string) Order {
	order := Order{
		ClusterContext: contextOf(s, holder), Action: open.Action, Targets: map[fsm.HostID]Target{}, HostsDownload: s.HostsDownload(),
		Programs: s.Releases[open.Release], Membership: s.Etcd.Membership, Reached: s.Bookmark().Progress, Sample: s.Bookmark().Sample, Lineage: s.Etcd.Lineage,
	}
	order.Claim.Fence = open.Sequence
	if open.Verb == fsm.Install && open.Release.Version != order.Spec.Etcd.Version {
		// It repairs a member whose upgrade waits, and the flags differ by version.
		order.Spec = new(*order.Spec)
		order.Spec.Etcd.Version = open.Release.Version
	}
	if open.Verb.OfNode() || open.Key != "" {
		order.Fleet = fleet
	}
	// What configures kube-system is the cluster's, whichever control plane does it.
	if h := s.Host(open.Host); h != nil && order.Fleet != nil && open.Verb != fsm.Configure {
		order.Fleet = fleet.For(h)
	}
	if s.Restore != nil {
		order.Restoration = &s.Restore.Restoration
	}
	if s.Recovery != nil {
		order.Recovery = *s.Recovery
	}
	if _, rotation := s.AuthorityOf(open.CA); open.CA != "" && rotation != nil {
		order.OldCA = rotation.Old
	}
	if open.Verb == fsm.RunTask || open.Verb == fsm.CheckTask {
		h, tasks := s.Host(open.Host), render.TasksOf(s.Spec())
		order.Step = tasks[slices.IndexFunc(tasks, func(task *render.Task) bool { return task.Name == open.Task.Name })].On(h.Config, h.Observation)
	}
	if order.Opened = s.Backups.Opened; s.Backups.Last != nil {
		order.Recipients = s.Backups.Last.Recipients
	}
	if open.Verb == fsm.OpenFirewall {
		order.Firewall = render.FirewallsOf(s).Files(s.Host(open.Host))
	}
	if open.Verb == fsm.Sweep {
		order.Nodes = sharesOf(s, fleet)
	}
	named := slices.Concat([]fsm.HostID{open.Host, open.Via}, open.Through, open.Standbys, open.Logins)
	if open.Gate != nil {
		named = append(named, open.Gate.OtherVoters...)
	}
	for _, id := range named {
		if h := s.Host(id); h != nil {
			order.Targets[id] = targetOf(s, h)
		}
	}
	return order
}

// OrderToRecover returns what it takes to preview a recovery.
func OrderToRecover(s *fsm.State, recovery fsm.Recovery) Order {
	order := orderFor(s, nil, fsm.OpenAction{Action: fsm.Action{Verb: fsm.Recover, Through: fsm.IDs(s.RecoveryServers(recovery))}}, "")
	order.Recovery = recovery
	return order
}

func sharesOf(s *fsm.State, fleet *render.Fleet) map[string]netip.Prefix {
	shares := map[string]netip.Prefix{}
	for _, h := range s.Hosts {
		switch _, moving := shares[h.ID.Name]; {
		case !h.Node.Wanted && !h.Node.Listed:
		case moving:
			shares[h.ID.Name] = netip.Prefix{}
		default:
			shares[h.ID.Name] = fleet.SubnetOf(render.NodeOf(h))
		}
	}
	return shares
}

// VisitTo returns what it takes to observe a host.
func VisitTo(s *fsm.State, h *fsm.Host) Visit {
	visit := Visit{ClusterContext: contextOf(s, ""), Host: targetOf(s, h)}
	visit.Starting = h.Member.State != fsm.Healthy && h.Member.State != fsm.Degraded && h.Observation != nil && (h.Stale || !h.Running())
	if s.InCluster(h) {
		visit.addPeers(s, h)
	}
	if h.Departing() || h.Maintenance == fsm.Drained || h.Observation == nil || h.Observation.Facts == nil || h.Impostor() ||
		!slices.ContainsFunc(visit.Spec.Tasks, func(task config.Task) bool { return task.Check != "" }) {
		return visit
	}
	for _, task := range render.TasksOf(visit.Spec) {
		if step := task.On(h.Config, h.Observation); step.Watched() && !h.TaskHistory.Repairs[task.Name].Futile {
			visit.Checks = append(visit.Checks, step)
		}
	}
	return visit
}

func (v *Visit) addPeers(s *fsm.State, h *fsm.Host) {
	v.NeedsRevision, v.Disputed = h.NeedsRevision(), s.Disputed()
	v.Sample, v.Sampled = s.Bookmark().Sample, s.Sampled()
	for _, peer := range s.Hosts {
		switch {
		case peer == h || !s.HasVote(peer) || !s.HasVote(h):
		case s.Serving(peer), !s.Etcd.Formed(), peer.Identified() && peer.Running() && !peer.CrashLooping() && peer.Observation.Contact != fsm.Unstable:
			v.Peers = append(v.Peers, targetOf(s, peer))
		default:
			// Trying it would cost every observation a time-out.
			v.Down = append(v.Down, peer.ID)
		}
	}
}
