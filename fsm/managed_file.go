package fsm

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/reckon/reckon/config"
)

// ManagedFile is one of the files that make up a member or a node.
type ManagedFile string

// The managed files of a member. A leaf certificate and its key count as one.
const (
	FileEtcd       ManagedFile = "etcd"
	FileEtcdctl    ManagedFile = "etcdctl"
	FileEtcdutl    ManagedFile = "etcdutl"
	FileLauncher   ManagedFile = "etcd-start"
	FileUnit       ManagedFile = "etcd.service"
	FileFlags      ManagedFile = "etcd.flags"
	FileCA         ManagedFile = "ca.crt"
	FileCAKey      ManagedFile = "ca.key"
	FileServerCert ManagedFile = "server.crt"
	FilePeerCert   ManagedFile = "peer.crt"
	FileClientCert ManagedFile = "client.crt"
	// FileEnvironment keeps systemd's proxy variables from etcd. It takes effect at the next start, and calls for none.
	FileEnvironment ManagedFile = "etcd-environment"
	// FileBackupTimer is the timer, running, with its service and its script.
	FileBackupTimer ManagedFile = "etcd-backup.timer"
)

// Groups of managed files.
var (
	// Programs come from etcd's release.
	Programs = []ManagedFile{FileEtcd, FileEtcdctl, FileEtcdutl}
	// Setup is what the install action delivers.
	Setup = []ManagedFile{FileEtcd, FileEtcdctl, FileEtcdutl, FileLauncher, FileUnit, FileFlags, FileEnvironment}
	// Loaded is what a process reads only as it starts. Leaf certificates are
	// not among them: etcd reads those again for every handshake.
	Loaded = []ManagedFile{FileEtcd, FileLauncher, FileUnit, FileFlags, FileCA}
	// Leaves are the leaf certificates.
	Leaves = []ManagedFile{FileServerCert, FilePeerCert, FileClientCert}
)

// Digest is a SHA-256 sum in hexadecimal.
type Digest string

// DigestOf returns the digest of content.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest(hex.EncodeToString(sum[:]))
}

// Digests says what some managed files hold.
type Digests map[ManagedFile]Digest

// Differing returns those of the managed files in which d and other differ.
func (d Digests) Differing(other Digests, files []ManagedFile) []ManagedFile {
	return Where(files, func(file ManagedFile) bool { return d[file] != other[file] })
}

// With returns a copy that also holds the other's managed files.
func (d Digests) With(other Digests) Digests {
	merged := make(Digests, len(d)+len(other))
	maps.Copy(merged, d)
	maps.Copy(merged, other)
	return merged
}

// Without returns a copy that lacks the managed files.
func (d Digests) Without(files ...ManagedFile) Digests {
	rest := maps.Clone(d)
	maps.DeleteFunc(rest, func(file ManagedFile, _ Digest) bool { return slices.Contains(files, file) })
	return rest
}

// Project is an upstream project, or a program that has a download of its own.
type Project string

// The projects.
const (
	ProjectEtcd       Project = "etcd"
	ProjectContainerd Project = "containerd"
	ProjectRunc       Project = "runc"
	ProjectCrictl     Project = "crictl"
	ProjectCNI        Project = "cni-plugins"
	ProjectKubeadm    Project = "kubeadm"
	ProjectKubelet    Project = "kubelet"
	ProjectKubectl    Project = "kubectl"
)

// Programs returns the managed files that come from the project's download.
func (p Project) Programs() []ManagedFile {
	switch p {
	case ProjectEtcd:
		return Programs
	case ProjectContainerd:
		return []ManagedFile{FileContainerd, FileCtr, FileShim}
	case ProjectCNI:
		return CNIPlugins
	default:
		return []ManagedFile{ManagedFile(p)}
	}
}

// ReleaseID names a download.
type ReleaseID struct {
	Project Project        `json:"project"`
	Version config.Version `json:"version"`
	Arch    string         `json:"arch"`
}

func (r ReleaseID) String() string {
	return string(r.Project) + " " + r.Version.String() + " for " + r.Arch
}

// Previous stands in an observation for the digest of what a service has loaded, and has since been replaced.
const Previous Digest = "previous"
