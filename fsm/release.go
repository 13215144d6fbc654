package fsm

import (
	"github.com/reckon/reckon/config"
)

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
