package plan

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// nodeReady reports whether an action of the node machine may be planned on the host's observation.
func (p *planner) nodeReady(h *fsm.Host) bool {
	return p.nodeCleared[h] && h.Known() && p.idle(h) && h.Observation.Node != nil
}

// nodeKept reports whether the host is to be a node, and may be worked on now.
func (p *planner) nodeKept(h *fsm.Host) bool { return p.nodeReady(h) && !h.NodeDeparting() }

// certified reports whether the node may be worked on now, and has all that the later steps take for granted.
func (p *planner) certified(h *fsm.Host) bool {
	return p.nodeKept(h) && p.nodeWant(h) != nil && h.Observation.ClaimsNode() && p.nodeCertificateFault(h) == ""
}

// nodeWant returns what the node's parts should hold, or nil while that is not known.
func (p *planner) nodeWant(h *fsm.Host) fsm.Digests {
	want, known := p.nodeDesired[h]
	if !known && h.Observation != nil && p.fleet != nil {
		want = p.fleet.Of(render.NodeOf(h))
		if want != nil && p.spec.Kubernetes.Network.Plugin == config.NetworkNone {
			// The user's network may bring its own builds of these.
			want = maps.Clone(want)
			for _, plugin := range fsm.CNIPlugins {
				if theirs := h.NodeSeen().Files[plugin]; theirs != "" {
					want[plugin] = theirs
				}
			}
		}
		p.nodeDesired[h] = want
	}
	return want
}

// wrongNodeFiles returns those of the parts that are not on disk as they should
// be. What is left of a control plane goes only when that is demoted.
func (p *planner) wrongNodeFiles(h *fsm.Host, parts []fsm.ManagedFile) []fsm.ManagedFile {
	want, seen := p.nodeWant(h), h.NodeSeen()
	return filter(parts, func(part fsm.ManagedFile) bool {
		return (seen.Files[part] != want[part] || slices.Contains(seen.Exposed, part)) && (want[part] != "" || !slices.Contains(fsm.ControlPlaneFiles, part))
	})
}

// prepareKubernetes makes the keys and fetches the programs, none of which touches a host.
func prepareKubernetes(p *planner) {
	hosts := filter(p.nodes, func(h *fsm.Host) bool {
		// What a node in maintenance is behind in can be told only by its downloads.
		return (p.nodeCleared[h] || h.Maintenance == fsm.Drained && h.Node.Started) && h.Known() && !h.NodeDeparting()
	})
	if len(hosts) > 0 && p.Kubernetes.Keys == nil && !p.isOpen(fsm.CreateKeys) {
		p.start(fsm.Action{Verb: fsm.CreateKeys, Defaults: p.defaultsIfNew(), Why: "Kubernetes has no certificate authorities and keys"})
	}
	for _, h := range hosts {
		if p.nodeWant(h) == nil {
			for _, release := range p.fleet.ReleasesOf(render.NodeOf(h)) {
				p.fetch(release)
			}
		}
	}
}

// yieldsToEtcd reports whether a host's node must wait, because its member is
// on its way in and would be held up by a long transfer. A founder's images
// are pulled once it has been started, while etcd is still forming.
func (p *planner) yieldsToEtcd(h *fsm.Host) bool {
	if h.Node.Started || !h.Member.Wanted || h.Member.Voter || !p.Etcd.Formed() && h.Running() || p.Etcd.Formed() && len(p.blocked[h.ID]) > 0 {
		return false
	}
	p.queue(h.ID, "its etcd member to start")
	return true
}

func certifyNodes(p *planner) {
	for _, h := range p.nodes {
		if !p.nodeKept(h) || p.nodeWant(h) == nil {
			continue
		}
		if why := p.nodeCertificateFault(h); why != "" && !p.yieldsToEtcd(h) && p.mayTouch(h) {
			p.start(fsm.Action{Verb: fsm.CertifyNode, Host: h.ID, Why: why})
		}
	}
}

// nodeCertificateFault says why the node needs its certificates, keys or registry trust anew, if it does.
func (p *planner) nodeCertificateFault(h *fsm.Host) string {
	fault, known := p.certificateFaults[h]
	if !known {
		fault = p.judgeNodeCertificates(h)
		p.certificateFaults[h] = fault
	}
	return fault
}

func (p *planner) judgeNodeCertificates(h *fsm.Host) string {
	seen := h.NodeSeen()
	switch claimed := h.Observation.ClaimsNode(); {
	case !claimed && len(seen.Certificates) == 0:
		return "it has no certificates for Kubernetes"
	case !claimed:
		return "its claim is gone"
	}
	if parts := p.wrongNodeFiles(h, fsm.NodeTrust); len(parts) > 0 {
		return "missing or changed: " + join(parts)
	}
	for _, leaf := range p.fleet.Leaves(render.NodeOf(h)) {
		want := fsm.Certificate{Issuer: p.fleet.Issuer(leaf), Subject: leaf.Subject(), Names: leaf.Names}
		if leaf.File == fsm.FileAdminCert {
			// Its group is for [bindAdmins] to judge.
			want.Subject = seen.Certificates[leaf.File].Subject
		}
		if fault := p.leafFault(leaf.File, want, seen.Certificates, seen.Exposed); fault != "" {
			return fault
		}
	}
	return ""
}

// installNodes delivers whatever disturbs no pod, and then pulls the images.
func installNodes(p *planner) {
	for _, h := range p.nodes {
		if !p.certified(h) {
			continue
		}
		seen := h.NodeSeen()
		action := fsm.Action{Verb: fsm.InstallNode, Host: h.ID, Files: p.harmlessFiles(h)}
		if !h.Node.Started && (!seen.Runs(fsm.Containerd) || len(p.outdatedIn(h, fsm.Containerd)) > 0) {
			action.Services = []fsm.Service{fsm.Containerd}
		}
		switch wrong := slices.DeleteFunc(slices.Clone(action.Files), isRoute); {
		case seen.Files[fsm.FileHostSetup] == "" && !h.Node.Started:
			action.Why = "Kubernetes is not installed"
		case len(wrong) > 0:
			action.Why = "missing or changed: " + join(wrong)
		case len(action.Services) > 0:
			action.Why = "containerd is not running as it should"
		case !seen.Enabled && len(p.missingUnits(h)) == 0:
			action.Why = "a unit is not enabled"
		case len(seen.Unprepared) > 0 && len(action.Files) == 0:
			action.Why = seen.Unprepared[0]
		case seen.Files[fsm.FileImages] != p.nodeWant(h)[fsm.FileImages] && p.mayPull(h):
			action = fsm.Action{Verb: fsm.Pull, Host: h.ID, Why: "it lacks images"}
		default:
			continue
		}
		if !p.yieldsToEtcd(h) {
			p.start(action)
		}
	}
}

// mayPull reports whether containerd is there to pull with. After a failure it
// gets its new settings first, if there are any: they may hold the right password.
func (p *planner) mayPull(h *fsm.Host) bool {
	return h.NodeSeen().Services[fsm.Containerd].Ready && (p.Attempt(h.ID, fsm.Pull).Last == nil || !p.needsSettingsToPull(h))
}

func (p *planner) needsSettingsToPull(h *fsm.Host) bool {
	return p.Attempt(h.ID, fsm.Pull).Last != nil && slices.Contains(p.outdatedIn(h, fsm.Containerd), fsm.FileContainerdSettings)
}

func (p *planner) missingUnits(h *fsm.Host) []fsm.ManagedFile {
	return slices.DeleteFunc([]fsm.ManagedFile{fsm.FileContainerdSettings, fsm.FileKubeletUnit}, func(part fsm.ManagedFile) bool { return h.NodeSeen().Files[part] != "" })
}

func isRoute(part fsm.ManagedFile) bool { return slices.Contains(fsm.Routes, part) }

// harmlessFiles returns the wrong parts that can be put right with no restart.
// What would change a running service arrives with its restart: on disk any
// sooner, a bad edit would fell each node at its next reboot.
func (p *planner) harmlessFiles(h *fsm.Host) []fsm.ManagedFile {
	if !h.Node.Started {
		return p.wrongNodeFiles(h, fsm.NodeSetup)
	}
	seen, want := h.NodeSeen(), p.nodeWant(h)
	return slices.DeleteFunc(p.wrongNodeFiles(h, append(slices.Clone(fsm.NodeSetup), fsm.FileKubeletSettings)), func(part fsm.ManagedFile) bool {
		if part == fsm.FileShim {
			// A containerd cannot start pods with the shim of a later release.
			part = fsm.FileContainerd
		}
		return slices.ContainsFunc([]fsm.Service{fsm.Containerd, fsm.Kubelet}, func(service fsm.Service) bool {
			return slices.Contains(service.Files(), part) && seen.Services[service].Loaded[part] != want[part]
		})
	})
}

// nodeInstalled reports whether the node has all that needs no restart, routes aside.
func (p *planner) nodeInstalled(h *fsm.Host) bool {
	return p.certified(h) && !slices.ContainsFunc(p.harmlessFiles(h), func(part fsm.ManagedFile) bool { return !isRoute(part) })
}

func (p *planner) hasImages(h *fsm.Host) bool {
	return h.NodeSeen().Files[fsm.FileImages] == p.nodeWant(h)[fsm.FileImages]
}

// routeNodes keeps every node's routes and balancer current, also while it waits to leave.
func routeNodes(p *planner) {
	for _, h := range p.nodes {
		if !p.nodeReady(h) || !h.Node.Started || h.Condemned || evicted(h) && h.NodeDeparting() || p.nodeWant(h) == nil || !h.Observation.ClaimsNode() {
			continue
		}
		if parts := p.wrongNodeFiles(h, fsm.Routes); len(parts) > 0 && h.NodeSeen().Files[fsm.FileHostSetup] != "" {
			why := "the nodes have changed"
			if slices.Contains(parts, fsm.FileBackends) {
				why = "the control planes have changed"
			}
			p.start(fsm.Action{Verb: fsm.Route, Host: h.ID, Files: parts, Why: why})
		}
	}
}
