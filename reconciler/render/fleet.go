package render

import (
	"maps"
	"math/big"
	"net/netip"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// Fleet is all that a node's files depend on, besides the node itself. It shares nothing that changes.
type Fleet struct {
	Spec *config.Cluster
	// Keys are those of Kubernetes. EtcdCA is nil where etcd is external.
	Keys, EtcdCA *fsm.Authority
	Releases     map[fsm.ReleaseID]fsm.Digests
	// Peers are the nodes that have a share of the built-in pod network.
	Peers []Node
	// Addresses are all that nodes have, sorted.
	Addresses []netip.Addr
	// Backends are the control planes that every balancer is to know, sorted.
	Backends []netip.Addr
	// EtcdEndpoints are those that every API server is to know, sorted.
	EtcdEndpoints []string
	// VirtualAddress is as in [fsm.State.VirtualAddress]. VirtualPeers are the hosts that may hold the one in the file, sorted.
	VirtualAddress netip.Addr
	VirtualPeers   []netip.Addr
	// AdminGroup is the group of admin.conf.
	AdminGroup string
	// Unbridged is as in [fsm.Kubernetes]. The pods of kube-proxy, CoreDNS and the agent for NetworkPolicy are replaced when it changes.
	Unbridged events.Sequence
	// EnforcesPolicies is as [fsm.State.EnforcesPolicies] reports it.
	EnforcesPolicies bool
	// VerifiesKubelets says that the API servers are to, and KubeletClientBound that they need not be administrators to use them.
	VerifiesKubelets, KubeletClientBound bool
	// Defaults holds those that the cluster has taken up. Without one, its files stay as they were before there was that default.
	Defaults map[fsm.Default]bool
	// heldAt holds the hosts that are to have an earlier version for now, and fleetsAt this fleet at each of those.
	heldAt   map[fsm.HostID]config.Version
	fleetsAt map[config.Version]*Fleet
}

// Node is what a node's files depend on of the node itself.
type Node struct {
	fsm.HostID
	IP   netip.Addr
	Arch string
	// Subnet numbers its share of the pod network, from 1.
	Subnet       int
	ControlPlane bool
	// HasBalancer says that it has one. With an endpoint, that is kept current until the node's restart takes it away.
	HasBalancer bool
	// Kubelet holds its own fields as JSON, so that a Node can be a key. It is empty if it has none.
	Kubelet string
	// SupportsPolicies says that its kernel can enforce NetworkPolicy.
	SupportsPolicies bool
	// Virtual is the virtual address that it is set up for, if any.
	Virtual netip.Addr
}

// NodeOf describes a host as a node.
func NodeOf(h *fsm.Host) Node {
	node := Node{HostID: h.ID, IP: h.Node.IP, Subnet: h.Node.Subnet, ControlPlane: h.WantsControlPlane(), Kubelet: h.Config.Kubelet.String()}
	if literal, err := netip.ParseAddr(h.ID.Address); err == nil {
		node.IP = literal
	}
	if h.Observation != nil {
		node.Arch, node.HasBalancer = h.Observation.Arch, h.NodeSeen().Files[fsm.FileBalancer] != ""
		node.SupportsPolicies = h.NodeSeen().Policy.Supported()
		node.Virtual = h.NodeSeen().Virtual.Address
	}
	return node
}

// NewFleet describes the Kubernetes cluster, or returns nil if the spec has none.
func NewFleet(s *fsm.State) *Fleet {
	spec := s.Spec()
	if spec.Kubernetes == nil {
		return nil
	}
	f := &Fleet{
		Spec: spec, Keys: s.Kubernetes.Keys, EtcdCA: s.Etcd.Authority, Releases: maps.Clone(s.Releases),
		VirtualAddress: s.VirtualAddress(), VirtualPeers: virtualPeers(s),
		EtcdEndpoints: etcdEndpoints(s), AdminGroup: s.AdminGroup(), Unbridged: s.Kubernetes.Unbridged, Defaults: maps.Clone(s.Defaults),
		EnforcesPolicies: s.EnforcesPolicies(),
		VerifiesKubelets: s.VerifiesKubelets(), KubeletClientBound: kubeletClientBound(s),
	}
	if f.Keys == nil {
		// There is no node to disturb, so it will have them all before the first is set up.
		f.Defaults = fsm.EveryDefault()
	}
	for _, h := range s.Hosts {
		if h.NodeDeparting() && !h.Node.Listed {
			continue
		}
		node := NodeOf(h)
		if !node.IP.IsValid() {
			continue
		}
		// While a name moves to another address, its pods are where its Node is.
		if other := s.Namesake(h); node.Subnet != 0 && (other == nil || !other.Node.Listed) {
			f.Peers = append(f.Peers, node)
		}
		// One that was off during a restore comes back with the old etcd's endpoints and data.
		if (node.ControlPlane || h.HasControlPlane()) && !h.Node.StaleControlPlane {
			f.Backends = append(f.Backends, node.IP)
		}
	}
	f.Addresses = addressesOf(s)
	slices.SortFunc(f.Backends, netip.Addr.Compare)
	f.Backends = slices.Compact(f.Backends)
	f.holdBack(s)
	return f
}

// etcdEndpoints returns the voters that the file names once each of those has
// its vote, and until then all voters: the new ones alone may be too few.
func etcdEndpoints(s *fsm.State) []string {
	if external := s.Spec().Etcd.External; external != nil {
		return external.Endpoints
	}
	joining := slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool { return h.Member.Wanted && !h.Member.Voter })
	var endpoints []string
	for _, h := range s.Hosts {
		if h.Member.Voter && (joining || h.Member.Wanted) {
			endpoints = append(endpoints, h.ID.ClientURL())
		}
	}
	slices.Sort(endpoints)
	return endpoints
}

// ReleasesOf returns the downloads that a node needs.
func (f *Fleet) ReleasesOf(node Node) []fsm.ReleaseID {
	kubernetes, runtime := f.Spec.Kubernetes, f.Spec.Containerd
	releases := []fsm.ReleaseID{
		{Project: fsm.ProjectContainerd, Version: ContainerdVersion(f.Spec, f.Defaults)},
		{Project: fsm.ProjectRunc, Version: runtime.RuncVersion},
		{Project: fsm.ProjectCrictl, Version: runtime.CrictlVersion},
		{Project: fsm.ProjectCNI, Version: kubernetes.Network.CNIVersion},
		{Project: fsm.ProjectKubeadm, Version: kubernetes.Version},
		{Project: fsm.ProjectKubelet, Version: kubernetes.Version},
	}
	if node.ControlPlane {
		releases = append(releases, fsm.ReleaseID{Project: fsm.ProjectKubectl, Version: kubernetes.Version})
	}
	for i := range releases {
		releases[i].Arch = node.Arch
	}
	return releases
}

// SubnetOf returns a node's share of the built-in pod network, or nothing if there is no such network.
func (f *Fleet) SubnetOf(node Node) netip.Prefix {
	network := f.Spec.Kubernetes.Network
	if network.Plugin != config.NetworkBuiltin || node.Subnet == 0 {
		return netip.Prefix{}
	}
	first := network.Pods.Addr()
	number := big.NewInt(int64(node.Subnet - 1))
	number.Lsh(number, uint(first.BitLen()-network.NodeBits())).Add(number, new(big.Int).SetBytes(first.AsSlice()))
	address, _ := netip.AddrFromSlice(number.FillBytes(make([]byte, first.BitLen()/8))) // the length is an address's
	return netip.PrefixFrom(address, network.NodeBits())
}
