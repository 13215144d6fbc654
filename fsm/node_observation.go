package fsm

import (
	"net/netip"
	"slices"

	"github.com/reckon/reckon/config"
)

// NodeObservation is what an observation found of Kubernetes on a host.
type NodeObservation struct {
	// IP is the host's internal address, if the host has it.
	IP        netip.Addr    `json:"ip,omitzero"`
	Preflight NodePreflight `json:"preflight,omitzero"`

	// Files, Exposed and Certificates are as in an [Observation]. A managed file that kubeadm
	// has made goes by the digest of what it was made from.
	Files        Digests                     `json:"files,omitempty"`
	Exposed      []ManagedFile               `json:"exposed,omitempty"`
	Certificates map[ManagedFile]Certificate `json:"certificates,omitempty"`
	// Enabled says that systemd has read the units and will start them at boot.
	Enabled bool `json:"enabled,omitempty"`
	// Unprepared names what the running kernel lacks: a module, a sysctl, a route.
	Unprepared []string `json:"unprepared,omitempty"`
	// Policy says what it does about NetworkPolicy, and PolicyImage which image it has for that.
	Policy      PolicyState `json:"policy,omitempty"`
	PolicyImage string      `json:"policyImage,omitempty"`
	// MTU is that of its tunnel, if the host's settings ask for one.
	MTU int `json:"mtu,omitempty"`
	// Defaults are those that its cluster had taken up when the node was last set up.
	Defaults []Default `json:"defaults,omitempty"`

	// Services holds those that are running.
	Services map[Service]Running `json:"services,omitempty"`
	// Stability holds those that are not steady, whether they are running just now or not.
	Stability map[Service]Stability `json:"stability,omitempty"`
	// Refused is the file of its own that the kubelet last died on, or that the API does not take from it.
	Refused    KubeletState `json:"refused,omitempty"`
	Duplicates []Duplicate  `json:"duplicates,omitempty"`
	// Backends are the control planes that its balancer knows.
	Backends []netip.Addr `json:"backends,omitempty"`
	// EtcdEndpoints are those that its API server knows, sorted.
	EtcdEndpoints []string `json:"etcdEndpoints,omitempty"`
	// VerifiesKubelets says that its API server's manifest has it do so, with the cluster's CA.
	VerifiesKubelets bool `json:"verifiesKubelets,omitempty"`
	// Serves is the verdict on its kubelet's serving certificate.
	Serves Verdict `json:"serves,omitempty"`
	// SilentEtcd are the endpoints of an external etcd that did not answer a control plane.
	SilentEtcd []string `json:"silentEtcd,omitempty"`
	// Virtual is empty where there is no virtual address.
	Virtual Virtual `json:"virtual,omitzero"`

	// Object is nil if the API could not be asked from the host.
	Object *NodeObject `json:"object,omitempty"`
	// Trouble is the last word of the first thing that is not ready.
	Trouble string `json:"trouble,omitempty"`
	// Quote is an error that the kubelet has logged meanwhile. It logs many, so another one is no news.
	Quote string `json:"quote,omitempty"`
}

// DuplicatesFolder is where a [Duplicate] is moved.
const DuplicatesFolder = "/etc/kubernetes/duplicate-manifests/"

// Duplicate is another file among the manifests that defines one of reckon's static pods.
type Duplicate struct {
	File   string  `json:"file"`
	Pod    Service `json:"pod"`
	SHA256 Digest  `json:"sha256"`
	// Overrides says that it differs from reckon's manifest, and that the kubelet prefers it.
	Overrides bool `json:"overrides,omitempty"`
}

// NodePreflight holds what may make a host unfit for Kubernetes.
type NodePreflight struct {
	// MissingTools and MissingModules name each with its package.
	MissingTools   []string `json:"missingTools,omitempty"`
	MissingModules []string `json:"missingModules,omitempty"`
	// BusyPorts are those of Kubernetes that something else listens on.
	BusyPorts []int `json:"busyPorts,omitempty"`
	LowDisk   bool  `json:"lowDisk,omitempty"`
	// OneCPU and LowMemory say that it is too small for a control plane.
	OneCPU    bool `json:"oneCPU,omitempty"`
	LowMemory bool `json:"lowMemory,omitempty"`
	// Kubernetes names a file of a node, and Runtime the unit of the host's own container runtime.
	Kubernetes string `json:"kubernetes,omitempty"`
	Runtime    string `json:"runtime,omitempty"`
	// Containerd is what reckon's would take the place of, if there is a Runtime.
	Containerd HostContainerd `json:"containerd,omitzero"`
	// SELinux says that it is enforcing, and has no policy for containers.
	SELinux  bool `json:"selinux,omitempty"`
	CgroupV1 bool `json:"cgroupV1,omitempty"`
}

// Running is a service that is running.
type Running struct {
	// Loaded holds its managed files as they were when it started.
	Loaded Digests `json:"loaded"`
	Ready  bool    `json:"ready,omitempty"`
	// Version is set for an API server.
	Version config.Version `json:"version,omitzero"`
}

// NodeObject is what the API says of a node's name.
type NodeObject struct {
	Exists bool `json:"exists"`
	Ready  bool `json:"ready,omitempty"`
	// NoNetwork says that the lack of a pod network is all that keeps it from being Ready.
	NoNetwork bool           `json:"noNetwork,omitempty"`
	Version   config.Version `json:"version,omitzero"`
	// Pressure names a condition under which its kubelet evicts pods, such as DiskPressure.
	Pressure string `json:"pressure,omitempty"`
	// Probing says that its kubelet has only just started, and has yet to find its pods ready again.
	Probing bool `json:"probing,omitempty"`
	// Marks is the digest of the labels and taints that reckon has set, as they are now.
	Marks Digest `json:"marks,omitempty"`
	// StartupTaint is the key of one that another controller has yet to remove, [config.UninitializedTaint] before any other.
	StartupTaint string `json:"startupTaint,omitempty"`
	// OtherIP is the internal address that a cloud controller has given it, if that is not the node's.
	OtherIP netip.Addr `json:"otherIP,omitzero"`
	// Worker says that it bears the worker's label.
	Worker bool `json:"worker,omitempty"`
	// Cordoned says that reckon has cordoned it. An administrator's cordon does not count.
	Cordoned bool `json:"cordoned,omitempty"`
	// Schedulable says that nobody has.
	Schedulable bool `json:"schedulable,omitempty"`
	// Drainable says that reckon has cordoned it, and that the API would evict one of its pods, or none is left.
	Drainable bool `json:"drainable,omitempty"`
}

// System is what an API server says of the objects that kubeadm makes.
type System struct {
	// Files holds the digest of what each of [SystemFiles] was made from.
	Files Digests `json:"parts,omitempty"`
	// DNS says that a pod of CoreDNS is available. Trouble says why none is.
	DNS     bool   `json:"dns,omitempty"`
	Trouble string `json:"trouble,omitempty"`
	// Admins is the group that reckon's binding makes administrators, if that is there.
	Admins string `json:"admins,omitempty"`
	// KubeletClient says that the API servers' user is bound to the kubelet API's role.
	KubeletClient bool `json:"kubeletClient,omitempty"`
	// Rollouts holds those of kube-proxy, CoreDNS and the agent for NetworkPolicy that are not complete.
	Rollouts map[ManagedFile]Rollout `json:"rollouts,omitempty"`
	// Leaderless is the controller manager or the scheduler, if nobody renews its lease. Complaint is the last that one has logged.
	Leaderless Service `json:"leaderless,omitempty"`
	Complaint  string  `json:"complaint,omitempty"`
	// Policies is as [State.KnownPolicies] returns it.
	Policies *Policies `json:"policies,omitempty"`
	// Addons holds those of the file, and those that the cluster has a record of.
	Addons map[string]AddonObservation `json:"addons,omitempty"`
}

// Rollout is one that is not complete.
type Rollout struct {
	Trouble string `json:"trouble"`
	// Updated counts the pods that it has replaced.
	Updated int `json:"updated,omitempty"`
}

// Runs reports whether the service is running.
func (s *NodeObservation) Runs(service Service) bool { return s.Services[service].Loaded != nil }

// Settled reports whether the service is ready, stays up, and is not about to be replaced by the kubelet.
func (s *NodeObservation) Settled(service Service) bool {
	running := s.Services[service]
	return running.Ready && s.Stability[service] == Steady &&
		(!service.InPod() || len(running.Loaded.Differing(s.Files, service.Files())) == 0 && s.Override(service) == "")
}

// Override names the [Duplicate] that the kubelet runs a static pod from, if there is one.
func (s *NodeObservation) Override(service Service) string {
	for _, duplicate := range s.Duplicates {
		if duplicate.Pod == service && duplicate.Overrides {
			return duplicate.File
		}
	}
	return ""
}

// Service is a program that runs on a node.
type Service string

// The services.
const (
	Containerd        Service = "containerd"
	Kubelet           Service = "kubelet"
	Balancer          Service = "haproxy"
	APIServer         Service = "kube-apiserver"
	ControllerManager Service = "kube-controller-manager"
	Scheduler         Service = "kube-scheduler"
)

// Groups of services.
var (
	ControlPlane = []Service{APIServer, ControllerManager, Scheduler}
	Services     = slices.Concat([]Service{Containerd, Kubelet}, ControlPlane, []Service{Balancer})
)

// InPod reports whether the service is a static pod, and not a unit.
func (s Service) InPod() bool { return s != Containerd && s != Kubelet }

// Files returns what the service reads only as it starts. For a static pod, that is its manifest.
func (s Service) Files() []ManagedFile { return serviceFiles[s] }

var serviceFiles = map[Service][]ManagedFile{
	Containerd:        {FileContainerd, FileContainerdSettings},
	Kubelet:           {FileKubelet, FileKubeletUnit, FileKubeletSettings, FileKubeCA},
	Balancer:          {FileBalancer},
	APIServer:         {FileAPIServer},
	ControllerManager: {FileControllerManager},
	Scheduler:         {FileScheduler},
}

// The managed files of a node. Some are several files that belong together.
const (
	FileContainerd ManagedFile = "containerd"
	FileCtr        ManagedFile = "ctr"
	FileShim       ManagedFile = "containerd-shim-runc-v2"
	FileRunc       ManagedFile = "runc"
	FileCrictl     ManagedFile = "crictl"
	FileKubeadm    ManagedFile = "kubeadm"
	FileKubelet    ManagedFile = "kubelet"
	FileKubectl    ManagedFile = "kubectl"
	FileBridge     ManagedFile = "bridge"
	FileHostLocal  ManagedFile = "host-local"
	FileLoopback   ManagedFile = "loopback"
	FilePortmap    ManagedFile = "portmap"

	FileKubeCA     ManagedFile = "kubernetes-ca.crt"
	FileKubeKeys   ManagedFile = "control-plane-keys"
	FileEtcdTrust  ManagedFile = "etcd-trust"
	FileRegistries ManagedFile = "registries"

	FileHostSetup          ManagedFile = "host-setup"
	FileContainerdSettings ManagedFile = "containerd-settings"
	FileKubeletUnit        ManagedFile = "kubelet.service"
	FileKubeletEnvironment ManagedFile = "kubelet-environment"
	FileKubeconfigs        ManagedFile = "kubeconfigs"
	FilePeers              ManagedFile = "pod-routes"
	FileBackends           ManagedFile = "haproxy.cfg"
	FileBalancer           ManagedFile = "haproxy.yaml"
	// FileKeepalived is the unit, the script and the settings for the virtual address.
	FileKeepalived ManagedFile = "keepalived"
	// FileImages is the receipt for the images that were pulled.
	FileImages ManagedFile = "images"

	FileKubeletSettings   ManagedFile = "kubelet-settings"
	FileAPIServer         ManagedFile = "kube-apiserver.yaml"
	FileControllerManager ManagedFile = "kube-controller-manager.yaml"
	FileScheduler         ManagedFile = "kube-scheduler.yaml"

	FileKubeletCert           ManagedFile = "kubelet-client.crt"
	FileKubeletServerCert     ManagedFile = "kubelet.crt"
	FileAPIServerCert         ManagedFile = "apiserver.crt"
	FileKubeletClientCert     ManagedFile = "apiserver-kubelet-client.crt"
	FileEtcdClientCert        ManagedFile = "apiserver-etcd-client.crt"
	FileFrontProxyCert        ManagedFile = "front-proxy-client.crt"
	FileControllerManagerCert ManagedFile = "controller-manager.crt"
	FileSchedulerCert         ManagedFile = "scheduler.crt"
	FileAdminCert             ManagedFile = "admin.crt"
	// FileFrontProxyCA is one of the files of FileKubeKeys. It is named for what it signs.
	FileFrontProxyCA ManagedFile = "front-proxy-ca.crt"
)

// The managed files of the system, which lie in the API and on no host.
const (
	FileKubeadmConfig ManagedFile = "kubeadm-config"
	FileKubeProxy     ManagedFile = "kube-proxy"
	FileCoreDNS       ManagedFile = "coredns"
	FilePolicyAgent   ManagedFile = "network-policy-agent"
	FileClusterInfo   ManagedFile = "cluster-info"
)

// Groups of managed files.
var (
	CNIPlugins = []ManagedFile{FileBridge, FileHostLocal, FileLoopback, FilePortmap}
	// NodePrograms come from upstream's releases.
	NodePrograms = slices.Concat([]ManagedFile{FileContainerd, FileCtr, FileShim, FileRunc, FileCrictl, FileKubeadm, FileKubelet, FileKubectl}, CNIPlugins)
	// NodeTrust arrives with a node's certificates.
	NodeTrust = []ManagedFile{FileKubeCA, FileKubeKeys, FileEtcdTrust, FileRegistries}
	// Routes follow the other nodes, and take effect with no restart.
	Routes = []ManagedFile{FilePeers, FileBackends}
	// NodeSetup is what a node needs before its images can be pulled.
	NodeSetup = slices.Concat(NodePrograms, []ManagedFile{FileHostSetup, FileContainerdSettings, FileKubeletUnit, FileKubeletEnvironment, FileKubeconfigs}, Routes)
	// Generated are made by kubeadm, on the host.
	Generated = []ManagedFile{FileKubeletSettings, FileAPIServer, FileControllerManager, FileScheduler}
	// ControlPlaneFiles are those that a worker lacks.
	ControlPlaneFiles = []ManagedFile{FileKubeKeys, FileEtcdTrust, FileKubeconfigs, FileKubectl, FileAPIServer, FileControllerManager, FileScheduler}
	// NodeFiles are all of a node's managed files, leaf certificates aside.
	NodeFiles = slices.Concat(NodeTrust, NodeSetup, Generated, []ManagedFile{FileBalancer, FileImages, FileKeepalived})
	// NodeLeaves are the leaf certificates, and ControlPlaneLeaves those of them that a worker lacks.
	NodeLeaves         = slices.Concat([]ManagedFile{FileKubeletCert, FileKubeletServerCert}, ControlPlaneLeaves)
	ControlPlaneLeaves = []ManagedFile{
		FileAPIServerCert, FileKubeletClientCert, FileEtcdClientCert, FileFrontProxyCert, FileControllerManagerCert, FileSchedulerCert, FileAdminCert,
	}
	SystemFiles = []ManagedFile{FileKubeadmConfig, FileKubeProxy, FileCoreDNS, FilePolicyAgent, FileClusterInfo}
)
