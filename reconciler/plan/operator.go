package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

var errPaused = errors.New("the cluster is paused, so nothing can be done to its hosts; first: reckon resume")

// Selector picks nodes as an operator names them.
type Selector struct {
	// Patterns are names, globs or roles. With none, every node matches.
	Patterns []string `json:"patterns,omitempty"`
	// Labels must all match too.
	Labels map[string]string `json:"labels,omitempty"`
}

// Select returns the hosts that match, of those that are wanted, still nodes, rebooting or in
// maintenance. A pattern that matches none is an error.
func (selector Selector) Select(s *fsm.State) ([]*fsm.Host, error) {
	hosts := slices.DeleteFunc(slices.Clone(s.Hosts), func(h *fsm.Host) bool {
		return !h.Wanted && !h.Node.Listed && h.Reboot == nil && h.Maintenance == fsm.InService
	})
	for _, pattern := range selector.Patterns {
		if !slices.ContainsFunc(hosts, func(h *fsm.Host) bool { return h.Config.Matches(pattern) }) {
			return nil, noSuchNode(s, pattern)
		}
	}
	selected := slices.DeleteFunc(hosts, func(h *fsm.Host) bool {
		for key, value := range selector.Labels {
			if label, ok := h.Config.Labels[key]; !ok || label != value {
				return true
			}
		}
		return len(selector.Patterns) > 0 && !slices.ContainsFunc(selector.Patterns, func(pattern string) bool { return h.Config.Matches(pattern) })
	})
	if len(selected) == 0 {
		return nil, errors.New("no node has those labels; check them against the cluster file")
	}
	return selected, nil
}

func noSuchNode(s *fsm.State, pattern string) error {
	if len(s.Hosts) == 0 {
		return fmt.Errorf("no node matches %q: cluster %s has none yet; apply its file first", pattern, s.Cluster)
	}
	return fmt.Errorf("no node matches %q; the nodes are %s", pattern, names(s.Hosts))
}

// Trust accepts a host as it now is: its host key, else its machine id, else
// its filesystem, whichever is in question. It returns the fact to record, if
// there is one, and a note for the operator.
func Trust(s *fsm.State, node Selector, fingerprint, by string) (fsm.Fact, string, error) {
	name := strings.ToLower(strings.Join(node.Patterns, " "))
	h := hostToTrust(s, name)
	if h == nil {
		return nil, "", noSuchNode(s, name)
	}
	offered := ""
	if h.Failure != nil {
		offered = h.Failure.OfferedKey
	}
	fact := &fsm.HostTrusted{Host: h.ID, By: by}
	switch {
	case fingerprint != "" && offered != "" && fingerprint != offered:
		return nil, "", fmt.Errorf("%s offers the host key %s, not %s; nothing was trusted; check that its address leads to the right host", name, offered, fingerprint)
	case offered != "":
		fact.HostKey, fact.Machine = offered, true
		return fact, fmt.Sprintf("trusted %s with the host key %s", name, offered), nil
	case fingerprint != "" && fingerprint != h.HostKey && (!h.Impostor() || fingerprint != h.Observation.HostKey):
		fact.HostKey, fact.Machine = fingerprint, true
		return fact, fmt.Sprintf("trusted %s with the host key %s", name, fingerprint), nil
	case h.Failure != nil:
		return nil, "", fmt.Errorf("%s has shown no new host key, and cannot be reached: %s; to trust a key ahead of time, give --fingerprint", name, h.Failure.Message)
	case h.Impostor():
		fact.Machine = true
		return fact, fmt.Sprintf("trusted %s as the machine %s", name, h.Observation.MachineID), nil
	case h.Observation != nil && s.DataOn(h) == fsm.HiddenData:
		fact.Filesystem = true
		return fact, fmt.Sprintf("trusted that the volume with %s's data is gone", name), nil
	}
	return nil, name + " is trusted already, according to the last observation", nil
}

// hostToTrust returns the host with the name, or nil. While a name moves to
// another address there are two, and the one whose identity is in question is meant.
func hostToTrust(s *fsm.State, name string) *fsm.Host {
	hosts := slices.DeleteFunc(slices.Clone(s.Hosts), func(h *fsm.Host) bool { return h.ID.Name != name })
	if len(hosts) == 0 {
		return nil
	}
	inQuestion := func(h *fsm.Host) bool {
		if h.Failure != nil {
			return h.Failure.OfferedKey != ""
		}
		return h.Impostor() || h.Observation != nil && s.DataOn(h) == fsm.HiddenData
	}
	return slices.MinFunc(hosts, func(a, b *fsm.Host) int {
		return cmp.Or(firstIf(inQuestion(a), inQuestion(b)), firstIf(a.Wanted, b.Wanted))
	})
}

// AdmitDestroy returns the fact that a request to destroy the cluster comes to, if any.
func AdmitDestroy(s *fsm.State, who fsm.Request) (fsm.Fact, error) {
	switch {
	case s.Revision == nil:
		return nil, fmt.Errorf("cluster %s was never built, so there is nothing to destroy", s.Cluster)
	case s.Paused:
		return nil, errPaused
	case s.Phase == fsm.Kept:
		return &fsm.DestroyRequested{Request: who}, nil
	case WorthRetrying(s):
		return &fsm.Retried{Request: who}, nil
	}
	return nil, nil // It is being destroyed, or has been.
}

// WorthRetrying reports whether an action backs off, NOSPACE has outlasted a compaction, or a wanted host has refused a login.
func WorthRetrying(s *fsm.State) bool {
	return s.Converged == 0 && (s.Failing(cluster) || !s.Etcd.Compacted.IsZero() && len(s.Open) == 0 || slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool {
		return s.Failing(h.ID) || h.GaveUpRepairs() || h.Failure != nil && h.Failure.Refused
	}))
}
