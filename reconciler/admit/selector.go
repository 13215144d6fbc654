package admit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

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
	return fmt.Errorf("no node matches %q; the nodes are %s", pattern, fsm.Names(s.Hosts))
}
