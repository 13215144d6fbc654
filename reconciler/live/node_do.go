package live

import (
	"context"
	"slices"
	"strconv"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

var nodeLayout = kubernetes.Layout{
	Kubeadm: render.KubeadmFolder, Registries: render.RegistriesFolder, RegistryMark: render.RegistryMark, Duplicates: fsm.DuplicatesFolder, Components: render.ComponentsFolder,
	Balancer: render.PlacesOf(fsm.FileBalancer)[0].Path, Backends: render.PlacesOf(fsm.FileBackends)[0].Path,
	Keepalived: pathsOf(fsm.FileKeepalived),
	All:        slices.Concat(pathsOf(fsm.NodeFiles...), leafPaths(fsm.NodeLeaves...)),
	Policy:     kubernetes.PolicyLayout{Queue: render.PolicyQueue, Receipt: render.PolicyReceipt},
}

func pathsOf(managedFiles ...fsm.ManagedFile) (paths []string) {
	for _, managed := range managedFiles {
		paths = append(paths, placePaths(render.PlacesOf(managed))...)
	}
	return paths
}

func placePaths(places []render.Place) (paths []string) {
	for _, place := range places {
		paths = append(paths, place.Path)
	}
	return paths
}

func leafPaths(leaves ...fsm.ManagedFile) (paths []string) {
	for _, leaf := range leaves {
		certificate, key := render.LeafPlaces(leaf)
		paths = append(paths, certificate.Path, key.Path)
	}
	return paths
}

func (j job) demote(ctx context.Context) error {
	return j.run(ctx, nodeLayout.Demote(fsm.Strings(j.Duplicates), slices.Concat(pathsOf(fsm.ControlPlaneFiles...), leafPaths(fsm.ControlPlaneLeaves...))))
}

// etcdFolders returns where the host may keep etcd's data and snapshots, now or from an earlier life.
func (j job) etcdFolders() []string {
	folders := []string{j.subject.DataDir, j.Spec.Etcd.DataDir}
	if backup := j.Spec.Etcd.Backup; backup != nil {
		folders = append(folders, backup.HostDir)
	}
	return slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
}

// changeNode sends the files and has kubeadm do its part first, so that the gate is
// checked as late as it can be, and a refused setting disturbs nothing.
func (j job) changeNode(ctx context.Context) error {
	change, err := j.changeOf(ctx)
	if err != nil {
		return err
	}
	deliver := nodeLayout.Deliver(change)
	switch {
	case len(change.Generated) > 0 || len(change.Files) > 0 && (j.Verb == fsm.StartNode || j.Verb == fsm.RestartNode):
		if err := j.runSlowly(ctx, nodeLayout.Prepare(change)); err != nil {
			return err
		}
		deliver.Delivery = host.SentAhead
	case j.Verb == fsm.InstallNode:
		return j.runSlowly(ctx, deliver)
	}
	if j.Verb == fsm.JoinNode && len(j.Through) > 0 {
		if err := j.withAPI(ctx, j.register); err != nil {
			return err
		}
	}
	return j.run(ctx, deliver)
}

// stamp marks the manifests that the action makes.
func (j job) stamp() string {
	return render.Stamp(j.Fleet.Spec.Kubernetes.Version, strconv.FormatUint(uint64(j.Claim.Fence), 10))
}

func (j job) kubeadmInputs(node render.Node) []host.File {
	return hostFiles(j.Fleet.KubeadmInputs(node, j.stamp()))
}

func (j job) configure(ctx context.Context) error {
	want, node := j.Fleet.System(), j.subject.AsNode
	// The ConfigMap kubelet-config is the cluster's, whichever control plane makes it.
	node.Kubelet = ""
	ofKubeadm := fsm.Where(j.Files, func(managed fsm.ManagedFile) bool { return managed != fsm.FileClusterInfo })
	var made []string
	for _, managed := range ofKubeadm {
		if want[managed] != "" {
			made = append(made, string(managed))
		}
	}
	return j.withAPI(ctx, func(asking context.Context, client *kubernetes.Client) error {
		generation, err := client.ProxyGeneration(asking)
		if err == nil && len(ofKubeadm) > 0 {
			err = j.run(ctx, nodeLayout.Configure(j.kubeadmInputs(node), made))
		}
		if err == nil && j.Fleet.PublishedServer() != "" {
			// kubeadm may just have put the server of this host's admin.conf there.
			err = j.publishClusterInfo(asking, client)
		}
		for _, managed := range ofKubeadm {
			switch {
			case err != nil:
			case managed == fsm.FilePolicyAgent:
				err = j.configurePolicyAgent(asking, client, want[managed])
			default:
				err = client.Receipt(asking, string(managed), string(want[managed]), generation)
			}
		}
		return err
	})
}

func (j job) deleteNode(ctx context.Context) error {
	if err := j.checkGate(ctx); err != nil {
		return err
	}
	return j.withAPI(ctx, func(asking context.Context, client *kubernetes.Client) error {
		if !j.Lost {
			if err := j.runWithin(ctx, j.Linger(), nodeLayout.StopKubelet()); err != nil {
				return err
			}
		}
		return client.DeleteNode(asking, j.fence(), j.Host.Name)
	})
}
