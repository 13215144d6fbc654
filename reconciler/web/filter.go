package web

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/reckon/reckon/events"
)

// TypeForms tells a person how to name types of event.
const TypeForms = "a kind (member), a type (action.failed) or a glob (*.blocked)"

// Filter picks events, alike for the API and for reckon events.
type Filter struct{ nodes, types []string }

// NewFilter admits the events about some nodes, given by names or globs, and of some types, each in one
// of the [TypeForms]. An empty list admits all. An error begins with the name of the parameter at fault.
func NewFilter(nodes, types []string) (Filter, error) {
	for _, pattern := range nodes {
		if _, err := path.Match(pattern, ""); err != nil {
			return Filter{}, fmt.Errorf("node: %q is a malformed glob; write it as in w0*", pattern)
		}
	}
	for _, pattern := range types {
		if !slices.ContainsFunc(events.Types(), func(t events.Type) bool { return t.Matches(pattern) }) {
			return Filter{}, fmt.Errorf("type: %q matches no type of event; give %s", pattern, TypeForms)
		}
	}
	return Filter{nodes, types}, nil
}

// Allows reports whether the event passes.
func (f Filter) Allows(event events.Event) bool {
	isSubject := func(pattern string) bool { return Matches(pattern, event.Subject) }
	return (len(f.nodes) == 0 || slices.ContainsFunc(f.nodes, isSubject)) && (len(f.types) == 0 || slices.ContainsFunc(f.types, event.Type.Matches))
}

// Matches reports whether a pattern, in any case, is the name or a glob of it.
func Matches(pattern, name string) bool {
	matched, _ := path.Match(strings.ToLower(pattern), name) // a malformed glob matches nothing
	return matched
}

// ShortType returns a type as it is shown to a person: <kind>.<verb>.
func ShortType(t events.Type) string { return strings.TrimPrefix(string(t), "reckon.") }
