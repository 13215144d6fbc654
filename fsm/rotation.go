package fsm

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reckon/reckon/events"
)

// CA names one of a cluster's certificate authorities.
type CA string

// The CAs. That of Kubernetes is replaced together with its front proxy's.
const (
	EtcdCA       CA = "etcd"
	KubernetesCA CA = "kubernetes"
)

// Rotation is how far the replacement of a CA has come.
type Rotation struct {
	// Next is the step that follows once every host has caught up with the last.
	Next Verb
	// Old is the authority as it was before.
	Old *Authority
	// KeepOld holds it back before the old CA is retired.
	KeepOld bool
	// Abrupt says that the old CA had expired, and was replaced in one step.
	Abrupt bool
}

func (s *State) rotating(ca CA) (**Authority, **Rotation) {
	if ca == EtcdCA {
		return &s.Etcd.Authority, &s.Etcd.Rotation
	}
	return &s.Kubernetes.Keys, &s.Kubernetes.Rotation
}

// AuthorityOf returns a CA, or nil if there is none, and its replacement if one is under way.
func (s *State) AuthorityOf(ca CA) (*Authority, *Rotation) {
	authority, rotation := s.rotating(ca)
	return *authority, *rotation
}

// RotationRequested asks for a CA to be replaced, or for a replacement to go on.
type RotationRequested struct {
	events.Rotation
	KeepOld bool `json:"keepOld,omitempty"`
	Motive
}

func (*RotationRequested) about() (events.Type, HostID) { return events.CertificateRotating, HostID{} }

func (f *RotationRequested) apply(s *State, _ time.Time) error {
	authority, rotation := s.rotating(CA(f.CA))
	if *authority == nil {
		return fmt.Errorf("there is no CA for %s", f.CA)
	}
	// An earlier --now was for other work.
	s.Overridden = false
	if *rotation == nil {
		*rotation = &Rotation{Next: AppointCA, Old: *authority}
	}
	(*rotation).KeepOld = f.KeepOld
	return nil
}

func (s *State) stepRotation(action OpenAction, next *Authority) {
	authority, rotation := s.rotating(action.CA)
	switch {
	case *rotation == nil || (*rotation).Next != action.Verb && action.Verb != ReplaceCA:
	case action.CA == KubernetesCA && action.Sequence < s.Kubernetes.restored:
		// It began with keys that lack the retired ones.
	case action.Verb == ConfirmCA:
		*rotation = nil
		s.news = append(s.news, &rotated{events.Rotation{CA: string(action.CA)}})
	default:
		*authority = next
		s.forgetProofs()
		(*rotation).Next = map[Verb]Verb{AppointCA: HandOverCA, HandOverCA: RetireCA, RetireCA: ConfirmCA, ReplaceCA: ConfirmCA}[action.Verb]
		if (*rotation).Abrupt = action.Verb == ReplaceCA; (*rotation).Abrupt && action.CA == KubernetesCA {
			s.Kubernetes.Unbridged = s.Sequence
		}
		// Who signed a leaf is judged by the observation.
		s.outdate(s.Hosts...)
	}
}

type rotated struct{ events.Rotation }

func (*rotated) about() (events.Type, HostID)  { return events.CertificateRotated, HostID{} }
func (*rotated) apply(*State, time.Time) error { return nil }

// Authority describes the CA of etcd, or the keys of Kubernetes, which lie sealed beside the log.
type Authority struct {
	// Key is its name in the store.
	Key string `json:"key"`
	// Files holds the digests of the managed files that are made of it.
	Files Digests `json:"files"`
	// Issuers holds the digest of each certificate that signs leaves, where that is not the managed file's own.
	Issuers  Digests   `json:"issuers,omitempty"`
	NotAfter time.Time `json:"notAfter"`
	// WithRetired are the same keys of Kubernetes and every retired key for Secrets, if there is one. A restore puts them in use.
	WithRetired *Authority `json:"withRetired,omitempty"`
	// SignerRetired is when a service-account key was last retired.
	SignerRetired time.Time `json:"signerRetired,omitzero"`
}

// Issuer returns the digest of the certificate in a managed file that signs leaves.
func (a *Authority) Issuer(file ManagedFile) Digest { return cmp.Or(a.Issuers[file], a.Files[file]) }

// Expired reports whether there is a CA, and its time is over.
func (a *Authority) Expired(now time.Time) bool {
	return a != nil && !a.NotAfter.IsZero() && !now.Before(a.NotAfter)
}
