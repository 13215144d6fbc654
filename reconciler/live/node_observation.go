package live

import (
	"cmp"
	"path"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/containerd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/pki"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	minNodeFreeBytes = 2 << 30
	// Of 2 GiB, the kernel and a crash kernel may keep back a few hundred MiB.
	minControlPlaneKiB = 1536 << 10

	// These stand for a digest that is not the one meant, where the real one would say nothing or too much.
	edited, previous fsm.Digest = "edited", fsm.Previous

	kubeletHealthPort, managerPort, schedulerPort = 10248, 10257, 10259
)

var units = map[fsm.Service]string{fsm.Containerd: containerd.Unit, fsm.Kubelet: kubernetes.KubeletUnit}

func askOfNode(question *host.Question, visit reconciler.Visit) {
	question.Units = append(question.Units, containerd.Unit, kubernetes.KubeletUnit)
	question.LargeFiles = append(question.LargeFiles, pathsOf(fsm.NodePrograms...)...)
	question.SmallFiles = slices.Concat(question.SmallFiles, leafPaths(fsm.NodeLeaves...),
		pathsOf(slices.DeleteFunc(slices.Clone(fsm.NodeFiles), func(managed fsm.ManagedFile) bool { return slices.Contains(fsm.NodePrograms, managed) })...))
	question.SmallFiles = append(question.SmallFiles, render.ComponentFilesGlob)
	for _, name := range registryFiles {
		question.SmallFiles = append(question.SmallFiles, render.RegistriesFolder+"*/"+name)
	}
	question.ReadFiles = append(question.ReadFiles, render.LoadedBy(fsm.Containerd), render.LoadedBy(fsm.Kubelet), nodeLayout.Backends)
	for _, leaf := range fsm.NodeLeaves {
		certificate, _ := render.LeafPlaces(leaf)
		question.ReadFiles = append(question.ReadFiles, certificate.Path)
	}
	var preflight *kubernetes.Preflight
	if spec := visit.Spec.Kubernetes; visit.Host.Joining && spec != nil {
		preflight = &kubernetes.Preflight{Tunnel: spec.Network.Plugin == config.NetworkBuiltin}
	}
	nodeLayout.Ask(question, visit.Host.ID.Name, visit.Host.NodeUnhealthy, preflight)
	if hasBuiltinNetwork(visit.Spec) {
		nodeLayout.AskOfPolicy(question)
	}
	kubernetes.AskOfVirtualAddress(question, virtualAddressFor(visit))
}

var registryFiles = []string{render.RegistryMark, "hosts.toml", "reckon-ca.crt"}

// nodeReader turns a probe's readings into discrete facts.
type nodeReader struct {
	visit reconciler.Visit
	probe host.Facts
	kubernetes.Facts
	// redactions holds, for each file with a secret, the digest that it should have and the one that stands for that.
	redactions map[string][2]fsm.Digest
}

func newNodeReader(visit reconciler.Visit, probe host.Facts) nodeReader {
	r := nodeReader{visit, probe, kubernetes.FactsIn(probe), map[string][2]fsm.Digest{}}
	// A secret that cannot be read matches no file, and the action that follows says why.
	var read secrets
	redacted := render.SumsOf(render.SecretFiles(visit.Spec, render.Veiled))
	for path, digest := range render.SumsOf(render.SecretFiles(visit.Spec, read.reveal)) {
		r.redactions[path] = [2]fsm.Digest{digest, redacted[path]}
	}
	return r
}

// observation holds all but what has to be asked over the network.
func (r nodeReader) observation(authorities ...*pki.Authority) *fsm.NodeObservation {
	seen := &fsm.NodeObservation{
		Preflight: r.preflight(), Unprepared: r.Unprepared, MTU: r.MTU, Enabled: true,
		Policy: policyStateOf(r.Policy), PolicyImage: r.Policy.Image,
		Files: fsm.Digests{}, Certificates: map[fsm.ManagedFile]fsm.Certificate{}, Services: map[fsm.Service]fsm.Running{},
	}
	seen.Defaults = fsm.Where(fsm.AllDefaults, func(name fsm.Default) bool { return slices.Contains(r.Defaults, string(name)) })
	onDisk := render.Sums{}
	for path, file := range r.probe.Files {
		onDisk[path] = fsm.Digest(file.SHA256)
	}
	for _, managed := range fsm.NodeFiles {
		if digest := r.digestOf(managed, onDisk); digest != "" {
			seen.Files[managed] = digest
		}
		if slices.ContainsFunc(r.placesOf(managed), func(place render.Place) bool { return onDisk[place.Path] != "" && misplaced(r.probe, place) }) {
			seen.Exposed = append(seen.Exposed, managed)
		}
	}
	for _, leaf := range fsm.NodeLeaves {
		place, key := render.LeafPlaces(leaf)
		if certificate, ok := certificateOf(r.probe, place, key, authorities...); ok {
			seen.Certificates[leaf] = certificate
			if misplaced(r.probe, place) || misplaced(r.probe, key) {
				seen.Exposed = append(seen.Exposed, leaf)
			}
		}
	}
	if !r.ReloadOwed {
		seen.Backends = render.BackendsIn(r.probe.Contents[nodeLayout.Backends])
	} else if seen.Files[fsm.FileBackends] != "" {
		seen.Files[fsm.FileBackends] = previous
	}
	r.addServices(seen)
	for _, found := range r.Duplicates {
		pod := fsm.Service(found.Pod)
		// The kubelet reads the folder in the order of the names, and the last file for a pod wins.
		overrides := found.File > found.Pod+".yaml" && found.SHA256 != r.probe.Files[pathsOf(pod.Files()...)[0]].SHA256
		seen.Duplicates = append(seen.Duplicates, fsm.Duplicate{File: found.File, Pod: pod, SHA256: fsm.Digest(found.SHA256), Overrides: overrides})
	}
	return seen
}

func (r nodeReader) addServices(seen *fsm.NodeObservation) {
	for service, name := range units {
		unit := r.probe.Units[name]
		seen.Enabled = seen.Enabled && unit.Enabled && !unit.Outdated
		if unit.Process != string(service) {
			continue
		}
		noted := parseSums(r.probe.Contents[render.LoadedBy(service)])
		program := service.Files()[0]
		running := fsm.Running{Loaded: fsm.Digests{program: fsm.Digest(unit.Program)}, Ready: unit.State == "active"}
		for _, managed := range service.Files()[1:] {
			running.Loaded[managed] = r.digestOf(managed, noted)
		}
		// A kubelet reads its serving certificate again only for clients that dial a name, and Kubernetes dials addresses.
		certificate, _ := render.LeafPlaces(fsm.FileKubeletServerCert)
		if served, ok := noted[certificate.Path]; ok && served != fsm.Digest(r.probe.Files[certificate.Path].SHA256) {
			running.Loaded[fsm.FileKubeletSettings] = previous
		}
		seen.Services[service] = running
	}
	for name, pod := range r.Running {
		service := fsm.Service(name)
		manifest := service.Files()[0]
		running := fsm.Running{Loaded: fsm.Digests{manifest: previous}}
		if pod.Stamp == r.Manifests[name].Stamp {
			running.Loaded[manifest] = seen.Files[manifest]
		}
		if service == fsm.APIServer {
			running.Version = render.VersionIn(cmp.Or(pod.Stamp, r.Manifests[name].Version))
		}
		seen.Services[service] = running
	}
	seen.VerifiesKubelets = r.Manifests[string(fsm.APIServer)].KubeletCA == pathsOf(fsm.FileKubeCA)[0]
	seen.EtcdEndpoints = r.Manifests[string(fsm.APIServer)].EtcdEndpoints
	if api, ok := r.Running[string(fsm.APIServer)]; ok {
		seen.EtcdEndpoints = api.EtcdEndpoints
	}
}

// placesOf returns where a managed file lies on the host. A registry's folder is ours if it has our mark.
func (r nodeReader) placesOf(managed fsm.ManagedFile) []render.Place {
	if managed != fsm.FileRegistries {
		return render.PlacesOf(managed)
	}
	var places []render.Place
	for file := range r.probe.Files {
		if _, ours := r.probe.Files[path.Join(path.Dir(file), render.RegistryMark)]; ours {
			places = append(places, render.Place{Path: file, Mode: 0o644, Group: "root"})
		}
	}
	return places
}

// digestOf returns the digest of a managed file whose paths have these sums.
func (r nodeReader) digestOf(managed fsm.ManagedFile, all render.Sums) fsm.Digest {
	sums := render.Sums{}
	for _, place := range r.placesOf(managed) {
		switch sum, redaction := all[place.Path], r.redactions[place.Path]; {
		case sum == "":
		case slices.Contains(fsm.NodePrograms, managed):
			return sum
		case slices.Contains(fsm.Generated, managed):
			if receipt := r.Receipts[path.Base(place.Path)]; receipt.SHA256 == string(sum) {
				return r.madeFrom(managed, receipt.Inputs)
			}
			return edited
		case !render.HoldsSecret(place.Path):
			sums[place.Path] = sum
		case sum == redaction[0]:
			sums[place.Path] = redaction[1]
		default:
			sums[place.Path] = edited
		}
	}
	return sums.Digest()
}

func (r nodeReader) preflight() fsm.NodePreflight {
	found := fsm.NodePreflight{MissingTools: describeTools(r.MissingTools, r.probe), MissingModules: r.MissingModules, CgroupV1: r.CgroupV1}
	if !r.visit.Host.Joining {
		return found
	}
	found.LowDisk, found.SELinux = r.FreeBytes < minNodeFreeBytes, r.SELinux
	found.Runtime, found.Containerd = r.Runtime, fsm.HostContainerd{Conflict: fsm.RuntimeConflict(r.RuntimeConflict), Path: r.RuntimePath}
	found.Containerd.Version, _ = config.ParseVersion(r.RuntimeVersion) // one that cannot be read stays zero
	if claim := r.probe.Claim; claim != nil && slices.Contains(claim.Purposes, host.ForNode) {
		return found
	}
	found.OneCPU, found.LowMemory = r.CPUs == 1, r.MemoryKiB > 0 && r.MemoryKiB < minControlPlaneKiB
	found.Kubernetes = r.Kubernetes
	ports := []int{fsm.BalancerPort, kubeletHealthPort, fsm.KubeletPort}
	if r.visit.Host.AsNode.ControlPlane {
		ports = append(ports, fsm.APIPort, managerPort, schedulerPort)
	}
	found.BusyPorts = slices.DeleteFunc(ports, func(port int) bool { return !slices.Contains(r.probe.Ports, port) })
	return found
}
