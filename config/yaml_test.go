package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon/reckon/config/yamldoc"
)

func TestBrokenYAMLIsRefusedAtItsLine(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	refusals{
		"empty":               {"", "cluster.yaml:1:1: the file is empty"},
		"only comments":       {"---\n# soon\n", "the file is empty"},
		"second document":     {minimal + "---\nname: other\n", ":6:1: a second document starts here"},
		"cut inside brackets": {head + "nodes: [{name: a, addr", ":3: invalid YAML: did not find expected ',' or '}'; look for a missing comma"},
		"cut inside quotes":   {head + "etcd:\n  version: \"3.6", ":4: invalid YAML: found unexpected end of stream"},
		"bad indentation":     {edit("    address: 2001:db8::2", "   address: 2001:db8::2"), ":11: invalid YAML: did not find expected '-' indicator; check the indentation"},
		"tab":                 {edit("  port", "\tport"), ":5: invalid YAML: a tab is used for indentation"},
		"unquoted range":      {withNodes("{name: cp[1:3], address: a}"), ":5: invalid YAML: a range between { and } needs quotes"},
		"backslash":           {edit("ops", `"CORP\ops"`), ":4: invalid YAML: a backslash between double quotes"},
		"no-break space":      {edit("user: ", "user:\u00a0"), ":4: invalid YAML: this line has a no-break space"},
		"Markdown fence":      {"```yaml\n" + clean + "```\n", ":1: invalid YAML: this is a Markdown fence"},
		"slash comment":       {"// about\n" + clean, `:1: invalid YAML: a comment starts with "#"`},
		"unknown alias":       {edit("2222", "*port"), ":5: invalid YAML: an alias (*name) has no anchor"},
		"control character":   {edit("2222", "22\x1b"), ":5: invalid YAML: control characters are not allowed"},
		"Latin-1":             {minimal + "# caf\xe9\n", ":5: this is not UTF-8 text; save the file as UTF-8"},
		"UTF-16 without mark": {"a\x00p\x00i\x00", ":1: this is not UTF-8 text"},
	}.run(t)
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := range 25 {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	refusals{
		"size":          {minimal + strings.Repeat("#", yamldoc.MaxSize), "cluster.yaml: the file is larger than the limit of 8 MiB"},
		"entries":       {"[" + strings.Repeat("a,", 400_000) + "]", "more than the limit of 400000 entries"},
		"list":          {withEtcd("{version: 3.6.17, sans: [" + strings.Repeat("a,", 10_001) + "]}"), ":4:31: more items start here than the limit of 10000"},
		"mapping":       {strings.Repeat("a: b\n", 10_001), ":1:1: more items start here"},
		"long key":      {minimal + strings.Repeat("a", 321) + ": b", ":5:1: a key in the file is longer than 320 bytes"},
		"nesting":       {strings.Repeat("[", 40) + strings.Repeat("]", 40), "nested more than 32 deep"},
		"deep nesting":  {strings.Repeat("[", 20_000), "nested too deep"},
		"alias loop":    {"nodes: &a [*a]", ":1:12: values are nested more than 32 deep"},
		"merge loop":    {"ssh: &a {<<: *a}", "no alias refers to itself"},
		"alias bomb":    {bomb.String(), "aliases expand the file past its limit"},
		"aliased bytes": {"- &a " + strings.Repeat("x", 100_000) + strings.Repeat("\n- *a", 100), "aliases expand the file past its limit"},
	}.run(t)
}

func TestNoHalfOfAFileIsMistakenForTheWhole(t *testing.T) {
	for length := range len(strings.TrimSpace(minimal)) {
		if got := problemsOf(t, minimal[:length]); got[0].Line == 0 {
			t.Errorf("cut at %d: no line in %v", length, got)
		}
	}
}

func TestARefusalStaysSmall(t *testing.T) {
	var content strings.Builder
	for i := range 150 {
		fmt.Fprintf(&content, "%s%d: x\n", strings.Repeat("é", 155), i)
	}
	got := problemsOf(t, minimal+content.String())
	equal(t, len(got), 101)
	equal(t, got[100].String(), "cluster.yaml:105:1: problems from here on are not shown (50 more); fix those above first")
	if first := got[0].Message; len(first) > 410 || !strings.HasSuffix(first, "tasks or addons") {
		t.Errorf("the message is long or has lost its fix: %s", first)
	}
}
