package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// checker validates the sections of a file, and gives each value its one spelling.
type checker struct {
	*report
	// dir is where the file's relative paths start.
	dir    string
	inputs *inputs
	// files becomes [Cluster.Files].
	files map[string][]byte
}

func (c checker) cluster(doc document) *Cluster {
	if c.require("apiVersion", doc.APIVersion != "", "apiVersion: "+APIVersion) {
		c.check("apiVersion", oneOf(doc.APIVersion, APIVersion))
	}
	if c.require("name", doc.Name != "", "name: prod") {
		c.check("name", checkClusterName(doc.Name))
	}
	artifacts := c.artifacts(doc.Artifacts)
	nodes := c.nodes(doc.Nodes, c.ssh("ssh", doc.SSH))
	cluster := &Cluster{
		APIVersion:   APIVersion,
		Name:         doc.Name,
		Nodes:        sortedNodes(nodes),
		Etcd:         c.etcd(doc.Etcd),
		HostAliases:  c.hostAliases(doc.HostAliases),
		Prepare:      c.prepare(doc.Prepare),
		Certificates: c.certificates(doc.Certificates),
		Artifacts:    artifacts,
		Policy:       c.policy(doc.Policy, sortedNodes(nodes)),
	}
	if c.written("kubernetes") {
		cluster.Kubernetes = c.kubernetes(doc.Kubernetes, nodes)
		cluster.Containerd = c.containerd(doc.Containerd, cluster.Kubernetes.Version)
	}
	for _, path := range []string{"containerd", "etcd.external"} {
		if c.written(path) {
			c.needKubernetes(path, path)
		}
	}
	cluster.Vars = c.vars("vars", doc.Vars)
	cluster.Tasks = c.tasks(doc.Tasks, cluster)
	cluster.Addons = c.addons(doc.Addons, cluster.Policy.ReadyTimeout)
	cluster.Notifications = c.notifications(doc.Notifications)
	cluster.Files = nilIfEmpty(c.files)
	return cluster
}

// nilIfEmpty gives an empty map the one spelling that it has after a trip through JSON.
func nilIfEmpty[M ~map[string]V, V any](m M) M {
	if len(m) == 0 {
		return nil
	}
	return m
}

// needKubernetes reports what stands at path, unless the file has a kubernetes section or a misspelling of one.
func (c checker) needKubernetes(path, what string) {
	if !c.written("kubernetes") && c.usable("kubernetes") {
		c.keyErrorf(path, "%s needs a kubernetes section; add one, as in %s, or remove this for etcd alone", what, someKubernetes)
	}
}

func (c checker) hostAliases(written map[string]string) map[string]string {
	aliases := make(map[string]string, len(written))
	for _, key := range slices.Sorted(maps.Keys(written)) {
		path := child("hostAliases", key)
		name, err := parseHost(key)
		_, reversed := parseIP(key)
		_, repeated := aliases[name]
		ip, isIP := parseIP(written[key])
		switch {
		case reversed:
			c.keyErrorf(path, "hostAliases: %s is an address; put the name first, as in registry.example.com: %[1]s", key)
		case err != nil:
			c.keyErrorf(path, "hostAliases: %q is not a DNS name; give one name, of letters, digits, inner dashes and dots", key)
		case name == "localhost":
			c.keyErrorf(path, "hostAliases: every host needs localhost to mean itself; use another name")
		case repeated:
			c.keyErrorf(path, "hostAliases: %s is given twice, in different spellings; keep one", name)
		case !isIP || ip.Zone() != "":
			c.errorf(path, "%s: %q is not an IP address; write it as in 192.0.2.5 or 2001:db8::5", path, written[key])
		default:
			c.check(path, checkUnicast(ip))
			aliases[name] = ip.String()
		}
	}
	return nilIfEmpty(aliases)
}

func (c checker) certificates(certs Certificates) Certificates {
	const validity, renewBefore = "certificates.validity", "certificates.renewBefore"
	switch {
	case certs.Validity.Duration < time.Minute:
		c.errorf(validity, "%s is %s; make it at least 1m", validity, certs.Validity)
	case !c.written(renewBefore):
		certs.RenewBefore.Duration = certs.Validity.Duration / 3
	case certs.RenewBefore.Duration <= 0:
		c.errorf(renewBefore, "%s is %s, so certificates would expire first; make it longer than 0s", renewBefore, certs.RenewBefore)
	case certs.RenewBefore.Duration >= certs.Validity.Duration && c.usable(validity):
		c.errorf(renewBefore, "%s is %s, so even a new certificate would be due; make it shorter than the validity of %s", renewBefore, certs.RenewBefore, certs.Validity)
	}
	return certs
}

func (c checker) artifacts(written Artifacts) Artifacts {
	mirror, err := parseMirror(c.dir, written.Mirror)
	c.check("artifacts.mirror", err)
	switch asked := written.HostsDownload; {
	case asked == nil || *asked == isURL(mirror):
		return Artifacts{Mirror: mirror}
	case *asked && mirror != "":
		c.errorf("artifacts.hostsDownload", "hosts cannot download from a folder on this machine; make artifacts.mirror an http(s) URL, or remove artifacts.hostsDownload")
	}
	return Artifacts{Mirror: mirror, HostsDownload: written.HostsDownload}
}

func isURL(mirror string) bool { return strings.Contains(mirror, "://") }

// parseMirror returns an absolute folder or an http(s) URL, without a final slash.
// Its errors do not quote a URL, which may hold a password or a token.
func parseMirror(dir, text string) (string, error) {
	if !strings.Contains(text, ":/") {
		return absolutePath(dir, text)
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return "", errors.New("this is not a valid URL; write it as in https://mirror.example.com/releases")
	case u.User != nil:
		return "", errors.New("the URL holds credentials, which would be stored in the log; use a mirror that needs none, or a folder")
	case strings.ContainsAny(text, "?#"):
		return "", errors.New(`paths are appended to the URL, so it cannot have a part after "?" or "#"; remove that part`)
	case u.Scheme == "file":
		return folderOfURL(u, "/srv/mirror")
	case u.Scheme != "http" && u.Scheme != "https":
		return "", fmt.Errorf("reckon cannot download from %s://; use https://, http:// or a folder", u.Scheme)
	case u.Hostname() == "":
		return "", errors.New("the URL has no host; write it as in https://mirror.example.com/releases")
	}
	u.Host = strings.ToLower(u.Host)
	return strings.TrimRight(u.String(), "/"), nil
}

func folderOfURL(u *url.URL, example string) (string, error) {
	if u.Host != "" && u.Host != "localhost" || u.Path == "" {
		return "", fmt.Errorf("a file URL needs three slashes and a folder, as in file://%s", example)
	}
	return absolutePath("/", filepath.FromSlash(u.Path))
}
