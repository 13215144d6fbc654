package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (v *view) etcdRelease(h *fsm.Host) fsm.ReleaseID {
	return fsm.ReleaseID{Project: fsm.ProjectEtcd, Version: v.spec.Etcd.Version, Arch: h.Observation.Arch}
}

// wantedFiles returns what the host's files should hold, or nil while that is not known.
func (v *view) wantedFiles(h *fsm.Host) fsm.Digests {
	if h.Observation == nil || v.Etcd.Authority == nil || v.Releases[v.etcdRelease(h)] == nil {
		return nil
	}
	if v.etcdMemo.wantedFiles[h] == nil {
		v.etcdMemo.wantedFiles[h] = render.Digests(v.spec.Etcd, h.ID, v.Etcd.Authority, v.Releases[v.etcdRelease(h)])
	}
	return v.etcdMemo.wantedFiles[h]
}

// prepareCluster makes the CA and fetches etcd, neither of which touches a host.
func prepareCluster(v *view, d *decision) {
	hosts := v.membersWhere(func(h *fsm.Host) bool { return v.passedMemberPreflight(h) && h.Known() && v.mustKeepRunning(h) })
	if len(hosts) > 0 && v.Etcd.Authority == nil && !v.isUnderWay(fsm.CreateCA) {
		d.start(fsm.Action{Verb: fsm.CreateCA, Defaults: v.initialDefaults(), Why: "the cluster has no certificate authority"})
	}
	for _, h := range hosts {
		d.fetch(v.etcdRelease(h))
	}
}

// fetch plans a download, unless it is done or under way. Downloads run side by side.
func (d *decision) fetch(release fsm.ReleaseID) {
	if d.view.Releases[release] != nil || slices.Contains(d.fetching, release) {
		return
	}
	d.fetching = append(d.fetching, release)
	d.start(fsm.Action{Verb: fsm.Fetch, Release: release, Why: release.String() + " is needed"})
}

// updateAliases comes before etcd or the kubelet starts, since a peer or a registry may go by one.
func updateAliases(v *view, d *decision) {
	want := render.AliasDigest(render.AliasLines(v.spec.HostAliases))
	for _, h := range v.Hosts {
		if (v.canActOn(h) || v.canActOnNode(h)) && !h.Departing() && h.Observation.Claim != nil && h.Observation.Aliases != want && !d.stoppedBy(v.checkFileSettled(h.ID)) {
			d.start(fsm.Action{Verb: fsm.Alias, Host: h.ID, Why: "its /etc/hosts differs from hostAliases"})
		}
	}
}

func issueCertificates(v *view, d *decision) {
	for _, h := range v.members {
		if !v.canActOn(h) || !v.mustKeepRunning(h) || v.Etcd.Authority == nil || !h.Member.Touched && v.wantedFiles(h) == nil {
			continue
		}
		if why := v.certificateFault(h); why != "" && !d.stoppedBy(v.checkFirstAction(h)) {
			d.start(fsm.Action{Verb: fsm.IssueCerts, Host: h.ID, Why: why})
		}
	}
}

// certificateFault says why the host needs new certificates, if it does.
func (v *view) certificateFault(h *fsm.Host) string {
	seen, ca := h.Observation, v.Etcd.Authority.Files
	if !seen.ClaimsMember() && len(seen.Certificates) == 0 {
		return "it has no certificates"
	}
	if !seen.ClaimsMember() {
		return "its claim is gone"
	}
	for _, file := range []fsm.ManagedFile{fsm.FileCA, fsm.FileCAKey} {
		if seen.Files[file] != ca[file] || slices.Contains(seen.Exposed, file) {
			return string(file) + " is not as it should be"
		}
	}
	for _, leaf := range fsm.Leaves {
		want := fsm.Certificate{Issuer: v.Etcd.Authority.Issuer(fsm.FileCA), Names: render.Names(v.spec.Etcd, h.ID, leaf)}
		if fault := v.leafFault(leaf, want, seen.Certificates, seen.Exposed); fault != "" {
			return fault
		}
	}
	return ""
}

// leafFault says why a leaf certificate must be issued anew, if it must.
func (v *view) leafFault(leaf fsm.ManagedFile, want fsm.Certificate, seen map[fsm.ManagedFile]fsm.Certificate, exposed []fsm.ManagedFile) string {
	var fault string
	switch certificate, present := seen[leaf]; {
	case !present:
		fault = "or its key is missing"
	case slices.Contains(exposed, leaf):
		fault = "or its key has the wrong owner or mode"
	case certificate.Issuer != want.Issuer:
		fault = "is from another CA"
	case !slices.Equal(certificate.Names, want.Names) || certificate.Subject != want.Subject:
		fault = "has other names than it should"
	case certificate.NotAfter.After(v.now.Add(v.spec.Certificates.Validity.Duration + time.Hour)):
		fault = "lasts longer than certificates.validity"
	case !v.before(v.renewalTime(certificate)):
		fault = "is due for renewal"
	default:
		return ""
	}
	return string(leaf) + " " + fault
}

func installMembers(v *view, d *decision) {
	for _, h := range v.members {
		if !v.canActOn(h) || !v.mustKeepRunning(h) || v.wantedFiles(h) == nil || !h.Observation.HasCertificates() || !h.Observation.ClaimsMember() || v.canStartUnchanged(h) {
			continue
		}
		files := v.wrongFiles(h)
		if h.HasEtcdPod() && !runsSteadily(h) {
			continue
		}
		if runsSteadily(h) {
			// What would change a running member arrives with its restart. On disk
			// any sooner, a bad edit would take each member down at its next reboot.
			outdated := v.outdatedFiles(h)
			files = slices.DeleteFunc(files, func(file fsm.ManagedFile) bool { return slices.Contains(outdated, file) })
		}
		if v.keepsItsVersion(h) {
			if restoreLostFiles(v, d, h) {
				continue
			}
			files = slices.DeleteFunc(files, func(file fsm.ManagedFile) bool { return slices.Contains(fsm.Loaded, file) })
		}
		action := fsm.Action{Verb: fsm.Install, Host: h.ID, Files: files, Release: v.etcdRelease(h)}
		switch {
		case len(files) == len(fsm.Setup):
			action.Why = "etcd is not installed"
		case len(files) > 0:
			action.Why = "missing or changed: " + join(files)
		case !h.Observation.Enabled && !h.HasEtcdPod():
			action.Why = "the unit is not enabled"
		default:
			continue
		}
		d.start(action)
	}
}

// keepsItsVersion reports whether a stopped member is to start with the files that it has, since its upgrade waits for the schedule.
func (v *view) keepsItsVersion(h *fsm.Host) bool {
	return !runsSteadily(h) && v.Etcd.Authority != nil && v.awaitsUpgrade(h) && v.DataOn(h) == fsm.OwnData && h.Observation.HasCertificates() && h.Observation.ClaimsMember() &&
		v.checkSchedule(v.etcdStep(h)) != nil
}

func (v *view) ownRelease(h *fsm.Host) fsm.ReleaseID {
	return fsm.ReleaseID{Project: fsm.ProjectEtcd, Version: h.Member.Version, Arch: h.Observation.Arch}
}

// lostFiles returns those without which a member cannot start at its own version.
func (v *view) lostFiles(h *fsm.Host) []fsm.ManagedFile {
	etcd, seen := v.spec.Etcd, h.Observation
	etcd.Version = h.Member.Version
	own := render.Digests(etcd, h.ID, v.Etcd.Authority, v.Releases[v.ownRelease(h)])
	return fsm.Where(fsm.Loaded, func(file fsm.ManagedFile) bool {
		changed := seen.Files[file] != own[file] && seen.Files[file] != h.Member.Proven[file] || slices.Contains(seen.Exposed, file)
		return slices.Contains(fsm.Setup, file) && (seen.Files[file] == "" || changed && !h.Member.Unmoved)
	})
}

// restoreLostFiles reports whether there are any.
func restoreLostFiles(v *view, d *decision, h *fsm.Host) bool {
	lost, release := v.lostFiles(h), v.ownRelease(h)
	switch {
	case len(lost) == 0:
		return false
	case v.Releases[release] == nil:
		d.fetch(release)
	default:
		d.start(fsm.Action{Verb: fsm.Install, Host: h.ID, Files: lost, Release: release, Why: "missing or changed: " + join(lost) + "; its upgrade waits"})
	}
	return true
}

// wrongFiles returns the files of the setup that are not on disk as they should be.
func (v *view) wrongFiles(h *fsm.Host) []fsm.ManagedFile {
	want := v.wantedFiles(h)
	return slices.DeleteFunc(slices.Clone(fsm.Setup), func(file fsm.ManagedFile) bool {
		return h.Observation.Files[file] == want[file] && !slices.Contains(h.Observation.Exposed, file)
	})
}

// outdatedFiles returns the files that the running process should load afresh.
func (v *view) outdatedFiles(h *fsm.Host) []fsm.ManagedFile {
	return h.Observation.Process.Loaded.Differing(v.wantedFiles(h), fsm.Loaded)
}

// isInstalled reports whether the host has all that etcd needs, as the file wants it.
func (v *view) isInstalled(h *fsm.Host) bool {
	return v.wantedFiles(h) != nil && h.Observation.HasCertificates() && h.Observation.ClaimsMember() && h.Observation.Enabled && len(v.wrongFiles(h)) == 0
}

// canStartUnchanged reports whether a stopped member still has the files that it
// last served with. Those are the most likely to work; any change comes afterwards,
// through the gate.
func (v *view) canStartUnchanged(h *fsm.Host) bool {
	seen := h.Observation
	failed := v.keepsFailing(h.ID, fsm.Start) || h.CrashLooping()
	if seen.Damaged && v.anyServing() {
		// Other files would not help, and would cast doubt on whether the data is to blame.
		failed = false
	}
	return !runsSteadily(h) && v.DataOn(h) == fsm.OwnData && hasProvenFiles(h) && seen.HasCertificates() && seen.ClaimsMember() && !failed
}

func hasProvenFiles(h *fsm.Host) bool {
	return h.Member.Proven != nil && len(h.Observation.Files.Differing(h.Member.Proven, fsm.Loaded)) == 0
}
