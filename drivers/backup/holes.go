package backup

import (
	"slices"
	"time"
)

// Hole is where a chain goes on, and cannot be replayed: a segment is missing there, or has failed its proof.
type Hole struct {
	// Revision is the last before it, which was recorded by Time.
	Revision int64
	Time     time.Time
}

// Holes returns the first after each backup, the newest first.
func (c *Catalog) Holes() (holes []Hole) {
	for _, base := range c.Backups {
		segments, broken := c.following(base)
		hole := Hole{base.Revision, base.Complete}
		for _, s := range segments {
			hole = Hole{max(hole.Revision, s.Last), latest(hole.Time, s.Until)}
		}
		if broken && !slices.ContainsFunc(holes, func(other Hole) bool { return other.Revision == hole.Revision }) {
			holes = append(holes, hole)
		}
	}
	return holes
}
