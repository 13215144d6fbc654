package admit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// Tags selects the tasks of a run.
type Tags struct {
	// Only picks those that have one of these, at whatever point. With none, the manual tasks are picked.
	Only []string `json:"only,omitempty"`
	Skip []string `json:"skip,omitempty"`
}

func (t Tags) pick(task config.Task) bool {
	has := func(tag string) bool { return slices.Contains(task.Tags, tag) }
	return (len(t.Only) == 0 && task.At == config.Manual || slices.ContainsFunc(t.Only, has)) && !slices.ContainsFunc(t.Skip, has)
}

// Run returns the request for a run. Unless it is approved, it picks no before-install task for a host that serves.
func Run(s *fsm.State, nodes Selector, tags Tags, approved bool, by string) (*fsm.RunRequested, error) {
	switch {
	case s.Revision == nil || s.Phase != fsm.Kept:
		return nil, fmt.Errorf("cluster %s has no hosts to run tasks on; apply its file first", s.Cluster)
	case s.Paused:
		return nil, errPaused
	case s.Restore != nil || s.Etcd.Awaited:
		return nil, errors.New("the cluster is being restored; let that finish first")
	case s.Run != nil && !s.Run.Ended:
		return nil, errors.New("an earlier run has yet to end; reckon wait follows it under a daemon, reckon apply finishes it without one, reckon approve REVISION --only window lets it start outside the windows, and reckon run --cancel stops it")
	}
	hosts, err := nodes.Select(s)
	if err != nil {
		return nil, err
	}
	request := &fsm.RunRequested{Request: fsm.Request{By: by}, Hosts: fsm.IDs(hosts)}
	var known []string
	for _, task := range s.Spec().Tasks {
		covered := fsm.Where(hosts, func(h *fsm.Host) bool { return task.Covers(h.Config) })
		if known = append(known, task.Tags...); !tags.pick(task) || len(covered) == 0 {
			continue
		}
		if serving := fsm.Where(covered, s.InUse); task.At == config.BeforeInstall && task.Disrupts() && len(serving) > 0 && !approved {
			return nil, fmt.Errorf("the task %s is written for bare hosts, and would run on hosts that serve (%s); to run it there all the same, add --yes", task.Name, fsm.Names(serving))
		}
		request.Tasks = append(request.Tasks, task.Name)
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

// CancelRun returns the request that ends the run under way.
func CancelRun(s *fsm.State, by string) (fsm.Fact, error) {
	if s.Run == nil || s.Run.Ended {
		return nil, errors.New("no run is under way, so there is nothing to cancel")
	}
	return &fsm.RunCancelled{Request: fsm.Request{By: by}}, nil
}
