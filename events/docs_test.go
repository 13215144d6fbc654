package events_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

var update = flag.Bool("update", false, "rewrite the generated parts of docs/events.md")

const (
	pagePath     = "../docs/events.md"
	examplesPath = "testdata/examples.txt"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestDocsShowEveryTypeAsItIs(t *testing.T) {
	shapes := readShapes(t)
	examples := readExamples(t, shapes)
	if t.Failed() {
		return
	}
	was := readText(t, pagePath)
	page := was
	for name, text := range map[string]string{
		"program": "```go\n" + readText(t, "examples/subscribe/main.go") + "```\n",
		"types":   viewExamples(examples),
		"data":    viewShapes(shapes),
	} {
		head := "<!-- generated: " + name + " -->\n"
		part := regexp.MustCompile("(?s)" + head + ".*?<!-- end -->")
		if !part.MatchString(page) {
			t.Fatalf("docs/events.md has lost the marks around %q", name)
		}
		page = part.ReplaceAllLiteralString(page, head+strings.TrimSpace(text)+"\n<!-- end -->")
	}
	if *update {
		if err := os.WriteFile(pagePath, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(was, page); diff != "" {
		t.Errorf("docs/events.md is out of date; run: go test ./events -run Docs -update\n%s", diff)
	}
}

func TestTypesListsEveryConstant(t *testing.T) {
	var declared []events.Type
	for _, match := range regexp.MustCompile(`\bType += "(.+)"`).FindAllStringSubmatch(readText(t, "types.go"), -1) {
		declared = append(declared, events.Type(match[1]))
	}
	slices.Sort(declared)
	if diff := cmp.Diff(declared, slices.Sorted(slices.Values(events.Types()))); diff != "" {
		t.Errorf("-declared +listed:\n%s", diff)
	}
}

// shape is a struct in data.go.
type shape struct {
	name, doc string
	fields    []field
}

type field struct {
	key, kind, doc string
	optional       bool
}

var jsonKinds = map[string]string{
	"string": "string", "TaskOutcome": "string", "Sequence": "sequence", "time.Time": "time",
	"int": "integer", "int64": "integer", "float64": "number", "bool": "boolean", "[]string": "list of strings",
	"*RecoveryTotals": "[RecoveryTotals](#recoverytotals-data)", "Transfer": "[Transfer](#transfer-data)",
}

func readShapes(t *testing.T) (shapes []shape) {
	file, err := parser.ParseFile(token.NewFileSet(), "data.go", nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.TYPE {
			continue
		}
		spec := group.Specs[0].(*ast.TypeSpec)
		structure, ok := spec.Type.(*ast.StructType)
		if !ok {
			continue
		}
		s := shape{name: spec.Name.Name, doc: strings.TrimSpace(group.Doc.Text())}
		for _, f := range structure.Fields.List {
			key, _, optional := strings.Cut(reflect.StructTag(strings.Trim(f.Tag.Value, "`")).Get("json"), ",")
			one := field{key, jsonKinds[types.ExprString(f.Type)], strings.TrimSpace(f.Comment.Text()), optional}
			if one.kind == "" || one.doc == "" {
				t.Errorf("%s.%s in data.go needs a comment after it, and a type that jsonKinds knows", s.name, f.Names[0])
			}
			s.fields = append(s.fields, one)
		}
		shapes = append(shapes, s)
	}
	return shapes
}

// example is a line of testdata/examples.txt.
type example struct {
	kind       events.Type
	when, data string
	// stays holds the names of shapes, and of further fields.
	stays []string
}

func (e example) name() string { return strings.TrimPrefix(string(e.kind), "reckon.") }

func readExamples(t *testing.T, shapes []shape) (examples []example) {
	missing := events.Types()
	for i, line := range strings.Split(readText(t, examplesPath), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		parts := strings.SplitN(line, "|", 4)
		if len(parts) < 4 {
			t.Fatalf("events/%s:%d: write a line as: type | when | what stays | data", examplesPath, i+1)
		}
		e := example{events.Type("reckon." + strings.TrimSpace(parts[0])), strings.TrimSpace(parts[1]), strings.TrimSpace(parts[3]), strings.Fields(parts[2])}
		if at := slices.Index(missing, e.kind); at < 0 {
			t.Errorf("events/%s:%d: %s is not in events.Types, or has a line already", examplesPath, i+1, e.name())
		} else if missing = slices.Delete(missing, at, at+1); e.check(shapes) != nil {
			t.Errorf("events/%s:%d: %v", examplesPath, i+1, e.check(shapes))
		}
		examples = append(examples, e)
	}
	for _, kind := range missing {
		t.Errorf("%s has no example; add a line for it to events/%s, and run: go test ./events -run Docs -update", kind, examplesPath)
	}
	return examples
}

// check holds an example to the fact that reckon writes for its type, and to what is promised of it.
func (e example) check(shapes []shape) error {
	fact, err := fsm.Decode(events.Event{Type: e.kind, Data: json.RawMessage(e.data)})
	if err != nil {
		return err
	}
	written, err := json.Marshal(fact)
	if err != nil {
		return err
	}
	var given bytes.Buffer
	if err := json.Compact(&given, []byte(e.data)); err != nil || given.String() != string(written) {
		return fmt.Errorf("reckon would write that data as %s", written)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(written, &fields); err != nil {
		return err
	}
	for _, name := range e.stays {
		promised := []field{{key: name}}
		if i := slices.IndexFunc(shapes, func(s shape) bool { return s.name == name }); i >= 0 {
			promised = shapes[i].fields
		}
		for _, f := range promised {
			if fields[f.key] == nil && !f.optional {
				return fmt.Errorf("%s is said to stay, and the data lacks %q", name, f.key)
			}
		}
	}
	return nil
}

func viewExamples(examples []example) string {
	var kinds []events.Kind
	rows, lines := map[events.Kind]string{}, map[events.Kind]string{}
	for _, e := range examples {
		kind := e.kind.Kind()
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
		var stays []string
		for _, name := range e.stays {
			if token.IsExported(name) {
				stays = append(stays, fmt.Sprintf("[%s](#%s-data)", name, strings.ToLower(name)))
			} else {
				stays = append(stays, "`"+name+"`")
			}
		}
		about := struct{ Host struct{ Name string } }{}
		about.Host.Name = "prod"
		_ = json.Unmarshal([]byte(e.data), &about) // it has been checked
		rows[kind] += fmt.Sprintf("| `%s` | %s | %s |\n", e.name(), e.when, strings.Join(stays, ", "))
		lines[kind] += fmt.Sprintf("{\"type\": %q, \"subject\": %q,\n \"data\": %s}\n", e.kind, about.Host.Name, e.data)
	}
	var text strings.Builder
	for _, kind := range kinds {
		fmt.Fprintf(&text, "### %s\n\n| Type | When | Data |\n|---|---|---|\n%s\n```json\n%s```\n\n", kind, rows[kind], lines[kind])
	}
	return text.String()
}

func viewShapes(shapes []shape) string {
	var text strings.Builder
	for _, s := range shapes {
		fmt.Fprintf(&text, "### %s data\n\n`events.%[1]s`%s\n\n| Field | Type | Holds |\n|---|---|---|\n", s.name, strings.TrimPrefix(s.doc, s.name))
		for _, f := range s.fields {
			if f.optional {
				f.kind += ", optional"
			}
			fmt.Fprintf(&text, "| `%s` | %s | %s |\n", f.key, f.kind, strings.TrimSuffix(f.doc, "."))
		}
		text.WriteString("\n")
	}
	return text.String()
}
