package live

import (
	"bytes"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	// Certificates are backdated by twice this much.
	clockTolerance = 5 * time.Minute
	minFreeBytes   = 1 << 30
)

// plainParts are compared by their digests.
var plainParts = slices.Concat(fsm.Setup, []fsm.Part{fsm.PartCA, fsm.PartCAKey})

func questionFor(visit reconciler.Visit) host.Question {
	question := host.Question{
		Unit: etcd.Unit, Folder: visit.Host.DataDir, HeadFolder: etcd.WALFolder(visit.Host.DataDir), HeadSuffix: etcd.WALSuffix,
		ReadFiles: []string{render.LoadedPath, etcd.BornPath}, Settle: uint64(visit.Settle), Log: visit.Claim.Log,
	}
	// Only ahead of a join, so that a look at a member never hangs on DNS.
	if _, err := netip.ParseAddr(visit.Host.ID.Address); err != nil && visit.Host.Member == 0 {
		question.Resolve = visit.Host.ID.Address
	}
	for _, part := range plainParts {
		if path := render.PlaceOf(part).Path; slices.Contains(fsm.Programs, part) {
			question.LargeFiles = append(question.LargeFiles, path)
		} else {
			question.SmallFiles = append(question.SmallFiles, path)
		}
	}
	for _, leaf := range fsm.Leaves {
		question.SmallFiles = append(question.SmallFiles, render.PlaceOf(leaf).Path, render.KeyOf(leaf).Path)
		question.ReadFiles = append(question.ReadFiles, render.PlaceOf(leaf).Path)
	}
	return question
}

// sightingOf turns readings into discrete facts. The CA is nil before there is one.
func sightingOf(visit reconciler.Visit, facts host.Facts, ca *pki.Authority, clockOffset time.Duration) *fsm.Sighting {
	seen := &fsm.Sighting{
		MachineID: facts.MachineID, Arch: facts.Arch, Preflight: preflightOf(visit.Host, facts, clockOffset),
		HasUnit: facts.Unit.Known, Enabled: facts.Unit.Enabled && !facts.Unit.Outdated,
		Filesystem: facts.Filesystem, Born: strings.TrimSpace(string(facts.Contents[etcd.BornPath])),
		Files: fsm.Digests{}, Certificates: map[fsm.Part]fsm.Certificate{},
	}
	if claim := facts.Claim; claim != nil {
		seen.Claim = &fsm.Claim{Cluster: claim.Cluster, Log: claim.Log, Holder: claim.Holder, Fence: events.Sequence(claim.Fence)}
	}
	if facts.Head != nil {
		cluster, member := etcd.Identify(facts.Head)
		seen.Data = &fsm.Data{Cluster: fsm.ID(cluster), Member: fsm.ID(member)}
	}
	// Until the launcher has become etcd, nothing is running yet.
	if facts.Unit.Process == "etcd" {
		seen.Process = &fsm.Process{Loaded: loadedOf(facts), Ready: facts.Unit.State == "active"}
	}

	misplaced := func(place render.Place) bool {
		file := facts.Files[place.Path]
		return file.Mode != place.Mode || file.Owner != "root" || file.Group != place.Group
	}
	for _, part := range plainParts {
		if file, ok := facts.Files[render.PlaceOf(part).Path]; ok {
			seen.Files[part] = fsm.Digest(file.SHA256)
			if misplaced(render.PlaceOf(part)) {
				seen.Exposed = append(seen.Exposed, part)
			}
		}
	}
	for _, leaf := range fsm.Leaves {
		if certificate, ok := certificateOf(facts, leaf, ca); ok {
			seen.Certificates[leaf] = certificate
			if misplaced(render.PlaceOf(leaf)) || misplaced(render.KeyOf(leaf)) {
				seen.Exposed = append(seen.Exposed, leaf)
			}
		}
	}
	return seen
}

func preflightOf(target reconciler.Target, facts host.Facts, clockOffset time.Duration) fsm.Preflight {
	found := fsm.Preflight{NoSystemd: !facts.Systemd, MissingTools: facts.MissingTools}
	if clockOffset.Abs() > clockTolerance {
		found.ClockMinutes = int(clockOffset.Round(time.Minute).Minutes())
	}
	if found.Incomplete() {
		return found
	}
	found.LowDisk = facts.FreeBytes < minFreeBytes
	found.Occupied = slices.ContainsFunc(facts.Entries, func(entry string) bool {
		return entry != "lost+found" && !strings.HasPrefix(entry, etcd.AsidePrefix)
	})
	found.LacksAddress = facts.Unresolved
	if address, err := netip.ParseAddr(target.ID.Address); err == nil && len(facts.Addresses) > 0 {
		found.LacksAddress = !slices.Contains(facts.Addresses, address)
	}
	if facts.Unit.State == "inactive" || facts.Unit.State == "failed" {
		for _, text := range []string{fsm.ClientPort, fsm.PeerPort} {
			if port, _ := strconv.Atoi(text); slices.Contains(facts.Ports, port) {
				found.BusyPorts = append(found.BusyPorts, port)
			}
		}
	}
	return found
}

// loadedOf reads the launcher's note, which is in sha256sum's format.
func loadedOf(facts host.Facts) fsm.Digests {
	loaded := fsm.Digests{fsm.PartEtcd: fsm.Digest(facts.Unit.Program)}
	for line := range strings.Lines(string(facts.Contents[render.LoadedPath])) {
		digest, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if i := slices.IndexFunc(fsm.Loaded, func(part fsm.Part) bool { return render.PlaceOf(part).Path == path }); i >= 0 {
			loaded[fsm.Loaded[i]] = fsm.Digest(digest)
		}
	}
	return loaded
}

// keyNote is the first line of a leaf's file. It lets a probe tell that the key
// beside it is the right one, without the key leaving the host.
func keyNote(key fsm.Digest) []byte {
	return []byte("# The SHA-256 of the key's file is " + key + "\n")
}

// certificateOf describes a leaf, if it is there and readable, with its own key.
func certificateOf(facts host.Facts, leaf fsm.Part, ca *pki.Authority) (fsm.Certificate, bool) {
	text, key := facts.Contents[render.PlaceOf(leaf).Path], facts.Files[render.KeyOf(leaf).Path]
	parsed, err := pki.ParseCertificate(text)
	if err != nil || !bytes.HasPrefix(text, keyNote(fsm.Digest(key.SHA256))) {
		return fsm.Certificate{}, false
	}
	certificate := fsm.Certificate{Names: pki.Names(parsed), NotAfter: parsed.NotAfter}
	if ca != nil && ca.Signed(parsed) {
		certificate.Issuer = fsm.DigestOf(ca.CertificatePEM())
	}
	return certificate, true
}
