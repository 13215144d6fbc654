package sim

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// shutdownDelay is how long an API server lingers, not ready, once it is told to stop.
const shutdownDelay = 4 * time.Second

// nodeDisk is what a host's disk holds of Kubernetes.
type nodeDisk struct {
	nodeFiles map[fsm.ManagedFile]*deliveredFile
	leaves    map[fsm.ManagedFile]fsm.Certificate
	// units holds those that are enabled.
	units map[fsm.Service]bool
	// faulty holds the services that something on the host keeps from staying up.
	faulty  map[fsm.Service]bool
	crashes map[fsm.Service]crashRecord
	// checkpoint is the CPU manager's policy that the kubelet has recorded, if it has.
	checkpoint string
	// vouched holds the services that ran when the cluster converged, and rolled says that a roll has reached the node since.
	vouched map[fsm.Service]bool
	rolled  bool
}

func newNodeDisk() nodeDisk {
	return nodeDisk{
		nodeFiles: map[fsm.ManagedFile]*deliveredFile{}, leaves: map[fsm.ManagedFile]fsm.Certificate{}, units: map[fsm.Service]bool{},
		faulty: map[fsm.Service]bool{}, crashes: map[fsm.Service]crashRecord{}, vouched: map[fsm.Service]bool{},
	}
}

// deliveredFile is one delivery of a managed file. It means what it was made from, whatever its digest.
type deliveredFile struct {
	digest fsm.Digest
	fleet  *render.Fleet
	node   render.Node
	// rolledTo is the host that a roll has brought it to, if one has.
	rolledTo fsm.HostID
}

func (p *deliveredFile) sum() fsm.Digest {
	if p == nil {
		return ""
	}
	return p.digest
}

func (p *deliveredFile) settings() *config.Kubernetes {
	return settingsFor(p.fleet.Spec, p.node.HostID)
}

// settingsFor returns the kubernetes section, with the kubelet fields that a host gets. None here is a map.
func settingsFor(spec *config.Cluster, host fsm.HostID) *config.Kubernetes {
	for _, node := range spec.Nodes {
		if node.Kubelet != nil && fsm.IDOf(node) == host {
			settings := *spec.Kubernetes
			settings.Kubelet = maps.Clone(node.Kubelet)
			for field, value := range spec.Kubernetes.Kubelet {
				if node.Kubelet[field] == nil {
					settings.Kubelet[field] = value
				}
			}
			return &settings
		}
	}
	return spec.Kubernetes
}

// service is a running unit or static pod.
type service struct {
	loaded map[fsm.ManagedFile]*deliveredFile
	// warm says that it has finished starting, and stopping that it has been told to end.
	warm, stopping bool
	// signer is the CA of the client certificate that a kubelet started with.
	signer fsm.Digest
	// tokens holds the keys that have signed those which a kubelet has given its pods since it started.
	tokens []keyName
	// ready is since when it has been, or zero.
	ready time.Time
	// firstReady is when it first was, and proved says that it has stayed up for policy.settle since.
	firstReady time.Time
	proved     bool
}

var units = []fsm.Service{fsm.Containerd, fsm.Kubelet}

// tuningOf returns the user's settings of a service.
func tuningOf(spec *config.Kubernetes, name fsm.Service) map[string]string {
	switch name {
	case fsm.APIServer:
		return spec.APIServer.Args
	case fsm.ControllerManager:
		return spec.ControllerManager.Args
	case fsm.Scheduler:
		return spec.Scheduler.Args
	case fsm.Kubelet:
		fields := map[string]string{}
		for field, value := range spec.Kubelet {
			fields[field] = string(value)
		}
		return fields
	default:
		return nil
	}
}

// settingsFile returns the managed file that holds those.
func settingsFile(name fsm.Service) fsm.ManagedFile {
	if name == fsm.Kubelet {
		return fsm.FileKubeletSettings
	}
	return name.Files()[0]
}

func hasFlaw(spec *config.Kubernetes, name fsm.Service, flaw flaw) bool {
	return tuningOf(spec, name)[string(flaw)] != ""
}

// fitToRun reports whether a service would stay up with the files that are there.
func (m *machine) fitToRun(name fsm.Service) bool {
	nodeFiles, leaves := name.Files(), []fsm.ManagedFile(nil)
	switch name {
	case fsm.Kubelet:
		nodeFiles, leaves = append([]fsm.ManagedFile{fsm.FileHostSetup}, nodeFiles...), []fsm.ManagedFile{fsm.FileKubeletCert}
	case fsm.Balancer:
		nodeFiles = append([]fsm.ManagedFile{fsm.FileBackends}, nodeFiles...)
	case fsm.APIServer:
		nodeFiles, leaves = append([]fsm.ManagedFile{fsm.FileKubeCA, fsm.FileKubeKeys}, nodeFiles...), []fsm.ManagedFile{fsm.FileAPIServerCert}
	case fsm.ControllerManager, fsm.Scheduler:
		nodeFiles = append([]fsm.ManagedFile{fsm.FileKubeconfigs}, nodeFiles...)
	default:
	}
	return !slices.ContainsFunc(nodeFiles, func(p fsm.ManagedFile) bool { return m.nodeFiles[p] == nil }) &&
		!slices.ContainsFunc(leaves, func(leaf fsm.ManagedFile) bool { return m.leaves[leaf].NotAfter.IsZero() }) &&
		!hasFlaw(m.nodeFiles[settingsFile(name)].settings(), name, fatalFlag) &&
		(name == fsm.Containerd || m.services[fsm.Containerd] != nil)
}

// launch starts a service if it can run, and reports whether it does.
func (s *sim) launch(m *machine, name fsm.Service) bool {
	if m.services[name] != nil || !m.fitToRun(name) {
		return m.services[name] != nil
	}
	started := &service{loaded: map[fsm.ManagedFile]*deliveredFile{}, warm: name == fsm.Containerd, signer: m.leaves[fsm.FileKubeletCert].Issuer}
	for _, p := range name.Files() {
		started.loaded[p] = m.nodeFiles[p]
	}
	if name == fsm.APIServer {
		started.loaded[fsm.FileKubeCA], started.loaded[fsm.FileEtcdTrust] = m.nodeFiles[fsm.FileKubeCA], m.nodeFiles[fsm.FileEtcdTrust]
		started.loaded[fsm.FileKubeKeys] = m.nodeFiles[fsm.FileKubeKeys]
	}
	if name == fsm.Balancer {
		started.loaded[fsm.FileBackends] = m.nodeFiles[fsm.FileBackends]
	}
	m.services[name], m.heard = started, m.heard && name != fsm.Kubelet
	s.tell("model", "%s starts on %s", name, m)
	s.noteSetups()
	s.checkTrust()
	if name == fsm.Kubelet && m.checkpoint == "" {
		m.checkpoint = cpuPolicyOf(started.loaded[fsm.FileKubeletSettings].settings())
	}
	s.crashSoon(m, name)
	s.after(s.between(100*time.Millisecond, 3*time.Second), func() {
		started.warm = true
		s.reactNodes()
	})
	return true
}

// startNodeUnit is systemctl start. The kubelet's unit wants containerd's.
func (s *sim) startNodeUnit(m *machine, name fsm.Service) bool {
	if name == fsm.Kubelet {
		s.startNodeUnit(m, fsm.Containerd)
	}
	m.supervised[name] = true
	defer s.reactNodes()
	return s.launch(m, name)
}

// stopNodeUnit is systemctl stop, which containers outlive.
func (s *sim) stopNodeUnit(m *machine, name fsm.Service) {
	delete(m.services, name)
	delete(m.supervised, name)
	delete(m.crashes, name)
	s.reactNodes()
}

// stopNode ends every unit and container of the node.
func (m *machine) stopNode() {
	clear(m.services)
	clear(m.supervised)
	clear(m.crashes)
}

// due reports whether systemd or the kubelet has something to do about a service. Tries that would fail are left out.
func (m *machine) due(name fsm.Service) bool {
	running := m.services[name]
	switch {
	case !name.InPod():
		return running == nil && m.supervised[name] && m.fitToRun(name)
	case m.services[fsm.Kubelet] == nil || m.services[fsm.Containerd] == nil:
		return false
	case running == nil:
		return m.nodeFiles[name.Files()[0]] != nil && m.fitToRun(name)
	}
	return !running.stopping && m.replaces(name)
}

// replaces reports whether a static pod that is running has lost its manifest, or been given another.
func (m *machine) replaces(name fsm.Service) bool {
	was, is := m.services[name].loaded[name.Files()[0]], m.nodeFiles[name.Files()[0]]
	if name == fsm.Balancer {
		// Its manifest has no serial, so the same one again restarts nothing.
		return was.sum() != is.sum()
	}
	return was != is
}

func (s *sim) superviseNode(m *machine) {
	for _, name := range fsm.Services {
		if m.scheduled[name] || !m.due(name) {
			continue
		}
		m.scheduled[name] = true
		s.after(s.between(50*time.Millisecond, 2*time.Second), func() {
			switch m.scheduled[name] = false; {
			case !m.due(name):
			case m.services[name] == nil:
				s.launch(m, name)
			default:
				s.endPod(m, name)
			}
			s.reactNodes()
		})
	}
}

func (s *sim) endPod(m *machine, name fsm.Service) {
	running := m.services[name]
	if running == nil {
		return
	}
	s.tell("model", "%s stops on %s", name, m)
	if running.stopping = true; name != fsm.APIServer {
		delete(m.services, name)
		return
	}
	s.after(shutdownDelay, func() {
		if m.services[name] == running {
			delete(m.services, name)
			s.reactNodes()
		}
	})
}

// reactNodes lets systemd, the kubelets and the controllers respond to a change, or to the time that has passed.
func (s *sim) reactNodes() {
	if !s.withNodes {
		return
	}
	for _, m := range s.machines {
		for _, name := range fsm.Services {
			if m.services[name] != nil {
				s.noteUptime(m, name)
			}
			switch running := m.services[name]; {
			case running == nil:
			case !running.warm || running.stopping || name == fsm.APIServer && !s.reachesEtcd(m, running.loaded[fsm.FileAPIServer]):
				running.ready = time.Time{}
			// The scheduler is ready once it has read the cluster from its own API server.
			case running.ready.IsZero() && (name != fsm.Scheduler || m.ready(fsm.APIServer)):
				running.ready, running.firstReady = time.Now(), cmp.Or(running.firstReady, time.Now())
			}
		}
		s.superviseNode(m)
	}
	for _, k := range s.kubes {
		s.control(k)
	}
	s.useKeys()
}

func (m *machine) ready(name fsm.Service) bool {
	return m.services[name] != nil && !m.services[name].ready.IsZero()
}

// settled reports whether a service is ready, stays up, and is not about to be replaced.
func (m *machine) settled(name fsm.Service) bool {
	return m.ready(name) && !m.unstable(name) && (!name.InPod() || !m.replaces(name))
}

// reachesEtcd reports whether an API server with that manifest gets an answer from one of its endpoints.
func (s *sim) reachesEtcd(m *machine, manifest *deliveredFile) bool {
	return slices.ContainsFunc(manifest.fleet.EtcdEndpoints, func(endpoint string) bool {
		if manifest.fleet.Spec.Etcd.External != nil {
			return s.externalServes(m, endpoint)
		}
		peer := s.memberAt(endpoint)
		return peer != nil && peer.serves() && peer.home.side == m.side && peer.cluster.ca == family(manifest.fleet.EtcdCA.Files[fsm.FileCA])
	})
}

// memberAt returns the member that listens at a client URL, or nil.
func (s *sim) memberAt(endpoint string) *member {
	for _, m := range s.machines {
		for _, address := range m.addresses {
			if id := (fsm.HostID{Address: address}); m.process != nil && id.ClientURL() == endpoint && id.PeerURL() == m.process.flags.peerURL {
				return m.process.member
			}
		}
	}
	return nil
}

// externalEndpoints are the three members of someone else's etcd.
var externalEndpoints = []string{"https://10.2.0.1:2379", "https://10.2.0.2:2379", "https://10.2.0.3:2379"}

func (s *sim) externalServes(from *machine, endpoint string) bool {
	return from.side == 0 && len(s.externalDown) < majority(len(externalEndpoints)) && !s.externalDown[endpoint]
}

// kubeOf returns the cluster whose CA a service has loaded, or nil.
func (s *sim) kubeOf(m *machine, name fsm.Service) *kube {
	if m.services[name] == nil {
		return nil
	}
	return s.kubeWith(m.services[name].loaded[fsm.FileKubeCA].fleet.Keys)
}

// servesFor reports whether the machine has an API server of the cluster that is ready.
func (s *sim) servesFor(m *machine, k *kube) bool {
	return m.ready(fsm.APIServer) && s.kubeOf(m, fsm.APIServer) == k
}

// The user's own balancer knows every API server, and a mistyped one leads nowhere.
const ownEndpoint, mistypedEndpoint = "api.example.com:6443", "aip.example.com:6443"

// gateways returns the API servers that a node reaches by the way that the settings name.
func (s *sim) gateways(from *machine, k *kube, settings *config.Kubernetes) []*machine {
	var found []*machine
	for _, m := range s.machines {
		if s.servesFor(m, k) && m.side == from.side && (settings.Endpoint == ownEndpoint || settings.Endpoint == "" && from.ready(fsm.Balancer) && m.among(from.backends())) {
			found = append(found, m)
		}
	}
	return found
}

// backends returns those that the machine's balancer knows.
func (m *machine) backends() []netip.Addr {
	// With its settings gone, a balancer that runs goes on as it was.
	settings := m.nodeFiles[fsm.FileBackends]
	if running := m.services[fsm.Balancer]; running != nil {
		settings = cmp.Or(settings, running.loaded[fsm.FileBackends])
		running.loaded[fsm.FileBackends] = settings
	}
	if settings == nil {
		return nil
	}
	return settings.fleet.Backends
}

func (m *machine) among(addresses []netip.Addr) bool {
	return slices.ContainsFunc(addresses, func(address netip.Addr) bool { return slices.Contains(m.addresses[:], address.String()) })
}

// kubeletGateways returns the API servers that the machine's kubelet reaches.
func (s *sim) kubeletGateways(m *machine) []*machine {
	if !m.ready(fsm.Kubelet) {
		return nil
	}
	return s.gateways(m, s.kubeOf(m, fsm.Kubelet), m.services[fsm.Kubelet].loaded[fsm.FileKubeletUnit].settings())
}

// nodeName returns the name that the machine's kubelet runs under, or nothing.
func (m *machine) nodeName() string {
	if m.services[fsm.Kubelet] == nil {
		return ""
	}
	return m.services[fsm.Kubelet].loaded[fsm.FileKubeletUnit].node.Name
}
