package config

import (
	"strings"
	"testing"
)

func TestComponentsKeepTheirArgsAndVolumes(t *testing.T) {
	got := kubernetesOf(t, `apiServer: {args: {--v: 02, bind-address: "::"}, volumes: [
		{name: b, hostPath: /var/log//b/}, {name: a, hostPath: /a, mountPath: /etc/a, readOnly: true, pathType: File}]},
		scheduler: {args: {bind-address: 0.0.0.0}}, network: {plugin: none}, controllerManager: {args: {node-cidr-mask-size: 25}}`)
	equal(t, got.APIServer, Component{
		Args:    map[string]string{"v": "02", "bind-address": "::"},
		Volumes: []Volume{{"a", "/a", "/etc/a", true, "File"}, {"b", "/var/log/b", "/var/log/b", false, ""}},
	})
}

func TestFlagsOfComponentsThatReckonOwnsAreRefused(t *testing.T) {
	for component, flags := range map[string]string{
		"apiServer": `etcd-servers etcd-cafile etcd-certfile etcd-keyfile advertise-address secure-port service-cluster-ip-range
			client-ca-file tls-cert-file tls-private-key-file service-account-signing-key-file`,
		"controllerManager": `kubeconfig secure-port cluster-cidr service-cluster-ip-range root-ca-file cluster-signing-cert-file
			cluster-signing-kubelet-client-key-file allocate-node-cidrs node-cidr-mask-size node-cidr-mask-size-ipv6`,
		"scheduler": "kubeconfig secure-port",
	} {
		for flag := range strings.FieldsSeq(flags) {
			refusals{flag: {withKubernetes(component + ": {args: {" + flag + ": x}}"), component + ".args: the flag " + flag + " belongs to reckon; "}}.run(t)
		}
	}
}

func TestBadComponentsAreRefused(t *testing.T) {
	volumes := func(items string) string { return withKubernetes("apiServer: {volumes: [" + items + "]}") }
	refusals{
		"API on loopback": {withKubernetes("apiServer: {args: {bind-address: 127.0.0.1}}"), "use 0.0.0.0 or ::"},
		"one address":     {withKubernetes("scheduler: {args: {bind-address: 192.0.2.1}}"), "use 127.0.0.1, 0.0.0.0 or ::"},
		"not a flag":      {withKubernetes("scheduler: {args: {logLevel: 2}}"), "write it as kube-scheduler --help does"},
		"no name":         {volumes("{hostPath: /a}"), "volumes[0].name is missing"},
		"bad name":        {volumes("{name: A_b, hostPath: /a}"), "cannot name a volume"},
		"kubeadm's name":  {volumes("{name: k8s-certs, hostPath: /a}"), "would replace kubeadm's own volume"},
		"no path":         {volumes("{name: a}"), "volumes[0].hostPath is missing"},
		"relative path":   {volumes("{name: a, hostPath: audit}"), `start it with "/"`},
		"name twice":      {volumes("{name: a, hostPath: /a}, {name: a, hostPath: /b}"), "a is given twice"},
		"mount twice":     {volumes("{name: a, hostPath: /a}, {name: b, hostPath: /b, mountPath: /a/}"), "another volume is mounted at /a"},
		"path type":       {volumes("{name: a, hostPath: /a, pathType: directory}"), `did you mean "Directory"?`},
	}.run(t)
}
