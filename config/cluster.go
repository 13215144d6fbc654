package config

// APIVersion is the only value that a file's apiVersion may have.
const APIVersion = "reckon/v1"

// Cluster is a cluster file after expansion, defaulting and validation.
//
// Two files that mean the same give equal values: lists whose order means
// nothing are sorted, names are in lower case, addresses have one spelling and
// paths are absolute. Its JSON form is what a revision stores.
type Cluster struct {
	// APIVersion is always the constant [APIVersion].
	APIVersion string `json:"apiVersion"`
	// Name cannot change once the cluster exists.
	Name  string `json:"name"`
	Nodes []Node `json:"nodes"` // sorted by name
	// Etcd is the etcd that the hosts run, or use.
	Etcd Etcd `json:"etcd"`
	// Kubernetes and Containerd are both nil for an etcd cluster alone.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	Containerd *Containerd `json:"containerd,omitempty"`
	// HostAliases holds the address of each name that is kept in every host's /etc/hosts.
	HostAliases map[string]string `json:"hostAliases,omitempty"`
	// Prepare says what reckon does to make hosts fit.
	Prepare Prepare `json:"prepare,omitzero"`
	// Certificates, Artifacts and Policy are the file's sections, with their defaults.
	Certificates Certificates `json:"certificates"`
	Artifacts    Artifacts    `json:"artifacts,omitzero"`
	Policy       Policy       `json:"policy"`
	// Vars are the variables of every task.
	Vars   Vars    `json:"vars,omitempty"`
	Tasks  []Task  `json:"tasks,omitempty"`  // in the file's order
	Addons []Addon `json:"addons,omitempty"` // sorted by name
	// Notifications are the receivers of events, sorted by name.
	Notifications []Receiver `json:"notifications,omitempty"`
	// Files holds the content of every file that the cluster file names and that is no secret, by absolute path.
	Files map[string][]byte `json:"files,omitempty"`
}

// Node is one host.
type Node struct {
	Name string `json:"name" jsonschema:"required" doc:"A unique DNS name. It may hold a range, as in w[01:20]."`
	// Address is where SSH reaches the host: an IP address, a DNS name or an
	// alias from OpenSSH's configuration.
	Address string `json:"address" jsonschema:"required" doc:"Where SSH reaches the host: an IP address, a DNS name or an alias from OpenSSH's configuration. It may hold a range."`
	// InternalAddress is where the other hosts reach it. It defaults to Address.
	InternalAddress string            `json:"internalAddress" doc:"Where the other hosts reach this host; by default its address. It may hold a range."`
	Roles           []Role            `json:"roles" jsonschema:"required" doc:"What the host runs. A control plane runs ordinary pods only if it is a worker too."`
	Labels          map[string]string `json:"labels,omitempty" doc:"The node's labels. Kubernetes' rules for labels apply."`
	Taints          []Taint           `json:"taints,omitempty" doc:"The node's taints, each as key=value:Effect, key:Effect or {key, value, effect}."`         // sorted by key and effect
	StartupTaints   []Taint           `json:"startupTaints,omitempty" doc:"Taints that the Node gets only when it is made, for another controller to remove."` // likewise
	Kubelet         Fields            `json:"kubelet,omitempty" doc:"Fields of a KubeletConfiguration for this node. They are laid over kubernetes.kubelet."`
	Vars            Vars              `json:"vars,omitempty" doc:"Variables for tasks on this node. They override the top-level vars."`
	// SSH is the file's ssh section with this node's overrides laid over it.
	SSH SSH `json:"ssh,omitzero" doc:"SSH settings for this node. They override the top-level ssh section."`
}

// Role is a job that a node does in the cluster.
type Role string

// The roles.
const (
	RoleEtcd         Role = "etcd"
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
)

// SSH says how to log in to a host. What is unset comes from OpenSSH's
// configuration and agent, as the acting process finds them.
type SSH struct {
	User           string        `json:"user,omitempty" doc:"The user to log in as: root, or a user with sudo."`
	Port           int           `json:"port,omitempty" doc:"sshd's port."`
	IdentityFile   string        `json:"identityFile,omitempty" doc:"The path of a private key."`
	KnownHostsFile string        `json:"knownHostsFile,omitempty" doc:"The path of a known_hosts file, in place of OpenSSH's usual ones."`
	HostKeys       HostKeyPolicy `json:"hostKeys,omitempty" doc:"strict refuses an unknown host key, and accept-new trusts it on first use. Both refuse a key that has changed."`
	ProxyJump      string        `json:"proxyJump,omitempty" doc:"Jump hosts as [user@]host[:port], with commas between several."`
	ConfigFile     string        `json:"configFile,omitempty" doc:"The path of an OpenSSH configuration, in place of ~/.ssh/config."`
	Password       Secret        `json:"password,omitzero" doc:"The login password, as {env: NAME} or {file: PATH}."`
	Passphrase     Secret        `json:"passphrase,omitzero" doc:"The passphrase of the private key, as {env: NAME} or {file: PATH}."`
	SudoPassword   Secret        `json:"sudoPassword,omitzero" doc:"The password for sudo, as {env: NAME} or {file: PATH}."`
}

// HostKeyPolicy says what to do about a host whose key is not known yet.
type HostKeyPolicy string

// The host key policies. Neither accepts a key that has changed.
const (
	HostKeysStrict    HostKeyPolicy = "strict"
	HostKeysAcceptNew HostKeyPolicy = "accept-new"
)

// Etcd describes the etcd cluster.
type Etcd struct {
	// External is set, and nothing else is, for an etcd that reckon only watches.
	External *ExternalEtcd `json:"external,omitempty"`
	// Version is the release that the members are to run.
	Version Version `json:"version,omitzero"`
	// DataDir is the data folder on every member.
	DataDir string `json:"dataDir,omitempty"`
	// Args are extra flags, by name without the leading dashes.
	Args map[string]string `json:"args,omitempty"`
	// SANs are extra names and addresses for every member's server certificate.
	SANs []string `json:"sans,omitempty"`
	// Backup is nil if backups are off.
	Backup *Backup `json:"backup,omitempty"`
}

// Backup says how often etcd is backed up, and where to.
type Backup struct {
	// Every is the time between backups.
	Every Duration `json:"every"`
	// Keep is how many backups pruning leaves.
	Keep int `json:"keep"`
	// HostDir is the folder on each member that holds its own snapshots.
	HostDir string `json:"hostDir"`
	// To is an absolute folder or s3://bucket[/prefix], without a final slash.
	// Empty means the folder "backups" in the acting process's state folder.
	To string `json:"to,omitempty"`
	// S3 is set exactly if To is an s3:// URL.
	S3 *S3 `json:"s3,omitempty"`
	// Recipients are the sorted public keys, age or SSH, that open a backup beside the key file.
	// Nil means the SSH login key, if that alone gives root on every member and control plane.
	Recipients []string `json:"recipients,omitzero"`
	// NotContinuous leaves the writes between backups unrecorded.
	NotContinuous bool `json:"notContinuous,omitempty"`
}

// Continuous reports whether backups are on, and every write between them is to be recorded.
func (b *Backup) Continuous() bool { return b != nil && !b.NotContinuous }

// S3 says how to reach a bucket.
type S3 struct {
	// Endpoint is http(s)://host[:port]. Empty means AWS.
	Endpoint string `json:"endpoint,omitempty" doc:"The S3 server as host[:port]; by default AWS. The scheme defaults to https://."`
	// Region is asked of the server if it is empty.
	Region string `json:"region,omitempty" doc:"The bucket's region. By default reckon asks the server."`
	// AccessKey and SecretKey are both set, or else credentials come from AWS's usual places.
	AccessKey Secret `json:"accessKey,omitzero" doc:"The access key, as {env: NAME} or {file: PATH}. By default reckon uses the standard AWS credential sources."`
	SecretKey Secret `json:"secretKey,omitzero" doc:"The secret key, as {env: NAME} or {file: PATH}."`
	// CAFile is the key in [Cluster.Files] of a private CA's certificates.
	CAFile string `json:"caFile,omitempty" doc:"The path of a private CA's certificates."`
}

// Certificates says how long the hosts' certificates last.
type Certificates struct {
	Validity    Duration `json:"validity" doc:"How long a host's certificates last; at least 1m."`
	RenewBefore Duration `json:"renewBefore" doc:"How long before expiry they are renewed; by default a third of the validity."`
}

// Artifacts says where releases are downloaded from.
type Artifacts struct {
	// Mirror is a folder or URL that holds each download at
	// <mirror>/<origin host>/<origin path>. Empty means the origin itself.
	Mirror string `json:"mirror,omitempty" doc:"A folder or an http(s) URL with downloads and images, as reckon bundle fills it."`
	// HostsDownload is nil where it has its default. [Artifacts.DownloadedByHosts] gives its effect.
	HostsDownload *bool `json:"hostsDownload,omitempty" doc:"Whether hosts download programs and images for themselves, and get them over SSH only if that fails. By default they do from a mirror's URL, and never from upstream."`
}

// DownloadedByHosts reports whether hosts are to download for themselves. Unless
// the file asks for it, they contact no server that the file does not name.
func (a Artifacts) DownloadedByHosts() bool {
	if a.HostsDownload != nil {
		return *a.HostsDownload
	}
	return isURL(a.Mirror)
}
