package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"filippo.io/age"
)

// Replay brings the keyspace of a point's backup forward to that point. It needs no etcd, in which leases would expire
// meanwhile. The values are read again when they are needed, so the context must last as long as the keyspace.
func (d *Destination) Replay(ctx context.Context, k *Keyspace, to Point, keys ...age.Identity) error {
	// A segment may begin before the backup, or overlap another, so each part is the revisions that count from it.
	type part struct{ after, last int64 }
	parts := map[int64]part{}
	var segments []Segment
	reached := k.Revision
	for _, s := range to.segments {
		if last := min(s.Last, to.Revision); last > reached {
			parts[s.Last], segments, reached = part{reached, last}, append(segments, s), last
		}
	}
	each := func(visit func(Change) error) error {
		return d.EachSegment(ctx, segments, keys, func(content Content, err error) error {
			if err != nil {
				return err
			}
			maps.Copy(k.ttls, content.Leases)
			counts := parts[content.Last]
			err = content.Changes.Each(func(change Change) error {
				if change.ModRevision <= counts.after || change.ModRevision > counts.last {
					return nil
				}
				return visit(change)
			})
			if errors.Is(err, errOutOfStep) || errors.Is(err, errSegmentDamaged) {
				return &SegmentError{content.Segment, err}
			}
			return err
		})
	}
	if err := each(k.apply); err != nil {
		return err
	}
	if maps.Copy(k.ttls, to.leases); k.Revision != to.Revision {
		return fmt.Errorf("backup %s and its segments give revision %d, and not %d; choose another moment", to.Base.ID, k.Revision, to.Revision)
	}
	k.reread = func(visit func(Change) error) error {
		revisions := []int64{k.Revision}
		for _, key := range k.live {
			revisions = append(revisions, key.mod)
		}
		slices.Sort(revisions)
		segments = slices.DeleteFunc(segments, func(s Segment) bool {
			next, _ := slices.BinarySearch(revisions, parts[s.Last].after+1)
			return revisions[next] > s.Last
		})
		return each(visit)
	}
	return nil
}
