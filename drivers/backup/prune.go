package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// leftoverAge is far longer than a Put that is still at work leaves its objects untouched.
const leftoverAge = 6 * time.Hour

// Prune removes the backups that this log took, beyond the newest keep of them
// and the newest of each lineage, and returns their ids. Early ones are counted apart. It also removes
// the segments that no backup is left for, and the unfinished objects of killed Puts, but no whole archive that lacks its
// manifest: that may be someone's only copy. It goes on past what it cannot remove.
// No backup goes unless confirm returns nil.
func (d *Destination) Prune(ctx context.Context, log string, keep int, confirm func() error) (removed []string, err error) {
	contents, err := d.Catalog(ctx)
	if err != nil || len(contents.Backups) == 0 {
		return nil, err
	}
	// goOn keeps the first error. One locked object must not let all others pile up.
	goOn := func(failure error) bool {
		err = cmp.Or(err, failure)
		_, down := errors.AsType[outage](failure)
		return !down && ctx.Err() == nil
	}
	old := surplus(contents.Backups, log, keep)
	if len(old) > 0 {
		if err := confirm(); err != nil {
			return nil, err
		}
	}
	for _, m := range old {
		failure := d.remove(ctx, m.ID)
		if failure == nil {
			removed = append(removed, m.ID)
		}
		if !goOn(failure) {
			return removed, cmp.Or(err, context.Cause(ctx))
		}
	}
	contents.Backups = slices.DeleteFunc(contents.Backups, func(m Manifest) bool { return slices.Contains(removed, m.ID) })
	if !goOn(d.pruneSegments(ctx, contents, log)) {
		return removed, cmp.Or(err, context.Cause(ctx))
	}
	stale := func(o object) bool { return d.isLeftover(o, contents.Backups[0]) }
	return removed, cmp.Or(err, d.to.sweep(ctx, d.cluster+"-", stale))
}

// surplus takes backups newest first, and returns those to remove oldest first.
func surplus(backups []Manifest, log string, keep int) (surplus []Manifest) {
	own := slices.DeleteFunc(slices.Clone(backups), func(m Manifest) bool { return m.Log != log })
	if len(own) == 0 {
		return nil
	}
	// After a clock is set back, the backup that was just taken is not the newest by time.
	last := slices.MaxFunc(own, bySequence)
	kept, due := map[string]bool{last.ID: true}, 0
	var early []Manifest
	first := map[Chain]string{}
	for i := 0; i < len(own) && due < keep; i++ {
		if first[own[i].Chain] = own[i].ID; own[i].Early {
			early = append(early, own[i])
		} else {
			kept[own[i].ID], due = true, due+1
		}
	}
	// A chain's segments are of no use without its first backup. A later one only shortens the replay.
	rank := func(m Manifest) int { return slices.Index([]bool{m.ID == last.ID, m.ID == first[m.Chain], true}, true) }
	slices.SortStableFunc(early, func(a, b Manifest) int { return rank(a) - rank(b) })
	for _, m := range early[:min(keep, len(early))] {
		kept[m.ID] = true
	}
	seen := map[string]bool{}
	for _, m := range own {
		if seen[m.Lineage] && !kept[m.ID] {
			surplus = append(surplus, m)
		}
		seen[m.Lineage] = true
	}
	slices.Reverse(surplus)
	return surplus
}

func (d *Destination) pruneSegments(ctx context.Context, c *Catalog, log string) error {
	own := c.Of(log).Backups
	if len(own) == 0 {
		return nil
	}
	segments := c.unneeded(log, own, "")
	if len(c.Unusable) > 0 {
		// They may follow a backup that cannot be read just now.
		segments = slices.DeleteFunc(segments, func(s Segment) bool { return s.Until.IsZero() || s.Until.After(own[len(own)-1].Taken) })
	}
	names, first := namesOf(segments), firstRevisions(own)
	for _, v := range c.verdicts {
		if revision, inUse := first[v.chain]; v.chain.isOf(log) && len(c.Unusable) == 0 && (!inUse || v.revision < revision) {
			names = append(names, v.name())
		}
	}
	if err := d.removeAll(ctx, names); err != nil {
		return err
	}
	// A bucket takes a segment in one request, and so has no unfinished ones.
	if disk, ok := d.segments().(folder); ok {
		return disk.sweep(ctx, log+"-", func(o object) bool { return d.now().Sub(o.modified) > leftoverAge })
	}
	return nil
}

// firstRevisions returns that of each chain's oldest backup.
func firstRevisions(backups []Manifest) map[Chain]int64 {
	first := map[Chain]int64{}
	for _, m := range backups {
		if revision, seen := first[m.Chain]; !seen || m.Revision < revision {
			first[m.Chain] = m.Revision
		}
	}
	return first
}

// unneeded returns the log's segments that follow none of these backups. The last of a chain in use stays, since recording resumes from it.
func (c *Catalog) unneeded(log string, backups []Manifest, recording Chain) (unneeded []Segment) {
	first := firstRevisions(backups)
	for _, s := range slices.Concat(append(slices.Collect(maps.Values(c.chains)), c.misfits)...) {
		revision, inUse := first[s.Chain]
		if tail, _ := c.tail(s.Chain); s.Chain.isOf(log) && (!inUse && s.Chain != recording || s.Last < revision && s != tail) {
			unneeded = append(unneeded, s)
		}
	}
	return unneeded
}

func namesOf(segments []Segment) (names []string) {
	for _, s := range segments {
		names = append(names, s.name())
	}
	return names
}

// isLeftover judges an unfinished object.
func (d *Destination) isLeftover(o object, newest Manifest) bool {
	id, ok := strings.CutSuffix(o.name, archiveSuffix)
	if !ok {
		id, ok = strings.CutSuffix(o.name, manifestSuffix)
	}
	parts, _ := parseID(id)
	return ok && d.owns(id) && parts.taken.Before(newest.Taken.Truncate(time.Second)) && d.now().Sub(o.modified) > leftoverAge
}
