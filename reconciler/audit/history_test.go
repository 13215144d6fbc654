package audit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/events"
)

// story is a log with an event on each line, as "second type subject data". Each digest is its own etcd version.
type story []string

func (s story) Replay(_ context.Context, handle func(events.Event) error) error {
	for i, line := range s {
		words := strings.SplitN(line, " ", 4)
		since, _ := time.ParseDuration(words[0] + "s")
		if err := handle(events.Event{
			Sequence: events.Sequence(i + 1), Time: time.Unix(0, 0).Add(since), Type: events.Type("reckon." + words[1]), Subject: words[2], Data: []byte(words[3]),
		}); err != nil {
			return err
		}
	}
	return nil
}

func (story) Spec(_ context.Context, digest string) ([]byte, error) {
	return fmt.Appendf(nil, `{"etcd": {"version": %q}}`, digest), nil
}

func (s story) told(t *testing.T) (lines []string) {
	t.Helper()
	history, err := Read(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	entries, err := history.Entries(t.Context(), func(Entry) bool { return true })
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range entries {
		parts := []string{e.By, e.What, strings.Join(e.Nodes, " "), e.Message, e.Reason}
		for _, change := range e.Changes {
			parts = append(parts, fmt.Sprintf("%s to %s", change.From, change.To))
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " | "))
	}
	return lines
}

func (s story) tells(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, s.told(t)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestApprovalIsTheApproversInTheirOwnWords(t *testing.T) {
	story{
		`1 revision.accepted prod {"number": 1, "by": "ann", "digest": "a"}`,
		`2 revision.held prod {"number": 2, "by": "ann", "digest": "b", "message": "shrink", "reason": "it is large"}`,
		`3 revision.accepted prod {"number": 2, "by": "ann", "digest": "b", "message": "shrink", "approvedBy": "bob", "reason": "approved"}`,
		`4 revision.held prod {"number": 3, "by": "ann", "digest": "c"}`,
		`5 revision.accepted prod {"number": 3, "by": "ann", "digest": "c", "message": "agreed", "approvedBy": "bob"}`,
		`6 revision.rejected prod {"by": "ann", "reason": "it is empty"}`,
		`7 revision.accepted prod {"number": 3, "by": "ann", "digest": "c"}`,
	}.tells(t,
		"ann | revision 1 accepted",
		`ann | revision 2 held | shrink | it is large | "a" to "b"`,
		"bob | revision 2 approved",
		`ann | revision 3 held | "b" to "c"`,
		"bob | revision 3 approved | agreed",
		"ann | file rejected | it is empty",
		"ann | revision 3 stays")
}

func TestOneCommandAboutManyHostsIsOneEntry(t *testing.T) {
	story{
		`1 host.draining w1 {"by": "ann", "force": true}`,
		`1 host.draining w2 {"by": "ann", "force": true}`,
		`2 host.draining w3 {"by": "ann", "force": true}`,
		`3 cluster.restore-cancelled prod {"reason": "the file has changed"}`,
	}.tells(t, "ann | drain --force | w1 w2", "ann | drain --force | w3")
}

func TestAdoptionNamesItsHostsAndExplainsItsPause(t *testing.T) {
	story{
		`1 cluster.adopting prod {"by": "ann", "message": "from Kubespray"}`,
		`1 host.adopted cp1 {}`,
		`1 host.adopted cp2 {}`,
		`2 action.succeeded prod {}`,
		`2 cluster.paused prod {"by": "ann", "message": "from Kubespray"}`,
		`2 cluster.adopted prod {}`,
		`3 cluster.paused prod {"by": "bob", "message": "wait"}`,
		`4 action.succeeded prod {}`,
		`4 cluster.adopted prod {}`,
	}.tells(t,
		"ann | adopt | cp1 cp2 | from Kubespray",
		"ann | pause | the adoption ended so, since the hosts do not match the file yet",
		"bob | pause | wait")
}

func TestEveryDocumentedRequestIsTold(t *testing.T) {
	examples, err := os.ReadFile("../../events/testdata/examples.txt")
	if err != nil {
		t.Fatal(err)
	}
	requests := 0
	for line := range strings.Lines(string(examples)) {
		if parts := strings.SplitN(line, " | ", 4); len(parts) == 4 && strings.Contains(parts[2], "Request") {
			requests++
			if told := (story{"1 " + parts[0] + " prod " + parts[3]}).told(t); len(told) != 1 {
				t.Errorf("%s is told as %q; add it to commands", parts[0], told)
			}
		}
	}
	if requests == 0 {
		t.Error("there is no example of a request")
	}
}

func TestUnreadableEventIsNamed(t *testing.T) {
	if _, err := Read(t.Context(), story{`1 cluster.paused prod {"by": 1}`}); err == nil || !strings.Contains(err.Error(), "event 1 (reckon.cluster.paused)") {
		t.Errorf("got %v", err)
	}
}
