package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/ast/edge"
	"golang.org/x/tools/go/ast/inspector"
	"golang.org/x/tools/go/packages"
)

// chooser is added to each patched package, so that one build serves every mutation.
const chooser = `package %s

import "os"

var mutation = os.Getenv(%q)

func mutate[T any](name string, sound, broken T) T {
	if name == mutation {
		return broken
	}
	return sound
}
`

// insertion is text that goes into a source file.
type insertion struct {
	offset int
	// order nests the patches that begin or end at the same offset.
	order int
	text  string
}

// writeOverlay patches copies of the product's source, and returns a file for go's -overlay flag.
func writeOverlay(t *testing.T) string {
	mode := packages.NeedName | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedFiles
	loaded, err := packages.Load(&packages.Config{Mode: mode, Dir: "../.."}, mutatedPackages()...)
	if err != nil {
		t.Fatal(err)
	}
	sources, insertions := map[string][]byte{}, map[string][]insertion{}
	for i, m := range allMutations {
		pkg := loaded[slices.IndexFunc(loaded, func(pkg *packages.Package) bool { return strings.HasPrefix(m.function, pkg.Name+".") })]
		sources[filepath.Join(pkg.Dir, "mutate.go")] = fmt.Appendf(nil, chooser, pkg.Name, mutationVariable)
		targets := m.targets(pkg)
		if len(targets) == 0 {
			t.Errorf("the mutation %q needs a new anchor in mutations_test.go: %s is gone, or does not use %s", m.name, m.function, m.uses)
		}
		before, after := m.wrapping()
		for _, target := range targets {
			from, to := pkg.Fset.Position(target.Pos()), pkg.Fset.Position(target.End())
			width := (to.Offset-from.Offset)*len(allMutations) + i
			insertions[from.Filename] = append(insertions[from.Filename], insertion{from.Offset, -width, before}, insertion{to.Offset, width, after})
		}
	}
	if t.Failed() {
		t.FailNow()
	}
	for path, texts := range insertions {
		if sources[path], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
		slices.SortFunc(texts, func(a, b insertion) int { return cmp.Or(a.offset-b.offset, a.order-b.order) })
		for _, in := range slices.Backward(texts) {
			sources[path] = slices.Insert(sources[path], in.offset, []byte(in.text)...)
		}
	}
	return writeFiles(t, sources)
}

func mutatedPackages() (patterns []string) {
	for _, m := range allMutations {
		switch name, _, _ := strings.Cut(m.function, "."); name {
		case "fsm", "reconciler":
			patterns = append(patterns, "./"+name)
		default:
			patterns = append(patterns, "./reconciler/"+name)
		}
	}
	slices.Sort(patterns)
	return slices.Compact(patterns)
}

// wrapping returns the text that goes around each target. A condition that is replaced is not evaluated, since it may plan something.
func (m mutation) wrapping() (before, after string) {
	switch m.becomes {
	case "true":
		return fmt.Sprintf("(mutation == %q || (", m.name), "))"
	case "false":
		return fmt.Sprintf("(mutation != %q && (", m.name), "))"
	}
	return fmt.Sprintf("mutate(%q, ", m.name), ", " + m.becomes + ")"
}

// targets returns the expressions that the mutation replaces.
func (m mutation) targets(pkg *packages.Package) (found []ast.Expr) {
	for function := range inspector.New(pkg.Syntax).Root().Preorder((*ast.FuncDecl)(nil)) {
		if pkg.Name+"."+function.Node().(*ast.FuncDecl).Name.Name != m.function {
			continue
		}
		for use := range function.Preorder((*ast.Ident)(nil)) {
			name := use.Node().(*ast.Ident)
			if _, isType := pkg.TypesInfo.Uses[name].(*types.TypeName); name.Name != m.uses || pkg.TypesInfo.Uses[name] == nil || isType {
				continue
			}
			if target := m.targetAt(use, pkg.TypesInfo); target != nil && !slices.Contains(found, target) {
				found = append(found, target)
			}
		}
	}
	return found
}

// targetAt returns what the mutation replaces for one use of its name, or nil.
func (m mutation) targetAt(use inspector.Cursor, info *types.Info) ast.Expr {
	field := use.ParentEdgeKind() == edge.SelectorExpr_Sel
	if field {
		use = use.Parent()
	}
	switch kind, i := use.ParentEdge(); {
	case kind == edge.CallExpr_Fun:
		use = use.Parent()
	case kind == edge.AssignStmt_Lhs && field:
		return use.Parent().Node().(*ast.AssignStmt).Rhs[i]
	case kind == edge.AssignStmt_Lhs, kind == edge.KeyValueExpr_Key:
		return nil
	}
	if m.becomes != "true" && m.becomes != "false" {
		return use.Node().(ast.Expr)
	}
	for around := range use.Enclosing() {
		expression, ok := around.Node().(ast.Expr)
		if !ok {
			break
		}
		if basic, ok := info.TypeOf(expression).(*types.Basic); ok && basic.Info()&types.IsBoolean != 0 {
			return expression
		}
	}
	return nil
}

func writeFiles(t *testing.T, sources map[string][]byte) (overlayPath string) {
	folder := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = write(fmt.Sprint(len(overlay.Replace), ".go"), source)
	}
	content, err := json.Marshal(overlay)
	if err != nil {
		t.Fatal(err)
	}
	return write("overlay.json", content)
}
