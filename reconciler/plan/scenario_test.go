package plan_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/forecast"
	"github.com/reckon/reckon/reconciler/plan"
)

var update = flag.Bool("update", false, "rewrite the answers in the scenario files")

// TestScenarios plays each file in testdata, whose README describes the commands.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := gocmp.Diff(string(want), got); diff != "" {
				t.Errorf("the planner decides otherwise (-file +planner); if it is right, run with -update:\n%s", diff)
			}
		})
	}
}

// play returns the script with the planner's answers in place of the old ones.
func play(t *testing.T, script string) string {
	s := &scenario{t: t, files: map[string]string{}}
	s.reset()
	for line := range strings.Lines(script) {
		if !strings.HasPrefix(line, "  ") {
			s.output.WriteString(line)
		}
		if command, ok := strings.CutPrefix(line, "> "); ok {
			s.run(strings.Fields(command))
			s.Advance()
			if _, err := s.Take(); err != nil {
				t.Fatalf("%s: %v", command, err)
			}
			if command == "next\n" || command == "plan\n" || command == "work\n" {
				s.checkWake()
			}
		}
	}
	return s.output.String()
}

// checkWake fails if time alone changes a decision that starts nothing, before that has asked to be woken.
func (s *scenario) checkWake() {
	now := s.memory.Next(s.State, s.Now)
	last := cmp.Or(now.Wake, s.Now.Add(24*time.Hour)).Add(-time.Nanosecond)
	if later := s.memory.Next(s.State, last); len(now.Actions) == 0 && !sameDecision(now, later) {
		s.t.Errorf("the decision changes within %s, and nothing wakes the planner:\n%+v\n%+v", last.Sub(s.Now), now, later)
	}
}

func sameDecision(a, b plan.Plan) bool {
	a.Made = b.Made
	return reflect.DeepEqual(a, b)
}

type scenario struct {
	*fsm.Draft
	t      *testing.T
	output strings.Builder
	memory plan.Memory
	// shelved holds the data that each host was last robbed of.
	shelved map[string]*fsm.Data
	// receipts are those that "succeed task" has left on each host.
	receipts map[fsm.HostID]map[string]fsm.Receipt
	// tasks and addons are those of every later file, in YAML.
	tasks, addons entries
	// files holds what those name, and folder is where they are written.
	files  map[string]string
	folder string
}

func (s *scenario) reset() {
	s.Draft = &fsm.Draft{State: fsm.NewState("prod"), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.shelved, s.receipts = map[string]*fsm.Data{}, map[fsm.HostID]map[string]fsm.Receipt{}
	s.Record(&fsm.Created{Format: fsm.Format, Log: "ours"})
}

func (s *scenario) say(words ...string) {
	fmt.Fprintf(&s.output, "  %s\n", strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " "))
}

func (s *scenario) run(words []string) {
	switch command, args := words[0], words[1:]; command {
	case "new":
		s.tasks, s.addons = nil, nil
		s.reset()
	case "built":
		s.reset()
		s.submit(args)
		if _, rest := s.forecast(); !rest.Converged(s.State) {
			s.t.Fatalf("the cluster %v cannot be built: %+v", args, rest)
		}
		s.Now = s.Now.Add(time.Minute)
	case "file":
		s.say(s.submit(args))
	case "approve":
		for _, block := range plan.Next(s.State, s.Now).Blocks {
			s.Record(&fsm.Blocked{Block: block})
		}
		fact, err := admit.Approval(s.State, s.Revisions, admit.Scope(strings.Join(args, "")), "someone", s.Now)
		s.accept(fact, err)
	case "plan":
		s.describe(s.forecast())
	case "next":
		decision := plan.Next(s.State, s.Now)
		s.describe(decision.Actions, decision)
	case "work":
		s.describe(s.work())
	case "begin":
		s.begin(fsm.Verb(args[0]))
	case "succeed", "fail":
		s.end(command == "succeed", fsm.Verb(args[0]))
	case "later":
		duration, err := time.ParseDuration(args[0])
		if err != nil {
			s.t.Fatal(err)
		}
		s.Now = s.Now.Add(duration)
	case "drain":
		s.Record(&fsm.HostDraining{Host: s.host(args[0]).ID})
	case "force":
		s.Record(&fsm.HostDraining{Host: s.host(args[0]).ID, Force: true})
	case "hold":
		s.begin(fsm.Evict)
		s.Record(&fsm.ActionSucceeded{Outcome: s.Open[len(s.Open)-1].Outcome(s.Now), Yield: fsm.Yield{Holding: "a pod is held by its budget"}})
	case "uncordon":
		s.Record(&fsm.HostUncordoned{Host: s.host(args[0]).ID})
	case "trust":
		fact, _, err := admit.Trust(s.State, admit.Selector{Patterns: args}, "", "someone")
		s.accept(fact, err)
	case "retry":
		s.Record(&fsm.Retried{})
	case "first-release":
		clear(s.Defaults)
	case "unhardened":
		s.unharden()
	case "pause":
		s.Record(&fsm.Paused{})
	case "destroy":
		s.Record(&fsm.DestroyRequested{})
	case "release":
		s.Record(&fsm.ReleaseRequested{Force: slices.Contains(args, "force")})
	case "see":
		s.see(s.host(args[0]), args[1:])
	default:
		s.runOwnSteps(command, args)
	}
}

func (s *scenario) host(name string) *fsm.Host {
	i := slices.IndexFunc(s.Hosts, func(h *fsm.Host) bool { return h.ID.Name == name })
	if i < 0 {
		s.t.Fatalf("there is no host %s", name)
	}
	return s.Hosts[i]
}

func (s *scenario) accept(fact fsm.Fact, err error) {
	if err != nil || fact == nil {
		s.t.Fatalf("the request comes to nothing: %v", err)
	}
	s.Record(fact)
	s.observeNewHosts()
}

// submit offers a file, and returns the verdict.
func (s *scenario) submit(args []string) string {
	text, source := fileOf(args)
	file, err := config.Parse(s.writeFiles(), s.withOwnSteps(text))
	if err != nil {
		s.t.Fatal(err)
	}
	encoded, err := json.Marshal(file.Cluster)
	if err != nil {
		s.t.Fatal(err)
	}
	fact, err := admit.Revision(s.State, admit.Submission{
		RevisionRecord: fsm.RevisionRecord{Revision: events.Revision{Source: source}, Digest: fsm.DigestOf(encoded), Spec: file.Cluster},
		Watched:        source == "watched",
	})
	switch {
	case err != nil:
		return "refused"
	case fact == nil:
		return "no change"
	}
	s.accept(fact, nil)
	switch {
	case s.Held != nil:
		return "held"
	case s.Revision.Tentative:
		return "accepted, tentatively"
	}
	return "accepted"
}

func (s *scenario) forecast() ([]fsm.Action, plan.Plan) {
	steps, rest, err := forecast.Run(s.State, s.Now)
	if err != nil {
		s.t.Fatal(err)
	}
	return steps, rest
}

// work is a forecast that ends where the schedule has it wait.
func (s *scenario) work() ([]fsm.Action, plan.Plan) {
	steps, rest, err := forecast.UntilScheduled(s.State, s.Now)
	if err != nil {
		s.t.Fatal(err)
	}
	// Trials have taken time.
	s.Now = rest.Made
	return steps, rest
}

func (s *scenario) begin(verb fsm.Verb) {
	actions := plan.Next(s.State, s.Now).Actions
	i := slices.IndexFunc(actions, func(action fsm.Action) bool { return action.Verb == verb })
	if i < 0 {
		s.t.Fatalf("%s is not next: %+v", verb, actions)
	}
	s.Record(&fsm.ActionStarted{Action: actions[i]})
}

// end ends the open action, or else the one that is next. What it did to its host is for the script to say.
func (s *scenario) end(succeeds bool, verb fsm.Verb) {
	if len(s.Open) == 0 {
		s.begin(verb)
	}
	open := s.Open[len(s.Open)-1]
	outcome := open.Outcome(s.Now)
	if succeeds && verb == fsm.RunTask {
		receipts := map[string]fsm.Receipt{}
		maps.Copy(receipts, s.receipts[open.Host])
		receipts[open.Task.Name] = fsm.Receipt{TaskResult: fsm.TaskResult{Outcome: events.OutcomeSucceeded}, Content: open.Task.Content, Log: s.LogID, Sequence: s.Sequence}
		s.receipts[open.Host] = receipts
	}
	if succeeds {
		s.Record(&fsm.ActionSucceeded{Outcome: outcome})
	} else {
		s.Record(&fsm.ActionFailed{Outcome: outcome, Error: "it failed", Fix: "repair it"})
	}
}

func describeOfNode(step fsm.Action) (words []string) {
	if step.Verb == fsm.StartNode || step.Verb == fsm.RestartNode {
		words = append(words, fmt.Sprint(step.Services))
	}
	if len(step.Standbys) > 0 {
		words = append(words, "if the API of")
		for _, standby := range step.Standbys {
			words = append(words, standby.Name)
		}
		words = append(words, "is ready")
	}
	if len(step.Discard) > 0 {
		words = append(words, "without", fmt.Sprint(step.Discard))
	}
	if len(step.Duplicates) > 0 {
		words = append(words, "moving a duplicate away")
	}
	if step.IfBroken && step.Verb != fsm.StartNode {
		words = append(words, "unless its API is ready after all")
	}
	if step.HandOver {
		words = append(words, "handing the virtual address over")
	}
	if step.Force {
		words = append(words, "by force")
	}
	if step.Lost {
		words = append(words, "without its host")
	}
	if strings.Contains(step.Why, "API pauses") {
		words = append(words, "(the API pauses)")
	}
	return words
}

func (s *scenario) describe(steps []fsm.Action, rest plan.Plan) {
	name := func(host fsm.HostID) string { return cmp.Or(host.Name, "cluster") }
	for _, step := range steps {
		words := []string{string(step.Verb), step.Host.Name}
		if step.Verb == fsm.Fetch && step.Release.Project != fsm.ProjectEtcd {
			words = append(words, string(step.Release.Project))
		}
		words = append(words, describeOwnStep(step)...)
		if step.Verb == forecast.Wait {
			words = append(words, step.Why)
		}
		if step.Via.Name != "" {
			words = append(words, "via", step.Via.Name)
		}
		if gate := step.Gate; gate != nil && gate.Need > 0 && step.Verb != fsm.Backup {
			words = append(words, fmt.Sprintf("if %d of", gate.Need))
			for _, dependableVoter := range gate.OtherVoters {
				words = append(words, dependableVoter.Name)
			}
			words = append(words, "serve")
		}
		if strings.Contains(step.Why, "etcd pauses") {
			words = append(words, "(etcd pauses)")
		}
		s.say(append(words, describeOfNode(step)...)...)
	}
	for _, block := range rest.Blocks {
		s.say(name(block.Host), "is blocked:", block.Reason)
	}
	for _, wait := range slices.CompactFunc(rest.Waits, func(a, b plan.Wait) bool { return a.Host == b.Host }) {
		if wait.Roll != "" || !wait.Until.IsZero() {
			s.say(name(wait.Host), "waits for", wait.Why)
		} else {
			s.say(name(wait.Host), "waits")
		}
	}
	if rest.Converged(s.State) {
		s.say("converged")
	} else if s.Phase == fsm.Destroyed {
		s.say("destroyed")
	}
}
