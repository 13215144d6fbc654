package backup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

// Catalog is what a destination holds of backups and segments. It comes from a listing and the manifests, and needs no key.
type Catalog struct {
	Contents
	// chains holds each one's segments by number.
	chains   map[Chain][]Segment
	verdicts []verdict
	// misfits are the segments whose objects have another size than their names say.
	misfits []Segment
}

// Catalog lists the destination.
func (d *Destination) Catalog(ctx context.Context) (*Catalog, error) {
	contents, err := d.Survey(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := d.segments().list(ctx, "")
	if err != nil {
		return nil, err
	}
	c := &Catalog{Contents: contents, chains: map[Chain][]Segment{}}
	for _, o := range objects {
		if s, ok := parseSegment(o.name); ok && s.Size == o.size {
			c.add(s)
		} else if ok {
			c.misfits = append(c.misfits, s)
		} else if v, ok := parseVerdict(o.name); ok {
			c.verdicts = append(c.verdicts, v)
		}
	}
	return c, nil
}

// A former leader's last segment may come in after its successor's first, with the same number.
func byNumber(a, b Segment) int {
	return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Last, b.Last), a.Until.Compare(b.Until), cmp.Compare(a.Size, b.Size))
}

func (c *Catalog) add(s Segment) {
	if i, found := slices.BinarySearchFunc(c.chains[s.Chain], s, byNumber); !found {
		c.chains[s.Chain] = slices.Insert(c.chains[s.Chain], i, s)
	}
}

// Drop forgets a segment, as if it were missing, and reports whether it was there.
func (c *Catalog) Drop(s Segment) bool {
	i, found := slices.BinarySearchFunc(c.chains[s.Chain], s, byNumber)
	if found {
		c.chains[s.Chain] = slices.Delete(c.chains[s.Chain], i, i+1)
	}
	return found
}

// DropBackup takes a backup's archive to be missing.
func (c *Catalog) DropBackup(id string) {
	if i := c.indexOf(id); i >= 0 {
		c.lost = append(c.lost, c.Backups[i])
		c.Backups = slices.Delete(c.Backups, i, i+1)
	}
}

func (c *Catalog) indexOf(id string) int {
	return slices.IndexFunc(c.Backups, func(m Manifest) bool { return m.ID == id })
}

// tail returns the last segment of a chain.
func (c *Catalog) tail(chain Chain) (_ Segment, found bool) {
	if segments := c.chains[chain]; len(segments) > 0 {
		return segments[len(segments)-1], true
	}
	return Segment{}, false
}

func (c *Catalog) without(excluded func(Manifest) bool) *Catalog {
	part := *c
	part.Backups, part.lost = slices.DeleteFunc(slices.Clone(c.Backups), excluded), slices.DeleteFunc(slices.Clone(c.lost), excluded)
	return &part
}

// Of returns the history of the last of these logs: all that it has stored, and what the others
// had stored when it parted from them. The backups of a log that is named later come first.
func (c *Catalog) Of(logs ...string) *Catalog {
	part := c.without(func(m Manifest) bool { return !slices.Contains(logs, m.Log) })
	slices.SortStableFunc(part.Backups, func(a, b Manifest) int { return slices.Index(logs, b.Log) - slices.Index(logs, a.Log) })
	if len(logs) > 1 && len(part.Backups) > 0 {
		return part.Before(part.Backups[0].Forks)
	}
	return part
}

// Before leaves out what each log has stored after its fork, and any segment that may hold a write from after it.
func (c *Catalog) Before(forks Forks) *Catalog {
	part := c.without(forks.Excludes)
	part.chains = maps.Clone(c.chains)
	for log, fork := range forks {
		for chain, segments := range part.chains {
			if !chain.isOf(log) {
				continue
			}
			end := 0
			for i := 0; i < len(segments) && !segments[i].Until.After(fork); i++ {
				// One that has no times is known to be earlier only by one that follows it.
				if !segments[i].Until.IsZero() {
					end = i + 1
				}
			}
			part.chains[chain] = segments[:end:end]
		}
	}
	return part
}

func (c Chain) isOf(log string) bool { return strings.HasPrefix(string(c), log+"-") }

// following returns the segments that can be replayed on a backup, and whether a hole or a failed proof ends them.
func (c *Catalog) following(base Manifest) (segments []Segment, broken bool) {
	all, reached := c.chains[base.Chain], base.Revision
	first := slices.IndexFunc(all, func(s Segment) bool { return s.Last >= base.Revision })
	if first < 0 {
		return nil, false
	}
	failed := slices.DeleteFunc(slices.Clone(c.verdicts), func(v verdict) bool { return v.chain != base.Chain || v.sound || v.revision <= base.Revision })
	for i, s := range all[first:] {
		if s.After > reached || slices.ContainsFunc(failed, func(v verdict) bool { return v.revision <= s.Last }) {
			return all[first : first+i], true
		}
		reached = max(reached, s.Last)
	}
	return all[first:], false
}

// successor returns the next backup of the same chain.
func (c *Catalog) successor(base Manifest) (next Manifest, found bool) {
	for _, m := range c.Backups {
		if m.Chain == base.Chain && m.Chain != "" && bySequence(m, base) > 0 && (!found || bySequence(m, next) < 0) {
			next, found = m, true
		}
	}
	return next, found
}

// stretch returns those of the following segments for which no later backup is a nearer start.
func (c *Catalog) stretch(base Manifest) []Segment {
	segments, _ := c.following(base)
	if next, found := c.successor(base); found {
		if i := slices.IndexFunc(segments, func(s Segment) bool { return s.After >= next.Revision && s.From.After(next.Complete) }); i >= 0 {
			return segments[:i]
		}
	}
	return segments
}

// Span is a stretch of time in which every moment can be restored. So can each of its revisions,
// of which the first and the last may have been recorded too late for any moment to reach them.
type Span struct {
	From          time.Time `json:"from"`
	Until         time.Time `json:"until"`
	FirstRevision int64     `json:"firstRevision"`
	LastRevision  int64     `json:"lastRevision"`
}

// Continues reports whether a later span has the revisions that come next, so that only their times are lacking in between.
func (s Span) Continues(later Span) bool { return later.FirstRevision == s.LastRevision }

// SpansFrom returns what can be restored by starting from one backup, the oldest first.
func (c *Catalog) SpansFrom(base Manifest) []Span {
	if base.Complete.IsZero() {
		return nil
	}
	spans := []Span{{base.Complete, base.Complete, base.Revision, base.Revision}}
	for _, s := range c.stretch(base) {
		if !s.Until.Before(base.Complete) {
			spans = join(spans, Span{latest(s.From, base.Complete), s.Until, max(s.After, base.Revision), s.Last})
		}
		spans[len(spans)-1].LastRevision = max(spans[len(spans)-1].LastRevision, s.Last)
	}
	return spans
}

// Spans returns all that can be restored, the oldest first.
func (c *Catalog) Spans() (spans []Span) {
	for _, base := range c.Backups {
		spans = append(spans, c.SpansFrom(base)...)
	}
	slices.SortFunc(spans, func(a, b Span) int { return a.From.Compare(b.From) })
	var joined []Span
	for _, span := range spans {
		joined = join(joined, span)
	}
	if n := len(joined); n > 1 && c.awaitsSegment(joined[n-2], joined[n-1]) {
		return joined[:n-1]
	}
	return joined
}

// awaitsSegment reports whether the last span is only the newest backup, which is just ahead of
// the chain that it continues. The time in between is no gap: its segment has yet to be stored.
func (c *Catalog) awaitsSegment(before, last Span) bool {
	newest := c.Backups[0]
	tail, _ := c.tail(newest.Chain)
	return last.Until.Equal(newest.Complete) && before.Until.Equal(tail.Until) && last.Until.Sub(before.Until) < quietInterval+time.Minute
}

// join adds a span, or extends the last one if they meet in both time and revisions.
func join(spans []Span, next Span) []Span {
	if len(spans) > 0 {
		last := &spans[len(spans)-1]
		if !next.From.After(last.Until) && !next.Until.Before(last.From) && next.FirstRevision <= last.LastRevision && next.LastRevision >= last.FirstRevision {
			last.Until, last.LastRevision = latest(last.Until, next.Until), max(last.LastRevision, next.LastRevision)
			return spans
		}
	}
	return append(spans, next)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Recorded returns every segment that a restore can use, the newest first.
func (c *Catalog) Recorded() (segments []Segment) {
	seen := map[Segment]bool{}
	for _, base := range c.Backups {
		for _, s := range slices.Backward(c.stretch(base)) {
			if !seen[s] {
				seen[s], segments = true, append(segments, s)
			}
		}
	}
	return segments
}
