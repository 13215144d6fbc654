package backup

import (
	"errors"
	"testing"
)

func TestMomentNeverGetsAuthenticationOffIfItMayHaveBeenOn(t *testing.T) {
	off, on, more, offAgain := Auth{3, false}, Auth{3, true}, Auth{4, true}, Auth{5, false}
	// The backups are of the seconds 5 and 45, and the recording asks at 10, 20, 30 and 40.
	for name, c := range map[string]struct {
		found         [4]Auth
		next, present Auth
		moment        Moment
		want          string
	}{
		"a change that came later":              {[4]Auth{off, off, on, on}, on, on, Moment{Time: second(19)}, "base"},
		"a change that may have come before":    {[4]Auth{off, off, on, on}, on, on, Moment{Time: second(21)}, "next"},
		"a change that came before":             {[4]Auth{off, on, on, more}, more, more, Moment{Revision: 25}, "next"},
		"a change that only a backup has found": {[4]Auth{off, off, off, off}, on, on, Moment{Time: second(41)}, "next"},
		"a change that only the cluster has":    {[4]Auth{off, off, off, off}, Auth{}, on, Moment{}, "refused"},
		"no change, and no cluster":             {[4]Auth{off, off, off, off}, Auth{}, Auth{}, Moment{}, "base"},
		"no backup since, and no cluster":       {[4]Auth{off, off, on, on}, Auth{}, Auth{}, Moment{}, "refused"},
		"it was perhaps off by then":            {[4]Auth{on, on, offAgain, offAgain}, offAgain, offAgain, Moment{Time: second(25)}, "base"},
		"it was off by then":                    {[4]Auth{on, on, offAgain, offAgain}, offAgain, offAgain, Moment{Time: second(35)}, "next"},
		"it was on only between the backups":    {[4]Auth{off, on, on, offAgain}, offAgain, offAgain, Moment{Time: second(25)}, "refused"},
	} {
		h := newHistory(t)
		base := h.backUp(5, false)
		content := Content{Segment: Segment{h.chain, 2, 5, 42, second(5), second(42), 0}, Closed: second(42)}
		for n := int64(6); n <= 42; n++ {
			if content.Changes = content.Changes.Append(Change{KeyValue: h.write(n), Arrived: second(n)}); n%10 == 0 {
				content.NoteAuth(c.found[n/10-1], second(n))
			}
		}
		sealed, err := Seal(content, h.key.Recipient())
		must(t, errors.Join(err, h.Store(t.Context(), sealed)))
		if c.next != (Auth{}) {
			h.backUp(45, true)
		}
		catalog := h.list()
		catalog.Backups[0].Auth = c.next
		catalog.Backups[len(catalog.Backups)-1].Auth = c.found[0]
		point, err := h.Find(t.Context(), catalog, c.moment, h.key)
		must(t, err)
		source, err := h.AuthFor(t.Context(), catalog, c.moment, point, c.present, h.key)
		got := map[bool]string{true: "base", false: "next"}[source.ID == base.ID]
		if errors.As(err, new(*AuthError)) {
			got, err = "refused", nil
		}
		if got != c.want || err != nil {
			t.Errorf("%s: %s and %v, want %s", name, got, err, c.want)
		}
	}
}
