package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// advanceRun has each host of an operator's run do its tasks, and ends the run when none can go on.
// What fails there is in the run's results, and is no block.
func (p *planner) advanceRun() {
	run := p.Run
	hosts := filter(p.hostsOf(run.Hosts), func(h *fsm.Host) bool { return !h.Departing() })
	a := p.newAgenda(config.Manual, hosts, func(task *render.Task) bool { return slices.Contains(run.Tasks, task.Name) })
	a.run = run.Sequence
	var untried []fsm.RunResult
	goesOn := false
	for _, h := range hosts {
		due := a.next(h)
		giveUp := func(why string) {
			untried = append(untried, fsm.RunResult{Node: h.ID.Name, Task: events.Task{Name: due.Name, At: string(config.Manual), Outcome: events.OutcomeFailed, Reason: why}})
		}
		switch waits := len(p.plan.Waits); {
		case due == nil || run.Failed(h.ID):
		case !p.idle(h) || h.NeedsLook():
			goesOn = true
		case h.Failure != nil:
			giveUp("not run: " + h.Failure.Message)
		case !h.Identified() || h.Sighting.Claim == nil || p.ClaimedByOther(h) || due.unseen:
			giveUp("not run: the host is not part of the cluster")
		case due.err != nil:
			giveUp("not run: " + due.err.Error())
		default:
			a.advance(h)
			if own := p.plan.Waits[waits:]; !p.idle(h) || (Plan{Waits: own}).passing() {
				goesOn = true
			} else if len(own) > 0 {
				giveUp("not run: it was waiting for " + own[0].Why)
				untried[len(untried)-1].Outcome = events.OutcomeSkipped
			}
		}
	}
	if goesOn {
		p.queue(cluster, "the run's tasks")
	} else if !p.isOpen(fsm.FinishRun) {
		p.start(fsm.Action{Verb: fsm.FinishRun, Untried: untried, Why: "no host has a task of the run left that it can do"})
	}
}

// Tags picks tasks for a run.
type Tags struct {
	// Only picks those that have one of these, at whatever point. With none, the manual tasks are picked.
	Only []string `json:"only,omitempty"`
	Skip []string `json:"skip,omitempty"`
}

func (t Tags) pick(task config.Task) bool {
	has := func(tag string) bool { return slices.Contains(task.Tags, tag) }
	return (len(t.Only) == 0 && task.At == config.Manual || slices.ContainsFunc(t.Only, has)) && !slices.ContainsFunc(t.Skip, has)
}

// AdmitRun returns the request for a run.
func AdmitRun(s *fsm.State, nodes Selector, tags Tags, by string) (*fsm.RunRequested, error) {
	switch {
	case s.Revision == nil || s.Phase != fsm.Kept:
		return nil, fmt.Errorf("cluster %s has no hosts to run tasks on; apply its file first", s.Cluster)
	case s.Paused:
		return nil, errPaused
	case s.Restore != nil || s.Etcd.Awaited:
		return nil, errors.New("the cluster is being restored; let that finish first")
	case s.Run != nil && !s.Run.Ended:
		return nil, errors.New("an earlier run has yet to end; reckon wait follows it under a daemon, and reckon apply finishes it without one")
	}
	hosts, err := nodes.Select(s)
	if err != nil {
		return nil, err
	}
	request := &fsm.RunRequested{Request: fsm.Request{By: by}, Hosts: ids(hosts)}
	var known []string
	for _, task := range s.Spec().Tasks {
		if known = append(known, task.Tags...); tags.pick(task) && slices.ContainsFunc(hosts, func(h *fsm.Host) bool { return task.Covers(h.Config) }) {
			request.Tasks = append(request.Tasks, task.Name)
		}
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, tag := range slices.Concat(tags.Only, tags.Skip) {
		if !slices.Contains(known, tag) {
			return nil, fmt.Errorf("no task in force has the tag %q; the tags are: %s", tag, cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	if len(request.Tasks) == 0 {
		return nil, errors.New(`no task in force is picked for those nodes; give one "at: manual" and apply the file, or pick by --tags`)
	}
	return request, nil
}
