package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func bare(machineID string) *fsm.Observation {
	return &fsm.Observation{HostKey: "key", MachineID: machineID, Arch: "amd64", Filesystem: "volume"}
}

// observeNewHosts finds each bare, unless it is another name of a machine that is known.
func (s *scenario) observeNewHosts() {
	for _, h := range s.Hosts {
		if h.Observation != nil && (h.Observation.Node != nil || !h.HasNode()) && (h.Observation.Facts != nil || len(s.tasks) == 0) {
			continue
		}
		seen := new(*cmp.Or(h.Observation, bare("machine-"+h.ID.Address)))
		if twins := s.Twins(h); len(twins) > 0 && h.Observation == nil {
			*seen = *twins[0].Observation
		}
		if h.Observation == nil && seen.Node != nil {
			// The API is asked by name.
			seen.Node = new(*seen.Node)
			seen.Node.Object = &fsm.NodeObject{}
		}
		if h.HasNode() && seen.Node == nil {
			seen.Node = &fsm.NodeObservation{IP: netip.MustParseAddr(h.ID.Address)}
		}
		s.addFacts(seen)
		s.Observe(h, seen)
	}
}

// see records an observation that finds the host as it was, but for the findings.
func (s *scenario) see(h *fsm.Host, findings []string) {
	if slices.Contains(findings, "unreachable") {
		s.Miss(h, fsm.Failure{Block: events.Block{Reason: "Unreachable"}})
		return
	}
	seen := new(*h.Observation)
	seen.Files, seen.Certificates = maps.Clone(seen.Files), maps.Clone(seen.Certificates)
	if seen.Answer != nil {
		seen.Answer = new(*seen.Answer)
	}
	if seen.Node != nil {
		seen.Node = new(*seen.Node)
		seen.Node.Files, seen.Node.Services = maps.Clone(seen.Node.Files), maps.Clone(seen.Node.Services)
		if seen.Node.Object != nil {
			seen.Node.Object = new(*seen.Node.Object)
		}
	}
	for _, finding := range findings {
		s.find(h, seen, finding)
	}
	s.ObserveMember(h, s.ObservationStart(), seen, nil)
}

func (s *scenario) find(h *fsm.Host, seen *fsm.Observation, finding string) {
	// As in uses=40/60, for a database of 60% of the quota, with a third of that free.
	var used, size int64
	if _, err := fmt.Sscanf(finding, "uses=%d/%d", &used, &size); err == nil {
		seen.Answer.JudgeSize(size*1000-1, used*1000-1, 100*1000)
		return
	}
	switch finding {
	case "leading":
		seen.Answer.Leader = true
	case "older-storage":
		seen.Answer.Storage = config.Version{Major: 3, Minor: seen.Answer.Version.Minor - 1}
	case "without-quorum", "serving":
		seen.Answer.Serving = finding == "serving"
	case "out-of-space":
		seen.Answer.Alarms = []fsm.Alarm{fsm.NoSpace}
	case "full":
		seen.Answer.Full = true
	case "filling":
		seen.Answer.Size = fsm.HalfQuota + 10
	case "fragmented":
		seen.Answer.Fragmented = true
	case "corrupt":
		seen.Answer.Alarms, seen.Answer.Corrupt = []fsm.Alarm{fsm.Corrupt}, []fsm.ID{h.Member.ID}
	case "rebooted":
		seen.Boot += "+"
	case "restore-prepared":
		seen.Prepared = s.Restore.Founding.Token
	case "silent":
		seen.Answer = nil
	case "stopped":
		seen.Process, seen.Answer = nil, nil
	case "crashing", "damaged":
		seen.Process, seen.Answer, seen.Stability, seen.Damaged = nil, nil, fsm.Unstable, finding == "damaged"
	case "flapping":
		seen.Contact = fsm.Unstable
	case "walled-in":
		for _, other := range s.Hosts {
			if other != h {
				seen.Links = append(seen.Links, fsm.Link{To: other.ID, Error: "it timed out"})
			}
		}
	case "running":
		seen.Data = &fsm.Data{Cluster: s.Etcd.Cluster, Member: h.Member.ID}
		seen.Process = &fsm.Process{Loaded: seen.Files}
	case "caught-up":
		seen.Answer = &fsm.Answer{Cluster: s.Etcd.Cluster, Member: h.Member.ID, CaughtUp: true}
	case "prepared":
		// As certs and install leave it, by the revision in force.
		etcd, authority := s.Spec().Etcd, s.Etcd.Authority
		seen.Claim, seen.Enabled = &fsm.Claim{Log: s.LogID, Member: true}, true
		seen.Files = render.Digests(etcd, h.ID, authority, s.Releases[fsm.ReleaseID{Project: fsm.ProjectEtcd, Version: etcd.Version, Arch: seen.Arch}])
		seen.Certificates = map[fsm.ManagedFile]fsm.Certificate{}
		for _, leaf := range fsm.Leaves {
			seen.Certificates[leaf] = fsm.Certificate{
				Issuer: authority.Files[fsm.FileCA], Names: render.Names(etcd, h.ID, leaf), NotAfter: s.Now.Add(s.Spec().Certificates.Validity.Duration),
			}
		}
	case "listed":
		learner := fsm.Peer{ID: fsm.ID(s.Sequence), URL: h.ID.PeerURL(), Learner: true}
		s.ObserveMembership(fsm.Membership{Cluster: s.Etcd.Cluster, Peers: append(slices.Clone(s.Etcd.Peers), learner)})
	case "wiped":
		s.shelved[h.ID.Name], seen.Data = seen.Data, nil
	case "old-data":
		seen.Data, seen.Filesystem = s.shelved[h.ID.Name], "volume"
	case "unmounted":
		s.shelved[h.ID.Name], seen.Data, seen.Filesystem = seen.Data, nil, "root"
	case "reinstalled":
		*seen = *bare("another-" + seen.MachineID)
		s.addFacts(seen)
		if h.HasNode() {
			seen.Node = &fsm.NodeObservation{IP: h.Node.IP}
		}
	case "no-program":
		seen.Process, seen.Answer = nil, nil
		delete(seen.Files, fsm.FileEtcd)
	case "other-flags":
		seen.Files[fsm.FileFlags] = "edited"
	case "no-certificate":
		delete(seen.Certificates, fsm.FilePeerCert)
	case "disabled":
		seen.Enabled = false
	case "ahead":
		seen.Claim = &fsm.Claim{Log: s.LogID, Fence: s.Sequence + 100, Member: true}
	case "claimed":
		seen.Claim = &fsm.Claim{Cluster: "other", Log: "theirs"}
	case "foreign-data":
		seen.Data = &fsm.Data{Cluster: 0xf0, Member: 0xf1}
	case "clone":
		seen.MachineID = s.Hosts[0].MachineID
	case "busy-port":
		seen.Preflight.BusyPorts = []int{2379}
	case "low-disk":
		seen.Preflight.LowDisk = true
	case "full-disk":
		seen.Preflight.FullDisks = []fsm.FullDisk{{Mount: "/", Fault: fsm.OutOfBytes}}
	case "room":
		seen.Preflight.FullDisks = nil
	case "clock-skew":
		seen.Preflight.ClockMinutes = -60
	case "right-clock":
		seen.Preflight.ClockMinutes = 0
	case "other-address":
		seen.Preflight.LacksAddress = true
	case "check-fails":
		seen.FailedChecks = []string{s.Spec().Tasks[slices.IndexFunc(s.Spec().Tasks, func(task config.Task) bool { return task.Check != "" })].Name}
	case "receipts":
		seen.Receipts = map[string]fsm.Receipt{}
		maps.Copy(seen.Receipts, s.receipts[h.ID])
	case "check-passes":
		seen.FailedChecks = nil
	case "stacked":
		// As kubeadm leaves a control plane: etcd is a static pod, and the API server uses only that.
		h.Member.Unmoved, h.Member.Proven = true, nil
		seen.EtcdPod, seen.HasUnit, seen.Enabled = true, false, false
		seen.Files, seen.Process = seen.Files.Without(fsm.Setup...), &fsm.Process{Loaded: fsm.Digests{}, Ready: true}
		seen.Node.EtcdEndpoints, seen.Node.Files[fsm.FileAPIServer] = []string{"https://" + render.LocalEndpoint}, "kubeadm's"
		seen.Node.Services[fsm.APIServer] = fsm.Running{Loaded: fsm.Digests{fsm.FileAPIServer: "kubeadm's"}, Ready: true, Version: s.Spec().Kubernetes.Version}
	case "no-etcd-pod":
		seen.EtcdPod = false
	case "ufw":
		seen.Firewall.Active = []fsm.FirewallKind{fsm.UFW}
	case "closed":
		seen.Firewall.Closed = []string{"2379/tcp", "2380/tcp"}
	case "no-kmod":
		seen.Packages, seen.Node.Preflight.MissingTools = fsm.Packages{Manager: fsm.APT, Names: []string{"kmod"}}, []string{"modprobe (kmod)"}
	case "no-systemd":
		seen.Preflight.NoSystemd = true
	default:
		s.findOfNode(h, seen.Node, finding)
	}
}

func (s *scenario) findOfNode(h *fsm.Host, seen *fsm.NodeObservation, finding string) {
	switch finding {
	case "no-kubelet":
		delete(seen.Services, fsm.Kubelet)
	case "kubelet-deleted":
		delete(seen.Services, fsm.Kubelet)
		delete(seen.Files, fsm.FileKubelet)
	case "manifest-moved":
		delete(seen.Services, fsm.APIServer)
		delete(seen.Files, fsm.FileAPIServer)
	case "api-server-silent":
		seen.Services[fsm.APIServer] = fsm.Running{Loaded: seen.Services[fsm.APIServer].Loaded}
	case "no-containerd":
		delete(seen.Services, fsm.Containerd)
	case "no-api-server":
		delete(seen.Services, fsm.APIServer)
	case "kubelet-crashed":
		delete(seen.Services, fsm.Kubelet)
		seen.Stability = map[fsm.Service]fsm.Stability{fsm.Kubelet: fsm.Interrupted}
	case "kubelet-crashing":
		seen.Stability = map[fsm.Service]fsm.Stability{fsm.Kubelet: fsm.Unstable}
	case "scheduler-crashing":
		seen.Stability = map[fsm.Service]fsm.Stability{fsm.Scheduler: fsm.Unstable}
	case "kubelet-silent":
		seen.Services[fsm.Kubelet] = fsm.Running{Loaded: seen.Services[fsm.Kubelet].Loaded}
	case "startup-taint":
		seen.Object.StartupTaint = "example.com/starting"
	case "uninitialized":
		seen.Object.StartupTaint = config.UninitializedTaint
	case "other-internal-ip":
		seen.Object.OtherIP = netip.MustParseAddr("198.51.100.9")
	case "untainted":
		seen.Object.StartupTaint = ""
	case "probing":
		seen.Object.Probing = true
	case "under-pressure":
		seen.Object.Pressure = "DiskPressure"
	case "older-ca":
		kubelet := seen.Services[fsm.Kubelet]
		kubelet.Loaded = kubelet.Loaded.With(fsm.Digests{fsm.FileKubeCA: "older"})
		seen.Services[fsm.Kubelet] = kubelet
	case "bad-checkpoint":
		seen.Refused = fsm.PinningCheckpoints[0]
	case "same-copy", "other-copy":
		seen.Duplicates = []fsm.Duplicate{{File: "kube-apiserver.yaml.bak", Pod: fsm.APIServer, SHA256: "copy", Overrides: finding == "other-copy"}}
	case "renewed":
		kubelet := seen.Services[fsm.Kubelet]
		kubelet.Loaded = kubelet.Loaded.With(fsm.Digests{fsm.FileKubeletSettings: "previous"})
		seen.Services[fsm.Kubelet] = kubelet
	case "new-settings":
		seen.Files[fsm.FileKubeletSettings] = render.NewFleet(s.State).DigestOf(fsm.FileKubeletSettings, render.NodeOf(h))
		kubelet := seen.Services[fsm.Kubelet]
		kubelet.Loaded = kubelet.Loaded.With(fsm.Digests{fsm.FileKubeletSettings: seen.Files[fsm.FileKubeletSettings]})
		seen.Services[fsm.Kubelet] = kubelet
	case "self-signed":
		seen.Serves = fsm.OfOtherCA
	case "former-ca":
		seen.Serves = fsm.OfFormerCA
	case "verified":
		seen.Serves = fsm.Verified
	case "secret-changed", "new-secret":
		if seen.Files[fsm.FileAPIServer] = fsm.FormerSecret; finding == "new-secret" {
			s.findOfNode(h, seen, "new-manifest")
		}
		seen.Services[fsm.APIServer] = fsm.Running{Loaded: fsm.Digests{fsm.FileAPIServer: seen.Files[fsm.FileAPIServer]}, Ready: true, Version: s.Spec().Kubernetes.Version}
	case "unbound":
		system := *s.Kubernetes.System
		system.KubeletClient = false
		s.ObserveSystem(s.Hosts[0], s.Sequence, system)
	case "drainable":
		seen.Object.Drainable = true
	case "ready":
		seen.Object.Ready = true
	case "no-manifest":
		delete(seen.Files, fsm.FileAPIServer)
	case "new-manifest":
		seen.Files[fsm.FileAPIServer] = render.NewFleet(s.State).DigestOf(fsm.FileAPIServer, render.Node{IP: seen.IP, ControlPlane: true})
	case "no-node":
		seen.Object = &fsm.NodeObject{}
	case "not-ready":
		seen.Object.Ready = false
	case "cordoned":
		seen.Object.Cordoned = true
	case "uncordoned":
		seen.Object.Cordoned, seen.Object.Schedulable = false, true
	case "no-api":
		seen.Object = nil
	case "no-external-etcd":
		seen.SilentEtcd = s.Spec().Etcd.External.Endpoints
	case "policy-unsupported", "policy-idle", "policy-enforced", "policy-no-agent", "policy-no-rules":
		seen.Policy = fsm.PolicyState(strings.TrimPrefix(finding, "policy-"))
	case "small":
		seen.Preflight.OneCPU, seen.Preflight.LowMemory = true, true
	case "small-link":
		seen.MTU = 1450
	case "docker", "ancient-containerd", "newer-containerd", "patched-containerd":
		version := map[string]config.Version{
			"docker": {Major: 1, Minor: 6, Patch: 20}, "ancient-containerd": {Major: 1, Minor: 4, Patch: 13},
			"newer-containerd": {Major: 2, Minor: 4}, "patched-containerd": {Major: 2, Minor: 3, Patch: 99},
		}[finding]
		seen.Preflight.Runtime, seen.Preflight.Containerd = "docker.service", fsm.HostContainerd{Version: version}
	case "containerd-elsewhere":
		seen.Preflight.Runtime, seen.Preflight.Containerd = "containerd.service", fsm.HostContainerd{Conflict: fsm.OtherRoot, Path: "/data/containerd"}
	case "other-kubernetes":
		seen.Preflight.Kubernetes = "/etc/kubernetes/kubelet.conf"
	default:
		s.findOfVirtualAddress(seen, finding)
	}
}

func (s *scenario) findOfVirtualAddress(node *fsm.NodeObservation, finding string) {
	switch seen := &node.Virtual; finding {
	case "holding", "not-holding":
		seen.Held = finding == "holding"
	case "keepalived-stopped":
		seen.Running, seen.Held = false, false
	case "check-refused":
		seen.Complaint = "The requested URL returned error: 403"
	case "no-keepalived":
		seen.Preflight.MissingTools = []string{"keepalived (keepalived)"}
	case "other-subnet":
		seen.Preflight.Outside = true
	case "address-answered":
		seen.Preflight.AnsweredBy = "02:00:00:00:00:01"
	case "address-on-card":
		seen.Preflight.OnCard = true
	case "fit-to-float":
		seen.Preflight = fsm.VirtualPreflight{}
	default:
		s.t.Fatalf("there is no finding %q", finding)
	}
}
