package fsm

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
)

// Part is one of the files that make up a member or a node.
type Part string

// The parts of a member. A leaf certificate and its key count as one.
const (
	PartEtcd       Part = "etcd"
	PartEtcdctl    Part = "etcdctl"
	PartEtcdutl    Part = "etcdutl"
	PartLauncher   Part = "etcd-start"
	PartUnit       Part = "etcd.service"
	PartFlags      Part = "etcd.flags"
	PartCA         Part = "ca.crt"
	PartCAKey      Part = "ca.key"
	PartServerCert Part = "server.crt"
	PartPeerCert   Part = "peer.crt"
	PartClientCert Part = "client.crt"
	// PartEnvironment keeps systemd's proxy variables from etcd. It takes effect at the next start, and calls for none.
	PartEnvironment Part = "etcd-environment"
	// PartBackupTimer is the timer, running, with its service and its script.
	PartBackupTimer Part = "etcd-backup.timer"
)

// Groups of parts.
var (
	// Programs come from etcd's release.
	Programs = []Part{PartEtcd, PartEtcdctl, PartEtcdutl}
	// Setup is what the install action delivers.
	Setup = []Part{PartEtcd, PartEtcdctl, PartEtcdutl, PartLauncher, PartUnit, PartFlags, PartEnvironment}
	// Loaded is what a process reads only as it starts. Leaf certificates are
	// not among them: etcd reads those again for every handshake.
	Loaded = []Part{PartEtcd, PartLauncher, PartUnit, PartFlags, PartCA}
	// Leaves are the leaf certificates.
	Leaves = []Part{PartServerCert, PartPeerCert, PartClientCert}
)

// Digest is a SHA-256 sum in hexadecimal.
type Digest string

// DigestOf returns the digest of content.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest(hex.EncodeToString(sum[:]))
}

// Digests says what some parts hold.
type Digests map[Part]Digest

// Differing returns those of the parts in which d and other differ.
func (d Digests) Differing(other Digests, parts []Part) []Part {
	var differing []Part
	for _, part := range parts {
		if d[part] != other[part] {
			differing = append(differing, part)
		}
	}
	return differing
}

// With returns a copy that also holds the other's parts.
func (d Digests) With(other Digests) Digests {
	merged := make(Digests, len(d)+len(other))
	maps.Copy(merged, d)
	maps.Copy(merged, other)
	return merged
}

// Without returns a copy that lacks the parts.
func (d Digests) Without(parts ...Part) Digests {
	rest := maps.Clone(d)
	maps.DeleteFunc(rest, func(part Part, _ Digest) bool { return slices.Contains(parts, part) })
	return rest
}
