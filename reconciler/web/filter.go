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

// Filter picks events, alike for the API and for reckon events. The zero Filter admits all.
type Filter struct{ nodes, types []string }

// OnlyNodes narrows the filter to the events about some nodes, given by names or globs.
func (f *Filter) OnlyNodes(patterns []string) error {
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is a malformed glob; write it as in w0*", pattern)
		}
		f.nodes = append(f.nodes, pattern)
	}
	return nil
}

// OnlyTypes narrows the filter to some types of event, each given in one of the [TypeForms].
func (f *Filter) OnlyTypes(patterns []string) error {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(events.Types(), func(t events.Type) bool { return matchesType(pattern, t) }) {
			return fmt.Errorf("%q matches no type of event; give %s", pattern, TypeForms)
		}
		f.types = append(f.types, pattern)
	}
	return nil
}

// Allows reports whether the event passes.
func (f *Filter) Allows(event events.Event) bool {
	isSubject := func(pattern string) bool { return Matches(pattern, event.Subject) }
	isType := func(pattern string) bool { return matchesType(pattern, event.Type) }
	return (len(f.nodes) == 0 || slices.ContainsFunc(f.nodes, isSubject)) && (len(f.types) == 0 || slices.ContainsFunc(f.types, isType))
}

func matchesType(pattern string, t events.Type) bool {
	pattern = ShortType(events.Type(pattern))
	return Matches(pattern, ShortType(t)) || Matches(pattern, string(t.Kind()))
}

// Matches reports whether a pattern, in any case, is the name or a glob of it.
func Matches(pattern, name string) bool {
	matched, _ := path.Match(strings.ToLower(pattern), name) // a malformed glob matches nothing
	return matched
}

// ShortType returns a type as it is shown to a person: <kind>.<verb>.
func ShortType(t events.Type) string { return strings.TrimPrefix(string(t), "reckon.") }
