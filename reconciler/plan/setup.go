package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (p *planner) release(h *fsm.Host) fsm.ReleaseID {
	return fsm.ReleaseID{Project: fsm.ProjectEtcd, Version: p.spec.Etcd.Version, Arch: h.Observation.Arch}
}

// want returns what the host's parts should hold, or nil while that is not known.
func (p *planner) want(h *fsm.Host) fsm.Digests {
	if h.Observation == nil || p.Etcd.Authority == nil || p.Releases[p.release(h)] == nil {
		return nil
	}
	if p.desired[h] == nil {
		p.desired[h] = render.Digests(p.spec.Etcd, h.ID, p.Etcd.Authority, p.Releases[p.release(h)])
	}
	return p.desired[h]
}

// prepareCluster makes the CA and fetches etcd, neither of which touches a host.
func prepareCluster(p *planner) {
	hosts := p.where(func(h *fsm.Host) bool { return p.cleared[h] && h.Known() && p.kept(h) })
	if len(hosts) > 0 && p.Etcd.Authority == nil && !p.isOpen(fsm.CreateCA) {
		p.start(fsm.Action{Verb: fsm.CreateCA, Defaults: p.defaultsIfNew(), Why: "the cluster has no certificate authority"})
	}
	for _, h := range hosts {
		p.fetch(p.release(h))
	}
}

// fetch plans a download, unless it is done or under way. Downloads run side by side.
func (p *planner) fetch(release fsm.ReleaseID) {
	if p.Releases[release] != nil || slices.Contains(p.fetching, release) {
		return
	}
	p.fetching = append(p.fetching, release)
	p.start(fsm.Action{Verb: fsm.Fetch, Release: release, Why: release.String() + " is needed"})
}

// keepAliases comes before etcd or the kubelet starts, since a peer or a registry may go by one.
func keepAliases(p *planner) {
	want := render.AliasDigest(render.AliasLines(p.spec.HostAliases))
	for _, h := range p.Hosts {
		if (p.ready(h) || p.nodeReady(h)) && !h.Departing() && h.Observation.Claim != nil && h.Observation.Aliases != want && !p.tentative(h) {
			p.start(fsm.Action{Verb: fsm.Alias, Host: h.ID, Why: "its /etc/hosts differs from hostAliases"})
		}
	}
}

func issueCertificates(p *planner) {
	for _, h := range p.members {
		if !p.ready(h) || !p.kept(h) || p.Etcd.Authority == nil || !h.Member.Touched && p.want(h) == nil {
			continue
		}
		if why := p.certificateFault(h); why != "" && p.mayTouch(h) {
			p.start(fsm.Action{Verb: fsm.IssueCerts, Host: h.ID, Why: why})
		}
	}
}

// certificateFault says why the host needs new certificates, if it does.
func (p *planner) certificateFault(h *fsm.Host) string {
	seen, ca := h.Observation, p.Etcd.Authority.Files
	if !seen.ClaimsMember() && len(seen.Certificates) == 0 {
		return "it has no certificates"
	}
	if !seen.ClaimsMember() {
		return "its claim is gone"
	}
	for _, part := range []fsm.ManagedFile{fsm.FileCA, fsm.FileCAKey} {
		if seen.Files[part] != ca[part] || slices.Contains(seen.Exposed, part) {
			return string(part) + " is not as it should be"
		}
	}
	for _, leaf := range fsm.Leaves {
		want := fsm.Certificate{Issuer: p.Etcd.Authority.Issuer(fsm.FileCA), Names: render.Names(p.spec.Etcd, h.ID, leaf)}
		if fault := p.leafFault(leaf, want, seen.Certificates, seen.Exposed); fault != "" {
			return fault
		}
	}
	return ""
}

// leafFault says why a leaf certificate must be issued anew, if it must.
func (p *planner) leafFault(leaf fsm.ManagedFile, want fsm.Certificate, seen map[fsm.ManagedFile]fsm.Certificate, exposed []fsm.ManagedFile) string {
	var fault string
	policy := p.spec.Certificates
	switch certificate, present := seen[leaf]; {
	case !present:
		fault = "or its key is missing"
	case slices.Contains(exposed, leaf):
		fault = "or its key has the wrong owner or mode"
	case certificate.Issuer != want.Issuer:
		fault = "is from another CA"
	case !slices.Equal(certificate.Names, want.Names) || certificate.Subject != want.Subject:
		fault = "has other names than it should"
	case certificate.NotAfter.After(p.now.Add(policy.Validity.Duration + time.Hour)):
		fault = "lasts longer than certificates.validity"
	case !p.before(certificate.NotAfter.Add(-policy.RenewBefore.Duration)):
		fault = "is due for renewal"
	default:
		return ""
	}
	return string(leaf) + " " + fault
}

func installMembers(p *planner) {
	for _, h := range p.members {
		if !p.ready(h) || !p.kept(h) || p.want(h) == nil || !h.Observation.HasCertificates() || !h.Observation.ClaimsMember() || p.startsAsItIs(h) {
			continue
		}
		parts := p.wrongFiles(h)
		if runsSteadily(h) {
			// What would change a running member arrives with its restart. On disk
			// any sooner, a bad edit would fell each member at its next reboot.
			outdated := p.outdatedFiles(h)
			parts = slices.DeleteFunc(parts, func(part fsm.ManagedFile) bool { return slices.Contains(outdated, part) })
		}
		action := fsm.Action{Verb: fsm.Install, Host: h.ID, Files: parts, Release: p.release(h)}
		switch {
		case len(parts) == len(fsm.Setup):
			action.Why = "etcd is not installed"
		case len(parts) > 0:
			action.Why = "missing or changed: " + join(parts)
		case !h.Observation.Enabled:
			action.Why = "the unit is not enabled"
		default:
			continue
		}
		p.start(action)
	}
}

// wrongFiles returns the parts of the setup that are not on disk as they should be.
func (p *planner) wrongFiles(h *fsm.Host) []fsm.ManagedFile {
	want := p.want(h)
	return slices.DeleteFunc(slices.Clone(fsm.Setup), func(part fsm.ManagedFile) bool {
		return h.Observation.Files[part] == want[part] && !slices.Contains(h.Observation.Exposed, part)
	})
}

// outdatedFiles returns the parts that the running process should load afresh.
func (p *planner) outdatedFiles(h *fsm.Host) []fsm.ManagedFile {
	return h.Observation.Process.Loaded.Differing(p.want(h), fsm.Loaded)
}

// installed reports whether the host has all that etcd needs, as the file wants it.
func (p *planner) installed(h *fsm.Host) bool {
	return p.want(h) != nil && h.Observation.HasCertificates() && h.Observation.ClaimsMember() && h.Observation.Enabled && len(p.wrongFiles(h)) == 0
}

// startsAsItIs reports whether a stopped member still has the files that it
// last served with. Those are the surest way back; any change comes afterwards,
// through the gate.
func (p *planner) startsAsItIs(h *fsm.Host) bool {
	seen := h.Observation
	failed := p.failing(h.ID, fsm.Start) || h.CrashLooping()
	if seen.Damaged && p.anyServing() {
		// Other files would not help, and would cast doubt on whether the data is to blame.
		failed = false
	}
	return !runsSteadily(h) && p.DataOn(h) == fsm.OwnData && hasProvenFiles(h) && seen.HasCertificates() && seen.ClaimsMember() && !failed
}

func hasProvenFiles(h *fsm.Host) bool {
	return h.Member.Proven != nil && len(h.Observation.Files.Differing(h.Member.Proven, fsm.Loaded)) == 0
}
