package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"
)

// leftoverAge is far longer than a Put that is still at work leaves its objects untouched.
const leftoverAge = 6 * time.Hour

// Prune removes the backups that this log took, beyond the newest keep of them
// and the newest of each lineage, and returns their ids. It also removes the
// unfinished objects of killed Puts, but no whole archive that lacks its manifest: that may be
// someone's only copy. It goes on past what it cannot remove. No backup goes unless confirm returns nil.
func (d *Destination) Prune(ctx context.Context, log string, keep int, confirm func() error) (removed []string, err error) {
	contents, err := d.Survey(ctx)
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
	seen := map[string]bool{}
	for i, m := range own {
		if i >= keep && seen[m.Lineage] && m.ID != last.ID {
			surplus = append(surplus, m)
		}
		seen[m.Lineage] = true
	}
	slices.Reverse(surplus)
	return surplus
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
