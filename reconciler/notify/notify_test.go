package notify

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

func TestReceiverStartsAtItsRevisionAndResumesAfterARestart(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	s.revise()
	s.alarm()
	s.revise(h.Receiver)
	first := s.alarm()
	stop := s.run()
	s.wantTaken(h, first)
	stop()
	second := s.alarm()
	s.run()
	s.wantTaken(h, first, second)
}

func TestReceiverThatIsAddedAgainHasNoBacklog(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	s.revise(h.Receiver)
	first := s.alarm()
	stop := s.run()
	s.wantTaken(h, first)
	stop()
	s.alarm()
	s.revise()
	s.alarm()
	s.revise(h.Receiver)
	s.run()
	s.wantTaken(h, first, s.alarm())
}

func TestMoreTypesBringUpNothingOld(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	s.run()
	s.revise(h.Receiver)
	first := s.alarm()
	s.wantTaken(h, first)
	s.add(events.BackupRequested, struct{}{})
	h.Types = []string{"backup", config.DefaultTypes}
	s.revise(h.Receiver)
	s.wantTaken(h, first, s.add(events.BackupRequested, struct{}{}), s.alarm())
}

func TestImportedLogDeliversOnlyWhatWasStillDue(t *testing.T) {
	s := newSite(t)
	known, unknown := s.newHook("known", nil), s.newHook("unknown", nil)
	s.revise(known.Receiver)
	first := s.alarm()
	stop := s.run()
	s.wantTaken(known, first)
	stop()
	s.revise(known.Receiver, unknown.Receiver)
	due := s.alarm()

	var archive bytes.Buffer
	_, err := s.log.Export(t.Context(), &archive)
	s.must(err)
	s.openStore()
	_, _, err = s.store.Import(t.Context(), bytes.NewReader(archive.Bytes()), nil)
	s.must(err)
	s.log, err = s.store.Log(t.Context(), "prod")
	s.must(err)
	s.logID = "second"
	imported := s.add(events.ClusterImported, struct{}{})
	s.run()
	s.wantTaken(known, first, due, imported)
	s.wantTaken(unknown, imported)
}

func TestHungReceiverDelaysNoOtherAndNoStop(t *testing.T) {
	s := newSite(t)
	hung := s.newHook("hung", func(events.Event, http.Header) int {
		<-t.Context().Done()
		return http.StatusOK
	})
	other := s.newHook("other", nil)
	s.revise(hung.Receiver, other.Receiver)
	stop := s.run()
	s.wantTaken(other, s.alarm(), s.alarm())
	s.eventually("the report to show who is behind", func() bool {
		report := s.notifier.Report()
		return len(report) == 2 && !report[0].WaitingSince.IsZero() && report[1].WaitingSince.IsZero()
	})
	stop()
}

func TestFailuresAreRetriedInOrderAndAsLateAsAsked(t *testing.T) {
	s := newSite(t)
	codes := []int{503, 404, 429, 308, 401}
	var tries atomic.Int32
	h := s.newHook("a", func(_ events.Event, header http.Header) int {
		try := int(tries.Add(1)) - 1
		if try >= len(codes) {
			return http.StatusOK
		}
		if header.Set("Location", "/elsewhere"); codes[try] == http.StatusTooManyRequests {
			header.Set("Retry-After", "90")
		}
		return codes[try]
	})
	s.revise(h.Receiver)
	stop := s.run()
	s.wantTaken(h, s.alarm(), s.alarm())
	stop()
	if want := []time.Duration{time.Second, 2 * time.Second, 90 * time.Second, 8 * time.Second, 16 * time.Second}; !slices.Equal(s.waits, want) {
		t.Errorf("it waited for %v, want %v", s.waits, want)
	}
}

func TestEventThatIsRefusedForGoodIsSkipped(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", func(event events.Event, _ http.Header) int {
		if event.Type == events.RevisionRejected {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	s.revise(h.Receiver)
	s.add(events.RevisionRejected, struct{}{})
	s.run()
	s.wantTaken(h, s.alarm())
	s.eventually("the skipped event to be counted", func() bool {
		report := s.notifier.Report()
		return len(report) == 1 && report[0].Skipped == 1 && report[0].Error == ""
	})
}

func TestWrongFormatLosesNothingOnceItIsCorrected(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	wrong := h.Receiver
	wrong.Format = config.FormatSlack
	s.revise(wrong)
	first, second := s.alarm(), s.alarm()
	s.run()
	s.eventually("the second refusal", func() bool {
		report := s.notifier.Report()
		return len(report) == 1 && strings.HasPrefix(report[0].Error, "event 4: it answers 400 Bad Request; check its format")
	})
	s.revise(h.Receiver)
	s.wantTaken(h, first, second)
}

func TestDaemonThatHasLostItsLeaseSendsNothing(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	s.revise(h.Receiver)
	s.alarm()
	s.notifier.leads = func() bool { return false }
	c := s.notifier.startCourier(t.Context(), s.log, h.Receiver)
	s.eventually("it to give up", func() bool { return c.report().Error == errNotLeader.Error() })
	if c.stop(); len(h.taken) > 0 {
		t.Errorf("it has sent %v", h.taken)
	}
}

func TestHostThatIsBackWithinSecondsIsNotReported(t *testing.T) {
	s := newSite(t)
	h := s.newHook("a", nil)
	s.revise(h.Receiver)
	outage := func(host string, length time.Duration) (began, ended events.Sequence) {
		block := fsm.Block{Host: fsm.HostID{Name: host}, Block: events.Block{Reason: "Unreachable"}}
		began = s.add(events.HostBlocked, block)
		s.ahead += length
		return began, s.add(events.HostUnblocked, block)
	}
	outage("brief", briefOutage/2)
	began, ended := outage("long", 2*briefOutage)
	s.run()
	s.wantTaken(h, began, ended)
}
