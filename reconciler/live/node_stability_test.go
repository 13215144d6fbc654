package live

import (
	"testing"
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
)

func TestExpectedRestartsOfPodsDoNotCount(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(1e9+int64(second), 0) }
	// ran is the history of a pod whose last container to end has lived so long, from one of its starts.
	ran := func(ended, lifetime int, words string, starts ...int) kubernetes.History {
		history := kubernetes.History{End: &kubernetes.End{Created: at(ended), Finished: at(ended + lifetime), Status: 1, Words: words}}
		for _, start := range starts {
			history.Starts = append(history.Starts, at(start))
		}
		return history
	}
	const lease, flag, noEtcd = `"leaderelection lost"`, "Error: unknown flag", "Error creating leases: error creating storage factory: context deadline exceeded"
	for name, test := range map[string]struct {
		service                 fsm.Service
		history                 kubernetes.History
		down, noAPI             bool
		booted, apiStarted, now int
		want                    fsm.Stability
	}{
		"one crash":                          {service: fsm.Balancer, history: ran(0, 900, flag, 0, 901), now: 905, want: fsm.Interrupted},
		"one crash, a while ago":             {service: fsm.Balancer, history: ran(0, 900, flag, 0, 901), now: 990},
		"a reboot":                           {service: fsm.Balancer, history: ran(0, 895, flag, 0, 901), booted: 890, now: 905},
		"a container that is about to run":   {service: fsm.Balancer, history: ran(10, 5, flag, 0, 10, 15), down: true, now: 15, want: fsm.Interrupted},
		"a loop, between two starts":         {service: fsm.Scheduler, history: ran(20, 5, flag, 0, 5, 20), down: true, now: 30, want: fsm.Unstable},
		"a loop at the longest back-off":     {service: fsm.Scheduler, history: ran(900, 40, flag, 0, 220, 560, 900, 1240), now: 1275, want: fsm.Unstable},
		"a loop that has ended":              {service: fsm.Scheduler, history: ran(900, 5, flag, 0, 290, 595, 900, 1205), now: 1225},
		"a lease lost with the API server":   {service: fsm.ControllerManager, history: ran(0, 900, lease, 0, 901), apiStarted: 895, now: 905},
		"and with two earlier API servers":   {service: fsm.ControllerManager, history: ran(850, 50, lease, 0, 800, 850, 901), apiStarted: 895, now: 905},
		"while the next has yet to start":    {service: fsm.ControllerManager, history: ran(850, 50, lease, 0, 800, 850), down: true, noAPI: true, now: 905},
		"a lease lost again and again":       {service: fsm.ControllerManager, history: ran(850, 50, lease, 0, 800, 850, 901), now: 905, want: fsm.Unstable},
		"an API server that waited for etcd": {service: fsm.APIServer, history: ran(100, 20, noEtcd, 0, 21, 55, 100, 160), now: 165},
		"and that still does":                {service: fsm.APIServer, history: ran(100, 20, noEtcd, 0, 21, 55, 100), down: true, now: 130, want: fsm.Unstable},
	} {
		l := nodeObserver{seen: &fsm.NodeObservation{Services: map[fsm.Service]fsm.Running{test.service: {Ready: !test.down}}}, lastWords: map[fsm.Service]string{}}
		l.probe.Clock, l.Booted = at(test.now), at(test.booted)
		l.Histories = map[string]kubernetes.History{string(fsm.APIServer): {Starts: []time.Time{at(test.apiStarted)}}}
		if test.noAPI {
			clear(l.Histories)
		}
		if l.Histories[string(test.service)] = test.history; !test.down {
			l.Running = map[string]kubernetes.Pod{string(test.service): {}}
		}
		if l.judgeStability(); l.seen.Stability[test.service] != test.want {
			t.Errorf("%s: it is %q, want %q", name, l.seen.Stability[test.service], test.want)
		}
	}
}

func TestErrorsBeforeAKillAreNotQuotedAsItsCause(t *testing.T) {
	const said = `E1231 21:05:40.1 77 kubelet.go:1] "Failed" err="no \"cpu\""`
	for want, lines := range map[string][]string{
		`"Failed" err="no "cpu""`:                         {said, "kubelet.service: Main process exited, code=exited, status=1/FAILURE"},
		"Main process exited, code=killed, status=9/KILL": {said, "kubelet.service: Main process exited, code=killed, status=9/KILL"},
		"A process of this unit has been killed by the OOM killer.": {
			said, "kubelet.service: A process of this unit has been killed by the OOM killer.", "kubelet.service: Main process exited, code=killed, status=9/KILL",
		},
	} {
		if got := quote(lastWordsOfUnit(host.Unit{LastWords: lines})); got != want {
			t.Errorf("it says %q, want %q", got, want)
		}
	}
}
