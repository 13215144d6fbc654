package admit_test

import (
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
)

func TestLaggingFileNeitherBringsBackARevertedEditNorEndsAnotherFilesHold(t *testing.T) {
	d := emptyLog()
	// watch has a daemon's file go from one content to another.
	watch := func(source, from, to string) error {
		t.Helper()
		hosts, policy, _ := strings.Cut(to, "\n")
		record := fsm.RevisionRecord{Revision: events.Revision{Source: source}, Digest: fsm.Digest(to), Spec: specOf(t, hosts, policy)}
		fact, err := admit.Revision(d.State, admit.Submission{RevisionRecord: record, Watched: true, Previous: fsm.Digest(from)})
		if fact != nil {
			d.Record(fact)
		}
		return err
	}
	const good, bad, newer, guarded = "a b c", "a b c d", "a b c e", "a b c e\npolicy: {approval: always}"
	for _, step := range []struct{ source, from, to, inForce, held string }{
		{"one", "", good, good, ""},
		{"one", good, bad, bad, ""},
		{"one", bad, good, good, ""},
		{"two", good, bad, good, bad},
		{"two", bad, good, good, ""},
		{"two", good, newer, newer, ""},
		{"two", newer, guarded, newer, guarded},
	} {
		err := watch(step.source, step.from, step.to)
		if err != nil || string(d.Revision.Digest) != step.inForce || (d.Held == nil) != (step.held == "") || d.Held != nil && string(d.Held.Digest) != step.held {
			t.Fatalf("after %+v, %q is in force, with the hold %+v and the error %v", step, d.Revision.Digest, d.Held, err)
		}
	}
	if err := watch("one", good, bad); err == nil {
		t.Fatal("the lagging file was not refused")
	}
	d.Record(&fsm.RevisionRejected{Revision: events.Revision{Source: "one"}})
	if d.Held == nil || d.Held.Digest != guarded {
		t.Fatalf("the hold is %+v", d.Held)
	}
}
