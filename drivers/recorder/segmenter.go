package recorder

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/drivers/backup"
)

const (
	// maxLag is how far behind the cluster the recording may be at a moment that it offers.
	maxLag = 5 * time.Second
	// segmentSize ends a segment early, though never within a revision.
	segmentSize = 2 << 20
	// sampleCount is how many of the keys that were written last stand for the cluster's history.
	sampleCount = 16
)

// segmenter divides changes into segments, and works out which moments each can restore. It has no clock and no lock.
//
// At any moment that a segment covers, its revision After had been written, and
// a checkpoint shows that no write which was older than maxLag had yet to arrive.
type segmenter struct {
	// open has a From as long as it may go on covering from there.
	open   backup.Content
	leases map[int64]*lease
	opened time.Time
	// news says that it has a change or a checkpoint of its own.
	news bool
	// checked is the last checkpoint, and awaited one whose revision has yet to arrive.
	checked backup.Checkpoint
	awaited *backup.Checkpoint
	// behind counts the bytes that have arrived since the last checkpoint did.
	behind int
	// recent holds the last change of each of a few keys, the newest last. Earlier stands for those from before this process.
	recent  []backup.Change
	earlier []backup.Sample

	closed []closedSegment
}

type closedSegment struct {
	backup.Content
	leases map[int64]*lease
}

func newSegmenter(tail backup.Content, now time.Time) *segmenter {
	s := &segmenter{earlier: tail.Samples}
	if len(tail.Checkpoints) > 0 {
		s.checked = tail.Checkpoints[len(tail.Checkpoints)-1]
	}
	s.openAfter(tail, now)
	return s
}

func (s *segmenter) openAfter(before backup.Content, now time.Time) {
	s.open = backup.Content{
		Segment:     backup.Segment{Chain: before.Chain, Number: before.Number + 1, After: before.Last, Last: before.Last},
		Checkpoints: []backup.Checkpoint{s.checked}, Auth: before.Auth, AuthSpans: before.AuthSpans,
	}
	s.leases, s.opened, s.news = map[int64]*lease{}, now, false
	switch {
	case before.Empty():
		// It takes the place of that one, so a quiet cluster keeps one segment.
		s.open.From = before.From
	case before.Until.Equal(before.Closed), before.Last == s.checked.Revision:
		s.open.From = before.Until
	}
}

// add takes whole revisions, which must be the next ones.
func (s *segmenter) add(events []*mvccpb.Event, now time.Time, named func(int64) *lease) error {
	next := s.open.Last + 1
	for i, event := range events {
		if revision := event.Kv.ModRevision; revision == next+1 && i > 0 {
			next++
		} else if revision != next {
			return broken("etcd sent revision %d where %d was due", revision, next)
		}
	}
	arrived := now
	if now.Before(s.checked.Reached) {
		// The clock has been set back, and the segment still covers up to there.
		arrived = s.checked.Reached.Add(time.Millisecond)
	}
	for _, event := range events {
		change := backup.Change{KeyValue: event.Kv, Deleted: event.Type == mvccpb.Event_DELETE, Arrived: arrived}
		if s.open.Changes = s.open.Changes.Append(change); change.Lease != 0 {
			s.leases[change.Lease] = named(change.Lease)
		}
		s.behind += len(change.Key) + len(change.Value)
		s.recent = slices.DeleteFunc(s.recent, func(other backup.Change) bool { return bytes.Equal(other.Key, change.Key) })
		s.recent = append(slices.Delete(s.recent, 0, max(0, len(s.recent)+1-sampleCount)), change)
		if len(s.earlier) > 0 {
			s.earlier = slices.DeleteFunc(slices.Clone(s.earlier), func(other backup.Sample) bool { return bytes.Equal(other.Key, change.Key) })
			s.earlier = s.earlier[max(0, len(s.earlier)+len(s.recent)-sampleCount):]
		}
	}
	s.open.Last, s.news = next, true
	if s.checkArrival(now); len(s.open.Changes) >= segmentSize {
		s.close(now)
	}
	return nil
}

// samples returns keys as they are at the last revision.
func (s *segmenter) samples() []backup.Sample {
	samples := slices.Clone(s.earlier)
	for _, change := range s.recent {
		if change.Deleted {
			samples = append(samples, sampleOf(change.Key, nil))
		} else {
			samples = append(samples, sampleOf(change.Key, change.KeyValue))
		}
	}
	return samples
}

func sampleOf(key []byte, kv *mvccpb.KeyValue) backup.Sample {
	if kv == nil {
		return backup.Sample{Key: key}
	}
	sum := sha256.Sum256(kv.Value)
	return backup.Sample{Key: key, Digest: fmt.Sprintf("%d %d %d %d %x", kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease, sum[:8])}
}

// expect takes the answer to a linearizable read. An earlier one that is still awaited comes first.
func (s *segmenter) expect(checkpoint backup.Checkpoint, now time.Time) {
	if s.awaited == nil {
		s.awaited = &checkpoint
	}
	s.checkArrival(now)
}

func within(lag time.Duration) bool { return lag >= 0 && lag <= maxLag }

func (s *segmenter) checkArrival(now time.Time) {
	if s.awaited == nil || s.awaited.Revision > s.open.Last {
		return
	}
	next := *s.awaited
	next.Reached, s.awaited, s.behind = now, nil, 0
	prompt := within(now.Sub(next.Asked))
	// An outage in which nothing was written leaves no gap.
	quiet := prompt && next.Revision == s.checked.Revision && !now.Before(s.checked.Reached)
	if !quiet && !s.isCurrent(now) && !s.open.From.IsZero() {
		s.close(now)
		s.open.From = time.Time{}
	}
	if prompt && s.open.From.IsZero() {
		s.open.From = now
	}
	s.checked, s.news = next, true
	s.open.Checkpoints = append(s.open.Checkpoints, next)
}

func (s *segmenter) isCurrent(now time.Time) bool {
	return within(now.Sub(s.checked.Asked)) && !now.Before(s.checked.Reached)
}

// close does nothing to a segment that has nothing to say.
func (s *segmenter) close(now time.Time) {
	if !s.news {
		return
	}
	segment := s.open
	segment.Closed, segment.Until, segment.Samples = now, now, s.samples()
	if !s.isCurrent(now) {
		segment.Until = s.checked.Reached
	}
	if segment.From.IsZero() || segment.Until.Before(segment.From) {
		segment.From, segment.Until = time.Time{}, time.Time{}
	}
	s.closed = append(s.closed, closedSegment{segment, s.leases})
	s.openAfter(segment, now)
}

// take returns the segments that are complete. With all, that includes the open one.
func (s *segmenter) take(now time.Time, all bool) (closed []closedSegment) {
	// The caller asks once a second, and may be a little early.
	if age := now.Sub(s.opened); all || age < 0 || age > Interval-time.Second/2 {
		s.close(now)
	}
	closed, s.closed = s.closed, nil
	return closed
}

func (s *segmenter) held() (bytes int64) {
	for _, segment := range s.closed {
		bytes += int64(len(segment.Changes))
	}
	return bytes + int64(len(s.open.Changes))
}
