package live

import (
	"bytes"
	"cmp"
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

// plainFiles are compared by their digests.
var plainFiles = slices.Concat(fsm.Setup, []fsm.ManagedFile{fsm.FileCA, fsm.FileCAKey})

func questionFor(visit reconciler.Visit) host.Question {
	target := visit.Host
	question := host.Question{Settle: uint64(visit.Settle), Log: visit.Claim.Log, CrashWindow: fsm.StabilityWindow, Disks: writtenFolders(target)}
	// Only ahead of a join, or while the address is unknown, so that an observation of a member or a node does not hang on DNS.
	if _, err := netip.ParseAddr(target.ID.Address); err != nil && (target.HasMember && target.Member == 0 || target.Joining || !target.IP.IsValid()) {
		question.Resolve = target.ID.Address
	}
	if target.HasMember {
		askOfMember(&question, target.DataDir)
	}
	if target.HasNode {
		askOfNode(&question, visit)
	}
	if target.HasMember {
		etcd.AskOfPod(&question, target.DataDir)
	}
	if target.Member != 0 && !visit.Starting {
		etcd.AskOfJournal(&question)
	}
	askOfFirewall(&question, visit)
	return question
}

func askOfMember(question *host.Question, dataDir string) {
	question.Units, question.SmallFiles = []string{etcd.Unit, etcd.BackupTimer}, placePaths(render.BackupPlaces)
	question.ReadFiles = []string{render.LoadedPath, etcd.BornPath, render.BackupTroublePath, etcd.RestoredPath(dataDir), etcd.RestoredPath(etcd.PreparedFolder(dataDir))}
	question.MoreWords = append(question.MoreWords, etcd.MoreWords)
	question.Folder, question.HeadFolder, question.HeadSuffix = dataDir, etcd.WALFolder(dataDir), etcd.WALSuffix
	for _, managed := range plainFiles {
		if path := render.PlaceOf(managed).Path; slices.Contains(fsm.Programs, managed) {
			question.LargeFiles = append(question.LargeFiles, path)
		} else {
			question.SmallFiles = append(question.SmallFiles, path)
		}
	}
	for _, leaf := range fsm.Leaves {
		question.SmallFiles = append(question.SmallFiles, render.PlaceOf(leaf).Path, render.KeyOf(leaf).Path)
		question.ReadFiles = append(question.ReadFiles, render.PlaceOf(leaf).Path)
	}
}

// observationOf turns readings into discrete facts. The CA is nil before there is one.
func observationOf(visit reconciler.Visit, facts host.Facts, ca *pki.Authority, clockOffset time.Duration) *fsm.Observation {
	unit, dataDir := facts.Units[etcd.Unit], visit.Host.DataDir
	note := func(path string) string { return strings.TrimSpace(string(facts.Contents[path])) }
	seen := &fsm.Observation{
		MachineID: facts.MachineID, Arch: facts.Arch, Boot: facts.Boot, Preflight: preflightOf(visit, facts, clockOffset), Aliases: render.AliasDigest(facts.Aliases),
		Firewall: firewallOf(facts), Packages: packagesOf(facts), HasUnit: unit.Known, Enabled: unit.Enabled && !unit.Outdated,
		Filesystem: facts.Filesystem, Born: note(etcd.BornPath), BackupTrouble: note(render.BackupTroublePath),
		Restored: note(etcd.RestoredPath(dataDir)), Prepared: note(etcd.RestoredPath(etcd.PreparedFolder(dataDir))),
		Files: fsm.Digests{}, Certificates: map[fsm.ManagedFile]fsm.Certificate{},
	}
	if claim := facts.Claim; claim != nil {
		seen.Claim = &fsm.Claim{
			Cluster: claim.Cluster, Log: claim.Log, Holder: claim.Holder, Fence: events.Sequence(claim.Fence),
			Member: slices.Contains(claim.Purposes, host.ForMember), Node: slices.Contains(claim.Purposes, host.ForNode),
		}
	}
	if facts.Head != nil {
		cluster, member := etcd.Identify(facts.Head)
		seen.Data = &fsm.Data{Cluster: fsm.ID(cluster), Member: fsm.ID(member)}
	}
	pod := etcd.PodIn(facts)
	seen.EtcdPod = pod.Defined || pod.Running
	// Until the launcher has become etcd, nothing is running yet.
	if unit.Process == "etcd" {
		seen.Process = &fsm.Process{Loaded: loadedOf(facts), Ready: unit.State == "active"}
	} else if pod.Running {
		seen.Process = &fsm.Process{Loaded: fsm.Digests{}, Ready: true}
	}

	for _, managed := range plainFiles {
		if file, ok := facts.Files[render.PlaceOf(managed).Path]; ok {
			seen.Files[managed] = fsm.Digest(file.SHA256)
			if misplaced(facts, render.PlaceOf(managed)) {
				seen.Exposed = append(seen.Exposed, managed)
			}
		}
	}
	if digest := unitFilesOf(facts, etcd.BackupTimer, render.BackupPlaces); digest != "" {
		seen.Files[fsm.FileBackupTimer] = digest
	}
	for _, leaf := range fsm.Leaves {
		if certificate, ok := certificateOf(facts, render.PlaceOf(leaf), render.KeyOf(leaf), ca); ok {
			certificate.Subject = ""
			seen.Certificates[leaf] = certificate
			if misplaced(facts, render.PlaceOf(leaf)) || misplaced(facts, render.KeyOf(leaf)) {
				seen.Exposed = append(seen.Exposed, leaf)
			}
		}
	}
	return seen
}

// unitFilesOf returns the digest of some files, which count only while their unit is enabled and active.
func unitFilesOf(facts host.Facts, name string, places []render.Place) fsm.Digest {
	unit, sums := facts.Units[name], render.Sums{}
	for _, place := range places {
		file, ok := facts.Files[place.Path]
		if ok && (misplaced(facts, place) || !unit.Enabled || unit.State != "active" && unit.State != "reloading") {
			return edited
		}
		if ok {
			sums[place.Path] = fsm.Digest(file.SHA256)
		}
	}
	return sums.Digest()
}

func misplaced(facts host.Facts, place render.Place) bool {
	file := facts.Files[place.Path]
	return file.Mode != place.Mode || file.Owner != "root" || file.Group != place.Group
}

// addressesOf returns what the host's internal address stands for. A host gets its aliases only once it is claimed.
func addressesOf(visit reconciler.Visit, facts host.Facts) []netip.Addr {
	name := visit.Host.ID.Address
	if address, err := netip.ParseAddr(cmp.Or(visit.Spec.HostAliases[name], name)); err == nil {
		return []netip.Addr{address}
	}
	return facts.Resolved
}

func preflightOf(visit reconciler.Visit, facts host.Facts, clockOffset time.Duration) fsm.Preflight {
	found := fsm.Preflight{NoSystemd: !facts.Systemd, MissingTools: describeTools(facts.MissingTools, facts), FullDisks: fullDisks(facts.Disks, visit.Host.FullDisks)}
	if clockOffset.Abs() > clockTolerance {
		found.ClockMinutes = int(clockOffset.Round(time.Minute).Minutes())
	}
	if found.Incomplete() || !visit.Host.HasMember {
		return found
	}
	found.LowDisk = facts.FreeBytes < minFreeBytes
	found.Occupied = slices.ContainsFunc(facts.Entries, func(entry string) bool {
		return entry != "lost+found" && !strings.HasPrefix(entry, etcd.AsidePrefix)
	})
	found.LacksAddress = visit.Host.Member == 0 && len(addressesOf(visit, facts)) == 0
	if address, err := netip.ParseAddr(visit.Host.ID.Address); err == nil && len(facts.Addresses) > 0 {
		found.LacksAddress = !slices.Contains(facts.Addresses, address)
	}
	if state := facts.Units[etcd.Unit].State; (state == "inactive" || state == "failed") && etcd.PodIn(facts) == (etcd.Pod{}) {
		for _, text := range []string{fsm.ClientPort, fsm.PeerPort} {
			if port, _ := strconv.Atoi(text); slices.Contains(facts.Ports, port) {
				found.BusyPorts = append(found.BusyPorts, port)
			}
		}
	}
	return found
}

// parseSums reads the output of sha256sum.
func parseSums(text []byte) render.Sums {
	sums := render.Sums{}
	for line := range strings.Lines(string(text)) {
		digest, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		sums[path] = fsm.Digest(digest)
	}
	return sums
}

// loadedOf reads the launcher's note of the files that etcd has started with.
func loadedOf(facts host.Facts) fsm.Digests {
	loaded, noted := fsm.Digests{fsm.FileEtcd: fsm.Digest(facts.Units[etcd.Unit].Program)}, parseSums(facts.Contents[render.LoadedPath])
	for _, file := range fsm.Loaded {
		if digest, ok := noted[render.PlaceOf(file).Path]; ok {
			loaded[file] = digest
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
func certificateOf(facts host.Facts, leaf, keyPlace render.Place, authorities ...*pki.Authority) (fsm.Certificate, bool) {
	text, key := facts.Contents[leaf.Path], facts.Files[keyPlace.Path]
	parsed, err := pki.ParseCertificate(text)
	if err != nil || !bytes.HasPrefix(text, keyNote(fsm.Digest(key.SHA256))) {
		return fsm.Certificate{}, false
	}
	certificate := fsm.Certificate{
		Subject: render.Subject(parsed.Subject.CommonName, parsed.Subject.Organization...), Names: pki.Names(parsed), NotAfter: parsed.NotAfter,
	}
	for _, ca := range authorities {
		if ca != nil && ca.Signed(parsed) {
			certificate.Issuer = fsm.DigestOf(ca.CertificatePEM())
			break
		}
	}
	return certificate, true
}
