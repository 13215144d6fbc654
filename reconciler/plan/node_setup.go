package plan

import (
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// isCertified reports whether the node may be worked on now, and has all that the later steps take for granted.
func (v *view) isCertified(h *fsm.Host) bool {
	return v.canActOnWantedNode(h) && v.wantedNodeFiles(h) != nil && h.Observation.ClaimsNode() && v.nodeCertificateFault(h) == ""
}

// wantedNodeFiles returns what the node's files should hold, or nil while that is not known.
func (v *view) wantedNodeFiles(h *fsm.Host) fsm.Digests {
	want, known := v.nodeMemo.wantedFiles[h]
	if !known && h.Observation != nil && v.fleet != nil {
		want = v.fleet.For(h).Of(render.NodeOf(h))
		if want != nil && v.spec.Kubernetes.Network.Plugin == config.NetworkNone {
			// The user's network may bring its own builds of these.
			want = maps.Clone(want)
			for _, plugin := range fsm.CNIPlugins {
				if theirs := h.NodeSeen().Files[plugin]; theirs != "" {
					want[plugin] = theirs
				}
			}
		}
		v.nodeMemo.wantedFiles[h] = want
	}
	return want
}

// wrongNodeFiles returns those of the files that are not on disk as they should
// be. What is left of a control plane goes only when that is demoted.
func (v *view) wrongNodeFiles(h *fsm.Host, files []fsm.ManagedFile) []fsm.ManagedFile {
	want, seen := v.wantedNodeFiles(h), h.NodeSeen()
	return fsm.Where(files, func(file fsm.ManagedFile) bool {
		return (seen.Files[file] != want[file] || slices.Contains(seen.Exposed, file)) && (want[file] != "" || !slices.Contains(fsm.ControlPlaneFiles, file))
	})
}

// prepareKubernetes makes the keys and fetches the programs, none of which touches a host.
func prepareKubernetes(v *view, d *decision) {
	hosts := fsm.Where(v.nodes, func(h *fsm.Host) bool {
		// What a node in maintenance is behind in can be told only by its downloads.
		return (v.passedNodePreflight(h) || h.Maintenance == fsm.Drained && h.Node.Started) && h.Known() && !h.NodeDeparting()
	})
	if len(hosts) > 0 && v.Kubernetes.Keys == nil && !v.isUnderWay(fsm.CreateKeys) {
		d.start(fsm.Action{Verb: fsm.CreateKeys, Defaults: v.initialDefaults(), Why: "Kubernetes has no certificate authorities and keys"})
	}
	for _, h := range hosts {
		if v.wantedNodeFiles(h) == nil {
			for _, release := range v.fleet.For(h).ReleasesOf(render.NodeOf(h)) {
				d.fetch(release)
			}
		}
	}
}

// checkMemberStarted holds a host's node back while its member is on its way in, and would be held up by a long
// transfer. A founder's images are pulled once it has been started, while etcd is still forming.
func (v *view) checkMemberStarted(h *fsm.Host) *obstacle {
	if h.Node.Started || !h.Member.Wanted || h.Member.Voter || !v.Etcd.Formed() && h.Running() || v.Etcd.Formed() && v.isBlocked(h.ID) {
		return nil
	}
	return waitingBehind(h.ID, "its etcd member to start")
}

func certifyNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !v.canActOnWantedNode(h) || v.wantedNodeFiles(h) == nil {
			continue
		}
		if why := v.nodeCertificateFault(h); why != "" && !d.stoppedBy(v.checkMemberStarted(h)) && !d.stoppedBy(v.checkFirstAction(h)) {
			d.start(fsm.Action{Verb: fsm.CertifyNode, Host: h.ID, Files: v.leavesToRename(h), Why: why})
		}
	}
}

// leavesToRename limits a certification to the API server's certificate, if that has other names than it should.
// The API server loads it by itself, while a new one for the kubelet would cost a restart. Any other fault is found next time.
func (v *view) leavesToRename(h *fsm.Host) []fsm.ManagedFile {
	served, present := h.NodeSeen().Certificates[fsm.FileAPIServerCert]
	if !present || !h.WantsControlPlane() || !h.Observation.ClaimsNode() || len(v.wrongNodeFiles(h, fsm.NodeTrust)) > 0 ||
		slices.Equal(served.Names, render.APINames(v.spec.Kubernetes, render.NodeOf(h))) {
		return nil
	}
	return []fsm.ManagedFile{fsm.FileAPIServerCert}
}

// nodeCertificateFault says why the node needs its certificates, keys or registry trust anew, if it does.
func (v *view) nodeCertificateFault(h *fsm.Host) string {
	fault, known := v.nodeMemo.certificateFaults[h]
	if !known {
		fault = v.findNodeCertificateFault(h)
		v.nodeMemo.certificateFaults[h] = fault
	}
	return fault
}

func (v *view) findNodeCertificateFault(h *fsm.Host) string {
	seen := h.NodeSeen()
	switch claimed := h.Observation.ClaimsNode(); {
	case !claimed && len(seen.Certificates) == 0:
		return "it has no certificates for Kubernetes"
	case !claimed:
		return "its claim is gone"
	}
	if files := v.wrongNodeFiles(h, fsm.NodeTrust); len(files) > 0 {
		return "missing or changed: " + join(files)
	}
	for _, leaf := range v.fleet.Leaves(render.NodeOf(h)) {
		want := fsm.Certificate{Issuer: v.fleet.Issuer(leaf), Subject: leaf.Subject(), Names: leaf.Names}
		if leaf.File == fsm.FileAdminCert || leaf.File == fsm.FileKubeletClientCert {
			// Its group is for [bindAdmins] or [bindKubeletClient] to judge.
			want.Subject = seen.Certificates[leaf.File].Subject
		}
		if fault := v.leafFault(leaf.File, want, seen.Certificates, seen.Exposed); fault != "" {
			return fault
		}
	}
	return ""
}

// installNodes delivers whatever disturbs no pod, and then pulls the images.
func installNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !v.isCertified(h) {
			continue
		}
		seen := h.NodeSeen()
		action := fsm.Action{Verb: fsm.InstallNode, Host: h.ID, Files: v.harmlessFiles(h)}
		if !h.Node.Started && (!seen.Runs(fsm.Containerd) || len(v.outdatedFilesOf(h, fsm.Containerd)) > 0) {
			action.Services = []fsm.Service{fsm.Containerd}
		}
		switch wrong := slices.DeleteFunc(slices.Clone(action.Files), isRoute); {
		case seen.Files[fsm.FileHostSetup] == "" && !h.Node.Started:
			action.Why = "Kubernetes is not installed" + runtimeNotice(seen.Preflight)
		case len(wrong) > 0:
			action.Why = "missing or changed: " + join(wrong)
		case len(action.Services) > 0:
			action.Why = "containerd is not running as it should"
		case !seen.Enabled && len(v.missingUnits(h)) == 0:
			action.Why = "a unit is not enabled"
		case len(seen.Unprepared) > 0 && len(action.Files) == 0:
			action.Why = seen.Unprepared[0]
		case seen.Files[fsm.FileImages] != v.wantedNodeFiles(h)[fsm.FileImages] && v.mayPull(h):
			action = fsm.Action{Verb: fsm.Pull, Host: h.ID, Why: "it lacks images"}
		default:
			continue
		}
		if !d.stoppedBy(v.checkMemberStarted(h)) {
			d.start(action)
		}
	}
}

// mayPull reports whether containerd is there to pull with. After a failure it
// gets its new settings first, if there are any: they may hold the right password.
func (v *view) mayPull(h *fsm.Host) bool {
	return h.NodeSeen().Services[fsm.Containerd].Ready && (v.Attempt(h.ID, fsm.Pull).Last == nil || !v.needsSettingsToPull(h))
}

func (v *view) needsSettingsToPull(h *fsm.Host) bool {
	return v.Attempt(h.ID, fsm.Pull).Last != nil && slices.Contains(v.outdatedFilesOf(h, fsm.Containerd), fsm.FileContainerdSettings)
}

func (v *view) missingUnits(h *fsm.Host) []fsm.ManagedFile {
	return slices.DeleteFunc([]fsm.ManagedFile{fsm.FileContainerdSettings, fsm.FileKubeletUnit}, func(file fsm.ManagedFile) bool { return h.NodeSeen().Files[file] != "" })
}

func isRoute(file fsm.ManagedFile) bool { return slices.Contains(fsm.Routes, file) }

// harmlessFiles returns the wrong files that can be put right with no restart.
// What would change a running service arrives with its restart: on disk any
// sooner, a bad edit would take each node down at its next reboot.
func (v *view) harmlessFiles(h *fsm.Host) []fsm.ManagedFile {
	if !h.Node.Started {
		return v.wrongNodeFiles(h, fsm.NodeSetup)
	}
	seen, want := h.NodeSeen(), v.wantedNodeFiles(h)
	return slices.DeleteFunc(v.wrongNodeFiles(h, append(slices.Clone(fsm.NodeSetup), fsm.FileKubeletSettings)), func(file fsm.ManagedFile) bool {
		if file == fsm.FileShim {
			// A containerd cannot start pods with the shim of a later release.
			file = fsm.FileContainerd
		}
		return slices.ContainsFunc([]fsm.Service{fsm.Containerd, fsm.Kubelet}, func(service fsm.Service) bool {
			return slices.Contains(service.Files(), file) && seen.Services[service].Loaded[file] != want[file]
		})
	})
}

// isNodeInstalled reports whether the node has all that needs no restart, routes aside.
func (v *view) isNodeInstalled(h *fsm.Host) bool {
	return v.isCertified(h) && !slices.ContainsFunc(v.harmlessFiles(h), func(file fsm.ManagedFile) bool { return !isRoute(file) })
}

func (v *view) hasImages(h *fsm.Host) bool {
	return h.NodeSeen().Files[fsm.FileImages] == v.wantedNodeFiles(h)[fsm.FileImages]
}

// routeNodes keeps every node's routes and balancer current, also while it waits to leave.
func routeNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !v.canActOnNode(h) || !h.Node.Started || h.MustClean || evicted(h) && h.NodeDeparting() || v.wantedNodeFiles(h) == nil || !h.Observation.ClaimsNode() {
			continue
		}
		if files := v.wrongNodeFiles(h, fsm.Routes); len(files) > 0 && h.NodeSeen().Files[fsm.FileHostSetup] != "" {
			why := "what it knows of the other nodes is outdated"
			if slices.Contains(files, fsm.FileBackends) {
				why = "the control planes have changed"
			}
			d.start(fsm.Action{Verb: fsm.Route, Host: h.ID, Files: files, Why: why})
		}
	}
}
