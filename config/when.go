package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/ext"
	"github.com/dustin/go-humanize/english"
)

// varTypes holds the type of each name that an expression may use. That of a secret is nil.
type varTypes map[string]*cel.Type

// hostTypes are the names that every expression may use.
var hostTypes = varTypes{
	"facts.system": cel.StringType, "facts.distribution": cel.StringType, "facts.version": cel.StringType, "facts.kernel": cel.StringType,
	"facts.arch": cel.StringType, "facts.hostname": cel.StringType, "facts.cpus": cel.IntType, "facts.memoryMiB": cel.IntType,
	"facts.addresses": cel.ListType(cel.StringType),
	"node.name":       cel.StringType, "node.address": cel.StringType,
	"node.roles": cel.ListType(cel.StringType), "node.labels": cel.MapType(cel.StringType, cel.StringType),
}

var scopes = []string{"facts", "node", "vars", "results"}

// add takes in variables. One whose type differs from node to node may be anything.
func (t varTypes) add(vars Vars) {
	for name := range vars {
		kind := typeOf(vars, name)
		if earlier, known := t["vars."+name]; known && (earlier == nil || kind == nil) {
			kind = nil
		} else if known && !earlier.IsExactType(kind) {
			kind = cel.DynType
		}
		t["vars."+name] = kind
	}
}

func typeOf(vars Vars, name string) *cel.Type {
	if _, secret := vars.Secret(name); secret {
		return nil
	}
	var value any
	_ = json.Unmarshal(vars[name], &value) // it was made by json.Marshal
	switch value.(type) {
	case string:
		return cel.StringType
	case bool:
		return cel.BoolType
	case float64:
		return cel.IntType
	case []any:
		return cel.ListType(cel.DynType)
	default:
		return cel.MapType(cel.StringType, cel.DynType)
	}
}

func (c checker) checkWhen(path, expression string, task Task, list *taskList) {
	if !c.written(path) {
		return
	}
	types := maps.Clone(list.vars)
	types.add(task.Defaults)
	own := varTypes{}
	own.add(task.Vars)
	maps.Copy(types, own)
	maps.Copy(types, hostTypes)
	for _, earlier := range list.tasks {
		if result := "results." + earlier.Register; earlier.Register != "" {
			maps.Copy(types, varTypes{
				result + ".stdout": cel.StringType, result + ".exitCode": cel.IntType, result + ".failed": cel.BoolType, result + ".skipped": cel.BoolType,
			})
		}
	}
	c.check(path, types.check(expression))
}

func (t varTypes) check(expression string) error {
	options := []cel.EnvOption{ext.Strings()}
	for _, scope := range scopes {
		options = append(options, cel.Variable(scope, cel.MapType(cel.StringType, cel.DynType)))
	}
	for name, kind := range t {
		if kind != nil {
			options = append(options, cel.Variable(name, kind))
		}
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		return err
	}
	checked, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message, _, _ := strings.Cut(first.Message, " (in container")
		return fmt.Errorf(`at character %d, %s; write CEL, as in facts.distribution == "debian" && vars.size > 2`, first.Location.Column()+1, message)
	}
	// The checker has made one name of each that it knows. What is left as a selection from a scope is unknown.
	for _, selection := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.SelectKind)) {
		if scope := selection.AsSelect().Operand().AsIdent(); slices.Contains(scopes, scope) && !selection.AsSelect().IsTestOnly() {
			name := scope + "." + selection.AsSelect().FieldName()
			if outer, ok := selection.Parent(); ok && scope == "results" && outer.Kind() == ast.SelectKind {
				name += "." + outer.AsSelect().FieldName()
			}
			return t.unknown(scope, name)
		}
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return fmt.Errorf("it gives a %s, and not true or false; compare that with something", result)
	}
	return nil
}

func (t varTypes) unknown(scope, name string) error {
	if _, secret := t[name]; secret {
		return fmt.Errorf("%s is a secret, which only a script or a template can read; test it in check", name)
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(t)), func(other string) bool { return !strings.HasPrefix(other, scope+".") })
	switch meant, ok := closest(name, known); {
	case ok:
		return fmt.Errorf("there is no %s; did you mean %s?", name, meant)
	case len(known) > 0:
		return fmt.Errorf("there is no %s; use %s", name, english.WordSeries(known, "or"))
	case scope == "results":
		return errors.New("there is no " + name + "; give an earlier task register")
	}
	return errors.New("there is no " + name + "; set it under vars")
}
