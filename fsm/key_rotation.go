package fsm

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// Key names one of the keys of Kubernetes that are no CA's.
type Key string

// The keys. The first signs the tokens of service accounts, and the second encrypts Secrets in etcd.
const (
	ServiceAccountKey Key = "service-account"
	SecretsKey        Key = "secrets"
)

// RotatableKeys are in the order in which their steps take turns.
var RotatableKeys = []Key{ServiceAccountKey, SecretsKey}

// migration returns the step that moves what depends on the old key over to the new.
func (k Key) migration() Verb {
	if k == SecretsKey {
		return RewriteSecrets
	}
	return RenewTokens
}

// KeyRotation is how far the replacement of a key has come.
type KeyRotation struct {
	// Next is the step that follows once every control plane has caught up with the last.
	Next Verb
	// KeepOld holds it back before the old key is retired. Force retires that even if tokens still depend on it.
	KeepOld, Force bool
	// AfterRestore says that nobody has asked for it: it only brings restored data up to the key in use.
	AfterRestore bool
	// Renewed is when a node's pods last got new tokens.
	Renewed time.Time
}

// Held reports whether it waits for an operator to let the old key go.
func (r *KeyRotation) Held() bool { return r.KeepOld && r.Next == RetireKey }

// Tokens says what is owed to the tokens of a node's pods, once a new key signs.
type Tokens struct {
	// Outdated is the event after which its kubelet must start, since that keeps a token for up to a day. It is 0 once it has.
	Outdated events.Sequence
	// Unchecked says that the pods have yet to be seen without a token of the old key.
	Unchecked bool
}

// SealsKeys reports whether the action may store the keys of Kubernetes anew. Of two at once, one would undo the other.
func (a Action) SealsKeys() bool {
	return a.CA == KubernetesCA || slices.Contains([]Verb{AppointKey, HandOverKey, RetireKey, ReplaceKey}, a.Verb)
}

// KeyRotationRequested asks for a key to be replaced, or for a replacement to go on.
type KeyRotationRequested struct {
	events.KeyRotation
	KeepOld bool `json:"keepOld,omitempty"`
	Force   bool `json:"force,omitempty"`
	Motive
}

func (*KeyRotationRequested) about() (events.Type, HostID) { return events.KeyRotating, HostID{} }

func (f *KeyRotationRequested) apply(s *State, _ time.Time) error {
	k, key := &s.Kubernetes, Key(f.Key)
	if k.Keys == nil || !slices.Contains(RotatableKeys, key) {
		return fmt.Errorf("there is no key %s", key)
	}
	// An earlier --now was for other work.
	s.Overridden = false
	if k.KeyRotations[key] != nil {
		// The step that has been failing may pass now.
		s.resetAttempts()
	}
	if !s.ContinuesRotation(key) {
		if s.mayHideRestore(key) {
			k.Keys, k.restored = k.Keys.WithRetired, s.Sequence
		}
		k.beginKeyRotation(key, KeyRotation{Next: AppointKey})
	}
	k.KeyRotations[key].KeepOld, k.KeyRotations[key].Force = f.KeepOld, f.Force
	return nil
}

// ContinuesRotation reports whether a request to replace the key is about a rotation under way, and makes no further key.
func (s *State) ContinuesRotation(key Key) bool {
	rotation := s.Kubernetes.KeyRotations[key]
	return rotation != nil && !rotation.AfterRestore && (!s.mayHideRestore(key) || slices.ContainsFunc(s.Hosts, (*Host).ServesAPI))
}

// mayHideRestore reports whether etcd may have gone back to a retired key unseen. An external one is restored
// without reckon, and no API server starts on it then. So there a new rotation first brings the retired keys back.
func (s *State) mayHideRestore(key Key) bool {
	return key == SecretsKey && s.Spec().Etcd.External != nil && s.Kubernetes.Keys.WithRetired != nil
}

func (k *Kubernetes) beginKeyRotation(key Key, rotation KeyRotation) *KeyRotation {
	if k.KeyRotations == nil {
		k.KeyRotations = map[Key]*KeyRotation{}
	}
	k.KeyRotations[key] = &rotation
	return &rotation
}

func (s *State) stepKeyRotation(action OpenAction, yield Yield, now time.Time) {
	k := &s.Kubernetes
	rotation := k.KeyRotations[action.Key]
	// A step from before a restore knew other data, and keys without the retired ones.
	if rotation == nil || rotation.Next != action.Verb || action.Sequence < k.restored {
		return
	}
	if action.SealsKeys() {
		k.Keys = yield.Authority
		s.forgetProofs()
	}
	switch action.Verb {
	case AppointKey:
		if rotation.Next = HandOverKey; action.Key == SecretsKey {
			k.newSecretsKey = s.Sequence
		}
	case HandOverKey:
		rotation.Next = action.Key.migration()
	case RewriteSecrets:
		rotation.Next = RetireKey
	case RenewTokens:
		rotation.Next, rotation.Renewed = RetireKey, now
		for _, h := range Where(s.Hosts, func(h *Host) bool { return h.Node.Listed }) {
			h.Node.Tokens = Tokens{Outdated: action.Sequence, Unchecked: true}
		}
	case RetireKey, ReplaceKey:
		if rotation.Next = ConfirmKey; action.Key == ServiceAccountKey {
			s.dropTokenChecks()
		}
	default:
		delete(k.KeyRotations, action.Key)
		s.news = append(s.news, &keyRotated{events.KeyRotation{Key: string(action.Key), Reissued: yield.Reissued}})
	}
}

// dropTokenChecks gives up those that a forced rotation has not waited for. The kubelets still restart.
func (s *State) dropTokenChecks() {
	for _, h := range s.Hosts {
		h.Node.Tokens.Unchecked = false
	}
	maps.DeleteFunc(s.attempts, func(key attemptKey, _ Attempt) bool { return key.verb == CheckTokens })
}

// noteTokens takes in what an action that has succeeded did to the tokens of its node's pods.
func (s *State) noteTokens(action OpenAction, now time.Time) {
	switch h := s.Host(action.Host); {
	case slices.Contains(action.Services, Kubelet) && action.Sequence > h.Node.Tokens.Outdated:
		h.Node.Tokens.Outdated = 0
	case action.Verb == CheckTokens && h.Node.Tokens.Outdated == 0:
		h.Node.Tokens.Unchecked = false
		if rotation := s.Kubernetes.KeyRotations[ServiceAccountKey]; rotation != nil {
			rotation.Renewed = now
		}
	}
}

// recallKeys is for when etcd is to hold data from an earlier time, whichever. The control planes
// start with every key that ever encrypted Secrets, and the last steps of a rotation take those away again.
// No service-account key comes back, so the tokens that the data holds may have to be issued anew.
func (k *Kubernetes) recallKeys() {
	if k.Keys == nil {
		return
	}
	k.repeatMigrations()
	if k.Keys.WithRetired != nil {
		k.Keys = k.Keys.WithRetired
		switch rotation := k.KeyRotations[SecretsKey]; {
		case rotation == nil:
			k.beginKeyRotation(SecretsKey, KeyRotation{Next: RewriteSecrets, AfterRestore: true})
		case rotation.Next == ConfirmKey:
			rotation.Next = RewriteSecrets
		}
	}
	if !k.Keys.SignerRetired.IsZero() && k.KeyRotations[ServiceAccountKey] == nil {
		k.beginKeyRotation(ServiceAccountKey, KeyRotation{Next: ConfirmKey, AfterRestore: true})
	}
}

// repeatMigrations is for when what the log knew of the data or the nodes no longer holds.
func (k *Kubernetes) repeatMigrations() {
	for key, rotation := range k.KeyRotations {
		switch rotation.Next {
		case RetireKey:
			rotation.Next = key.migration()
		case ReplaceKey:
			// An adoption has taken the restore's place, and the cluster is running.
			*rotation = KeyRotation{Next: AppointKey}
		default:
		}
	}
}

type keyRotated struct{ events.KeyRotation }

func (*keyRotated) about() (events.Type, HostID)  { return events.KeyRotated, HostID{} }
func (*keyRotated) apply(*State, time.Time) error { return nil }
