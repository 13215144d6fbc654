// Package render says what belongs on a host: given a spec and the membership,
// it returns the files, their digests and the names in the certificates.
// It does no I/O.
package render

import (
	"strings"

	"github.com/reckon/reckon/fsm"
)

// Paths that the unit and the launcher also name.
const (
	// TicketPath holds the initial-* flags for one start.
	TicketPath = "/run/reckon-ticket/flags"
	// LoadedPath holds the digests of the files that the running etcd started with.
	LoadedPath = "/run/etcd/loaded"
)

// Place is where a file lies on a host. Every file is owned by root.
type Place struct {
	Path  string
	Mode  uint32
	Group string
}

var places = map[fsm.Part]Place{
	fsm.PartEtcd:        {"/usr/local/bin/etcd", 0o755, "root"},
	fsm.PartEtcdctl:     {"/usr/local/bin/etcdctl", 0o755, "root"},
	fsm.PartEtcdutl:     {"/usr/local/bin/etcdutl", 0o755, "root"},
	fsm.PartLauncher:    {"/usr/local/bin/etcd-start", 0o755, "root"},
	fsm.PartUnit:        {"/etc/systemd/system/etcd.service", 0o644, "root"},
	fsm.PartEnvironment: {"/etc/systemd/system/etcd.service.d/reckon-environment.conf", 0o644, "root"},
	fsm.PartFlags:       {"/etc/etcd/etcd.flags", 0o644, "root"},
	fsm.PartCA:          {"/etc/etcd/pki/ca.crt", 0o644, "root"},
	fsm.PartCAKey:       {"/etc/etcd/pki/ca.key", 0o600, "root"},
	fsm.PartServerCert:  {"/etc/etcd/pki/server.crt", 0o644, "root"},
	fsm.PartPeerCert:    {"/etc/etcd/pki/peer.crt", 0o644, "root"},
	fsm.PartClientCert:  {"/etc/etcd/pki/client.crt", 0o644, "root"},
}

// PlaceOf returns where a part lies.
func PlaceOf(part fsm.Part) Place { return places[part] }

// KeyOf returns where the key of a leaf certificate lies. etcd can read its own two.
func KeyOf(leaf fsm.Part) Place {
	path := strings.TrimSuffix(places[leaf].Path, ".crt") + ".key"
	if leaf == fsm.PartClientCert {
		return Place{path, 0o600, "root"}
	}
	return Place{path, 0o640, "etcd"}
}
