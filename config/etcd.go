package config

import (
	"fmt"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// The minor versions of etcd 3 that reckon knows how to run.
const (
	oldestEtcdMinor = 5
	newestEtcdMinor = 7
)

// etcdSection is [Etcd] as it is written.
type etcdSection struct {
	External *ExternalEtcd     `json:"external" doc:"An etcd cluster that reckon does not manage. With it, leave out the other keys of this section and the role etcd."`
	Version  Version           `json:"version" doc:"The full version, such as 3.6.17."`
	DataDir  string            `json:"dataDir" doc:"The data folder on every member. It cannot change once the cluster exists."`
	Args     map[string]string `json:"args" doc:"Extra flags for etcd, by name. A change restarts the members one at a time."`
	SANs     []string          `json:"sans" doc:"Extra DNS names and IP addresses for the server certificates."`
	Backup   backupSection     `json:"backup" doc:"How often to back up etcd, and where to. false turns backups off."`
}

func (c checker) etcd(written etcdSection) Etcd {
	if c.written("etcd.external") {
		return Etcd{External: c.externalEtcd(written.External)}
	}
	etcd := Etcd{Version: written.Version}
	if c.written("etcd.version") {
		c.check("etcd.version", checkEtcdVersion(etcd.Version))
	} else if !c.meansExternalEtcd() {
		c.require("etcd.version", false, "etcd: {version: 3.6.17}")
	}
	etcd.DataDir = parsed(c, "etcd.dataDir", written.DataDir, parseDataDir)
	etcd.Args = c.args("etcd.args", written.Args, "etcd --help does, as in snapshot-count: 10000", func(flag, _ string) error {
		return checkEtcdFlag(flag, etcd.Version)
	})
	etcd.SANs = c.sans("etcd.sans", written.SANs)
	etcd.Backup = c.backup(written.Backup, etcd.DataDir)
	return etcd
}

func checkEtcdVersion(v Version) error {
	if v.Major != 3 || v.Minor < oldestEtcdMinor || v.Minor > newestEtcdMinor {
		return fmt.Errorf("etcd %s is not supported; use a version from 3.%d.x to 3.%d.x", v, oldestEtcdMinor, newestEtcdMinor)
	}
	return nil
}

var (
	hostPathPattern = regexp.MustCompile(`^/[A-Za-z0-9._/-]*$`)
	// sharedFolders may hold the data folder, but not be it: it is given to the etcd user.
	sharedFolders = []string{"/", "/media", "/mnt", "/opt", "/srv", "/var", "/var/cache", "/var/lib", "/var/local", "/var/log", "/var/spool"}
	// closedFolders are hidden from the sandboxed unit, lost at boot, or someone else's.
	closedFolders = []string{
		"/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib64", "/proc", "/root", "/run", "/sbin", "/sys", "/tmp", "/usr",
		"/var/lib/reckon", "/var/lib/reckon-host", "/var/lock", "/var/run", "/var/tmp",
	}
	// nodeFolders are emptied when a node leaves, which a member on the same host may outlast.
	nodeFolders = []string{"/var/lib/cni", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/containers", "/var/log/pods"}
)

func parseDataDir(text string) (string, error) {
	dir, err := parseHostPath(text)
	if err != nil {
		return "", err
	}
	if slices.Contains(sharedFolders, dir) {
		return "", fmt.Errorf("%s is a system folder, and would be given to the etcd user; use a folder of its own, such as %s", dir, path.Join(dir, "etcd"))
	}
	for _, closed := range closedFolders {
		if within(dir, closed) {
			return "", fmt.Errorf("etcd runs in a sandbox and cannot keep its data in %s; use a folder such as /var/lib/etcd", closed)
		}
	}
	for _, emptied := range nodeFolders {
		if within(dir, emptied) {
			return "", fmt.Errorf("%s is emptied when the host stops being a Kubernetes node; use a folder such as /var/lib/etcd", emptied)
		}
	}
	return dir, nil
}

// parseHostPath admits only what needs no quoting in a script or a unit.
func parseHostPath(text string) (string, error) {
	dir := path.Clean(text)
	switch {
	case !hostPathPattern.MatchString(text):
		return "", fmt.Errorf(`%q is not a plain absolute path; start with "/" and use only letters, digits, ".", "_", "-" and "/"`, text)
	case text != dir && text != dir+"/":
		return "", fmt.Errorf("%q is not a clean path; write %s", text, dir)
	}
	return dir, nil
}

// within reports whether dir is outer or lies in it. Both are clean.
func within(dir, outer string) bool { return strings.HasPrefix(dir+"/", outer+"/") }

var ownedEtcdFlags = ownedFlags{
	{flagSet{"name"}, "set the node's name instead"},
	{flagSet{"data-dir"}, "set etcd.dataDir instead"},
	{flagSet{"wal-dir"}, "the WAL stays with the data, so set etcd.dataDir instead"},
	{flagSet{"config-file"}, "it would void every other setting, so list the file's settings in etcd.args instead"},
	{flagSet{"initial-cluster*", "discovery*", "force-new-cluster", "strict-reconfig-check"}, "the members follow from nodes, so edit those instead"},
	{flagSet{"initial-advertise-peer-urls", "listen-peer-urls", "listen-client-urls", "advertise-client-urls"}, "set the node's internalAddress instead"},
	{
		flagSet{
			"cert-file", "key-file", "client-cert-file", "client-key-file", "trusted-ca-file", "client-cert-auth", "auto-tls",
			"peer-cert-file", "peer-key-file", "peer-client-cert-file", "peer-client-key-file", "peer-trusted-ca-file", "peer-client-cert-auth", "peer-auto-tls",
		},
		"both ports always use mutual TLS, so set etcd.sans or certificates instead",
	},
	{flagSet{"version", "help", "h"}, "etcd would print and exit, so remove it (the release is etcd.version)"},
}

// droppedFlags keep etcd from starting, from the given minor version on.
var droppedFlags = []struct {
	minor   int
	flags   flagSet
	instead string
}{
	{6, flagSet{"enable-v2", "experimental-enable-v2v3", "proxy*"}, "remove it"},
	{7, flagSet{"experimental-*"}, `use the flag without "experimental-", or feature-gates`},
}

func checkEtcdFlag(flag string, version Version) error {
	if err := ownedEtcdFlags.check(flag); err != nil {
		return err
	}
	for _, dropped := range droppedFlags {
		if version.Minor >= dropped.minor && dropped.flags.has(flag) {
			return fmt.Errorf("etcd 3.%d dropped the flag %s, so %s would not start; %s", dropped.minor, flag, version, dropped.instead)
		}
	}
	return nil
}

func (c checker) sans(listPath string, written []string) (sans []string) {
	for i, text := range written {
		sans = append(sans, parsed(c, element(listPath, i), text, parseSAN))
	}
	slices.Sort(sans)
	return slices.Compact(sans)
}

func parseSAN(text string) (string, error) {
	domain, wildcard := strings.CutPrefix(text, "*.")
	if !wildcard {
		return parseHost(text)
	}
	name, err := parseHost(domain)
	if _, isIP := parseIP(domain); isIP || err != nil {
		return "", notAHost(text)
	}
	return "*." + name, nil
}

// meansExternalEtcd reports whether the file has etcd.external, or a misspelt or misplaced try at it.
func (c checker) meansExternalEtcd() bool {
	return c.written("etcd.external") || !c.usable("etcd.external.endpoints")
}

func (c checker) externalEtcd(external *ExternalEtcd) *ExternalEtcd {
	const caFile, certFile, keyFile = "etcd.external.caFile", "etcd.external.certFile", "etcd.external.keyFile"
	for _, key := range keysOf(reflect.TypeFor[etcdSection]()) {
		if path := child("etcd", key); key != "external" && c.written(path) {
			c.keyErrorf(path, "%s is for an etcd that reckon builds, and it only watches etcd.external; remove one of them", path)
		}
	}
	if external == nil {
		external = &ExternalEtcd{}
	}
	if external.CertFile != "" || external.KeyFile != "" {
		c.require(certFile, external.CertFile != "", "certFile: etcd-client.crt")
		c.require(keyFile, external.KeyFile != "", "keyFile: etcd-client.key")
		// kubeadm takes a client certificate only together with a CA.
		c.require(caFile, external.CAFile != "", "caFile: etcd-ca.crt")
	}
	return &ExternalEtcd{
		Endpoints: c.etcdEndpoints(external.Endpoints, external.CAFile != "" || external.CertFile != ""),
		CAFile:    c.certificateFile(caFile, external.CAFile),
		CertFile:  c.certificateFile(certFile, external.CertFile),
		KeyFile:   c.localPath(keyFile, external.KeyFile),
	}
}

func (c checker) etcdEndpoints(written []string, hasCertificates bool) (endpoints []string) {
	const listPath, example = "etcd.external.endpoints", "https://192.0.2.11:2379"
	c.require(listPath, len(written) > 0, `endpoints: ["`+example+`"]`)
	for i, text := range written {
		path := element(listPath, i)
		s, err := parseServer(text, example)
		switch {
		case !c.check(path, err):
		case s.path != "":
			c.errorf(path, "%s cannot have a path; remove %s", path, s.path)
		case s.scheme == "http" && hasCertificates:
			c.errorf(path, "%s is plain HTTP, which kubeadm refuses together with certificates; write https://, or remove the files", path)
		case s.scheme == "http":
			c.warnf(path, "%s is plain HTTP, so anyone on the network can read and change the cluster's data; use https://", path)
		}
		endpoints = append(endpoints, s.url("2379"))
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}
