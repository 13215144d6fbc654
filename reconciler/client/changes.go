package client

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
)

// ChangeQuery picks recorded changes: of a key, of the keys with a prefix, or else of objects of Kubernetes.
type ChangeQuery struct {
	Key, Prefix string
	Objects     recovery.Selector
	// Since is how far to go back. If it is zero, that is an hour before the newest change that is found.
	Since time.Time
	Limit int
}

// Change is a recorded write, without its value.
type Change struct {
	Time time.Time `json:"time"`
	// Late says that it was recorded while catching up, and so was made at some time before that.
	Late     bool       `json:"late,omitempty"`
	Revision int64      `json:"etcdRevision"`
	Kind     ChangeKind `json:"change"`
	Key      string     `json:"key"`
}

// ChangeKind says what a write did.
type ChangeKind string

// The kinds. An object with finalizers, such as a namespace, lasts from when its deletion began until it is deleted.
const (
	Created       ChangeKind = "created"
	Changed       ChangeKind = "changed"
	DeletionBegan ChangeKind = "deletion-began"
	Deleted       ChangeKind = "deleted"
)

// Changes are those that a search has found between two moments, the newest first.
type Changes struct {
	Changes []Change  `json:"changes"`
	From    time.Time `json:"searchedFrom,omitzero"`
	Until   time.Time `json:"searchedUntil,omitzero"`
	// Gaps says that not all of that time was recorded.
	Gaps bool `json:"gaps,omitempty"`
}

// FindChanges reads the segments from the newest on, and passes over a damaged one with a warning.
func (c *Client) FindChanges(ctx context.Context, query ChangeQuery, spec SpecLoader, key *backup.Key) (Changes, error) {
	from, err := c.queryFor(ctx, spec, key)
	if err != nil {
		return Changes{}, err
	}
	cluster, err := from.spec()
	if err != nil {
		return Changes{}, err
	}
	search := changeSearch{ChangeQuery: query, found: Changes{Changes: []Change{}}, deleting: map[string]bool{}, seen: map[changeID]bool{}}
	switch {
	case query.Key != "":
		search.matches = func(key []byte) bool { return string(key) == query.Key }
	case query.Objects == recovery.Selector{}:
		search.matches = func(key []byte) bool { return bytes.HasPrefix(key, []byte(query.Prefix)) }
	case cluster.Kubernetes == nil:
		return Changes{}, invalidf("cluster %s has no Kubernetes, and so no objects; give --key or --prefix", cluster.Name)
	default:
		query.Objects.Prefix = render.EtcdPrefix(cluster.Kubernetes)
		inNamespace, events, leases := query.Objects.Matcher(), []byte(query.Objects.Prefix+"events/"), []byte(query.Objects.Prefix+"leases/")
		search.matches = func(key []byte) bool {
			return inNamespace(key) && (query.Objects.Name != "" || !bytes.HasPrefix(key, events) && !bytes.HasPrefix(key, leases))
		}
	}
	destination, err := live.OpenDestination(cluster, c.Settings)
	if err != nil {
		return Changes{}, err
	}
	keys, err := c.identities(key)
	if err != nil {
		return Changes{}, err
	}
	catalog, err := from.catalog(ctx, destination, Latest)
	if err != nil {
		return Changes{}, err
	}
	err = destination.EachSegment(ctx, catalog.Recorded(), keys, func(content backup.Content, err error) error {
		switch flaw, flawed := errors.AsType[*backup.SegmentError](err); {
		case flawed && flaw.WrongKey() && search.found.Until.IsZero():
			return backup.ErrWrongKey
		case flawed && !flaw.Empty():
			c.Notef("warning: %v", err)
			search.found.Gaps = true
		case err == nil:
			return search.take(content)
		case !flawed:
			return err
		}
		return nil
	})
	if errors.Is(err, errDone) {
		err = nil
	}
	return search.found, err
}

type changeID struct {
	revision int64
	key      string
}

type changeSearch struct {
	ChangeQuery
	matches func(key []byte) bool
	found   Changes
	// seen holds what two chains may both have, and deleting the objects whose deletion may have begun earlier still.
	seen     map[changeID]bool
	deleting map[string]bool
	// reached is the revision before the segments that have been read.
	reached int64
}

func (s *changeSearch) take(content backup.Content) error {
	if s.found.Until.IsZero() {
		s.found.Until = content.Closed
	} else if content.Last < s.reached {
		s.found.Gaps = true
	}
	if s.reached, s.found.From = content.After, content.From; content.From.IsZero() {
		s.found.From = content.Closed
	}
	var matching []backup.Change
	err := content.Changes.Each(func(change backup.Change) error {
		if s.matches(change.Key) {
			matching = append(matching, change)
		}
		return nil
	})
	for _, change := range slices.Backward(matching) {
		s.add(change, !content.Timely(change))
	}
	since := s.Since
	if since.IsZero() && len(s.found.Changes) > 0 {
		since = s.found.Changes[0].Time.Add(-time.Hour)
	}
	if err == nil && len(s.deleting) == 0 && (len(s.found.Changes) == s.Limit || s.found.From.Before(since)) {
		return errDone
	}
	return err
}

func (s *changeSearch) add(recorded backup.Change, late bool) {
	change := Change{recorded.Arrived, late, recorded.ModRevision, Changed, string(recorded.Key)}
	id, wasDeleting := changeID{change.Revision, change.Key}, s.deleting[change.Key]
	if s.seen[id] || !wasDeleting && (len(s.found.Changes) == s.Limit || change.Time.Before(s.Since)) {
		return
	}
	s.seen[id] = true
	delete(s.deleting, change.Key)
	switch {
	case recorded.Deleted:
		change.Kind = Deleted
	case recorded.Version == 1:
		change.Kind = Created
	case s.Objects != recovery.Selector{} && recovery.BeingDeleted(recorded.KeyValue):
		change.Kind, s.deleting[change.Key] = DeletionBegan, true
	}
	if wasDeleting && change.Kind == DeletionBegan {
		// The later write was only a step of the deletion.
		for i, later := range slices.Backward(s.found.Changes) {
			if later.Key == change.Key {
				s.found.Changes = slices.Delete(s.found.Changes, i, i+1)
				break
			}
		}
	}
	if len(s.found.Changes) < s.Limit {
		s.found.Changes = append(s.found.Changes, change)
	}
}
