package fsm

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// AddonSighting is what the API says of an addon.
type AddonSighting struct {
	// Recorded says that the cluster holds a record of it. Content is the digest of what was last applied in full.
	Recorded bool     `json:"recorded,omitempty"`
	Content  Digest   `json:"content,omitempty"`
	Needs    []string `json:"needs,omitempty"`
	// Installed says that it has objects or a release, besides its leftovers.
	Installed bool `json:"installed,omitempty"`
	// Missing names one of its objects that is gone.
	Missing string `json:"missing,omitempty"`
	// Leftovers says that it has had objects that it has no longer. Precious are those of them that go only with approval.
	Leftovers bool     `json:"leftovers,omitempty"`
	Precious  []string `json:"precious,omitempty"`
	// Shut numbers the first of its gates that is shut, from 1, and Trouble says why.
	Shut    int    `json:"shut,omitempty"`
	Trouble string `json:"trouble,omitempty"`
}

// AddonOrder is the choices that the planner made about an addon.
type AddonOrder struct {
	Name    string `json:"name"`
	Content Digest `json:"content,omitempty"`
	// Remove says that all of it is to go, and Approved which precious objects may.
	Remove   bool     `json:"remove,omitempty"`
	Approved []string `json:"approved,omitempty"`
}

// Addons is what the rules remember about them.
type Addons struct {
	// Applied is when one last was.
	Applied time.Time
	// Since holds, for each whose gate is shut, from when it has been waited for.
	Since map[string]time.Time
	// Approved are the precious objects that an operator has given up, under the revision in force.
	Approved []string
}

// noteAddons follows the gates, and tells subscribers of those that have opened or shut.
func (s *State) noteAddons(before *System, now time.Time) {
	k := &s.Kubernetes
	since := map[string]time.Time{}
	var precious []string
	for _, name := range slices.Sorted(maps.Keys(k.System.Addons)) {
		seen, was := k.System.Addons[name], AddonSighting{}
		if before != nil {
			was = before.Addons[name]
		}
		if precious = append(precious, seen.Precious...); seen.Shut != 0 {
			since[name] = now
			if earlier, waited := k.Addons.Since[name]; waited {
				since[name] = earlier
			}
		}
		if seen.Missing != "" && was.Missing == "" && was.Content != "" && was.Content == seen.Content {
			s.news = append(s.news, &addonNews{events.AddonDrifted, events.Addon{Name: name, Reason: seen.Missing + " is gone"}})
		}
		if seen.Shut == 0 && was.Shut != 0 && s.hasAddon(name) {
			s.news = append(s.news, &addonNews{events.AddonReady, events.Addon{Name: name}})
		}
	}
	k.Addons.Since = since
	// An approval is of objects that were there. One that is made again needs its own.
	k.Addons.Approved = slices.DeleteFunc(k.Addons.Approved, func(object string) bool { return !slices.Contains(precious, object) })
}

func (s *State) hasAddon(name string) bool {
	for _, addon := range s.Spec().Addons {
		if addon.Name == name {
			return true
		}
	}
	return false
}

// doubtSystem asks for a fresh read of kube-system and the addons.
func (s *State) doubtSystem() { s.Kubernetes.Stale, s.Kubernetes.changed = true, s.Sequence }

func (s *State) addonSucceeded(action OpenAction, now time.Time) {
	news := &addonNews{events.AddonPruned, events.Addon{Name: action.Addon.Name, Reason: action.Why}}
	if action.Verb == ApplyAddon {
		news.kind, s.Kubernetes.Addons.Applied = events.AddonApplied, now
		delete(s.Kubernetes.Addons.Since, action.Addon.Name)
	}
	s.news = append(s.news, news)
}

// addonNews says to subscribers what an outcome or a look has said to the fold.
type addonNews struct {
	kind events.Type
	events.Addon
}

func (f *addonNews) about() (events.Type, HostID) { return f.kind, HostID{} }
func (*addonNews) apply(*State, time.Time) error  { return nil }

// PruneApproved gives up precious objects that addons have left behind.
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
