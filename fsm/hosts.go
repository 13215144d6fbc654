package fsm

import (
	"fmt"
	"slices"
	"strings"
)

// Where returns the items that meet the condition, in their order.
func Where[T any](items []T, condition func(T) bool) (chosen []T) {
	for _, item := range items {
		if condition(item) {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

// First returns the first host that meets the condition, or nil.
func First(hosts []*Host, condition func(*Host) bool) *Host {
	if i := slices.IndexFunc(hosts, condition); i >= 0 {
		return hosts[i]
	}
	return nil
}

// maxNames keeps a message about a large fleet readable.
const maxNames = 12

// Names lists hosts for a message.
func Names(hosts []*Host) string {
	var list []string
	for _, h := range hosts[:min(len(hosts), maxNames)] {
		list = append(list, h.ID.Name)
	}
	if len(hosts) > maxNames {
		list = append(list, fmt.Sprintf("and %d more", len(hosts)-maxNames))
	}
	return strings.Join(list, ", ")
}

// IDs returns the id of each host.
func IDs(hosts []*Host) []HostID {
	var list []HostID
	for _, h := range hosts {
		list = append(list, h.ID)
	}
	return list
}
