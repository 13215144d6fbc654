package config

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/yamldoc"
)

// maxVarSize keeps well within what Linux allows one environment variable.
const maxVarSize = 64 << 10

var integerPattern = regexp.MustCompile(`^(0|-?[1-9][0-9]{0,14})$`)

func (s shaper) vars(path string, mapping *yaml.Node) Vars {
	vars := Vars{}
	for _, p := range s.pairs(path, mapping) {
		if value := s.varValue(s.note(path, p), p.value); value != nil {
			vars[p.key], _ = json.Marshal(value) // it holds only what JSON has
		}
	}
	return vars
}

// varValue knows whole numbers and booleans. Anything else is the text as typed, so that 1.30 and 0644 reach a script as they are.
func (s shaper) varValue(path string, node *yaml.Node) any {
	switch node = yamldoc.Unalias(node); {
	case hasForeignTag(node):
		return s.refuse(path, foreignTagFormat)
	case yamldoc.IsNull(node):
		return s.refuse(path, `%s has no value; give it one, or write "" for an empty one`)
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for _, p := range s.pairs(path, node) {
			object[p.key] = s.varValue(s.note(path, p), p.value)
		}
		return object
	case node.Kind == yaml.SequenceNode:
		array := make([]any, len(node.Content))
		for i, item := range node.Content {
			array[i] = s.varValue(element(path, i), item)
		}
		return array
	case strings.ContainsRune(node.Value, 0):
		return s.refuse(path, "%s holds a NUL, which no environment variable can; encode it, as with base64")
	case node.Style != 0:
	case hasCurlyQuote(node):
		return s.refuse(path, curlyQuoteFormat)
	case integerPattern.MatchString(node.Value):
		return json.Number(node.Value)
	case node.Tag == "!!bool":
		truth, _ := strconv.ParseBool(node.Value) // the tag says that it is one
		return truth
	}
	return node.Value
}

// shellsOwn are the variables that a script could not run without.
var shellsOwn = []string{"PATH", "IFS", "ENV", "BASH_ENV", "PWD", "OPTIND", "PPID", "UID", "EUID"}

func (c checker) vars(path string, vars Vars) Vars {
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		at := child(path, name)
		switch secret, isSecret := vars.Secret(name); {
		case !variablePattern.MatchString(name):
			c.keyErrorf(at, `%s: %q cannot be the name of an environment variable; use letters, digits and "_"`, path, name)
		case slices.Contains(shellsOwn, name) || strings.HasPrefix(name, "RECKON_"):
			c.keyErrorf(at, "%s: %s belongs to the shell or to reckon; choose another name", path, name)
		case len(vars[name]) > maxVarSize:
			c.errorf(at, "%s is larger than the limit of %d KiB; send it to the hosts with copy", at, maxVarSize>>10)
		case isSecret:
			vars[name], _ = json.Marshal(c.secret(at, secret)) // it is plain data
		}
	}
	return nilIfEmpty(vars)
}

// overlay returns the vars of both, those of over where both have one.
func overlay(under, over Vars) Vars {
	if len(under) == 0 {
		return over
	}
	both := maps.Clone(under)
	maps.Copy(both, over)
	return both
}
