package web

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/status"
)

// changes is the start of what a revision changes.
type changes struct {
	First []audit.Change `json:"first"`
	More  int            `json:"more"`
}

const changesListed = 12

func (s *server) changes(r *http.Request, now status.Report) (changes, error) {
	revision, err := query{r.URL.Query()}.number("revision", 0)
	if err != nil {
		return changes{}, err
	}
	if err := s.replaying.Acquire(r.Context(), 1); err != nil {
		return changes{}, err
	}
	defer s.replaying.Release(1)
	all, found, err := s.source.Changes(r.Context(), now.Cluster, revision)
	if err == nil && !found {
		err = refuse(http.StatusNotFound, "cluster %s has no revision %d", now.Cluster, revision)
	}
	listed := min(len(all), changesListed)
	return changes{append([]audit.Change{}, all[:listed]...), len(all) - listed}, err
}

// Changes names only the sections of the file that differ. Below those, even a key may be the operator's own words.
func (s withoutOutput) Changes(ctx context.Context, cluster string, revision int) ([]audit.Change, bool, error) {
	all, found, err := s.Source.Changes(ctx, cluster, revision)
	var sections []audit.Change
	for _, change := range all {
		section := change.Path[:strings.IndexAny(change.Path+".", ".[")]
		sections = append(sections, audit.Change{Path: section, Kind: audit.Changed, Hidden: true})
	}
	return slices.CompactFunc(sections, func(a, b audit.Change) bool { return a.Path == b.Path }), found, err
}
