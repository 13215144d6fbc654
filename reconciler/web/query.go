package web

import (
	"net/http"
	"net/url"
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

// list returns the values of a parameter, which may be repeated or hold commas.
func (q query) list(name string) []string {
	return strings.FieldsFunc(strings.Join(q.Values[name], ","), func(r rune) bool { return r == ',' })
}
