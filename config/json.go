package config

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/yamldoc"
)

// fields reads the fields of one of upstream's types, and leaves out those that it refuses.
func (s shaper) fields(path string, mapping *yaml.Node) Fields {
	fields := Fields{}
	for _, p := range s.pairs(path, mapping) {
		if keyPath := s.note(path, p); yamldoc.IsNull(yamldoc.Unalias(p.value)) {
			s.refuse(keyPath, noValueFormat)
		} else if value, ok := s.json(keyPath, p.value); ok {
			fields[p.key] = value
		}
	}
	return fields
}

// json returns node as compact JSON with sorted keys.
func (s shaper) json(path string, node *yaml.Node) (encoded json.RawMessage, ok bool) {
	before := len(s.problems)
	encoded, err := json.Marshal(s.plainData(path, node))
	if err != nil {
		s.refuse(path, "%s cannot be written as JSON (%v); quote its values", err)
	}
	return encoded, len(s.problems) == before
}

// plainData returns node as the maps, slices and scalars that encoding/json knows.
func (s shaper) plainData(path string, node *yaml.Node) any {
	switch node = yamldoc.Unalias(node); {
	case hasForeignTag(node):
		return s.refuse(path, foreignTagFormat)
	case node.Kind == yaml.MappingNode:
		object := map[string]any{}
		for _, p := range s.pairs(path, node) {
			object[p.key] = s.plainData(s.note(path, p), p.value)
		}
		return object
	case node.Kind == yaml.SequenceNode:
		array := make([]any, len(node.Content))
		for i, item := range node.Content {
			s.places[element(path, i)] = place{positionOf(item), positionOf(item)}
			array[i] = s.plainData(element(path, i), item)
		}
		return array
	case node.Style != 0 && node.Tag == "!!str":
		return node.Value // quoted, a block, or tagged
	case hasCurlyQuote(node):
		return s.refuse(path, curlyQuoteFormat)
	}
	return s.plainScalar(path, node.Value)
}

// The numbers of YAML 1.2's core schema. The YAML library also takes 1.1's, such as 1_000 and an octal 010.
var (
	decimalPattern   = regexp.MustCompile(`^[-+]?[0-9]+$`)
	radixPattern     = regexp.MustCompile(`^(0o[0-7]+|0x[[:xdigit:]]+)$`)
	floatPattern     = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)
	nonFinitePattern = regexp.MustCompile(`^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
)

func (s shaper) plainScalar(path, text string) any {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil
	case "true", "True", "TRUE":
		return true
	case "false", "False", "FALSE":
		return false
	}
	var number any
	var err error
	switch {
	case decimalPattern.MatchString(text):
		number, err = strconv.ParseInt(text, 10, 64)
	case radixPattern.MatchString(text):
		number, err = strconv.ParseInt(text, 0, 64)
	case floatPattern.MatchString(text):
		var float float64
		if float, err = strconv.ParseFloat(text, 64); float == math.Trunc(float) && err == nil {
			// 1e3 and 1000 are one number, and so have one spelling and one limit.
			return s.plainScalar(path, strconv.FormatFloat(float, 'f', 0, 64))
		}
		number = float
	case nonFinitePattern.MatchString(text):
		err = strconv.ErrRange
	default:
		return text
	}
	if err != nil {
		return s.refuse(path, "%s is a number that Kubernetes cannot hold; correct it, or quote it if it is text")
	}
	return number
}
