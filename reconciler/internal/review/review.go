// Package review plans a file that nobody trusts, for reckon plan --daemon.
//
// The daemon never decodes such a file. It passes the request and the cluster's log to a short-lived copy of itself,
// since only a process can be stopped in the middle of a template, or run out of memory alone. That copy gets no
// environment, key or connection, and calls only packages that do no I/O.
package review

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/plan"
)

// Request is a file as it was loaded on another machine.
type Request struct {
	Spec *config.Cluster `json:"spec"`
	// Folder is where its relative paths began, Root the checkout around that, and Home what ~ stood for.
	Folder string `json:"folder"`
	Root   string `json:"root"`
	Home   string `json:"home"`
}

// Answer is all that leaves the daemon. Its fields are those of a [reconciler.Preview].
type Answer struct {
	Refusal     string         `json:"refusal,omitempty"`
	Hold        string         `json:"hold,omitempty"`
	NewRevision bool           `json:"newRevision"`
	Paused      bool           `json:"paused"`
	Unfinished  bool           `json:"unfinished"`
	From        int            `json:"from"`
	Revision    int            `json:"revision"`
	Changes     []audit.Change `json:"changes"`
	Steps       []fsm.Action   `json:"steps"`
	Blocks      []fsm.Block    `json:"blocks"`
	Offers      []plan.Offer   `json:"offers"`
	Assumed     []string       `json:"assumed"`
}

// answer uses the state up.
func answer(state *fsm.State, request Request) (Answer, error) {
	file := reconciler.File{Spec: request.Spec}
	var a Answer
	if current := cmp.Or(state.Revision, state.Held); current != nil {
		file.Spec = request.movedTo(filepath.Dir(current.Source), current.Spec)
	}
	if current := state.Revision; current != nil {
		a.From, a.Changes = current.Number, audit.CompareForOutsider(current.Spec, file.Spec)
	}
	preview, assumed, err := reconciler.PreviewRecorded(state, file)
	if err != nil || preview.Refusal != "" {
		return Answer{Refusal: preview.Refusal}, err
	}
	a.Hold, a.NewRevision, a.Paused, a.Unfinished = preview.Hold, preview.NewRevision, preview.Paused, preview.Unfinished
	a.Revision, a.Blocks, a.Offers, a.Assumed = preview.Revision, preview.Rest.Blocks, preview.Offers, assumed
	for i, block := range a.Blocks {
		if block.Reason == "TaskFailed" {
			// What follows is the task's own output.
			a.Blocks[i].Message, _, _ = strings.Cut(block.Message, ": ")
		}
	}
	for _, step := range preview.Steps {
		a.Steps = append(a.Steps, fsm.Action{Verb: step.Verb, Host: step.Host, Why: step.Why})
	}
	return a, nil
}

// movedTo returns the spec as it would have been loaded in the folder of the current one. A loaded path no longer
// shows whether it was written as relative, absolute or under ~, so it is taken as whichever the current spec has.
func (r Request) movedTo(folder string, current *config.Cluster) *config.Cluster {
	known := map[string]bool{}
	audit.WithPaths(current, func(path string) string {
		known[path] = true
		return path
	})
	return audit.WithPaths(r.Spec, func(path string) string {
		relative, _ := filepath.Rel(r.Folder, path) // both are absolute
		moved := filepath.Join(folder, relative)
		if known[moved] {
			return moved
		}
		if known[path] {
			return path
		}
		if rest, atHome := strings.CutPrefix(path, r.Home+"/"); atHome {
			if other := shortestEndingIn(known, "/"+rest); other != "" {
				return other
			}
		}
		if strings.HasPrefix(path+"/", r.Root+"/") {
			return moved
		}
		return path
	})
}

func shortestEndingIn(paths map[string]bool, end string) (found string) {
	for path := range paths {
		if strings.HasSuffix(path, end) && (found == "" || cmp.Or(len(path)-len(found), strings.Compare(path, found)) < 0) {
			found = path
		}
	}
	return found
}
