package admit

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// oldestKubelet is by how many minor versions a kubelet may be older than the API servers.
const oldestKubelet = 3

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
	return checkSkew(s, is.Version)
}

// checkSkew holds a version against those that have run, by upstream's rules.
func checkSkew(s *fsm.State, to config.Version) error {
	for _, h := range s.Hosts {
		api, kubelet := h.Node.APIVersion, h.Node.Version
		switch served := h.Node.Proven[fsm.FileAPIServer] != ""; {
		case !h.Node.Listed:
		case served && to.Minor < api.Minor:
			return fmt.Errorf("the API server of %s has served as %s, and Kubernetes cannot go back from there to %s; keep kubernetes.version at 1.%d", h.ID.Name, api, to, api.Minor)
		case served && to.Minor > api.Minor+1:
			return fmt.Errorf("the API server of %s runs %s, and Kubernetes cannot go from there to %s; go one minor at a time, to 1.%d first", h.ID.Name, api, to, api.Minor+1)
		case kubelet.Major != 0 && to.Minor > kubelet.Minor+oldestKubelet:
			return fmt.Errorf("the kubelet of %s runs %s, which is too old for %s; let it be upgraded first, or drop it from the file", h.ID.Name, kubelet, to)
		}
	}
	return nil
}

// restartsNodes reports whether an edit may restart anything on a node.
func restartsNodes(current, next *config.Cluster) bool {
	settings := func(spec *config.Cluster) (config.Kubernetes, config.Containerd) {
		kubernetes, runtime := *spec.Kubernetes, *spec.Containerd
		kubernetes.SANs, kubernetes.Network.CNIVersion, runtime.RuncVersion, runtime.CrictlVersion = nil, config.Version{}, config.Version{}, config.Version{}
		return kubernetes, runtime
	}
	kubernetes, runtime := settings(current)
	nextKubernetes, nextRuntime := settings(next)
	return !reflect.DeepEqual(kubernetes, nextKubernetes) || !reflect.DeepEqual(runtime, nextRuntime) || !reflect.DeepEqual(current.Etcd.External, next.Etcd.External)
}

func dropsKubernetesSettings(current, next *config.Cluster) bool {
	was, is := current.Kubernetes, next.Kubernetes
	if was == nil || is == nil {
		return was != nil
	}
	drops := func(is, was config.Component) bool {
		return lacksKey(is.Args, was.Args) || len(is.Volumes) < len(was.Volumes)
	}
	nextNodes := map[string]config.Node{}
	for _, node := range next.Nodes {
		nextNodes[node.Name] = node
	}
	return drops(is.APIServer, was.APIServer) || drops(is.ControllerManager, was.ControllerManager) || drops(is.Scheduler, was.Scheduler) ||
		lacksKey(is.Kubelet, was.Kubelet) || lacksKey(is.KubeProxy, was.KubeProxy) || lacksKey(is.Patches, was.Patches) ||
		is.Endpoint == "" && was.Endpoint != "" || lacksKey(next.Containerd.Registries, current.Containerd.Registries) ||
		slices.ContainsFunc(current.Nodes, func(node config.Node) bool {
			return lacksKey(nextNodes[node.Name].Labels, node.Labels) || len(nextNodes[node.Name].Taints) < len(node.Taints)
		})
}
