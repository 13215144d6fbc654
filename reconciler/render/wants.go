package render

import (
	"maps"
	"reflect"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// Wants works out what nodes' managed files should hold. It remembers its answers, and what all nodes share.
type Wants struct {
	*Fleet
	shared map[sharing]fsm.Digest
	own    map[ownership]fsm.Digest
	nodes  map[Node]fsm.Digests
	// heldBack holds those that [Wants.For] has made.
	heldBack map[*Fleet]*Wants
}

type sharing struct {
	file                      fsm.ManagedFile
	controlPlane, hasBalancer bool
	// kubelet is set for the one file that differs from pool to pool.
	kubelet string
}

type ownership struct {
	file fsm.ManagedFile
	node Node
}

// Wants returns a new memory. It is not safe for concurrent use.
func (f *Fleet) Wants() *Wants {
	return &Wants{f, map[sharing]fsm.Digest{}, map[ownership]fsm.Digest{}, map[Node]fsm.Digests{}, map[*Fleet]*Wants{}}
}

// Renew returns a memory for the fleet as it is now, with all of this one that still holds. Either may be nil.
func (w *Wants) Renew(f *Fleet) *Wants {
	switch {
	case f == nil:
		return nil
	case w == nil || w.Spec != f.Spec || !maps.Equal(w.Defaults, f.Defaults):
		return f.Wants()
	case reflect.DeepEqual(w.Fleet, f):
		return w
	}
	renewed := f.Wants()
	renewed.own = w.own
	return renewed
}

// ownFiles differ from node to node, and follow from the node, the spec and the defaults alone.
var ownFiles = []fsm.ManagedFile{fsm.FileHostSetup, fsm.FileKubeletUnit}

// Of returns the digest of each managed file that a node should have, leaf certificates
// aside, or nil while a key or a download is lacking. The caller must not change them.
func (w *Wants) Of(node Node) fsm.Digests {
	return remember(w.nodes, node, func() fsm.Digests { return w.workOut(node) })
}

func remember[K comparable, V fsm.Digest | fsm.Digests](memory map[K]V, key K, workOut func() V) V {
	value, known := memory[key]
	if !known {
		value = workOut()
		memory[key] = value
	}
	return value
}

func (w *Wants) workOut(node Node) fsm.Digests {
	if w.Keys == nil || w.EtcdCA == nil && w.Spec.Etcd.External == nil || !node.IP.IsValid() || node.Subnet == 0 {
		return nil
	}
	releases := w.ReleasesOf(node)
	if slices.ContainsFunc(releases, func(release fsm.ReleaseID) bool { return w.Releases[release] == nil }) {
		return nil
	}
	want := make(fsm.Digests, len(fsm.NodeFiles))
	for _, release := range releases {
		maps.Copy(want, w.Releases[release])
	}
	for _, file := range fsm.NodeFiles {
		var digest fsm.Digest
		switch digestOf := func() fsm.Digest { return w.DigestOf(file, node) }; {
		case slices.Contains(fsm.NodePrograms, file):
		case slices.Contains(ownFiles, file):
			digest = remember(w.own, ownership{file, node}, digestOf)
		case file == fsm.FileAPIServer && node.ControlPlane, file == fsm.FileKeepalived:
			digest = digestOf()
		case file == fsm.FileKubeletSettings:
			digest = remember(w.shared, sharing{file: file, kubelet: node.Kubelet}, digestOf)
		default:
			digest = remember(w.shared, sharing{file: file, controlPlane: node.ControlPlane, hasBalancer: node.HasBalancer}, digestOf)
		}
		if digest != "" {
			want[file] = digest
		}
	}
	return want
}

// DigestOf returns what a managed file that is no program should hold, or nothing if the node should not have it.
func (f *Fleet) DigestOf(file fsm.ManagedFile, node Node) fsm.Digest {
	switch {
	case slices.Contains(fsm.Generated, file):
		return f.inputsOf(file, node)
	case file == fsm.FileKubeCA, file == fsm.FileKubeKeys && node.ControlPlane:
		return f.Keys.Files[file]
	case file == fsm.FileEtcdTrust && node.ControlPlane && f.Spec.Etcd.External == nil:
		return Sums{etcdCAPath: f.EtcdCA.Files[fsm.FileCA]}.Digest()
	}
	return SumsOf(f.Texts(file, node, Veiled)).Digest()
}
