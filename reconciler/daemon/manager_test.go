package daemon

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/metrics"
)

func TestPanicOfOneClusterLeavesTheOthersRunning(t *testing.T) {
	settings := config.Settings{StateDir: t.TempDir(), LookInterval: retryDelay}
	s, err := store.Open(t.Context(), store.Options{Dir: settings.StateDir})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	m := newManager(t.Context(), settings, s, zerolog.Nop())
	defer m.Stop()
	m.onEvent = func(event events.Event) {
		if event.Cluster() == "doomed" && event.Type == events.ClusterPaused {
			panic("a bug")
		}
	}
	pause := func(cluster string) error {
		if _, err := s.CreateLog(t.Context(), cluster); err != nil {
			t.Fatal(err)
		}
		_, err := m.Controller().Handle(t.Context(), cluster, control.Request{Request: reconciler.Request{Op: reconciler.OpPause}})
		return err
	}

	if err := pause("doomed"); err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Fatalf("the request is answered with %v", err)
	}
	if err := pause("sound"); err != nil {
		t.Fatal(err)
	}
	if why := m.whyNotReady(); !strings.Contains(why, "cluster doomed: reckon has run into a bug") {
		t.Errorf("/readyz would say %q", why)
	}
	if blocks := m.reports()[0].Blocked; len(blocks) != 1 || blocks[0].Reason != "InternalError" {
		t.Errorf("the blocks are %v", blocks)
	}
	err = testutil.CollectAndCompare(metrics.New("test", m.reports), strings.NewReader(`
# HELP reckon_blocked Blocks that need an operator.
# TYPE reckon_blocked gauge
reckon_blocked{cluster="doomed",reason="InternalError"} 1
# HELP reckon_leader 1 if this daemon manages the cluster and can write its log.
# TYPE reckon_leader gauge
reckon_leader{cluster="doomed"} 0
reckon_leader{cluster="sound"} 1
`), "reckon_blocked", "reckon_leader")
	if err != nil {
		t.Error(err)
	}
}
