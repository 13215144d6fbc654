package backup

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"filippo.io/age"
	"go.etcd.io/bbolt"
)

// AuthSpan says that etcd was first and last found with these users and roles by questions that were asked at those times.
type AuthSpan struct {
	Auth
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// NoteAuth adds what a question has found. Only the last few states are kept.
func (c *Content) NoteAuth(auth Auth, asked time.Time) {
	const most = 8
	// Earlier segments share the list.
	spans := slices.Clone(c.AuthSpans[max(0, len(c.AuthSpans)-most):])
	if len(spans) == 0 || spans[len(spans)-1].Auth != auth {
		spans = append(spans, AuthSpan{Auth: auth, From: asked})
	}
	spans[len(spans)-1].Until = asked
	c.Auth, c.AuthSpans = auth, spans
}

// AuthError says that etcd's users or roles had changed by a moment, or may have, and that no backup can stand in for them.
type AuthError struct {
	// Before is the last moment that is known to have had those of its backup. After is when the next backup was complete, if there is one.
	Before, After time.Time
}

func (e *AuthError) Error() string {
	return "etcd's users or roles changed around that moment or before it, and no backup holds them as they then were"
}

// AuthFor returns the backup whose users and roles go with the point that was found for a moment: its base, unless they
// may have changed by then, and otherwise the first that has that change. It returns none that has authentication off if
// that may have been on, but an *[AuthError]. Present is what the cluster has now, or zero if it cannot be asked.
func (d *Destination) AuthFor(ctx context.Context, c *Catalog, moment Moment, point Point, present Auth, keys ...age.Identity) (Manifest, error) {
	base := point.Base
	segments, _ := c.following(base)
	if len(segments) == 0 {
		return base, nil
	}
	at, spans, err := d.authAround(ctx, segments, moment, point, keys)
	if err != nil {
		return Manifest{}, err
	}
	later := slices.DeleteFunc(slices.Clone(c.Backups), func(m Manifest) bool { return m.Log != base.Log || bySequence(m, base) <= 0 })
	slices.SortFunc(later, bySequence)

	// These are the last state that was found before the moment, and the first after it.
	before, after, refusal := base.Auth, present, &AuthError{Before: base.Complete}
	if i := slices.IndexFunc(later, func(m Manifest) bool { return m.Auth != Auth{} }); i >= 0 {
		after, refusal.After = later[i].Auth, later[i].Complete
	}
	for _, span := range spans {
		if !span.From.After(at) && span.After(before) {
			before = span.Auth
		}
		if span.Auth == base.Auth {
			refusal.Before = latest(refusal.Before, span.Until)
		}
		if !span.Until.Before(at) {
			after = span.Auth
			break
		}
	}
	wanted := after
	if before.After(after) || before.Enabled && !after.Enabled {
		wanted = before
	}
	if !wanted.After(base.Auth) {
		return base, nil
	}
	if i := slices.IndexFunc(later, func(m Manifest) bool { return !wanted.After(m.Auth) }); i >= 0 && (later[i].Auth.Enabled || !wanted.Enabled) {
		return later[i], nil
	}
	return Manifest{}, refusal
}

// authAround returns the time of a point, and what was found of users and roles up to just after that. A revision lasts until the next.
func (d *Destination) authAround(ctx context.Context, segments []Segment, moment Moment, point Point, keys []age.Identity) (at time.Time, spans []AuthSpan, _ error) {
	at, first := point.Time, max(0, len(point.segments)-1)
	if moment.Revision != 0 {
		if first = slices.IndexFunc(segments, func(s Segment) bool { return s.Last > point.Revision }); first < 0 {
			first = len(segments) - 1
		}
	}
	errFound := errors.New("found")
	for i, s := range segments[first:] {
		content, err := d.ReadSegment(ctx, s, keys...)
		if errors.As(err, new(*SegmentError)) {
			continue // a later one, or the next backup, tells instead
		} else if err != nil {
			return at, nil, err
		}
		if i == 0 && moment.Revision != 0 {
			at = content.Closed
			_ = content.Changes.Each(func(change Change) error { // damage leaves the segment's end
				if change.ModRevision <= point.Revision {
					return nil
				}
				at = change.Arrived
				return errFound
			})
		}
		if spans = append(spans, content.AuthSpans...); len(spans) > 0 && !spans[len(spans)-1].Until.Before(at) {
			break
		}
	}
	return at, spans, nil
}

// CopyAuth gives a file from [Keyspace.WriteSnapshot] the users and roles of another snapshot, and whether they are enforced.
func CopyAuth(file, snapshot *os.File) error {
	db, err := openDatabase(file, bbolt.Options{NoSync: true, NoGrowSync: true})
	if err != nil {
		return err
	}
	var size int64
	err = (&Keyspace{snapshot: snapshot}).view(func(from *bbolt.Tx) error {
		return db.Update(func(to *bbolt.Tx) error {
			for _, name := range [][]byte{[]byte("auth"), []byte("authUsers"), []byte("authRoles")} {
				_ = to.DeleteBucket(name) // if it stays, it cannot be created
				bucket, err := to.CreateBucket(name)
				if err == nil && from.Bucket(name) != nil {
					err = from.Bucket(name).ForEach(bucket.Put)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	err = cmp.Or(err, db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }))
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return file.Truncate(size)
}

// AuthEnabled reports whether an etcd that starts on the snapshot enforces its users and roles.
func AuthEnabled(snapshot *os.File) (enabled bool, _ error) {
	err := (&Keyspace{snapshot: snapshot}).view(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte("auth"))
		enabled = bucket != nil && slices.Equal(bucket.Get([]byte("authEnabled")), []byte{1})
		return nil
	})
	return enabled, err
}
