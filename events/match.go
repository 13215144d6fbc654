package events

import (
	"path"
	"strings"
)

// Matches reports whether a pattern, in any case, names the type. A pattern is a kind (member),
// a type with or without its prefix (action.failed), or a glob of either (*.blocked).
func (t Type) Matches(pattern string) bool {
	pattern = strings.TrimPrefix(strings.ToLower(pattern), "reckon.")
	// A malformed glob matches nothing.
	ofType, _ := path.Match(pattern, strings.TrimPrefix(string(t), "reckon."))
	ofKind, _ := path.Match(pattern, string(t.Kind()))
	return ofType || ofKind
}
