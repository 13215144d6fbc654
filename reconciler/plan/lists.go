package plan

import (
	"strings"

	"github.com/reckon/reckon/fsm"
)

func join[T ~string](words []T) string { return strings.Join(fsm.Strings(words), ", ") }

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
