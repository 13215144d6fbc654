package fsm

import (
	"maps"
	"slices"
)

// dependents holds the services that come and go with another.
var dependents = map[Service][]Service{Containerd: {Kubelet}, APIServer: {ControllerManager, Scheduler}}

// Crashing returns the first service that is not steady, an unstable one before any other, or none.
func (s *NodeObservation) Crashing() (Service, Stability) {
	if len(s.Stability) == 0 {
		return "", Steady
	}
	for _, stability := range []Stability{Unstable, Interrupted} {
		if i := slices.IndexFunc(Services, func(service Service) bool { return s.Stability[service] == stability }); i >= 0 {
			return Services[i], stability
		}
	}
	return "", Steady
}

// Unanswering returns the units that run, stay up and are not ready.
func (s *NodeObservation) Unanswering() []Service {
	return slices.DeleteFunc([]Service{Containerd, Kubelet}, func(service Service) bool {
		return !s.Runs(service) || s.Services[service].Ready || s.Stability[service] != Steady || s.Stability[Containerd] == Unstable
	})
}

// steadyNode keeps what comes and goes with an unstable service from being news, and likewise the next line of a log.
func (s *State) steadyNode(h *Host, seen *Observation) *Observation {
	if seen.Node == nil {
		return seen
	}
	before, node, steady := h.NodeSeen(), *seen.Node, *seen
	if !h.Stale {
		node.stayUnstable(before)
	}
	_, stability := node.Crashing()
	if stability == Unstable {
		node.takeUnstableForDown()
	}
	if before.Object == nil && (node.Object != nil || node.Trouble != before.Trouble) && !node.Services[APIServer].Ready && s.apiComesAndGoes(h, &node) {
		if node.Object = nil; stability == Steady {
			node.Trouble, node.Quote = "", ""
		}
	}
	if node.Object == nil && before.Object != nil && !h.Stale && before.Stability[APIServer] == Unstable && node.Stability[APIServer] == Unstable && s.othersServeAPI(h) {
		// The question may have gone to its own API server, and the next may not. It counts as down in any case.
		node.Object, node.Trouble = before.Object, before.Trouble
	}
	if node.Serves == "" && (!h.Stale || before.Serves == Verified) {
		// A kubelet cannot be asked while it is down, or the API is.
		node.Serves = before.Serves
	}
	if sameWords(before.Trouble, node.Trouble) {
		node.Trouble = before.Trouble
	}
	if quoted := node; before.Quote != "" {
		if quoted.Quote = before.Quote; equal(before, &quoted) {
			node = quoted
		}
	}
	steady.Node = &node
	return &steady
}

// stayUnstable keeps a crash loop one until the service is steady. The journal can lag behind systemd, and then lacks the last crash.
func (s *NodeObservation) stayUnstable(before *NodeObservation) {
	s.Stability = maps.Clone(s.Stability)
	for service, stability := range s.Stability {
		if stability == Interrupted && before.Stability[service] == Unstable {
			s.Stability[service], s.Trouble = Unstable, before.Trouble
		}
	}
}

// takeUnstableForDown shows each unstable service as running and not ready, whichever it is just now.
// It is started again and again with the files that are there.
func (s *NodeObservation) takeUnstableForDown() {
	services, stability := map[Service]Running{}, maps.Clone(s.Stability)
	maps.Copy(services, s.Services)
	for _, unstable := range Services {
		if stability[unstable] != Unstable {
			continue
		}
		for _, service := range append([]Service{unstable}, dependents[unstable]...) {
			if service != unstable {
				delete(stability, service)
			}
			if s.Files[service.Files()[0]] == "" {
				continue
			}
			running := Running{Loaded: Digests{}}
			for _, file := range service.Files() {
				running.Loaded[file] = s.Files[file]
			}
			services[service] = running
		}
	}
	s.Services, s.Stability = services, stability
	switch {
	case s.Object == nil:
	case stability[Balancer] == Unstable && !services[APIServer].Ready:
		s.Object = nil
	case stability[Containerd] == Unstable, stability[Kubelet] == Unstable, stability[Balancer] == Unstable:
		s.Object = new(*s.Object)
		s.Object.Ready, s.Object.NoNetwork, s.Object.Probing, s.Object.Pressure = false, false, false, ""
	}
}

// apiComesAndGoes reports whether no API server serves, and one is unstable. The host is taken to be as it is seen now.
func (s *State) apiComesAndGoes(h *Host, seen *NodeObservation) bool {
	return !s.othersServeAPI(h) && (seen.Stability[APIServer] == Unstable || slices.ContainsFunc(s.Hosts, func(other *Host) bool {
		return other != h && other.Identified() && other.NodeSeen().Stability[APIServer] == Unstable
	}))
}

func (s *State) othersServeAPI(h *Host) bool {
	return slices.ContainsFunc(s.Hosts, func(other *Host) bool { return other != h && other.ServesAPI() })
}
