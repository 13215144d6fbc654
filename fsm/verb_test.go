package fsm

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

// sourceOf joins the files that match a pattern, leaving out tests.
func sourceOf(t *testing.T, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	var source strings.Builder
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if !strings.HasSuffix(path, "_test.go") {
			source.Write(content)
		}
	}
	return source.String()
}

// verbConstants returns the name of each verb's constant.
func verbConstants(t *testing.T) map[Verb]string {
	t.Helper()
	names := map[Verb]string{}
	for _, match := range regexp.MustCompile(`(\w+) +Verb += "([^"]*)"`).FindAllStringSubmatch(sourceOf(t, "*.go"), -1) {
		names[Verb(match[2])] = match[1]
	}
	return names
}

func TestEveryVerbHasACompleteRow(t *testing.T) {
	constants := verbConstants(t)
	for verb, name := range constants {
		if _, ok := verbs[verb]; !ok {
			t.Errorf("%s has no properties: add a row to the table in fsm/verb.go", name)
		}
	}
	for verb, row := range verbs {
		if constants[verb] == "" {
			t.Errorf("%s has a row and no constant of the type Verb: add one to fsm/verb.go", verb)
		}
		for column, value := range reflect.ValueOf(row).Fields() {
			if value.IsZero() {
				t.Errorf("the row of %s in fsm/verb.go omits %s; fsm/verb_properties.go has the choices", verb, column.Name)
			}
		}
	}
}

func TestNoRowContradictsItself(t *testing.T) {
	for verb, row := range verbs {
		if (row.stops == stopsMember || row.stops == stopsHost) && !verb.TakesTurn() {
			t.Errorf("%s stops a member, so its row in fsm/verb.go must take the turn", verb)
		}
		if verb.Queueable() && (verb.TakesDown() || verb.TakesTurn()) {
			t.Errorf("%s is disruptive, so its row in fsm/verb.go needs holdsSlot in place of queuesForSlot", verb)
		}
		if verb.Timeout() <= verb.Linger() {
			t.Errorf("%s would time out before its command does: correct its time limit in fsm/verb.go", verb)
		}
	}
}

func TestEveryVerbHasARule(t *testing.T) {
	rules := sourceOf(t, "../reconciler/plan/*.go")
	for verb, name := range verbConstants(t) {
		// A rule puts the verb into an action, or takes it from a map of steps.
		if !regexp.MustCompile(`(Verb: +|Verb(, \S+)? = )fsm\.` + name + `\b|\n\tfsm\.` + name + `:`).MatchString(rules) {
			t.Errorf("nothing plans %s: add a rule that starts fsm.Action{Verb: fsm.%s}, and list it in reconciler/plan/rules.go", verb, name)
		}
	}
}

func TestEveryVerbIsInTheDocs(t *testing.T) {
	const page = "docs/architecture.md"
	text := sourceOf(t, "../"+page)
	for _, verb := range Verbs() {
		if !regexp.MustCompile("\n\\| [^|\n]*`" + string(verb) + "`").MatchString(text) {
			t.Errorf("%s is not documented: add a row to a table of actions in %s", verb, page)
		}
	}
}

func TestVerbOfALaterReleaseOnlyHoldsASlot(t *testing.T) {
	const verb Verb = "of-a-later-release"
	if verb.OfMember() || verb.OfNode() || verb.TakesTurn() || verb.TakesDown() || verb.Routine() || !verb.HoldsSlot() {
		t.Errorf("its properties are %+v", verb.properties())
	}
	if verb.Linger() != time.Minute || verb.Timeout() != 75*time.Second {
		t.Errorf("it lingers for %s, and times out after %s", verb.Linger(), verb.Timeout())
	}
}
