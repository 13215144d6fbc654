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

var places = map[fsm.ManagedFile]Place{
	fsm.FileEtcd:        {"/usr/local/bin/etcd", 0o755, "root"},
	fsm.FileEtcdctl:     {"/usr/local/bin/etcdctl", 0o755, "root"},
	fsm.FileEtcdutl:     {"/usr/local/bin/etcdutl", 0o755, "root"},
	fsm.FileLauncher:    {"/usr/local/bin/etcd-start", 0o755, "root"},
	fsm.FileUnit:        {"/etc/systemd/system/etcd.service", 0o644, "root"},
	fsm.FileEnvironment: {"/etc/systemd/system/etcd.service.d/reckon-environment.conf", 0o644, "root"},
	fsm.FileFlags:       {"/etc/etcd/etcd.flags", 0o644, "root"},
	fsm.FileCA:          {"/etc/etcd/pki/ca.crt", 0o644, "root"},
	fsm.FileCAKey:       {"/etc/etcd/pki/ca.key", 0o600, "root"},
	fsm.FileServerCert:  {"/etc/etcd/pki/server.crt", 0o644, "root"},
	fsm.FilePeerCert:    {"/etc/etcd/pki/peer.crt", 0o644, "root"},
	fsm.FileClientCert:  {"/etc/etcd/pki/client.crt", 0o644, "root"},
}

// PlaceOf returns where a managed file lies.
func PlaceOf(file fsm.ManagedFile) Place { return places[file] }

// KeyOf returns where the key of a leaf certificate lies. etcd can read its own two.
func KeyOf(leaf fsm.ManagedFile) Place {
	path := strings.TrimSuffix(places[leaf].Path, ".crt") + ".key"
	if leaf == fsm.FileClientCert {
		return Place{path, 0o600, "root"}
	}
	return Place{path, 0o640, "etcd"}
}
