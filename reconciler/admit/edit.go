package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// checkEdit refuses a change that no sequence of safe steps could make.
func checkEdit(s *fsm.State, next *config.Cluster) error {
	if next.Name != s.Cluster {
		return fmt.Errorf("the cluster's name cannot change from %q to %q; put the name back", s.Cluster, next.Name)
	}
	if s.Phase == fsm.Destroying {
		return errors.New("the cluster is being destroyed; let reckon destroy finish, then apply the file")
	}
	if s.Phase == fsm.Releasing {
		return errReleasing
	}
	if err := cmp.Or(checkReleased(s, next), checkKubernetesEdit(s, next)); err != nil {
		return err
	}
	for _, h := range s.Hosts {
		if dir := s.DataDir(h); h.Member.Touched && !h.MustClean && dir != next.Etcd.DataDir {
			return fmt.Errorf("etcd.dataDir cannot change from %s to %s while hosts use it; put it back", dir, next.Etcd.DataDir)
		}
	}
	if !s.Etcd.Formed() {
		// Members may be running that have yet to say at which version.
		if s.Etcd.Founding != nil && s.Spec().Etcd.Version.Minor != next.Etcd.Version.Minor {
			return fmt.Errorf("etcd is being started as %s; keep etcd.version at that minor until it serves", s.Spec().Etcd.Version)
		}
		return nil
	}
	// The cluster runs at the version of its oldest member.
	var versions []config.Version
	for _, h := range s.Hosts {
		if h.Member.Version != (config.Version{}) {
			versions = append(versions, h.Member.Version)
		}
	}
	if len(versions) == 0 {
		versions = append(versions, s.Spec().Etcd.Version)
	}
	return cmp.Or(checkVersionStep(slices.MinFunc(versions, config.Version.Compare), next.Etcd.Version), checkJoinerVersion(s, next.Etcd.Version))
}

// checkJoinerVersion keeps a member that may have been added from starting two minors ahead of the cluster's data.
// The planner cannot wait for the data instead, since etcd upgrades that only once every member runs.
func checkJoinerVersion(s *fsm.State, to config.Version) error {
	joiner := fsm.First(s.Hosts, func(h *fsm.Host) bool {
		return (h.Member.Wanted || s.InCluster(h)) && h.Member.Version == (config.Version{})
	})
	serving := fsm.Where(s.Hosts, s.Serving)
	switch {
	case joiner == nil:
	case slices.ContainsFunc(serving, func(h *fsm.Host) bool { return h.Observation.Answer.StorageHoldsUp(to) }):
		return fmt.Errorf("etcd cannot go to %s yet, since it finishes its last upgrade only once %s has joined; keep etcd.version until it has, or has been removed", to, joiner.ID.Name)
	case len(serving) == 0 && to.Minor > s.Spec().Etcd.Version.Minor:
		return fmt.Errorf("etcd cannot go to %s yet, since %s is still to join and no member says whether its data is new enough for that; keep etcd.version until a member serves", to, joiner.ID.Name)
	}
	return nil
}

// upgradeFloors holds, by minor, the oldest patch of the minor before from which etcd can move to it.
var upgradeFloors = map[int]config.Version{
	6: {Major: 3, Minor: 5, Patch: 32},
	7: {Major: 3, Minor: 6, Patch: 11},
}

func checkVersionStep(from, to config.Version) error {
	switch floor := upgradeFloors[from.Minor+1]; {
	case to.Minor == from.Minor:
		return nil
	case to.Minor < from.Minor:
		return fmt.Errorf("etcd cannot go back from %s to %s; keep etcd.version at 3.%d, or restore a backup from before the upgrade into a new state folder", from, to, from.Minor)
	case from.Compare(floor) < 0:
		return fmt.Errorf("etcd cannot go from %s to %s; go to %s or a later 3.%d first", from, to, floor, from.Minor)
	case to.Minor > from.Minor+1:
		return fmt.Errorf("etcd cannot go from %s to %s; go one minor at a time, to 3.%d first", from, to, from.Minor+1)
	}
	return nil
}

// maxKubeletSkew is by how many minor versions a kubelet may be older than the API servers.
const maxKubeletSkew = 3

// checkKubernetesEdit refuses a change that a running Kubernetes cluster cannot follow.
func checkKubernetesEdit(s *fsm.State, next *config.Cluster) error {
	current := s.Spec()
	if current == nil || s.Phase != fsm.Kept {
		return nil
	}
	if (current.Etcd.External == nil) != (next.Etcd.External == nil) && (s.HasNodes() || s.Etcd.Founding != nil) {
		return errors.New("a cluster cannot move between its own etcd and etcd.external, since its data would stay behind; put the etcd section back")
	}
	if !s.HasNodes() {
		return nil
	}
	if next.Kubernetes == nil {
		return errors.New("the kubernetes section cannot be removed from a running cluster; put it back, or take the whole cluster down with reckon destroy")
	}
	was, is := current.Kubernetes, next.Kubernetes
	for _, key := range []struct{ name, was, is string }{
		{"network.plugin", string(was.Network.Plugin), string(is.Network.Plugin)},
		{"network.pods", was.Network.Pods.String(), is.Network.Pods.String()},
		{"network.services", was.Network.Services.String(), is.Network.Services.String()},
		{"network.dnsDomain", was.Network.DNSDomain, is.Network.DNSDomain},
		{"encryptSecrets", fmt.Sprint(was.EncryptSecrets), fmt.Sprint(is.EncryptSecrets)},
	} {
		if key.was != key.is {
			return fmt.Errorf("kubernetes.%s cannot change from %s to %s once the cluster runs; put it back", key.name, key.was, key.is)
		}
	}
	if from, to := was.Network.TunnelPort(), is.Network.TunnelPort(); from != to {
		return fmt.Errorf("kubernetes.network.port cannot change from %d to %d once the cluster runs, since pods on nodes with different ports could not reach each other; "+
			"put it back, or build a new cluster with that port", from, to)
	}
	return cmp.Or(checkKubeletEdit(current, next), checkKubeletTrust(s, next), checkSkew(s, is.Version))
}

// checkSkew checks a version against those that have run, by Kubernetes' version skew policy.
func checkSkew(s *fsm.State, to config.Version) error {
	for _, h := range s.Hosts {
		api, kubelet := h.Node.APIVersion, h.Node.Version
		switch served := h.Node.Proven[fsm.FileAPIServer] != ""; {
		case !h.Node.Listed:
		case served && to.Minor < api.Minor:
			return fmt.Errorf("the API server of %s has served as %s, and Kubernetes cannot go back from there to %s; keep kubernetes.version at 1.%d", h.ID.Name, api, to, api.Minor)
		case served && to.Minor > api.Minor+1:
			return fmt.Errorf("the API server of %s runs %s, and Kubernetes cannot go from there to %s; go one minor at a time, to 1.%d first", h.ID.Name, api, to, api.Minor+1)
		case kubelet.Major != 0 && to.Minor > kubelet.Minor+maxKubeletSkew:
			return fmt.Errorf("the kubelet of %s runs %s, which is too old for %s; let it be upgraded first, or drop it from the file", h.ID.Name, kubelet, to)
		}
	}
	return nil
}
