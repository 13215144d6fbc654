package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"filippo.io/age"
)

// Moment is what to restore to: a time or else a revision. The zero value is the last write that was recorded.
type Moment struct {
	Time     time.Time
	Revision int64
}

// ErrNotCovered means that no chain reaches a moment. [Catalog.Spans] says which ones do.
var ErrNotCovered = errors.New("no backup reaches that moment")

// Point is a state of etcd that can be restored, and the way to it.
type Point struct {
	// Base is the backup to start from.
	Base     Manifest
	Revision int64
	// It holds no write that was made after Time, and every write that was made before Certain.
	Time, Certain time.Time

	segments []Segment
	// leases are those of the last segment. A replay does not read it if it is empty, and it may have TTLs that came late.
	leases map[int64]int64
}

// Find chooses the revision for a moment. Among the backups that reach it, it starts from the first in the catalog.
func (d *Destination) Find(ctx context.Context, c *Catalog, moment Moment, keys ...age.Identity) (Point, error) {
	base, segments, err := c.route(moment)
	point := Point{Base: base, Revision: base.Revision, Time: latest(base.Complete, base.Taken), Certain: base.Taken, segments: segments}
	if err != nil || len(segments) == 0 {
		return point, err
	}
	last, err := d.ReadSegment(ctx, segments[len(segments)-1], keys...)
	if err != nil {
		return Point{}, err
	}
	if moment.Revision == 0 {
		point.Revision = max(point.Revision, last.After)
	}
	point.leases = last.Leases
	errPassed := errors.New("the moment has passed")
	err = last.Changes.Each(func(change Change) error {
		if !moment.Time.IsZero() && change.Arrived.After(moment.Time) || moment.Revision != 0 && change.ModRevision > moment.Revision {
			return errPassed
		}
		point.Revision, point.Time = max(point.Revision, change.ModRevision), change.Arrived
		return nil
	})
	if err != nil && !errors.Is(err, errPassed) {
		return Point{}, &SegmentError{last.Segment, err}
	}
	for _, checkpoint := range last.Checkpoints {
		if checkpoint.Revision <= point.Revision {
			point.Certain = latest(point.Certain, checkpoint.Asked)
		}
	}
	switch {
	case moment.Revision != 0:
		point.Time = latest(point.Time, point.Certain)
	case moment.Time.IsZero():
		point.Time = latest(point.Time, last.Closed)
	default:
		if point.Time = moment.Time; point.Certain.After(moment.Time) {
			point.Certain = moment.Time
		}
	}
	return point, nil
}

// route returns the backup to start from, and the segments up to the one that holds the moment.
func (c *Catalog) route(moment Moment) (Manifest, []Segment, error) {
	for i, base := range c.Backups {
		segments, broken := c.following(base)
		switch {
		case moment == Moment{} && broken:
			// Going back to before the hole is for the operator to choose.
			return Manifest{}, nil, fmt.Errorf("%w: later writes were recorded, and a segment before them is missing or has failed its proof", ErrNotCovered)
		case moment == Moment{}:
			return base, segments, c.checkStandsIn(base, segments)
		case moment.Revision == 0:
			if base.Complete.IsZero() || moment.Time.Before(base.Complete) {
				continue
			}
			for end, s := range slices.Backward(segments) {
				if s.Covers(moment.Time) {
					return base, segments[:end+1], nil
				}
			}
			if moment.Time.Equal(base.Complete) {
				return base, nil, nil
			}
		case moment.Revision == base.Revision:
			return base, nil, c.checkOneHistory(i, moment.Revision)
		case moment.Revision > base.Revision:
			if end := slices.IndexFunc(segments, func(s Segment) bool { return s.Last >= moment.Revision }); end >= 0 {
				return base, segments[:end+1], c.checkOneHistory(i, moment.Revision)
			}
		}
	}
	return Manifest{}, nil, ErrNotCovered
}

// checkStandsIn fails if a later backup is lost, unless these segments are of its chain and have all that it had.
func (c *Catalog) checkStandsIn(base Manifest, segments []Segment) error {
	for _, m := range c.lost {
		reaches := func(s Segment) bool { return s.Chain == m.Chain && s.Last >= m.Revision }
		if m.Taken.After(base.Taken) && !slices.ContainsFunc(segments, reaches) {
			return fmt.Errorf("%w: backup %s is missing or damaged, and the writes recorded after %s do not lead up to it", ErrNotCovered, m.ID, base.ID)
		}
	}
	return nil
}

// checkOneHistory fails if the cluster has gone back, and so has had the revision twice.
func (c *Catalog) checkOneHistory(chosen int, revision int64) error {
	base := c.Backups[chosen]
	for _, other := range c.Backups[chosen+1:] {
		segments, _ := c.following(other)
		if other.Chain == base.Chain || other.Log != base.Log || other.Revision > revision {
			continue
		}
		reached := other.Revision
		for _, s := range segments {
			if s.Until.Before(base.Taken) {
				reached = max(reached, s.Last)
			}
		}
		if reached >= revision && reached > base.Revision {
			return fmt.Errorf("the cluster has gone back, and had revision %d both after backup %s and after %s; give a time", revision, other.ID, base.ID)
		}
	}
	return nil
}
