package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/reconciler/humanize"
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
	// Key is quoted unless it is plain text, since JSON cannot hold all bytes.
	Key string `json:"key"`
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
	// Restores are those in that time, the newest first. Each may have changed any key, and none of that is recorded.
	Restores []RestoreMark `json:"restores,omitempty"`
}

// RestoreMark says that the cluster had been restored by a time, and which revision was the last to be recorded before.
type RestoreMark struct {
	Time           time.Time `json:"time"`
	RevisionBefore int64     `json:"etcdRevisionBefore"`
}

// restoreJump tells a restore, which raises the revision by a billion or more, from writes that were not recorded.
const restoreJump = 500_000_000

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
		if query.Objects.Name != "" {
			search.locate, search.namespaces = query.Objects.Locator(), map[string]bool{}
		}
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
	// A chain is encrypted to the same keys throughout, so those fit it unless none of its segments opens.
	var shut []*backup.SegmentError
	opens := map[backup.Chain]bool{}
	err = destination.EachSegment(ctx, catalog.Recorded(), keys, func(content backup.Content, err error) error {
		switch flaw, flawed := errors.AsType[*backup.SegmentError](err); {
		case flawed && flaw.WrongKey():
			shut, search.found.Gaps = append(shut, flaw), true
		case flawed && !flaw.Empty():
			c.Notef("warning: %v", err)
			search.found.Gaps = true
		case err == nil:
			opens[content.Chain] = true
			return search.take(content)
		case !flawed:
			return err
		}
		return nil
	})
	if err != nil && !errors.Is(err, errDone) {
		return Changes{}, err
	}
	var locked []backup.Chain
	for _, flaw := range shut {
		if opens[flaw.Chain] {
			c.Notef("warning: %v", flaw)
		} else if !slices.Contains(locked, flaw.Chain) {
			locked = append(locked, flaw.Chain)
		}
	}
	if len(locked) > 0 && len(opens) == 0 {
		return Changes{}, fmt.Errorf("%s opens none of what was recorded; %s", c.nameOf(key), whatOpens(catalog, locked...))
	} else if len(locked) > 0 {
		c.Notef("warning: %s opens only part of what was recorded, and the rest is left out; %s", c.nameOf(key), whatOpens(catalog, locked...))
	}
	for _, hole := range catalog.Holes() {
		if err == nil || !hole.Time.Before(search.found.From) {
			c.Notef("warning: a segment after revision %d, of %s, is missing or has failed its proof, so the changes from there to the next backup are left out", hole.Revision, humanize.Moment(hole.Time))
			search.found.Gaps = true
		}
	}
	for i, change := range search.found.Changes {
		search.found.Changes[i].Key = humanize.Key(change.Key)
	}
	return search.found, search.checkObject()
}

// checkObject fails if an object has no changes because it was named wrongly, as far as that can be told.
func (s *changeSearch) checkObject() error {
	switch object := s.Objects; {
	case s.locate == nil || len(s.found.Changes) > 0:
	case len(s.namespaces) > 0:
		return invalidf("no change of %s/%s was recorded in namespace %s, but in %s; give its namespace with -n",
			object.Resource, object.Name, object.Namespace, humanize.Printable(humanize.List(slices.Sorted(maps.Keys(s.namespaces)))))
	case !s.kindSeen && !object.IsBuiltIn():
		return invalidf("%q is no kind of Kubernetes, nor that of a custom resource with a recorded change; check the spelling, and give a custom resource by its plural", object.Resource)
	}
	return nil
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
	// locate is set for one object. It finds whether its kind has any changes, and the other namespaces in which its name has.
	locate     func(key []byte) (namespace, name string, ok bool)
	kindSeen   bool
	namespaces map[string]bool
}

func (s *changeSearch) take(content backup.Content) error {
	if s.found.Until.IsZero() {
		s.found.Until = content.Closed
	} else if content.Last < s.reached {
		s.found.Gaps = true
		if s.reached-content.Last > restoreJump && len(s.found.Changes) < s.Limit {
			s.found.Restores = append(s.found.Restores, RestoreMark{s.found.From, content.Last})
		}
	}
	if s.reached, s.found.From = content.After, content.From; content.From.IsZero() {
		s.found.From = content.Closed
	}
	var matching []backup.Change
	err := content.Changes.Each(func(change backup.Change) error {
		if s.matches(change.Key) {
			matching = append(matching, change)
		} else if s.locate != nil && len(s.found.Changes) == 0 {
			s.noteOther(change.Key)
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

func (s *changeSearch) noteOther(key []byte) {
	namespace, name, ok := s.locate(key)
	if s.kindSeen = s.kindSeen || ok; ok && name == s.Objects.Name && namespace != "" {
		s.namespaces[namespace] = true
	}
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
