package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/containerd"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// SourceOf returns where upstream publishes a release.
func SourceOf(release fsm.ReleaseID) artifact.Source {
	switch version, arch := release.Version, release.Arch; release.Project {
	case fsm.ProjectEtcd:
		return etcd.Release(version, arch)
	case fsm.ProjectContainerd:
		return containerd.Release(version, arch)
	case fsm.ProjectRunc:
		return containerd.Runc(version, arch)
	case fsm.ProjectCrictl:
		return containerd.Crictl(version, arch)
	case fsm.ProjectCNI:
		return containerd.CNIPlugins(version, arch)
	default:
		return kubernetes.Release(string(release.Project), version, arch)
	}
}

func (j job) download(ctx context.Context, release fsm.ReleaseID) (map[string]artifact.File, error) {
	files, err := j.artifacts.Fetch(ctx, SourceOf(release), j.Spec.Artifacts.Mirror, j.Progress)
	if _, ok := errors.AsType[*artifact.ChecksumError](err); ok {
		return nil, &reconciler.Fault{Err: err, Fix: "replace the download with upstream's own"}
	}
	return files, err
}

func (j job) fetch(ctx context.Context) error {
	files, err := j.download(ctx, j.Release)
	if err != nil {
		return err
	}
	j.yield.Programs = fsm.Digests{}
	for _, managed := range j.Release.Project.Programs() {
		j.yield.Programs[managed] = fsm.Digest(files[string(managed)].SHA256)
	}
	return nil
}

// program returns the file with a program of a release, which must have the digest that the log holds.
func (j job) program(ctx context.Context, file host.File, managed fsm.ManagedFile, release fsm.ReleaseID, digest fsm.Digest) (host.File, error) {
	programs, err := j.download(ctx, release)
	if err != nil {
		return file, err
	}
	program := programs[string(managed)]
	if fsm.Digest(program.SHA256) != digest {
		return file, &reconciler.Fault{
			Err: fmt.Errorf("%s %s is not the program that was first downloaded under that version", managed, release.Version),
			Fix: "put the original release back in the mirror, and delete the downloads folder in the state folder",
		}
	}
	return file.WithParcel(j.parcel(SourceOf(release), program)), nil
}

func (j job) parcel(source artifact.Source, file artifact.File) artifact.Parcel {
	parcel := j.artifacts.Parcel(file)
	if j.HostsDownload {
		parcel.Origin = j.artifacts.Origin(source, j.Spec.Artifacts.Mirror, file)
	}
	return parcel
}

// linkMemory is how long a host's link is remembered: long enough for its programs and images, and not past a repair of the network.
const linkMemory = 10 * time.Minute

// linkKey changes with whatever may let a download succeed that has failed.
type linkKey struct {
	host    fsm.HostID
	mirror  string
	retries int
}

// act runs a script over the runner's link, and notes in the yield how its programs and images got there.
func (j job) act(ctx context.Context, remote host.Runner, preconditions host.Preconditions, script host.Script) error {
	key := linkKey{j.runner.ID, j.Spec.Artifacts.Mirror, j.Retries}
	link, known := j.links.LoadOrStore(key, new(host.Link))
	if links := &j.links; !known {
		time.AfterFunc(linkMemory, func() { links.Delete(key) })
	}
	traffic, err := link.(*host.Link).Act(ctx, remote, preconditions, script, j.Progress)
	if traffic != (host.Traffic{}) {
		sum := &j.yield.Transfer
		sum.Downloaded, sum.Sent, sum.OverSSH = sum.Downloaded+traffic.Downloaded, sum.Sent+traffic.Sent, sum.OverSSH+traffic.OverSSH
		sum.Fallback = cmp.Or(sum.Fallback, traffic.Fallback)
	}
	return err
}
