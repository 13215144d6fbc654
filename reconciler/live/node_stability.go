package live

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
)

// crashes is a host's own record of how a service has ended by itself.
type crashes struct {
	times []time.Time
	// words say how it last did.
	words string
}

var (
	// dependencyErrors matches the words of a service that gave up waiting for another as it started. Once it is ready, that is over.
	dependencyErrors = map[fsm.Service]*regexp.Regexp{
		fsm.Kubelet:           regexp.MustCompile(`containerd\.sock`),
		fsm.APIServer:         regexp.MustCompile(`(?i)creating storage factory`),
		fsm.ControllerManager: regexp.MustCompile(`127\.0\.0\.1:6443|apiserver being healthy`),
		fsm.Scheduler:         regexp.MustCompile(`127\.0\.0\.1:6443`),
	}
	lostLease = regexp.MustCompile(`(?i)leaderelection lost`)
	// unauthorized matches the errors of a kubelet whose certificate has expired, or is of another CA.
	unauthorized = regexp.MustCompile(`Unauthorized|asked for the client to provide credentials|system:anonymous`)
)

// judgeStability comes after the services have been asked whether they are ready.
func (o nodeObserver) judgeStability() {
	for _, service := range fsm.Services {
		record := o.crashesOf(service)
		stability := fsm.JudgeStability(record.times, o.probe.Clock)
		switch pattern := dependencyErrors[service]; {
		case stability == fsm.Steady:
		case pattern != nil && pattern.MatchString(record.words) && o.seen.Services[service].Ready:
		case len(record.times) == 1 && lostLease.MatchString(record.words):
			// That is how it follows a restart of its API server.
		default:
			if o.seen.Stability == nil {
				o.seen.Stability = map[fsm.Service]fsm.Stability{}
			}
			o.seen.Stability[service], o.lastWords[service] = stability, quote(o.hidden.tail(record.words))
			if service == fsm.Kubelet {
				o.seen.Refused = refusedIn(record.words)
			}
		}
	}
}

func (r nodeReader) crashesOf(service fsm.Service) crashes {
	if !service.InPod() {
		unit := r.probe.Units[units[service]]
		return crashes{unit.Crashes, lastWordsOfUnit(unit)}
	}
	var since time.Time
	if service == fsm.ControllerManager || service == fsm.Scheduler {
		// What they did under an earlier API server says nothing of them, even if the next has yet to start.
		since = r.probe.Clock
		if api := r.Histories[string(fsm.APIServer)].Starts; len(api) > 0 {
			since = api[len(api)-1]
		}
	}
	_, running := r.Running[string(service)]
	return crashesOfPod(r.Histories[string(service)], running, r.Booted, since, r.probe.Clock)
}

// crashesOfPod leaves out the time for which the kubelet backs off. That grows to minutes, and says nothing of how long the pod stays up.
func crashesOfPod(history kubernetes.History, running bool, booted, since, now time.Time) crashes {
	starts, end := slices.DeleteFunc(slices.Clone(history.Starts), booted.After), history.End
	if len(starts) == 0 || end == nil || end.Finished.Before(starts[0]) {
		return crashes{}
	}
	restarts := slices.DeleteFunc(starts[1:], since.After)
	if !running && !end.Created.Before(history.Starts[len(history.Starts)-1]) {
		restarts = append(restarts, now)
	}
	record, lifetime := crashes{words: lastWordsOfPod(end)}, min(end.Finished.Sub(end.Created), fsm.StabilityWindow/4)
	for i, restart := range slices.Backward(restarts) {
		if i+1 < len(restarts) && restarts[i+1].Sub(restart) > fsm.StabilityWindow {
			break
		}
		record.times = slices.Insert(record.times, 0, restarts[len(restarts)-1].Add(-time.Duration(len(record.times))*lifetime))
	}
	return record
}

func lastWordsOfPod(end *kubernetes.End) string {
	switch {
	case end.OutOfMemory:
		return "it is killed for want of memory (OOMKilled)"
	case end.Stopped:
		return "the kubelet stops it, as it does when a liveness or startup probe fails"
	case end.Status > 128:
		return fmt.Sprintf("it is killed by signal %d", end.Status-128)
	case end.Status == 0 || end.Words == "":
		return fmt.Sprintf("it exits with status %d, and logs no error", end.Status)
	}
	return end.Words
}

// lastWordsOfUnit returns the program's own, if it has ended by itself with an error, and otherwise systemd's.
func lastWordsOfUnit(unit host.Unit) string {
	var programs, systemds string
	for _, line := range unit.LastWords {
		switch _, said, ofSystemd := strings.Cut(line, ".service: "); {
		case ofSystemd && !strings.Contains(systemds, "OOM"):
			systemds = said
		case !ofSystemd && !strings.HasPrefix(programs, "panic: "):
			programs = line
		}
	}
	if strings.Contains(systemds, "code=exited") {
		return cmp.Or(programs, systemds)
	}
	return cmp.Or(systemds, programs)
}

// refusedIn returns the file of its own that the kubelet says it cannot start with, if any.
func refusedIn(words string) fsm.KubeletState {
	for _, state := range fsm.KubeletStates {
		if strings.Contains(words, string(state)) {
			return state
		}
	}
	// These come of a checkpoint that can be read, and does not fit the machine or the settings.
	switch {
	case strings.Contains(words, "start cpu manager error") && strings.Contains(words, "state"):
		return fsm.PinningCheckpoints[0]
	case strings.Contains(words, "start memory manager error") && strings.Contains(words, "state"):
		return fsm.PinningCheckpoints[1]
	}
	return ""
}

const longestQuote = 500

// logHeader matches what klog, logrus and HAProxy put before a message.
var logHeader = regexp.MustCompile(`^([EF]\d{4} [^\]]*\] |time="[^"]*" level=\w+ |\[ALERT\] +\(\d+\) : )`)

// quote returns a line of a log as it goes into a message. Errors are wrapped from the left, so a long one keeps both ends.
func quote(line string) string {
	text := []rune(strings.ReplaceAll(logHeader.ReplaceAllString(line, ""), `\"`, `"`))
	if len(text) > longestQuote {
		return string(text[:longestQuote/2]) + " … " + string(text[len(text)-longestQuote/2:])
	}
	return string(text)
}
