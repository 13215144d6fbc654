package importer

import "strings"

// kubeadmDocuments are those that may follow a sealer Cluster. Any may be nil.
type kubeadmDocuments struct{ cluster, kubelet, kubeProxy *setting }

func (d *draft) kubeadmDocuments() kubeadmDocuments {
	k := kubeadmDocuments{
		cluster:   d.find("kubeadm.k8s.io/", "ClusterConfiguration"),
		kubelet:   d.find("kubelet.config.k8s.io/", "KubeletConfiguration"),
		kubeProxy: d.find("kubeproxy.config.k8s.io/", "KubeProxyConfiguration"),
	}
	// sealer's own kind has the fields of all of kubeadm's in one mapping.
	if own := d.find("sealer.", "KubeadmConfig"); k.cluster == nil {
		own.at("metadata", "name").use()
		k.cluster = own.at("spec")
	}
	return k
}

// kubeadm carries all but the versions and the networks.
func (d *draft) kubeadm(from kubeadmDocuments) {
	k := d.in("kubernetes")
	// sealer's name for the API leads to a balancer on each node, as reckon's own does.
	if endpoint := from.cluster.at("controlPlaneEndpoint"); !endpoint.useIf("apiserver.cluster.local:6443") {
		k.carry("endpoint", endpoint)
	}
	d.sans("kubernetes", from.cluster.at("apiServer", "certSANs"))
	if repository := from.cluster.at("imageRepository"); strings.HasPrefix(repository.text(), "sea.hub") {
		repository.leave("it is sealer's own registry, which reckon does not run")
	} else {
		d.imageRepository(repository)
	}
	for _, component := range components {
		k.in(component, "args").args(from.cluster.at(component, "extraArgs"))
		k.in(component).carry("volumes", from.cluster.at(component, "extraVolumes"))
	}
	d.plainSecrets()
	k.in("kubelet").fields(from.kubelet, "clusterDomain")
	k.in("kubeProxy").fields(from.kubeProxy, "")
	k.in("kubeProxy").carry("mode", d.byDefault(from.kubeProxy.at("mode"), "ipvs"))
}

// fields carries those of one of upstream's documents, but for one that has its place elsewhere.
func (s section) fields(document *setting, elsewhere string) {
	for _, field := range document.entries() {
		if field.key != "apiVersion" && field.key != "kind" && field.key != elsewhere {
			s.carry(field.key, field)
		}
	}
}
