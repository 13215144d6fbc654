package main

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reckon/reckon/fsm"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the docs, and add to testdata/promised")

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func mentions(t *testing.T, path string, phrases ...string) {
	t.Helper()
	if len(phrases) == 0 {
		t.Fatalf("there is nothing to look for in %s", path)
	}
	page := read(t, path)
	for _, phrase := range phrases {
		if !strings.Contains(page, phrase) {
			t.Errorf("%s lacks %s", path, phrase)
		}
	}
}

func TestDocsShowTheMachineAsItIs(t *testing.T) {
	const path = "docs/architecture.md"
	diagram, err := fsm.Diagram()
	if err != nil {
		t.Fatal(err)
	}
	block := "```mermaid\n" + diagram + "```"
	if *update {
		page := regexp.MustCompile("(?s)```mermaid\n.*?```").ReplaceAllLiteralString(read(t, path), block)
		if err := os.WriteFile("../../"+path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !strings.Contains(read(t, path), block) {
		t.Errorf("the diagram in %s is out of date; run: go test ./cmd/reckon -run Docs -update", path)
	}
}

func TestDocsNameEveryCommandAndFlag(t *testing.T) {
	var phrases []string
	var walk func(*cobra.Command)
	walk = func(parent *cobra.Command) {
		for _, command := range parent.Commands() {
			phrases = append(phrases, "`"+strings.TrimPrefix(command.CommandPath(), "reckon "))
			command.LocalFlags().VisitAll(func(flag *pflag.Flag) { phrases = append(phrases, "--"+flag.Name) })
			walk(command)
		}
	}
	walk(new(app).command())
	mentions(t, "docs/commands.md", phrases...)
}

// constants returns the values of the string constants of a type in a source file, each as code.
func constants(t *testing.T, path, typeName string) []string {
	var values []string
	for _, match := range regexp.MustCompile(`(?m)^\t\w+ +`+typeName+` += "([\w-]+)"$`).FindAllStringSubmatch(read(t, path), -1) {
		values = append(values, "`"+match[1]+"`")
	}
	return values
}

func TestDocsSayWhatToCheckAndDoForEveryBlock(t *testing.T) {
	page := read(t, "docs/blocks.md")
	for path, typeName := range map[string]string{"reconciler/plan/reasons.go": "reason", "reconciler/status/report.go": "reason", "drivers/ssh/errors.go": "Problem"} {
		reasons := constants(t, path, typeName)
		if len(reasons) == 0 {
			t.Fatalf("%s has no constant of the type %s", path, typeName)
		}
		for _, reason := range reasons {
			_, rest, _ := strings.Cut(page, "\n### "+reason+"\n")
			section, _, _ := strings.Cut(rest, "\n#")
			if !strings.Contains(section, "\n- **Check**") || !strings.Contains(section, "\n- **Fix:**") {
				t.Errorf("docs/blocks.md lacks a section on %s, with a check and a fix", reason)
			}
		}
	}
}
