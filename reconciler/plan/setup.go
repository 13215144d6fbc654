package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (p *planner) release(h *fsm.Host) fsm.ReleaseID {
	return fsm.ReleaseID{Version: p.spec.Etcd.Version, Arch: h.Sighting.Arch}
}

// want returns what the host's parts should hold, or nil while that is not known.
func (p *planner) want(h *fsm.Host) fsm.Digests {
	if h.Sighting == nil || p.Etcd.Authority == nil || p.Etcd.Releases[p.release(h)] == nil {
		return nil
	}
	if p.desired[h] == nil {
		p.desired[h] = render.Digests(p.spec.Etcd, h.ID, p.Etcd.Authority, p.Etcd.Releases[p.release(h)])
	}
	return p.desired[h]
}

// prepareCluster makes the CA and fetches etcd, neither of which touches a host.
func prepareCluster(p *planner) {
	hosts := p.where(func(h *fsm.Host) bool { return p.cleared[h] && h.Known() && p.kept(h) })
	isOpen := func(verb fsm.Verb) bool {
		return slices.ContainsFunc(p.Open, func(open fsm.OpenAction) bool { return open.Verb == verb })
	}
	if len(hosts) > 0 && p.Etcd.Authority == nil && !isOpen(fsm.CreateCA) {
		p.start(fsm.Action{Verb: fsm.CreateCA, Why: "the cluster has no certificate authority"})
	}
	i := slices.IndexFunc(hosts, func(h *fsm.Host) bool { return p.Etcd.Releases[p.release(h)] == nil })
	if i >= 0 && !isOpen(fsm.Fetch) {
		release := p.release(hosts[i])
		p.start(fsm.Action{Verb: fsm.Fetch, Release: release, Why: "etcd " + release.Version.String() + " for " + release.Arch + " is needed"})
	}
}

func issueCertificates(p *planner) {
	for _, h := range p.Hosts {
		if !p.ready(h) || !p.kept(h) || p.Etcd.Authority == nil || !h.Touched && p.want(h) == nil {
			continue
		}
		if why := p.certificateFault(h); why != "" && p.mayTouch(h) {
			p.start(fsm.Action{Verb: fsm.IssueCerts, Host: h.ID, Why: why})
		}
	}
}

// certificateFault says why the host needs new certificates, if it does.
func (p *planner) certificateFault(h *fsm.Host) string {
	seen, ca := h.Sighting, p.Etcd.Authority.Files
	if seen.Claim == nil && len(seen.Certificates) == 0 {
		return "it has no certificates"
	}
	if seen.Claim == nil {
		return "its claim is gone"
	}
	for _, part := range []fsm.Part{fsm.PartCA, fsm.PartCAKey} {
		if seen.Files[part] != ca[part] || slices.Contains(seen.Exposed, part) {
			return string(part) + " is not as it should be"
		}
	}
	policy := p.spec.Certificates
	for _, leaf := range fsm.Leaves {
		certificate, present := seen.Certificates[leaf]
		var fault string
		switch {
		case !present:
			fault = "or its key is missing"
		case slices.Contains(seen.Exposed, leaf):
			fault = "or its key has the wrong owner or mode"
		case certificate.Issuer != ca[fsm.PartCA]:
			fault = "is from another CA"
		case !slices.Equal(certificate.Names, render.Names(p.spec.Etcd, h.ID, leaf)):
			fault = "has other names than it should"
		case certificate.NotAfter.After(p.now.Add(policy.Validity.Duration + time.Hour)):
			fault = "lasts longer than certificates.validity"
		case !p.before(certificate.NotAfter.Add(-policy.RenewBefore.Duration)):
			fault = "is due for renewal"
		default:
			continue
		}
		return string(leaf) + " " + fault
	}
	return ""
}

func installMembers(p *planner) {
	for _, h := range p.Hosts {
		if !p.ready(h) || !p.kept(h) || p.want(h) == nil || !h.Sighting.HasCertificates() || h.Sighting.Claim == nil || p.startsAsItIs(h) {
			continue
		}
		parts := p.wrongParts(h)
		if h.Running() {
			// What would change a running member arrives with its restart. On disk
			// any sooner, a bad edit would fell each member at its next reboot.
			outdated := p.outdatedParts(h)
			parts = slices.DeleteFunc(parts, func(part fsm.Part) bool { return slices.Contains(outdated, part) })
		}
		action := fsm.Action{Verb: fsm.Install, Host: h.ID, Parts: parts, Release: p.release(h)}
		switch {
		case len(parts) == len(fsm.Setup):
			action.Why = "etcd is not installed"
		case len(parts) > 0:
			action.Why = "missing or changed: " + joinParts(parts)
		case !h.Sighting.Enabled:
			action.Why = "the unit is not enabled"
		default:
			continue
		}
		p.start(action)
	}
}

// wrongParts returns the parts of the setup that are not on disk as they should be.
func (p *planner) wrongParts(h *fsm.Host) []fsm.Part {
	want := p.want(h)
	return slices.DeleteFunc(slices.Clone(fsm.Setup), func(part fsm.Part) bool {
		return h.Sighting.Files[part] == want[part] && !slices.Contains(h.Sighting.Exposed, part)
	})
}

// outdatedParts returns the parts that the running process should load afresh.
func (p *planner) outdatedParts(h *fsm.Host) []fsm.Part {
	return h.Sighting.Process.Loaded.Differing(p.want(h), fsm.Loaded)
}

// installed reports whether the host has all that etcd needs, as the file wants it.
func (p *planner) installed(h *fsm.Host) bool {
	return p.want(h) != nil && h.Sighting.HasCertificates() && h.Sighting.Claim != nil && h.Sighting.Enabled && len(p.wrongParts(h)) == 0
}

// startsAsItIs reports whether a stopped member still has the files that it
// last served with. Those are the surest way back; any change comes afterwards,
// through the gate.
func (p *planner) startsAsItIs(h *fsm.Host) bool {
	seen := h.Sighting
	return !h.Running() && p.DataOn(h) == fsm.OwnData && h.Member.Proven != nil && seen.HasCertificates() && seen.Claim != nil &&
		len(seen.Files.Differing(h.Member.Proven, fsm.Loaded)) == 0 && !p.failing(h.ID, fsm.Start)
}
