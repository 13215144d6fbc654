package fsm

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// AddonObservation is what the API says of an addon.
type AddonObservation struct {
	// Recorded says that the cluster holds a record of it. Content is the digest of what was last applied in full.
	Recorded bool     `json:"recorded,omitempty"`
	Content  Digest   `json:"content,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	// Timeout is what it had when it was last applied.
	Timeout config.Duration `json:"timeout,omitzero"`
	// Installed says that it has objects or a release, besides its leftovers.
	Installed bool `json:"installed,omitempty"`
	// Foreign names a Helm release of its name that someone else has installed.
	Foreign string `json:"foreign,omitempty"`
	// Missing names one of its objects that is gone. Outdated says why else it must be applied again, though the file is the same.
	Missing  string `json:"missing,omitempty"`
	Outdated string `json:"outdated,omitempty"`
	// Overridden names its release, if someone else has upgraded that since.
	Overridden string `json:"overridden,omitempty"`
	// Edits names the objects and fields that someone has changed by hand, and Remarks those that stay as they are.
	// Compared says that no object was left out.
	Edits    []string `json:"edits,omitempty"`
	Remarks  []string `json:"remarks,omitempty"`
	Compared bool     `json:"compared,omitempty"`
	// Rolling says why its objects are not all rolled out, and OnHosts that the pods in question need no pod network.
	Rolling string `json:"rolling,omitempty"`
	OnHosts bool   `json:"onHosts,omitempty"`
	// Leftovers says that it has had objects that it has no longer. Protected are those of them that go only with approval.
	Leftovers bool     `json:"leftovers,omitempty"`
	Protected []string `json:"precious,omitempty"`
	// Hooks names those that removing it would run, if they too need approval.
	Hooks string `json:"hooks,omitempty"`
	// Shut numbers the first of its gates that is shut, from 1, and Trouble says why.
	Shut    int    `json:"shut,omitempty"`
	Trouble string `json:"trouble,omitempty"`
}

// Ready reports whether its objects are rolled out, and its gates open.
func (a AddonObservation) Ready() bool { return a.Shut == 0 && a.Rolling == "" }

// Held returns all that reckon touches only with approval.
func (a AddonObservation) Held() []string {
	return slices.DeleteFunc(slices.Concat(a.Protected, []string{a.Hooks, a.Foreign}), func(name string) bool { return name == "" })
}

// Undoable returns what someone has changed or deleted, and reckon changes back.
func (a AddonObservation) Undoable() []string {
	switch {
	case a.Overridden != "":
		return []string{a.Overridden}
	case a.Missing != "":
		return append([]string{a.Missing}, a.Edits...)
	}
	return a.Edits
}

// drift says how it has come to differ from what was applied.
func (a AddonObservation) drift() string {
	switch {
	case a.Missing != "":
		return a.Missing + " is gone"
	case a.Outdated == "" && len(a.Edits) > 0:
		return "someone has changed " + strings.Join(a.Edits, ", ")
	}
	return a.Outdated
}

// AddonOrder is the choices that the planner made about an addon.
type AddonOrder struct {
	Name    string `json:"name"`
	Content Digest `json:"content,omitempty"`
	// Timeout is how long each of its hooks may take.
	Timeout config.Duration `json:"timeout,omitzero"`
	// PutBack, if set, are hand edits to undo, and nothing else is applied.
	PutBack []string `json:"putBack,omitempty"`
	// TakeBack names its release, if someone else's upgrade of that is undone, or else an object that someone has deleted.
	TakeBack string `json:"takeBack,omitempty"`
	// Remove says that all of it is to go, and Approved which of the things that need approval have it.
	Remove   bool     `json:"remove,omitempty"`
	Approved []string `json:"approved,omitempty"`
}

// maxHooks is for how many hooks that take all their time an action has room.
const maxHooks = 10

// Addons is what the rules remember about them.
type Addons struct {
	// Applied is when one last was.
	Applied time.Time
	// Since holds, for each that is not ready, from when it has been waited for.
	Since map[string]time.Time
	// Unproven are those that have not been seen rolled out since they were last applied.
	Unproven []string
	// Approved are the things that an operator has given up, under the revision in force.
	Approved []string
	// FailedHooks holds, for each whose last action a hook has ended, that action.
	FailedHooks map[string]FailedHook
	// PutBack holds each edit that has been undone lately.
	PutBack map[string]Undoing
}

// FailedHook is an action that is not tried again unasked.
type FailedHook struct {
	AddonOrder
	Error string
}

// Undoing counts how often an edit has been undone, with less than [ContestTime] between one time and the next.
type Undoing struct {
	Times int
	Last  time.Time
}

// ContestTime is how soon an edit must be back to count as the same.
const ContestTime = time.Hour

// noteAddons follows rollouts and gates, and tells subscribers of addons that have drifted or become ready.
func (s *State) noteAddons(before *System, now time.Time) {
	k := &s.Kubernetes
	since := map[string]time.Time{}
	var held, edits []string
	for _, name := range slices.Sorted(maps.Keys(k.System.Addons)) {
		seen, was := k.System.Addons[name], AddonObservation{}
		if before != nil {
			was = before.Addons[name]
		}
		if held, edits = append(held, seen.Held()...), append(edits, was.Undoable()...); !seen.Ready() {
			since[name] = now
			if earlier, waited := k.Addons.Since[name]; waited {
				since[name] = earlier
			}
		}
		if seen.drift() != "" && was.drift() == "" && was.Content != "" && was.Content == seen.Content {
			s.news = append(s.news, &addonNews{events.AddonDrifted, events.Addon{Name: name, Reason: seen.drift()}})
		}
		// Nothing is known of the rollout of what differs from the file.
		if seen.Ready() && !was.Ready() && s.hasAddon(name) && (was.Shut != 0 || seen.Compared) {
			s.news = append(s.news, &addonNews{events.AddonReady, events.Addon{Name: name}})
		}
		if seen.Content != "" && seen.Rolling == "" && !s.AddonIsOpen(name) {
			k.Addons.Unproven = slices.DeleteFunc(k.Addons.Unproven, func(other string) bool { return other == name })
		}
	}
	k.Addons.Since = since
	// An approval is of objects that were there. One that is made again needs its own.
	k.Addons.Approved = slices.DeleteFunc(k.Addons.Approved, func(object string) bool { return !slices.Contains(held, object) })
	maps.DeleteFunc(k.Addons.PutBack, func(edit string, undoing Undoing) bool {
		return !slices.Contains(edits, edit) && now.Sub(undoing.Last) > ContestTime
	})
}

// AddonIsOpen reports whether an action on the addon is under way.
func (s *State) AddonIsOpen(name string) bool {
	return slices.ContainsFunc(s.Open, func(open OpenAction) bool { return open.Addon != nil && open.Addon.Name == name })
}

func (s *State) hasAddon(name string) bool {
	return slices.ContainsFunc(s.Spec().Addons, func(addon config.Addon) bool { return addon.Name == name })
}

// sameAddons reports whether the API says the same of addons under both specs.
func sameAddons(a, b *config.Cluster) bool {
	return equal(a.Addons, b.Addons) && (len(a.Addons) == 0 || maps.EqualFunc(a.Files, b.Files, bytes.Equal))
}

// doubtSystem asks for a fresh read of kube-system and the addons.
func (s *State) doubtSystem() { s.Kubernetes.Stale, s.Kubernetes.changed = true, s.Sequence }

func (s *State) addonStarted(action Action) {
	addons, order := &s.Kubernetes.Addons, action.Addon
	delete(addons.FailedHooks, order.Name)
	if action.Verb == ApplyAddon && order.PutBack == nil && s.Kubernetes.System != nil && s.Kubernetes.System.Addons[order.Name].Content != order.Content &&
		!slices.Contains(addons.Unproven, order.Name) {
		addons.Unproven = append(addons.Unproven, order.Name)
	}
}

// addonFailed notes the failure of a hook, which alone comes with a fix.
func (s *State) addonFailed(action OpenAction, failure *ActionFailed) {
	if addons := &s.Kubernetes.Addons; failure.Fix != "" {
		addons.FailedHooks = with(addons.FailedHooks, action.Addon.Name, FailedHook{*action.Addon, failure.Error})
	}
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

func (s *State) addonSucceeded(action OpenAction, now time.Time) {
	undone := action.Addon.PutBack
	if action.Addon.TakeBack != "" {
		undone = []string{action.Addon.TakeBack}
	}
	for _, edit := range undone {
		addons := &s.Kubernetes.Addons
		addons.PutBack = with(addons.PutBack, edit, Undoing{addons.PutBack[edit].Times + 1, now})
	}
	news := &addonNews{events.AddonPruned, events.Addon{Name: action.Addon.Name, Reason: action.Why}}
	if action.Verb == ApplyAddon {
		news.kind, s.Kubernetes.Addons.Applied = events.AddonApplied, now
		delete(s.Kubernetes.Addons.Since, action.Addon.Name)
	}
	s.news = append(s.news, news)
}

// addonNews says to subscribers what an outcome or an observation has said to the fold.
type addonNews struct {
	kind events.Type
	events.Addon
}

func (f *addonNews) about() (events.Type, HostID) { return f.kind, HostID{} }
func (*addonNews) apply(*State, time.Time) error  { return nil }

// PruneApproved gives up what [AddonObservation.Held] names.
type PruneApproved struct {
	Request
	Objects []string `json:"objects"`
}

func (*PruneApproved) about() (events.Type, HostID) { return events.AddonApproved, HostID{} }

func (f *PruneApproved) apply(s *State, _ time.Time) error {
	if s.Revision == nil {
		return errors.New("there is no addon")
	}
	s.Kubernetes.Addons.Approved = f.Objects
	return nil
}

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
	return s.unapproved(func(seen AddonObservation) []string { return append([]string{seen.Hooks}, seen.Protected...) })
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
