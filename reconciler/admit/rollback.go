package admit

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// rollbackMark ends the source of a rollback. It is stored in logs.
var rollbackMark = regexp.MustCompile(` \(rollback to revision \d+\)$`)

// RollbackSource returns the source of a rollback to a revision from that path. It is no file's path, so every
// watched file counts as another source. It keeps the folder at which the revision's relative paths began.
func RollbackSource(path string, number int) string {
	return fmt.Sprintf("%s (rollback to revision %d)", rollbackMark.ReplaceAllString(path, ""), number)
}

// predatesRollback reports whether a watched file means what it did when last read, while a rollback has taken its place.
func predatesRollback(s *fsm.State, submission Submission) bool {
	return submission.Watched && submission.Previous == submission.Digest && s.Phase == fsm.Kept &&
		s.Revision != nil && rollbackMark.MatchString(s.Revision.Source) && s.Revision.Digest != submission.Digest &&
		(s.Held == nil || s.Held.Digest != submission.Digest)
}

// keepRollback returns the fact that ends the file's rejection, if it has one.
func keepRollback(s *fsm.State, file fsm.RevisionRecord) fsm.Fact {
	// The fact would end a hold too.
	if s.Rejected == nil || s.Rejected.Source != file.Source || s.Held != nil {
		return nil
	}
	record := s.Revision.RevisionRecord
	record.Revision = file.Revision
	record.Number, record.Reason = s.Revision.Number, "the file is valid again, and the rollback stays in force"
	return &fsm.RevisionAccepted{RevisionRecord: record}
}

// CheckRollback refuses to go back to a spec that the cluster cannot follow.
func CheckRollback(s *fsm.State, number int, old *config.Cluster) error {
	if s.Phase != fsm.Kept {
		return fmt.Errorf("the cluster is %s, so there is nothing to roll back; for the file of that revision: reckon show %d", s.Phase, number)
	}
	if err := checkEdit(s, old); err != nil {
		return fmt.Errorf("the cluster cannot go back to revision %d: %w\nTo take back the rest, edit and apply what this prints: reckon show %[1]d", number, err)
	}
	return nil
}

// Irreversible says what going back to an earlier spec does not undo.
func Irreversible(s *fsm.State, old *config.Cluster) (notes []string) {
	current := s.Spec()
	if encode(current) == encode(old) {
		return nil
	}
	notef := func(format string, values ...any) { notes = append(notes, fmt.Sprintf(format, values...)) }
	ran := tasksRunOtherwise(s, old)
	for _, name := range slices.Sorted(maps.Keys(ran)) {
		notef("what the task %s has done on %s stays; undo it with another task", name, fsm.Names(ran[name]))
	}
	var returning []*fsm.Host
	for _, node := range old.Nodes {
		if h := s.Host(fsm.IDOf(node)); h == nil || slices.ContainsFunc(node.Roles, func(role config.Role) bool { return !h.Wanted || !h.Config.Has(role) }) {
			returning = append(returning, &fsm.Host{ID: fsm.IDOf(node)})
		}
	}
	if len(returning) > 0 {
		notef("what was removed from %s is built anew, without its former data or pods", fsm.Names(returning))
	}
	for _, addon := range old.Addons {
		if i := slices.IndexFunc(current.Addons, func(other config.Addon) bool { return other.Name == addon.Name }); i < 0 {
			notef("the addon %s is installed anew, without the data of what was deleted", addon.Name)
		} else if render.AddonContent(current, current.Addons[i]) != render.AddonContent(old, addon) {
			notef("the addon %s gets its earlier objects, but not data that was since deleted or migrated", addon.Name)
		}
	}
	if was, is := old.Etcd.Backup, current.Etcd.Backup; was != nil && is != nil && is.Keep < was.Keep {
		notef("backups that were pruned to keep %d stay deleted", is.Keep)
	}
	if was, is := old.Policy, current.Policy; encode(was.Windows) != encode(is.Windows) || encode(was.Canary) != encode(is.Canary) {
		notef("restarts keep to that revision's policy.windows and policy.canary, which differ from today's, and may begin at once")
	}
	for _, receiver := range current.Notifications {
		if _, had := old.Receiver(receiver.Name); !had {
			notef("the receiver %s is removed, and does not get the events that still wait for it", receiver.Name)
		}
	}
	notef("etcd's data, and the values of secrets, stay as they are now; reckon recover and reckon restore bring data back")
	return notes
}

// tasksRunOtherwise returns, by task, the hosts that have run it although the spec would not have, or not in that form.
func tasksRunOtherwise(s *fsm.State, spec *config.Cluster) map[string][]*fsm.Host {
	tasks, nodes, ran := map[string]*render.Task{}, map[fsm.HostID]config.Node{}, map[string][]*fsm.Host{}
	for _, task := range render.TasksOf(spec) {
		tasks[task.Name] = task
	}
	for _, node := range spec.Nodes {
		nodes[fsm.IDOf(node)] = node
	}
	for _, h := range s.Hosts {
		if h.Observation == nil {
			continue
		}
		for name, receipt := range h.Observation.Receipts {
			var content fsm.Digest
			if node, named := nodes[h.ID]; named && tasks[name] != nil && tasks[name].Covers(node) && h.Observation.Facts != nil {
				content, _ = tasks[name].On(node, h.Observation).Content() // one that fails has not run like this
			}
			if content != receipt.Content && !receipt.Unmet && receipt.RanOn == "" {
				ran[name] = append(ran[name], h)
			}
		}
	}
	return ran
}
