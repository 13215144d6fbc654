package config

import (
	"strings"
	"testing"
)

// withExternal returns a Kubernetes file whose external etcd is on line 5.
func withExternal(keys string) string {
	return head + "nodes: [{name: a, address: 192.0.2.1, roles: control-plane}]\n" + someKubernetes + "\netcd: {external: {" + keys + "}}\n"
}

func TestExternalEtcdIsAllThatItsSectionHolds(t *testing.T) {
	file, err := Parse("cluster.yaml", []byte(withExternal(`endpoints: ["https://B:12379/", a, "2001:db8::1", "https://a:2379"]`)))
	must(t, err)
	equal(t, file.Warnings, nil)
	equal(t, file.Cluster.Etcd, Etcd{External: &ExternalEtcd{Endpoints: []string{"https://[2001:db8::1]:2379", "https://a:2379", "https://b:12379"}}})
	warnsOf(t, withExternal("endpoints: 'http://a'"), "is plain HTTP")
}

func TestBadExternalEtcdsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "a.crt", newCertificate(t))
	edit := func(old, text string) string { return strings.Replace(withExternal("endpoints: a"), old, text, 1) }
	refusals{
		"empty":          {edit("{endpoints: a}", ""), "etcd.external.endpoints is missing"},
		"misspelt":       {edit("external", "externl"), `did you mean "external"?`},
		"not nested":     {edit("external: {endpoints: a}", "endpoints: a"), `it belongs under "external"`},
		"and members":    {edit("control-plane", "[control-plane, etcd]"), ":3:62: the role etcd has reckon build an etcd"},
		"and a version":  {edit("external", "version: 3.6.17, external"), ":5:8: etcd.version is for an etcd that reckon builds"},
		"and a folder":   {edit("external", "dataDir: /var/lib/etcd, external"), "etcd.dataDir is for an etcd that reckon builds"},
		"no kubernetes":  {withEtcd("{external: {endpoints: a}}"), "etcd.external needs a kubernetes section"},
		"a path":         {withExternal("endpoints: a/v3"), "cannot have a path"},
		"no key":         {withExternal("endpoints: a, caFile: a.crt, certFile: a.crt"), "etcd.external.keyFile is missing"},
		"no certificate": {withExternal("endpoints: a, caFile: a.crt, keyFile: a.key"), "etcd.external.certFile is missing"},
		"no CA":          {withExternal("endpoints: a, certFile: a.crt, keyFile: a.key"), "etcd.external.caFile is missing"},
		"HTTP and a CA":  {withExternal("endpoints: 'http://a', caFile: a.crt"), "kubeadm refuses together with certificates"},
	}.run(t)
}
