package plan

import (
	"fmt"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// A message names at most so many hosts.
const maxNames = 12

func filter[T any](among []T, condition func(T) bool) []T {
	var chosen []T
	for _, one := range among {
		if condition(one) {
			chosen = append(chosen, one)
		}
	}
	return chosen
}

func names(hosts []*fsm.Host) string {
	var list []string
	for _, h := range hosts[:min(len(hosts), maxNames)] {
		list = append(list, h.ID.Name)
	}
	if len(hosts) > maxNames {
		list = append(list, fmt.Sprintf("and %d more", len(hosts)-maxNames))
	}
	return strings.Join(list, ", ")
}

func ids(hosts []*fsm.Host) []fsm.HostID {
	var list []fsm.HostID
	for _, h := range hosts {
		list = append(list, h.ID)
	}
	return list
}

func join[T ~string](words []T) string {
	var list []string
	for _, word := range words {
		list = append(list, string(word))
	}
	return strings.Join(list, ", ")
}

// firstIf orders what meets a condition before what does not.
func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
