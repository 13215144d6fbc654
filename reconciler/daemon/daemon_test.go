package daemon_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/client"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/status"
)

func TestEachEditOfAWatchedFileBecomesARevision(t *testing.T) {
	s := newSite(t)
	path := s.write("prod", "rack: a")
	s.serve(path)
	s.write("prod", "rack: b")
	report := s.await("prod", func(report status.Report) bool { return report.Revision > 1 })
	if report.Revision != 2 || report.Digest != reconciler.SpecDigest(s.load(path).Cluster) {
		t.Errorf("revision %d is current, with the digest %s; want revision 2, with the file's", report.Revision, report.Digest)
	}
}

func TestBadEditIsRejectedAndTheRevisionStays(t *testing.T) {
	s := newSite(t)
	path := s.write("prod", "rack: a")
	good := reconciler.SpecDigest(s.load(path).Cluster)
	stop := s.serve(path)
	rejects := func(report status.Report) bool {
		return slices.ContainsFunc(report.Blocked, func(block status.Block) bool { return strings.Contains(block.Message, "prod.yaml:") })
	}
	s.write("prod", "rack: [")
	if report := s.await("prod", rejects); report.Revision != 1 || report.Digest != good {
		t.Errorf("revision %d is current", report.Revision)
	}

	stop()
	s.serve(path)
	s.write("prod", "rack: b")
	if report := s.await("prod", func(report status.Report) bool { return report.Revision > 1 }); rejects(report) {
		t.Errorf("the file is fixed, and the blocks are %v", report.Blocked)
	}
}

func TestInvalidFileWithNoRevisionStopsTheStart(t *testing.T) {
	s := newSite(t)
	err := daemon.Serve(t.Context(), daemon.Options{Settings: s.Settings, Path: s.write("prod", "rack: [")})
	if !errors.As(err, new(daemon.InputError)) {
		t.Errorf("got %v, want an InputError", err)
	}
}

func TestEditWhileStoppedIsCurrentInTheFirstAnswer(t *testing.T) {
	s := newSite(t)
	s.serve(s.write("prod", "rack: a"))()
	s.serve(s.write("prod", "rack: b"))
	if report := s.await("prod", func(status.Report) bool { return true }); report.Revision != 2 {
		t.Errorf("revision %d is current, want 2", report.Revision)
	}
}

func TestNewFileInAWatchedFolderBecomesACluster(t *testing.T) {
	s := newSite(t)
	s.write("prod", "rack: a")
	s.serve(s.files)
	want := reconciler.SpecDigest(s.load(s.write("staging", "rack: b")).Cluster)
	if report := s.await("staging", func(report status.Report) bool { return report.Revision > 0 }); report.Digest != want {
		t.Errorf("the digest is %s, want the file's", report.Digest)
	}
}

func TestRequestsGiveTheSameResultsWithAndWithoutADaemon(t *testing.T) {
	const want = `apply: revision 2, only blocks remain; each names its fix
pause: [] <nil>
drain one: [one] <nil>
drain two: [] no node matches "two"; the nodes are one
log: revision 1 accepted, revision 2 accepted, paused, draining`

	for _, test := range []struct {
		name            string
		daemon, outside bool
	}{{"in process", false, false}, {"daemon", true, false}, {"in process on an outside NATS", false, true}, {"daemon on an outside NATS", true, true}} {
		t.Run(test.name, func(t *testing.T) {
			s, ctx := newSite(t), t.Context()
			if test.outside {
				s.useOutsideNATS()
			}
			apply := func(labels string) string {
				report, err := s.Apply(ctx, s.load(s.write("prod", labels)), client.ApplyOptions{}, client.Follow{})
				return fmt.Sprintf("apply: revision %d, %v\n", report.Revision, err)
			}
			record := func(op reconciler.Op, nodes ...string) string {
				recorded, err := s.Record(ctx, reconciler.Request{Op: op, Nodes: admit.Selector{Patterns: nodes}})
				if recorded.Live != test.daemon {
					t.Errorf("%s has reached a running loop: %t", op, recorded.Live)
				}
				var hosts []string
				for _, host := range recorded.Hosts {
					hosts = append(hosts, host.Name)
				}
				return fmt.Sprintf("%s: %v %v\n", strings.Join(append([]string{string(op)}, nodes...), " "), hosts, err)
			}
			if apply("rack: a"); test.daemon {
				s.serve("")
			}
			got := apply("rack: b") + record(reconciler.OpPause) + record(reconciler.OpDrain, "one") + record(reconciler.OpDrain, "two")
			var logged []string
			s.must(s.Events(ctx, client.Moment{}, nil, false, func(event events.Event) error {
				switch event.Type {
				case events.RevisionAccepted:
					logged = append(logged, fmt.Sprintf("revision %d accepted", event.Revision))
				case events.ClusterPaused, events.HostDraining:
					logged = append(logged, event.Type.Verb())
				default:
				}
				return nil
			}))
			if got += "log: " + strings.Join(logged, ", "); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}
