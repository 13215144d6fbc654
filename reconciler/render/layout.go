// Package render says what belongs on a host: given a spec and the membership,
// it returns the files, their digests and the names in the certificates.
// It does no I/O.
package render

import (
	"maps"
	"slices"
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

func public(path string) Place  { return Place{path, 0o644, "root"} }
func private(path string) Place { return Place{path, 0o600, "root"} }
func program(path string) Place { return Place{path, 0o755, "root"} }

var places = map[fsm.ManagedFile]Place{
	fsm.FileEtcd:        program("/usr/local/bin/etcd"),
	fsm.FileEtcdctl:     program("/usr/local/bin/etcdctl"),
	fsm.FileEtcdutl:     program("/usr/local/bin/etcdutl"),
	fsm.FileLauncher:    program("/usr/local/bin/etcd-start"),
	fsm.FileUnit:        public("/etc/systemd/system/etcd.service"),
	fsm.FileEnvironment: public("/etc/systemd/system/etcd.service.d/reckon-environment.conf"),
	fsm.FileFlags:       public("/etc/etcd/etcd.flags"),
	fsm.FileCA:          public("/etc/etcd/pki/ca.crt"),
	fsm.FileCAKey:       private("/etc/etcd/pki/ca.key"),
	fsm.FileServerCert:  public("/etc/etcd/pki/server.crt"),
	fsm.FilePeerCert:    public("/etc/etcd/pki/peer.crt"),
	fsm.FileClientCert:  public("/etc/etcd/pki/client.crt"),
}

// PlaceOf returns where a managed file lies.
func PlaceOf(file fsm.ManagedFile) Place { return places[file] }

// KeyOf returns where the key of a leaf certificate lies. etcd can read its own two.
func KeyOf(leaf fsm.ManagedFile) Place {
	path := strings.TrimSuffix(places[leaf].Path, ".crt") + ".key"
	if leaf == fsm.FileClientCert {
		return private(path)
	}
	return Place{path, 0o640, "etcd"}
}

// File is a file for a host.
type File struct {
	Place
	Content []byte
}

// Sums holds the digests of files by path.
type Sums map[string]fsm.Digest

// SumsOf returns the digests of the files.
func SumsOf(files []File) Sums {
	sums := make(Sums, len(files))
	for _, file := range files {
		sums[file.Path] = fsm.DigestOf(file.Content)
	}
	return sums
}

// Digest returns the digest of a managed file whose places have these sums. With no sum, it is not there.
func (s Sums) Digest() fsm.Digest {
	if len(s) == 0 {
		return ""
	}
	var list []byte
	for _, path := range slices.Sorted(maps.Keys(s)) {
		list = append(list, string(s[path])+"  "+path+"\n"...)
	}
	return fsm.DigestOf(list)
}
