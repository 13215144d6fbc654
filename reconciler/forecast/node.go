package forecast

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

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

func (s step) deliverToNode(seen *fsm.NodeObservation, files ...fsm.ManagedFile) {
	want := s.Wants().For(s.host).Of(render.NodeOf(s.host))
	for _, file := range files {
		if seen.Files[file] = want[file]; want[file] == "" {
			delete(seen.Files, file)
		}
	}
	seen.Exposed = slices.DeleteFunc(seen.Exposed, func(file fsm.ManagedFile) bool { return slices.Contains(files, file) })
}

// updateNode delivers the action's files, starts its services and moves its duplicate manifests away.
func (s step) updateNode(seen *fsm.NodeObservation) {
	s.deliverToNode(seen, s.action.Files...)
	if slices.Contains(s.action.Files, fsm.FileHostSetup) {
		seen.MTU = s.Spec().Kubernetes.Network.MTU
	}
	if slices.Contains(s.action.Files, fsm.FileBackends) {
		seen.Backends = s.Wants().Backends
	}
	if slices.Contains(s.action.Files, fsm.FileAPIServer) {
		seen.EtcdEndpoints = s.Wants().EtcdEndpoints
	}
	for _, service := range s.action.Services {
		s.started[s.host.ID] = true
		running := fsm.Running{Loaded: fsm.Digests{}, Ready: true}
		for _, file := range service.Files() {
			running.Loaded[file] = seen.Files[file]
		}
		if service == fsm.APIServer {
			running.Version = s.Wants().For(s.host).Spec.Kubernetes.Version
		}
		if service == fsm.Kubelet && !fsm.OwnKubeletCertificates(s.Spec()) {
			seen.Serves = fsm.Verified
		}
		seen.Services[service] = running
		seen.Stability, seen.Refused = nil, ""
	}
	seen.Duplicates = slices.DeleteFunc(slices.Clone(seen.Duplicates), func(duplicate fsm.Duplicate) bool { return slices.Contains(s.action.Duplicates, duplicate.SHA256) })
}

func (s step) certifyNode(observation *fsm.Observation) {
	seen, node := observation.Node, render.NodeOf(s.host)
	s.claim(observation, observation.ClaimsMember(), true)
	s.deliverToNode(seen, slices.DeleteFunc(slices.Clone(fsm.NodeTrust), func(file fsm.ManagedFile) bool {
		return !node.ControlPlane && slices.Contains(fsm.ControlPlaneFiles, file)
	})...)
	seen.Exposed = slices.DeleteFunc(seen.Exposed, func(file fsm.ManagedFile) bool { return slices.Contains(fsm.NodeLeaves, file) })
	seen.Certificates = map[fsm.ManagedFile]fsm.Certificate{}
	for _, leaf := range s.Wants().Leaves(node) {
		seen.Certificates[leaf.File] = fsm.Certificate{
			Issuer: s.Wants().Issuer(leaf), Subject: leaf.Subject(), Names: leaf.Names, NotAfter: s.Now.Add(s.Spec().Certificates.Validity.Duration),
		}
	}
}

func (step) prepareNode(seen *fsm.Observation) { seen.Node.Enabled, seen.Node.Unprepared = true, nil }

func (s step) pull(seen *fsm.Observation) { s.deliverToNode(seen.Node, fsm.FileImages) }

func (s step) register(observation *fsm.Observation) {
	if len(s.action.Through) == 0 {
		// With no API server yet, its Node is made by a later step.
		return
	}
	seen := observation.Node
	if s.action.Verb == fsm.JoinNode || seen.Object == nil || !seen.Object.Exists {
		seen.Object, s.started[s.host.ID] = &fsm.NodeObject{Exists: true, Cordoned: seen.Object != nil && seen.Object.Cordoned}, true
	}
	s.startedAgents = true
	seen.Object.Marks, seen.Object.Worker = s.Wants().Marks(s.host.Config, render.NodeOf(s.host)).Digest(), s.host.Config.Has(config.RoleWorker)
}

func (s step) configure() {
	was, want := s.Kubernetes.System, s.Wants().System()
	files := was.Files.With(nil)
	for _, file := range s.action.Files {
		files[file] = want[file]
	}
	s.startedAgents = true
	s.ObserveSystem(s.host, s.Sequence, fsm.System{Files: files, DNS: true, Admins: was.Admins, KubeletClient: was.KubeletClient, Policies: was.Policies, Addons: was.Addons})
}

func (s step) bindAdmins() {
	system := *s.Kubernetes.System
	system.Admins = s.action.Group
	s.ObserveSystem(s.Host(s.action.Through[0]), s.Sequence, system)
}

func (s step) bindKubeletClient() {
	system := *s.Kubernetes.System
	system.KubeletClient = true
	s.ObserveSystem(s.Host(s.action.Through[0]), s.Sequence, system)
}

func (s step) setCordon(seen *fsm.Observation) {
	if object := seen.Node.Object; object != nil {
		object.Cordoned, object.Schedulable = s.action.Verb == fsm.Evict, false
	}
}

func (step) halt(seen *fsm.Observation) {
	seen.Node.Files = seen.Node.Files.Without(fsm.FileAPIServer, fsm.FileControllerManager, fsm.FileScheduler)
	maps.DeleteFunc(seen.Node.Services, func(service fsm.Service, _ fsm.Running) bool { return slices.Contains(fsm.ControlPlane, service) })
}

func (s step) demote(seen *fsm.Observation) {
	s.halt(seen)
	s.deliverToNode(seen.Node, fsm.ControlPlaneFiles...)
	seen.Node.Files, seen.Node.Virtual = seen.Node.Files.Without(fsm.FileKeepalived), fsm.Virtual{}
}

func (step) deleteNode(seen *fsm.Observation) {
	delete(seen.Node.Services, fsm.Kubelet)
	seen.Node.Object = &fsm.NodeObject{}
}

func (s step) cleanNode(seen *fsm.Observation) {
	s.claim(seen, seen.ClaimsMember(), false)
	seen.Node = &fsm.NodeObservation{IP: s.host.NodeSeen().IP}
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
		if object := h.NodeSeen().Object; object != nil && object.Probing {
			f.changeNode(h, func(observation *fsm.Observation) { observation.Node.Object.Probing = false })
		}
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
