package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

func TestLogIsReadOnce(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.converge()
		get[feed](f, "/page/prod/feed")
		get[outline](f, "/page/prod/outline?at=1")
	}
	if f.handed != len(f.log) {
		t.Errorf("%d events were read from a log of %d", f.handed, len(f.log))
	}
}

func TestFeedIsFilteredAndPaged(t *testing.T) {
	f := newFixture(t)
	f.start("join", "a")(events.ActionFailed)
	for range feedLength {
		f.start("pull", "b")(events.ActionSucceeded)
	}
	words := func(l line) string { return fmt.Sprint(l.Sequence) }
	for query, want := range map[string]string{
		"level=warn": "3", "host=a": "3, 2", "kind=revision": "1", "find=JOIN+started+action.started": "2", "before=3": "2, 1", "at=4": "4, 3, 2, 1",
	} {
		expect(t, get[feed](f, "/page/prod/feed?"+query).Lines, words, want)
	}
	if first := get[feed](f, "/page/prod/feed"); !first.More || len(first.Lines) != feedLength || first.Lines[0].Sequence != len(f.log) {
		t.Errorf("the first page is %+v", first)
	}
}

func TestWaitForApprovalIsNoWarning(t *testing.T) {
	f := newFixture(t)
	for _, reason := range []string{"CanaryHeld", "ApprovalNeeded", "BackupFailing"} {
		f.add(events.ClusterBlocked, "prod", events.Block{Reason: reason})
	}
	expect(t, get[feed](f, "/page/prod/feed").Lines, func(l line) string { return l.Level }, "warn, info, info, info")
}

func TestFeedCanBeNarrowedToEveryKind(t *testing.T) {
	page := newFixture(t).ask(http.MethodGet, "/").Body.String()
	for _, eventType := range events.Types() {
		if !strings.Contains(page, "<option>"+string(eventType.Kind())+"</option>") {
			t.Errorf("the page does not offer the kind of %s", eventType)
		}
	}
}

func laneInWords(l lane) string {
	text := l.Name
	for _, s := range l.Spans {
		text += fmt.Sprintf(" %s@%g+%g", s.Action, s.Offset, s.Seconds)
		if s.Open {
			text += "…"
		}
		if s.Failure != "" {
			text += "!"
		}
	}
	return text
}

func TestTimelineShowsWhereTheTimeWent(t *testing.T) {
	f := newFixture(t)
	if empty := get[timeline](f, "/page/prod/timeline"); empty.Shown != nil {
		t.Errorf("before any action there is %+v", empty.Shown)
	}
	endB, endA := f.start("install", "b"), f.start("install", "a")
	endA(events.ActionFailed)
	f.start("fetch", "prod")(events.ActionSucceeded)
	endB(events.ActionSucceeded)
	f.converge()

	whole := get[timeline](f, "/page/prod/timeline")
	expect(t, whole.Lanes, laneInWords, "prod fetch@3+1, a install@1+1!, b install@0+5")
	expect(t, whole.Totals, func(sum total) string { return fmt.Sprint(sum) }, "{install 2 1 6}, {fetch 1 0 1}")
	expect(t, get[timeline](f, "/page/prod/timeline?host=b").Lanes, laneInWords, "b install@0+5")
	expect(t, get[timeline](f, "/page/prod/timeline?at=4").Lanes, laneInWords, "a install@1+1!, b install@0+2…")
}

func TestStretchesEndAtConvergenceAndBackupsDoNotCrowdThemOut(t *testing.T) {
	f := newFixture(t)
	f.start("install", "a")(events.ActionFailed)
	f.now = f.now.Add(5 * time.Minute)
	f.start("install", "a")(events.ActionSucceeded)
	f.converge()
	f.start("start", "b")(events.ActionSucceeded)
	f.converge()
	for range 2 * stretchesListed {
		f.now = f.now.Add(time.Hour)
		f.start("backup", "prod")(events.ActionSucceeded)
	}

	latest := get[timeline](f, "/page/prod/timeline")
	expect(t, latest.Stretches, func(s stretch) string { return fmt.Sprint(s.First) }, fmt.Sprintf("%d, 7, 2", len(f.log)-1))
	expect(t, latest.Lanes, laneInWords, "b start@0+1")
	build := get[timeline](f, "/page/prod/timeline?stretch=2")
	expect(t, build.Lanes, laneInWords, "a install@0+1! install@302+1")
	if build.Shown.Cause != "revision 1" {
		t.Errorf("the cause of the build is %q", build.Shown.Cause)
	}
}
