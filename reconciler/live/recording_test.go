package live

import (
	"testing"
	"time"

	"github.com/reckon/reckon/drivers/backup"
)

func TestNoSpanIsShownThatWouldRunBackwardsInWholeSeconds(t *testing.T) {
	from := time.UnixMilli(53_400)
	for length, want := range map[time.Duration]int{0: 0, 500 * time.Millisecond: 0, time.Second: 1} {
		if got := spansToShow([]backup.Span{{From: from, Until: from.Add(length)}}); len(got) != want {
			t.Errorf("a span of %s is shown as %v", length, got)
		}
	}
}
