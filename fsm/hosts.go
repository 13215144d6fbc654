package fsm

import (
	"fmt"
	"strings"
)

// Where returns the hosts that meet the condition, in their order.
func Where(hosts []*Host, condition func(*Host) bool) (chosen []*Host) {
	for _, h := range hosts {
		if condition(h) {
			chosen = append(chosen, h)
		}
	}
	return chosen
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
