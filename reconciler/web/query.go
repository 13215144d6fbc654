package web

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// query is the parameters of a request.
type query struct{ url.Values }

func (q query) number(name string, fallback int) (int, error) {
	if q.Get(name) == "" {
		return fallback, nil
	}
	number, err := strconv.Atoi(q.Get(name))
	if err != nil || number < 0 {
		return 0, refuse(http.StatusBadRequest, "%s=%s is not a whole number; give one, or leave it out", name, q.Get(name))
	}
	return number, nil
}

// only refuses other parameters, since a misspelled filter would let everything through.
func (q query) only(names ...string) error {
	for name := range q.Values {
		if !slices.Contains(names, name) {
			return refuse(http.StatusBadRequest, "there is no parameter %q here; this route takes %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

// globs returns the patterns of a parameter, which may be repeated or hold commas.
func (q query) globs(name string) (globs, error) {
	patterns := strings.FieldsFunc(strings.ToLower(strings.Join(q.Values[name], ",")), func(r rune) bool { return r == ',' })
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil {
			return nil, refuse(http.StatusBadRequest, "%s=%s is a malformed glob; write it as in w0*", name, pattern)
		}
	}
	return patterns, nil
}

type globs []string

// admit reports whether there is no pattern, or one that matches one of the names.
func (g globs) admit(names ...string) bool {
	for _, pattern := range g {
		for _, name := range names {
			if matched, _ := path.Match(pattern, name); matched {
				return true
			}
		}
	}
	return len(g) == 0
}
