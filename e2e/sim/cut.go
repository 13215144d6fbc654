package sim

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
)

// No file that is cut short uninstalls an addon, deletes an object or has half a script run, unless it is approved.
const cutHeld rule = "cut-held"

const (
	// cutMark is the message of a revision that is cut short. It means nothing to reckon.
	cutMark = "cut short"
	// halfScript is how every script of the model begins.
	halfScript = "ech"
)

// cutFile has the writer of the watched file stall, for longer than reckon waits for a file to be whole.
func (s *sim) cutFile(t *task) {
	intactCluster := s.file
	stall := func(truncated *config.Cluster, tail config.Tail) {
		if s.faultsOver {
			return
		}
		s.ask(t, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Path: watchedPath, Spec: truncated, Watched: true, Tail: tail, Message: cutMark}})
		t.await(s.between(0, 30*time.Second), func() bool { return s.faultsOver })
	}
	switch truncated := clone(intactCluster); {
	case len(truncated.Addons) > 0 && s.chance(0.3):
		truncated.Addons = nil
		stall(truncated, config.Tail{Section: "tasks"})
	case len(truncated.Addons) > 0 && s.chance(0.5):
		file := pick(s.random, truncated.Addons...).Manifests[0]
		truncated.Files[file], _, _ = bytes.Cut(truncated.Files[file], []byte(" "))
		stall(truncated, config.Tail{Section: "addons"})
	case len(truncated.Tasks) > 0:
		last := s.IntN(len(truncated.Tasks))
		if s.chance(0.5) {
			before := clone(intactCluster)
			before.Tasks = before.Tasks[:last]
			stall(before, config.Tail{Section: "tasks"})
		}
		truncated.Tasks = truncated.Tasks[:last+1]
		truncated.Tasks[last].Script = halfScript
		stall(truncated, config.Tail{Section: "tasks", Tasks: []string{truncated.Tasks[last].Name}, MidValue: true})
	}
	s.submit(t, s.file, watchedPath)
}

func (s *sim) checkCut(revision events.Revision, next *config.Cluster) {
	current := s.ledger.spec
	s.ledger.cutShort = revision.Message == cutMark
	if current == nil || revision.Message != cutMark || approved(revision) {
		return
	}
	if slices.ContainsFunc(next.Tasks, func(task config.Task) bool { return task.Script == halfScript }) {
		s.violate(cutHeld, "revision %d has half a script", revision.Number)
	}
	for _, addon := range current.Addons {
		kept, stays := addonNamed(next, addon.Name)
		before, now := strings.Join(objectsOf(current, addon), " "), strings.Join(objectsOf(next, kept), " ")
		if !stays || strings.HasPrefix(before, now+" ") {
			s.violate(cutHeld, "revision %d leaves the addon %s with %q of %q", revision.Number, addon.Name, now, before)
		}
	}
}
