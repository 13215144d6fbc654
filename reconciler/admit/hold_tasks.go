package admit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// runsTask says which disruptive task an edit would run on hosts that serve, if any.
func runsTask(s *fsm.State, current, next *config.Cluster) string {
	former := map[string]*render.Task{}
	for _, task := range render.TasksOf(current) {
		former[task.Name] = task
	}
	for _, task := range render.TasksOf(next) {
		if !task.Disrupts() {
			continue
		}
		var hosts []*fsm.Host
		for _, node := range next.Nodes {
			h := s.Host(fsm.IDOf(node))
			if h == nil || !h.Member.Voter && !h.Node.Listed {
				continue
			}
			was, is := inputsOf(former[task.Name], h.Config, h), inputsOf(task, node, h)
			if receipt := h.Receipt(task.Name); is != (taskInputs{}) && is != was && (is.check != "" || receipt.Unmet || receipt.Content != is.content) {
				hosts = append(hosts, h)
			}
		}
		if len(hosts) > 0 {
			return fmt.Sprintf("it runs the task %s on %s", task.Name, fsm.Names(hosts))
		}
	}
	return ""
}

// taskInputs decides whether a task runs again by itself on a host that has joined. It is zero if the task never does.
type taskInputs struct {
	content fsm.Digest
	check   string
}

func inputsOf(task *render.Task, node config.Node, h *fsm.Host) taskInputs {
	if task == nil || !task.Covers(node) || !slices.Contains([]config.Point{config.BeforeInstall, config.AfterJoin, config.AfterReady}, task.At) {
		return taskInputs{}
	}
	// A host's facts are asked for only while there are tasks. Without them, any when may hold.
	seen := *cmp.Or(h.Observation, &fsm.Observation{})
	known := seen.Facts != nil
	seen.Facts = cmp.Or(seen.Facts, &fsm.Facts{})
	step := task.On(node, &seen)
	if applies, err := step.Applies(); known && err == nil && !applies {
		return taskInputs{}
	}
	content, err := step.Content()
	if err != nil || !known {
		content = fsm.DigestOf([]byte(string(content) + encode(task.When) + textOf(task.Task)))
	}
	return taskInputs{content, task.Check}
}
