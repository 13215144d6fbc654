package config

import (
	"encoding/json"
	"net/netip"
)

// Kubernetes describes the Kubernetes cluster.
type Kubernetes struct {
	Version Version `json:"version"`
	// Endpoint is the host and port of the user's own balancer. Empty means one on every node.
	Endpoint string `json:"endpoint,omitempty"`
	// SANs are extra names and addresses for every API server's certificate.
	SANs            []string `json:"sans,omitempty"`
	ImageRepository string   `json:"imageRepository"`
	// PauseImage and BalancerImage are whole references, with their tags.
	PauseImage    string  `json:"pauseImage"`
	BalancerImage string  `json:"balancerImage"`
	Network       Network `json:"network"`
	// EncryptSecrets says that reckon has Secrets encrypted at rest.
	EncryptSecrets bool `json:"encryptSecrets"`
	// Patches holds kubeadm's patches by file name, such as kube-apiserver0+merge.yaml.
	Patches map[string]string `json:"patches,omitempty"`

	APIServer         Component `json:"apiServer,omitzero"`
	ControllerManager Component `json:"controllerManager,omitzero"`
	Scheduler         Component `json:"scheduler,omitzero"`
	// Kubelet holds fields of a KubeletConfiguration.
	Kubelet Fields `json:"kubelet,omitempty"`
	// KubeProxy holds fields of a KubeProxyConfiguration, and "enabled".
	KubeProxy Fields `json:"kubeProxy,omitempty"`
}

// Network describes the networks of pods and Services. It cannot change once the cluster exists.
type Network struct {
	Plugin    NetworkPlugin `json:"plugin"`
	Pods      netip.Prefix  `json:"pods"`
	Services  netip.Prefix  `json:"services"`
	DNSDomain string        `json:"dnsDomain"`
	// CNIVersion is the release of the reference CNI plugins. It may change.
	CNIVersion Version `json:"cniVersion"`
}

// NetworkPlugin says who provides the pod network.
type NetworkPlugin string

// The network plugins.
const (
	NetworkBuiltin NetworkPlugin = "builtin"
	NetworkNone    NetworkPlugin = "none"
)

// NodeBits returns the prefix length of each node's share of Pods.
func (n Network) NodeBits() int {
	if n.Pods.Addr().Is4() {
		return 24
	}
	return 64
}

// Component adds to what kubeadm makes of a part of the control plane.
type Component struct {
	// Args are extra flags, by name without the leading dashes.
	Args    map[string]string `json:"args,omitempty"`
	Volumes []Volume          `json:"volumes,omitempty"` // sorted by name
}

// Volume is a path on a control plane's host that a component sees, as in kubeadm's extraVolumes.
type Volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	PathType  string `json:"pathType,omitempty"`
}

// Fields are the fields of one of upstream's own configuration types, each as compact JSON.
type Fields map[string]json.RawMessage

// Off reports whether the field is set to false.
func (f Fields) Off(field string) bool { return string(f[field]) == "false" }

// Taint is a taint of a Kubernetes node.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Containerd describes the container runtime of every Kubernetes node.
type Containerd struct {
	Version       Version `json:"version"`
	RuncVersion   Version `json:"runcVersion"`
	CrictlVersion Version `json:"crictlVersion"`
	// Registries are by host, with its port if it has one.
	Registries map[string]Registry `json:"registries,omitempty"`
}

// Registry says how nodes reach a registry. A mirror is reached as its own entry says, if it has one.
type Registry struct {
	// Mirrors are URLs that are tried in order, before the registry itself.
	Mirrors []string `json:"mirrors,omitempty"`
	// CAFile names one of [Cluster.Files].
	CAFile   string `json:"caFile,omitempty"`
	Username string `json:"username,omitempty"`
	Password Secret `json:"password,omitzero"`
	// Insecure accepts any certificate, and plain HTTP.
	Insecure bool `json:"insecure,omitempty"`
}

// ExternalEtcd is an etcd cluster that someone else keeps.
type ExternalEtcd struct {
	// Endpoints are URLs with a port, sorted.
	Endpoints []string `json:"endpoints"`
	// CAFile and CertFile name two of [Cluster.Files].
	CAFile   string `json:"caFile,omitempty"`
	CertFile string `json:"certFile,omitempty"`
	// KeyFile is a secret, which the acting process reads.
	KeyFile string `json:"keyFile,omitempty"`
}
