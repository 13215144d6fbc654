package fsm

import (
	"fmt"
	"slices"
	"strings"
)

// DrainCost names the pods, as namespace/name, that a node cannot give up without a loss.
// Pods come and go, so it is no part of an [Observation].
type DrainCost struct {
	// Scratch have volumes that end with them, and Bare have no controller.
	Scratch, Bare []string
}

// Describe says in a bounded text what a drain does to them, or nothing if there are none. Unless it is forced, it deletes no bare pod.
func (c DrainCost) Describe(forced bool) string {
	var costs []string
	if len(c.Scratch) > 0 {
		costs = append(costs, "the content of emptyDir or ephemeral volumes is lost with "+somePods(c.Scratch))
	}
	switch {
	case len(c.Bare) == 0:
	case forced:
		costs = append(costs, "no controller makes "+somePods(c.Bare)+" again")
	default:
		costs = append(costs, "no controller would make "+somePods(c.Bare)+" again, so the drain stops there")
	}
	return strings.Join(costs, "; ")
}

func somePods(names []string) string {
	const most = 20
	switch names = slices.Compact(slices.Sorted(slices.Values(names))); {
	case len(names) == 1:
		return "pod " + names[0]
	case len(names) > most:
		return fmt.Sprintf("pods %s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return "pods " + strings.Join(names, ", ")
}
