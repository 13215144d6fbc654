package fsm

import (
	"slices"

	"github.com/reckon/reckon/config"
)

// AddonState is how far an addon has come.
type AddonState string

// The states.
const (
	AddonPending AddonState = "pending"
	AddonApplied AddonState = "applied"
	AddonReady   AddonState = "ready"
)

// AddonState compares an addon with the content that it should have. Unless it is ready, lack says why.
func (s *State) AddonState(addon config.Addon, content Digest) (state AddonState, lack string) {
	if s.Kubernetes.System == nil {
		return AddonPending, "there is no API yet"
	}
	switch seen := s.Kubernetes.System.Addons[addon.Name]; {
	case content != "" && seen.Foreign != "":
		return AddonPending, "someone else has installed its " + seen.Foreign
	case content != "" && !seen.Recorded:
		return AddonPending, "it is not installed"
	case content != "" && seen.Content != content:
		return AddonPending, "it differs from the file's"
	case content != "" && seen.Missing != "":
		return AddonPending, seen.Missing + " is gone"
	case content != "" && seen.Outdated != "" && s.Defaults[DefaultAddonFields]:
		return AddonPending, seen.Outdated
	case seen.Shut != 0 && len(addon.Ready) > 0:
		return AddonApplied, seen.Trouble
	case content != "" && seen.Rolling != "":
		return AddonApplied, seen.Rolling
	}
	return AddonReady, ""
}

// ForeignReleases returns the Helm releases that someone else has installed, and that wait for approval to be taken over.
func (s *State) ForeignReleases() []string {
	return s.unapproved(func(seen AddonObservation) []string { return []string{seen.Foreign} })
}

// HeldFromPruning returns what no addon has any more, and waits for approval to be deleted.
func (s *State) HeldFromPruning() []string {
	return s.unapproved(func(seen AddonObservation) []string { return append([]string{seen.Hooks}, seen.Precious...) })
}

func (s *State) unapproved(held func(AddonObservation) []string) (objects []string) {
	if system := s.Kubernetes.System; system != nil {
		for _, seen := range system.Addons {
			objects = append(objects, held(seen)...)
		}
	}
	slices.Sort(objects)
	return slices.DeleteFunc(objects, func(object string) bool { return object == "" || slices.Contains(s.Kubernetes.Addons.Approved, object) })
}
