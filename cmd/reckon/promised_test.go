package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reckon/reckon/reconciler/humanize"
)

// keepsPromise holds lines to a file in testdata/promised. With -update it adds to that file, and never takes away.
func keepsPromise(t *testing.T, name string, lines []string) {
	t.Helper()
	path := "cmd/reckon/testdata/promised/" + name + ".txt"
	promised := strings.FieldsFunc(read(t, path), func(r rune) bool { return r == '\n' })
	for _, line := range promised {
		if !slices.Contains(lines, line) {
			t.Errorf("%s promises what is gone or has changed, which breaks its users: %s", path, line)
		}
	}
	added := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(promised, line) })
	if *update {
		all := slices.Sorted(slices.Values(slices.Concat(promised, added)))
		if err := os.WriteFile("../../"+path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("to keep these for ever, run: go test ./cmd/reckon -run Promised -update\n%s", strings.Join(added, "\n"))
	}
}

func TestPromisedCommandsAndFlagsStay(t *testing.T) {
	var lines []string
	var walk func(*cobra.Command)
	walk = func(command *cobra.Command) {
		lines = append(lines, command.CommandPath())
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s %s", command.CommandPath(), flag.Name, flag.Value.Type()))
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", command.CommandPath(), flag.Shorthand, flag.Name))
			}
		})
		for _, below := range command.Commands() {
			walk(below)
		}
	}
	walk(new(app).command())
	keepsPromise(t, "commands", lines)
}

func TestPromisedNamesStayAndAreDocumented(t *testing.T) {
	for _, pkg := range []string{"config", "events"} {
		t.Run(pkg, func(t *testing.T) {
			var lines []string
			for _, export := range readExports(t, pkg) {
				if lines = append(lines, export.line); !export.documented {
					t.Errorf("this has no doc comment: %s", export.line)
				}
			}
			keepsPromise(t, pkg, lines)
		})
	}
}

// export is an exported name, with as much of its declaration as other programs can depend on.
type export struct {
	line       string
	documented bool
}

func readExports(t *testing.T, pkg string) (exports []export) {
	paths, err := filepath.Glob("../../" + pkg + "/*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				exports = append(exports, exportsOfFunc(d)...)
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					switch s := spec.(type) {
					case *ast.ValueSpec:
						exports = append(exports, exportsOfValue(d, s)...)
					case *ast.TypeSpec:
						exports = append(exports, exportsOfType(d, s)...)
					}
				}
			}
		}
	}
	return exports
}

func exportsOfFunc(d *ast.FuncDecl) []export {
	receiver := ""
	if d.Recv != nil {
		if receiver = typeList(d.Recv) + " "; !ast.IsExported(strings.TrimLeft(receiver, "(*")) {
			return nil
		}
	}
	if !d.Name.IsExported() {
		return nil
	}
	results := typeList(d.Type.Results)
	if d.Type.Results.NumFields() == 1 {
		results = results[1 : len(results)-1]
	}
	line := "func " + receiver + d.Name.Name + typeList(d.Type.Params) + humanize.Prefixed(" ", results)
	return []export{{line, d.Doc != nil}}
}

// typeList leaves out the names of parameters, which may change.
func typeList(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var list []string
	for _, field := range fields.List {
		list = append(list, slices.Repeat([]string{types.ExprString(field.Type)}, max(1, len(field.Names)))...)
	}
	return "(" + strings.Join(list, ", ") + ")"
}

func exportsOfValue(d *ast.GenDecl, s *ast.ValueSpec) (exports []export) {
	for i, name := range s.Names {
		if !name.IsExported() {
			continue
		}
		line := d.Tok.String() + " " + name.Name
		if s.Type != nil {
			line += " " + types.ExprString(s.Type)
		}
		if d.Tok == token.CONST && i < len(s.Values) {
			line += " = " + types.ExprString(s.Values[i])
		}
		exports = append(exports, export{line, d.Doc != nil || s.Doc != nil})
	}
	return exports
}

func exportsOfType(d *ast.GenDecl, s *ast.TypeSpec) []export {
	if !s.Name.IsExported() {
		return nil
	}
	head, documented := "type "+s.Name.Name+" ", d.Doc != nil || s.Doc != nil
	structure, ok := s.Type.(*ast.StructType)
	if !ok {
		return []export{{head + types.ExprString(s.Type), documented}}
	}
	exports := []export{{head + "struct", documented}}
	// One comment may speak of several fields.
	comments := d.Doc.Text()
	for _, field := range structure.Fields.List {
		comments += field.Doc.Text()
	}
	for _, field := range structure.Fields.List {
		var tag reflect.StructTag
		if field.Tag != nil {
			tag = reflect.StructTag(strings.Trim(field.Tag.Value, "`"))
		}
		key, _, _ := strings.Cut(tag.Get("json"), ",")
		tail := types.ExprString(field.Type) + humanize.Prefixed(" json:", key)
		if len(field.Names) == 0 {
			exports = append(exports, export{head + "struct, embeds " + tail, true})
		}
		for _, name := range field.Names {
			if name.IsExported() {
				mentioned := regexp.MustCompile(`\b` + name.Name + `\b`).MatchString(comments)
				exports = append(exports, export{head + "struct, " + name.Name + " " + tail, mentioned || field.Comment != nil || tag.Get("doc") != ""})
			}
		}
	}
	return exports
}
