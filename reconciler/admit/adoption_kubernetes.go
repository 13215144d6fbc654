package admit

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (j *judge) checkKubernetes() {
	var nodes []Finding
	for _, f := range j.reached {
		switch maker := f.nodeMaker(); {
		case maker == "":
		case maker == fsm.ByOther && j.spec.Kubernetes == nil:
			j.lose(f, "it is a node of Kubernetes, which is left alone, so its API servers will not follow etcd's members", "to adopt that too, describe it in the file")
		case f.hasControlPlane() && !f.Node.Has(config.RoleControlPlane):
			j.refuse(f, "it has a control plane, and lacks that role in the file", "give it the role control-plane, and take that away afterwards")
		case !f.Node.RunsKubelet():
			j.refuse(f, "it is a node of Kubernetes, and has no such role in the file", "give it the role worker, and take that away afterwards")
		default:
			nodes = append(nodes, f)
		}
	}
	foreign := slices.ContainsFunc(nodes, func(f Finding) bool { return f.nodeMaker() == fsm.ByOther })
	switch {
	case len(j.verdict.Refusals) > 0:
	case len(nodes) == 0 && slices.ContainsFunc(j.Hosts, func(f Finding) bool { return f.Failure != nil && f.Node.RunsKubelet() }):
		// To go on would be to make new keys for nodes that may have some.
		j.refuse(whole, "no node of Kubernetes is within reach", "bring a control plane back; reckon needs its keys")
	case len(nodes) == 0 && j.spec.Etcd.External != nil:
		j.refuse(whole, "no host is a node of Kubernetes, so there is nothing to adopt", "reckon apply builds a new cluster")
	case len(nodes) == 0:
	case j.Keys == nil:
		j.refuse(whole, j.KeysTrouble, "reckon needs the keys that kubeadm keeps in /etc/kubernetes/pki, from a control plane within reach")
	case foreign && j.Nodes == nil:
		j.refuse(whole, "no API server answers at "+render.LocalAPI+" of its own host", "bring one back; reckon needs that port")
	default:
		j.shareSubnets()
		for _, f := range nodes {
			j.checkNode(f)
		}
		j.checkNodeList()
		if foreign {
			j.checkProxy()
		}
	}
}

// addressOf returns a node's internal address, resolved, if anyone knows it.
func (j *judge) addressOf(f Finding) netip.Addr {
	if address, err := netip.ParseAddr(f.Node.InternalAddress); err == nil {
		return address
	}
	if f.Observation != nil && f.Observation.Node != nil && f.Observation.Node.IP.IsValid() {
		return f.Observation.Node.IP
	}
	return j.Nodes[f.Node.Name].IP
}

func (j *judge) isListed(f Finding) bool {
	_, listed := j.Nodes[f.Node.Name]
	return f.Node.RunsKubelet() && (listed || j.Nodes == nil && j.verdict.Cluster.Subnets[f.Node.Name] != 0)
}

// shareSubnets takes each node's word for its own share of the pod network, and the others' for one that is out of reach.
func (j *judge) shareSubnets() {
	shares, subnets := map[netip.Addr]int{}, map[string]int{}
	for _, f := range j.reached {
		maps.Copy(shares, f.Setup.Shares)
	}
	for _, f := range j.Hosts {
		address := j.addressOf(f)
		if share := cmp.Or(f.Setup.Shares[address], shares[address]); share != 0 && f.Node.RunsKubelet() {
			subnets[f.Node.Name] = share
			delete(shares, address)
		}
	}
	j.verdict.Cluster.Subnets = subnets
	if j.Nodes == nil {
		for _, address := range slices.SortedFunc(maps.Keys(shares), netip.Addr.Compare) {
			j.refuse(whole, "the pod network has a node at "+address.String()+", and the file has none", "add it to the file, and drop it afterwards")
		}
	}
}

// checkNodeList refuses Nodes that the file lacks: they would be cut off, or left behind by an upgrade.
func (j *judge) checkNodeList() {
	strays := maps.Clone(j.Nodes)
	for _, f := range j.Hosts {
		listed, isListed := j.Nodes[f.Node.Name]
		if address := j.addressOf(f); isListed && listed.IP.IsValid() && listed.IP != address {
			j.refuse(f, fmt.Sprintf("its Node has the address %s, not %s", listed.IP, address), "set the node's internalAddress")
		}
		if f.Node.RunsKubelet() {
			delete(strays, f.Node.Name)
		}
	}
	if len(strays) > 0 {
		j.refuse(whole, "Kubernetes has nodes that the file does not: "+strings.Join(slices.Sorted(maps.Keys(strays)), ", "),
			"add each under that name, and drop it afterwards; or if it is gone: kubectl delete node")
	}
}

// mustMatch refuses a key of the file that cannot change under a running cluster.
func (j *judge) mustMatch(f Finding, key, runs, file string) {
	if runs != file {
		j.refuse(f, fmt.Sprintf("it runs with %s %s, and the file says %s", key, runs, file), "set kubernetes."+key+" to "+runs)
	}
}

func (j *judge) checkNode(f Finding) {
	spec, setup := j.spec.Kubernetes, f.Setup
	if setup.Kubelet == nil && f.nodeMaker() == fsm.ByReckon {
		// It has yet to join.
		return
	}
	plugin := config.NetworkNone
	if setup.Builtin {
		plugin = config.NetworkBuiltin
	}
	j.mustMatch(f, "network.plugin", string(plugin), string(spec.Network.Plugin))
	if domain := flatten(setup.Kubelet)["clusterDomain"]; domain != "" {
		j.mustMatch(f, "network.dnsDomain", domain, spec.Network.DNSDomain)
	}
	if f.hasControlPlane() {
		api, manager := setup.Flags[string(fsm.APIServer)], setup.Flags[string(fsm.ControllerManager)]
		j.mustMatch(f, "network.services", api["service-cluster-ip-range"], spec.Network.Services.String())
		if pods := manager["cluster-cidr"]; pods != "" {
			j.mustMatch(f, "network.pods", pods, spec.Network.Pods.String())
		}
		if own := spec.APIServer.Args[encryptionFlag]; own == "" || own != api[encryptionFlag] {
			j.mustMatch(f, "encryptSecrets", strconv.FormatBool(api[encryptionFlag] != ""), strconv.FormatBool(spec.EncryptSecrets))
		}
	}
	j.checkKubernetesVersion(f)
	if runs, file := setup.Versions[string(fsm.Containerd)], j.spec.Containerd.Version; runs != file && runs.Major != 0 {
		j.lose(f, fmt.Sprintf("it runs containerd %s, and will be drained to move to %s", runs, file), "to keep it: containerd.version")
	}
	if f.nodeMaker() == fsm.ByOther {
		j.checkForeignNode(f)
	}
}

const encryptionFlag = "encryption-provider-config"

func (j *judge) checkKubernetesVersion(f Finding) {
	file, kubelet := j.spec.Kubernetes.Version, j.Nodes[f.Node.Name].Version
	runs := cmp.Or(f.Observation.Node.Services[fsm.APIServer].Version, kubelet)
	// A cluster of reckon's own may have lost its log in the middle of an upgrade.
	upgrading := f.nodeMaker() == fsm.ByReckon && runs.Minor < file.Minor && (runs.Minor+1 == file.Minor || !f.hasControlPlane())
	switch {
	case runs == file || runs.Major == 0:
	case runs.Minor == file.Minor || upgrading:
		j.lose(f, fmt.Sprintf("it runs Kubernetes %s, and will move to %s", runs, file), "to keep it: kubernetes.version")
	default:
		j.refuse(f, fmt.Sprintf("it runs Kubernetes %s, and the file says %s", runs, file),
			"set kubernetes.version to that, and upgrade afterwards; a version that reckon does not take must first be upgraded with the tool that has set it up")
	}
}

// checkForeignNode refuses what reckon's layout would break under the running pods, and names what it would drop.
func (j *judge) checkForeignNode(f Finding) {
	const unfit = "reckon takes over nodes whose kubelet and containerd use the systemd cgroup driver, overlayfs and their usual folders"
	seen, setup := f.Observation.Node, f.Setup
	flags, kubelet := setup.Flags[string(fsm.Kubelet)], flatten(setup.Kubelet)
	_, listed := j.Nodes[f.Node.Name]
	switch runtime := cmp.Or(flags["container-runtime-endpoint"], kubelet["containerRuntimeEndpoint"]); {
	case !seen.Runs(fsm.Kubelet) || !seen.Services[fsm.Kubelet].Ready:
		j.refuse(f, "its kubelet is not running, or does not answer at 127.0.0.1:10248", "mend it, or run kubeadm reset on it")
		return
	case !listed:
		j.refuse(f, "Kubernetes has no Node of its name", "give it the name that kubectl get nodes shows")
	case !seen.Runs(fsm.Containerd) || runtime != "" && !strings.HasSuffix(runtime, "/run/containerd/containerd.sock") || slices.Contains(setup.Active, "docker.service"):
		j.refuse(f, "its pods do not run in a containerd of their own", unfit)
	case cmp.Or(flags["cgroup-driver"], kubelet["cgroupDriver"]) != "systemd":
		j.refuse(f, "its kubelet does not use the systemd cgroup driver", unfit)
	case cmp.Or(flags["root-dir"], "/var/lib/kubelet") != "/var/lib/kubelet":
		j.refuse(f, "its kubelet keeps its data in "+flags["root-dir"], unfit)
	}
	for name, value := range setup.Containerd {
		if name == "root" || name == "state" || strings.HasSuffix(name, ".snapshotter") && value != "overlayfs" {
			j.refuse(f, "its containerd has "+name+"="+value, unfit)
		}
	}
	if slices.Contains(setup.Manifests, "haproxy.yaml") && seen.Files[fsm.FileHostSetup] == "" {
		j.refuse(f, "it has a static pod haproxy, which is the name of reckon's own balancer",
			"in /etc/kubernetes/manifests, rename haproxy.yaml and the pod in it; it can go once the node has moved")
	}
	spec := j.spec.Kubernetes
	if dns := cmp.Or(flatten(spec.Kubelet)["clusterDNS"], usualDNS(spec.Network.Services)); kubelet["clusterDNS"] != dns {
		j.refuse(f, fmt.Sprintf("its pods find DNS at %s, and by the file they would look at %s", kubelet["clusterDNS"], dns),
			"set kubernetes.kubelet.clusterDNS to "+kubelet["clusterDNS"])
	}
	j.checkNames(f)
	j.loseNodeSettings(f)
	if f.hasControlPlane() {
		j.checkForeignControlPlane(f)
	}
}

// usualDNS returns what kubeadm makes clusterDNS: the tenth address of the Services.
func usualDNS(services netip.Prefix) string {
	address := services.Addr()
	for range 10 {
		address = address.Next()
	}
	return `["` + address.String() + `"]`
}

// checkNames sees to it that the API servers' new certificates, which they take up at once, keep the name that a kubelet dials.
func (j *judge) checkNames(f Finding) {
	dialled := (&url.URL{Host: f.Setup.API}).Hostname()
	if !j.any(func(other Finding) bool {
		return other.hasControlPlane() && slices.Contains(j.apiNames(other), dialled)
	}) {
		j.refuse(f, "its kubelet reaches the API as "+dialled+", which the new certificates would not be for", "add that to kubernetes.sans, or make it kubernetes.endpoint")
	}
}

func (j *judge) apiNames(f Finding) []string {
	return render.APINames(j.spec.Kubernetes, render.Node{HostID: f.id(), IP: j.addressOf(f)})
}

// keyFiles holds, by the API server's flag, the files that an adoption takes the cluster's keys from.
var keyFiles = map[string]string{
	"client-ca-file": "ca.crt", "tls-cert-file": "apiserver.crt", "requestheader-client-ca-file": "front-proxy-ca.crt",
	"service-account-key-file": "sa.pub", "service-account-signing-key-file": "sa.key",
}

func (j *judge) checkForeignControlPlane(f Finding) {
	spec, api := j.spec.Kubernetes, f.Setup.Flags[string(fsm.APIServer)]
	if !f.Observation.Node.Services[fsm.APIServer].Ready {
		j.refuse(f, "its API server is not ready at "+render.LocalAPI, "mend it; reckon needs that address and port")
	}
	for _, flag := range slices.Sorted(maps.Keys(keyFiles)) {
		// Kubespray links the first folder to the second.
		if path, name := api[flag], keyFiles[flag]; path != render.KubePKI+name && path != "/etc/kubernetes/ssl/"+name {
			j.refuse(f, fmt.Sprintf("its API server has --%s=%s", flag, path), "reckon takes over only kubeadm's own keys, here "+render.KubePKI+name)
		}
	}
	if f.Setup.Images != spec.ImageRepository {
		j.lose(f, "its images come from "+f.Setup.Images, "to keep it: kubernetes.imageRepository")
	}
	const issuer = "service-account-issuer"
	if file := cmp.Or(spec.APIServer.Args[issuer], "https://kubernetes.default.svc."+spec.Network.DNSDomain); api[issuer] != file {
		j.refuse(f, "its pods' tokens are issued as "+api[issuer]+", and would be refused", "set "+issuer+" in kubernetes.apiServer.args")
	}
	known := []string{"https://" + render.LocalEndpoint, "https://localhost:" + fsm.ClientPort}
	if external := j.spec.Etcd.External; external != nil {
		known = external.Endpoints
	}
	for endpoint := range strings.SplitSeq(api["etcd-servers"], ",") {
		if !slices.Contains(known, endpoint) && !slices.ContainsFunc(j.Hosts, func(other Finding) bool { return j.isMember(other) && other.id().ClientURL() == endpoint }) {
			j.refuse(f, "its API server uses the etcd at "+endpoint+", which the file does not describe", "put the etcd that it uses in the file")
		}
	}
	if prefix := api["etcd-prefix"]; prefix != "" && prefix != "/registry" && spec.APIServer.Args["etcd-prefix"] != prefix {
		j.refuse(f, "its API server keeps its objects under "+prefix, "set etcd-prefix in kubernetes.apiServer.args")
	}
	if lost := j.namesBeyond(f.Setup.APINames, j.apiNames(f)); len(lost) > 0 {
		j.lose(f, "the API server's certificate is also for "+strings.Join(lost, ", "), "to keep those: kubernetes.sans")
	}
	j.loseControlPlaneSettings(f)
}

func (j *judge) checkProxy() {
	runs, file := flatten(j.Proxy), flatten(j.spec.Kubernetes.KubeProxy)
	switch enabled := !j.spec.Kubernetes.KubeProxy.Off("enabled"); {
	case j.Proxy == nil && enabled:
		j.refuse(whole, "the cluster has no kube-proxy, and the file would add one", "set kubernetes.kubeProxy.enabled to false")
	case j.Proxy == nil:
	case !enabled:
		j.lose(whole, "kube-proxy is no longer kept up", "to keep it: kubernetes.kubeProxy.enabled")
	case cmp.Or(runs["mode"], "iptables") != cmp.Or(file["mode"], "iptables"):
		j.refuse(whole, "kube-proxy runs in the mode "+cmp.Or(runs["mode"], "iptables")+", whose rules would stay behind", "set kubernetes.kubeProxy.mode to that")
	default:
		maps.DeleteFunc(runs, func(_, value string) bool { return value == "false" })
		for _, setting := range runs.beyond(usualProxyFields, file) {
			j.lose(whole, "kube-proxy has "+setting, "to keep it: kubernetes.kubeProxy")
		}
	}
}
