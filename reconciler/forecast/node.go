package forecast

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// succeedOnNode records the facts that the success of a node's action yields.
func (f forecast) succeedOnNode(h *fsm.Host, action fsm.Action) {
	switch action.Verb {
	case fsm.Configure:
		f.ObserveSystem(h, f.Sequence, fsm.System{Files: f.Wants().System(), DNS: true, Admins: f.Kubernetes.System.Admins, Addons: f.Kubernetes.System.Addons})
	case fsm.CleanNode:
		f.change(h, func(seen *fsm.Observation) {
			f.claim(seen, seen.ClaimsMember(), false)
			seen.Node = &fsm.NodeObservation{IP: h.NodeSeen().IP}
		})
	default:
		f.changeNode(h, func(seen *fsm.Observation) { f.affectNode(h, seen, action) })
	}
}

// changeNode records a copy of the host's observation, with its node edited.
func (f forecast) changeNode(h *fsm.Host, edit func(*fsm.Observation)) {
	f.change(h, func(seen *fsm.Observation) {
		node := *h.NodeSeen()
		node.Files, node.Exposed, node.Services = node.Files.With(nil), slices.Clone(node.Exposed), map[fsm.Service]fsm.Running{}
		maps.Copy(node.Services, h.NodeSeen().Services)
		if node.Object != nil {
			node.Object = new(*node.Object)
		}
		seen.Node = &node
		edit(seen)
	})
}

func (f forecast) affectNode(h *fsm.Host, observation *fsm.Observation, action fsm.Action) {
	seen, node := observation.Node, render.NodeOf(h)
	deliver := func(parts ...fsm.ManagedFile) {
		want := f.Wants().Of(node)
		for _, part := range parts {
			if seen.Files[part] = want[part]; want[part] == "" {
				delete(seen.Files, part)
			}
		}
		seen.Exposed = slices.DeleteFunc(seen.Exposed, func(part fsm.ManagedFile) bool { return slices.Contains(parts, part) })
	}
	deliver(action.Files...)
	if slices.Contains(action.Files, fsm.FileBackends) {
		seen.Backends = f.Wants().Backends
	}
	if slices.Contains(action.Files, fsm.FileAPIServer) {
		seen.EtcdEndpoints = f.Wants().EtcdEndpoints
	}
	for _, service := range action.Services {
		f.started[h.ID] = true
		running := fsm.Running{Loaded: fsm.Digests{}, Ready: true}
		for _, part := range service.Files() {
			running.Loaded[part] = seen.Files[part]
		}
		if service == fsm.APIServer {
			running.Version = f.Spec().Kubernetes.Version
		}
		seen.Services[service] = running
		seen.Stability, seen.Refused = nil, ""
	}
	seen.Duplicates = slices.DeleteFunc(slices.Clone(seen.Duplicates), func(duplicate fsm.Duplicate) bool { return slices.Contains(action.Duplicates, duplicate.SHA256) })
	switch action.Verb {
	case fsm.CertifyNode:
		f.claim(observation, observation.ClaimsMember(), true)
		deliver(slices.DeleteFunc(slices.Clone(fsm.NodeTrust), func(part fsm.ManagedFile) bool {
			return !node.ControlPlane && slices.Contains(fsm.ControlPlaneFiles, part)
		})...)
		seen.Exposed = slices.DeleteFunc(seen.Exposed, func(part fsm.ManagedFile) bool { return slices.Contains(fsm.NodeLeaves, part) })
		seen.Certificates = map[fsm.ManagedFile]fsm.Certificate{}
		for _, leaf := range f.Wants().Leaves(node) {
			seen.Certificates[leaf.File] = fsm.Certificate{
				Issuer: f.Wants().Issuer(leaf), Subject: leaf.Subject(), Names: leaf.Names, NotAfter: f.Now.Add(f.Spec().Certificates.Validity.Duration),
			}
		}
	case fsm.InstallNode, fsm.Route, fsm.StartNode, fsm.RestartNode:
		seen.Enabled, seen.Unprepared = true, nil
	case fsm.Pull:
		deliver(fsm.FileImages)
	case fsm.JoinNode, fsm.Label:
		if len(action.Through) == 0 {
			// With no API server yet, its Node is made by a later step.
			break
		}
		cordoned := seen.Object != nil && seen.Object.Cordoned
		if action.Verb == fsm.JoinNode || seen.Object == nil || !seen.Object.Exists {
			seen.Object, f.started[h.ID] = &fsm.NodeObject{Exists: true, Cordoned: cordoned}, true
		}
		seen.Object.Marks, seen.Object.Worker = render.MarksOf(h.Config).Digest(), h.Config.Has(config.RoleWorker)
	case fsm.Evict, fsm.Uncordon:
		if seen.Object != nil {
			seen.Object.Cordoned, seen.Object.Schedulable = action.Verb == fsm.Evict, false
		}
	case fsm.Halt, fsm.Demote:
		if seen.Files = seen.Files.Without(fsm.FileAPIServer, fsm.FileControllerManager, fsm.FileScheduler); action.Verb == fsm.Demote {
			deliver(fsm.ControlPlaneFiles...)
		}
		maps.DeleteFunc(seen.Services, func(service fsm.Service, _ fsm.Running) bool { return slices.Contains(fsm.ControlPlane, service) })
	case fsm.DeleteNode:
		delete(seen.Services, fsm.Kubelet)
		seen.Object = &fsm.NodeObject{}
	default:
	}
}

// settleNodes lets the nodes that a step has started become Ready, and the API servers be asked.
func (f forecast) settleNodes() {
	asked := fsm.Where(f.Hosts, (*fsm.Host).ServesAPI)
	if len(asked) == 0 {
		return
	}
	if system := f.Kubernetes.System; system == nil {
		f.ObserveSystem(asked[0], f.Sequence, fsm.System{})
	} else if f.Kubernetes.Stale {
		f.ObserveSystem(asked[0], f.Sequence, *system)
	}
	for _, h := range f.Hosts {
		if !f.started[h.ID] || !h.Node.Listed || !h.NodeSeen().Runs(fsm.Kubelet) {
			continue
		}
		delete(f.started, h.ID)
		f.changeNode(h, func(observation *fsm.Observation) {
			seen := observation.Node
			if seen.Object == nil {
				seen.Object = &fsm.NodeObject{}
			}
			// The kubelet starts every static pod that it finds.
			for _, service := range f.NodeServices(h) {
				if manifest := service.Files()[0]; service.InPod() && seen.Files[manifest] != "" && !seen.Runs(service) {
					seen.Services[service] = fsm.Running{Loaded: fsm.Digests{manifest: seen.Files[manifest]}, Ready: true, Version: h.Node.APIVersion}
				}
			}
			seen.Object.Ready = seen.Object.Exists && (seen.Object.Ready || f.Spec().Kubernetes.Network.Plugin == config.NetworkBuiltin)
			seen.Object.NoNetwork, seen.Trouble = seen.Object.Exists && !seen.Object.Ready, ""
		})
	}
}
