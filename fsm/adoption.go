package fsm

import (
	"net/netip"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// AdoptionRequested takes over a cluster that runs. All that the log has said of
// hosts is void from here on, and its new id shuts out every copy of it.
type AdoptionRequested struct {
	Request
	Log string `json:"log"`
	// Inherits are the logs whose claims the hosts bear.
	Inherits []string `json:"inherits,omitempty"`
	// Snapshot tells a person where one lies from before anything was touched.
	Snapshot string `json:"snapshot,omitempty"`

	Authority *Authority `json:"authority,omitempty"`
	Keys      *Authority `json:"keys,omitempty"`
	// Membership is zero where etcd is external. Retired are former members whose data is still about.
	Membership Membership `json:"membership,omitzero"`
	Retired    []ID       `json:"retired,omitempty"`
	// Stopped says that no member could list the others, so that Membership holds only those whose data was found.
	Stopped bool `json:"stopped,omitempty"`
	// Subnets holds, by name, the share of the pod network that each node has already.
	Subnets map[string]int `json:"subnets,omitempty"`
	// Defaults are those that the hosts have already, or that disturb them no more than the adoption does.
	Defaults []Default `json:"defaults,omitempty"`
}

func (*AdoptionRequested) about() (events.Type, HostID) { return events.ClusterAdopting, HostID{} }

func (f *AdoptionRequested) apply(s *State, now time.Time) error {
	s.Inherited = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Inherited, f.Inherits, []string{s.LogID}))))
	s.LogID, s.Adopter, s.Converged = f.Log, &f.Request, 0
	clear(s.Defaults)
	s.takeUp(f.Defaults)
	s.putToUse()
	// Without these, a volume that is not mounted would pass for lost data.
	filesystems := map[HostID]string{}
	for _, h := range s.Hosts {
		filesystems[h.ID] = h.Member.Filesystem
	}
	s.forgetHosts(now, f.Subnets)
	s.adoptEtcd(f)
	kubernetes := Kubernetes{Keys: f.Keys, newSecretsKey: s.Kubernetes.newSecretsKey, changed: s.Sequence}
	if sameKey(f.Keys, s.Kubernetes.Keys) {
		kubernetes.Rotation, kubernetes.Unbridged = s.Kubernetes.Rotation, s.Kubernetes.Unbridged
		kubernetes.KeyRotations = s.Kubernetes.KeyRotations
		kubernetes.repeatMigrations()
	}
	s.Kubernetes = kubernetes
	for _, h := range s.Hosts {
		h.Member.Filesystem = filesystems[h.ID]
		s.outdate(h)
	}
	s.listMembers(now)
	return nil
}

func sameKey(a, b *Authority) bool { return a != nil && b != nil && a.Key == b.Key }

// adoptEtcd keeps what the log knows of the cluster's past, if that is this cluster's.
func (s *State) adoptEtcd(f *AdoptionRequested) {
	was := s.Etcd
	s.Etcd = Etcd{Authority: f.Authority, Membership: f.Membership, Retired: map[ID]bool{}, Bumped: was.Bumped, changed: s.Sequence, history: s.Sequence}
	e := &s.Etcd
	if !e.Formed() {
		return
	}
	// A founding with no founders: nobody may ever start this cluster afresh.
	e.Founding, e.Lineage, e.Stale = &Founding{Token: f.Log}, f.Log, true
	retired := f.Retired
	if was.Lineage != "" && (was.Cluster == e.Cluster || sameKey(f.Authority, was.Authority)) {
		e.Lineage, e.Retired = was.Lineage, was.Retired
		e.Former = slices.DeleteFunc(append(was.Former, was.Cluster), func(id ID) bool { return id == e.Cluster || id == 0 })
		for _, peer := range was.Peers {
			if !f.Stopped {
				retired = append(retired, peer.ID)
			}
		}
	}
	if sameKey(f.Authority, was.Authority) {
		e.Rotation = was.Rotation
	}
	for _, id := range retired {
		e.Retired[id] = true
	}
	for _, peer := range e.Peers {
		delete(e.Retired, peer.ID)
	}
}

// HostAdopted says what an adoption found on a host, or was told by the others to be there.
type HostAdopted struct {
	Host HostID `json:"host"`
	// HostKey and MachineID are empty for a host that was out of reach.
	HostKey   string `json:"hostKey,omitempty"`
	MachineID string `json:"machineId,omitempty"`
	// Member and Node say who has set each up, if it is there.
	Member Maker `json:"member,omitempty"`
	Node   Maker `json:"node,omitempty"`
	// Joined says that its kubelet has been started, at the address IP.
	Joined bool       `json:"joined,omitempty"`
	IP     netip.Addr `json:"ip,omitzero"`
	// API is the host and port at which another tool's kubelet reaches the API.
	API string `json:"api,omitempty"`
}

// Maker is who has set a member or a node up.
type Maker string

// The makers.
const (
	ByReckon Maker = "reckon"
	ByOther  Maker = "other"
)

func (f *HostAdopted) about() (events.Type, HostID) { return events.HostAdopted, f.Host }

func (f *HostAdopted) apply(s *State, _ time.Time) error {
	h := s.Host(f.Host)
	s.roster.identify(h, f.MachineID)
	h.HostKey, h.Unclaimed = f.HostKey, f
	if f.Member != "" {
		h.touchMember(s.Spec().Etcd.DataDir)
		h.Member.Unmoved = f.Member == ByOther
	}
	node := &h.Node
	node.Touched, node.Listed, node.Started, node.IP, node.FormerAPI = f.Node != "", f.Joined, f.Joined, f.IP, f.API
	return nil
}

func (s *State) finishAdoption(action OpenAction) {
	if s.Adopter == nil {
		return
	}
	if action.Pause && !s.Paused {
		s.news = append(s.news, &Paused{*s.Adopter})
	}
	s.news, s.Adopter = append(s.news, &adopted{}), nil
}

type adopted struct{}

func (*adopted) about() (events.Type, HostID)  { return events.ClusterAdopted, HostID{} }
func (*adopted) apply(*State, time.Time) error { return nil }
