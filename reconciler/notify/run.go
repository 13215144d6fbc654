package notify

import (
	"fmt"
	"strings"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/web"
)

// So many lines of so many characters leave room for the other hosts' names in [maxSlackText].
const maxFailures, maxFailureText = 8, 200

// runFailures holds those of the latest run, since task.finished only counts them. It holds nothing that a task printed.
type runFailures []fsm.RunResult

// note takes in the next event.
func (f *runFailures) note(event events.Event) {
	switch event.Type {
	case events.TaskRequested:
		*f = nil
	case events.TaskFailed:
		if task := dataOf[events.Task](web.HideOutput(event)); task.Run != 0 && !task.Retrying {
			*f = append(*f, fsm.RunResult{Node: event.Subject, Task: task})
		}
	case events.TaskFinished:
		for _, result := range dataOf[fsm.RunFinished](web.HideOutput(event)).Untried {
			if result.Outcome == events.OutcomeFailed {
				*f = append(*f, result)
			}
		}
	default:
	}
}

// String has a line for each of the first failures, and one for the hosts that were not tried. Each starts with a line break.
func (f runFailures) String() string {
	var lines, more, notRun []string
	for _, result := range f {
		switch {
		case humanize.NotRun(result):
			notRun = append(notRun, result.Node)
		case len(lines) == maxFailures:
			more = append(more, result.Node)
		default:
			line := strings.Join(strings.Fields(humanize.Printable(fmt.Sprintf("%s: %s: %s", result.Node, result.Name, result.Reason))), " ")
			if runes := []rune(line); len(runes) > maxFailureText {
				line = string(runes[:maxFailureText]) + "…"
			}
			lines = append(lines, "\n"+line)
		}
	}
	return strings.Join(lines, "") + humanize.Prefixed("\nalso failed on ", humanize.List(more)) + humanize.Prefixed("\nnot run on ", humanize.List(notRun))
}
