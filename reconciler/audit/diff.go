package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/reckon/reckon/config/textfile"
)

// Change is one difference between two revisions.
type Change struct {
	// Path is as in etcd.version, nodes[w01].labels.rack or files["/srv/dns.yaml"].
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Node is set for a change within a node.
	Node string `json:"node,omitempty"`
	// From and To are unset on the side that lacks the value, and for contents.
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to,omitempty"`
	// Lines is a unified diff of contents, if they are revealed and are text.
	Lines string `json:"lines,omitempty"`
	// Hidden says that [Reveal] would show more.
	Hidden bool `json:"hidden,omitempty"`
}

// Kind says what became of a value.
type Kind string

// The kinds.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
)

// value is a part of a revision as encoding/json decodes it, or nil where there is none.
type value = any

type object = map[string]value

// These go by a place's shape.
var (
	// namedLists hold items with a unique name.
	namedLists = regexp.MustCompile(`^(nodes|tasks|addons|kubernetes\.\w+\.volumes)$`)
	// contents are whole files and scripts. The encoded ones are stored in base64.
	contents        = regexp.MustCompile(`^(tasks\[\]\.(script|check)|kubernetes\.patches\..+)$`)
	encodedContents = regexp.MustCompile(`^(tasks\[\]\.copy\.content|files\..+)$`)
)

// place is where a value lies in a revision.
type place struct {
	// shape is the path without quotes and items' names, as in nodes[].labels.rack.
	path, shape string
	node        string
	// secret says that a key on the way here is named like a secret.
	secret bool
}

var plainKeyPattern = regexp.MustCompile(`^[\w-]+$`)

func (p place) key(name string) place {
	if plainKeyPattern.MatchString(name) {
		p.path = strings.TrimPrefix(p.path+"."+name, ".")
	} else {
		p.path += fmt.Sprintf("[%q]", name)
	}
	p.shape, p.secret = strings.TrimPrefix(p.shape+"."+name, "."), p.secret || namesSecret(name)
	return p
}

func (p place) item(name string) place {
	if p.shape == "nodes" {
		p.node = name
	}
	p.path, p.shape = p.path+"["+name+"]", p.shape+"[]"
	return p
}

type comparison struct {
	secrecy Secrecy
	changes []Change
}

func compareSpecs(from, to []byte, secrecy Secrecy) ([]Change, error) {
	var a, b object
	if err := errors.Join(decode(from, &a), decode(to, &b)); err != nil {
		return nil, fmt.Errorf("a stored revision cannot be read: %w; check the log with: reckon log verify", err)
	}
	c := comparison{secrecy, []Change{}}
	c.compare(place{}, a, b)
	return c.changes, nil
}

func decode(spec []byte, into *object) error {
	decoder := json.NewDecoder(bytes.NewReader(spec))
	decoder.UseNumber()
	return decoder.Decode(into)
}

func (c *comparison) compare(at place, from, to value) {
	a, fromOpens := opened(from)
	b, toOpens := opened(to)
	switch {
	case reflect.DeepEqual(from, to):
	case namedLists.MatchString(at.shape):
		c.compareItems(at, from, to)
	case at.shape == "nodes[]" && (from == nil || to == nil): // one line says it best
		at.node = ""
		c.record(at, from, to)
	case fromOpens && toOpens && len(a)+len(b) > 0:
		c.compareEntries(a, b, at.key)
	default:
		c.record(at, from, to)
	}
}

// opened returns the entries of a value that is compared key by key. What is missing has none.
func opened(v value) (entries object, ok bool) {
	entries, ok = v.(object)
	return entries, v == nil || ok && !isReference(entries)
}

func (c *comparison) compareEntries(from, to object, at func(name string) place) {
	for _, name := range keysOfBoth(from, to) {
		c.compare(at(name), entry(from, name), entry(to, name))
	}
}

func keysOfBoth(a, b object) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

// entry tells a null, which in a chart's values deletes a default, from a key that is missing.
func entry(of object, name string) value {
	v, ok := of[name]
	if ok && v == nil {
		return json.RawMessage("null")
	}
	return v
}

func (c *comparison) compareItems(at place, from, to value) {
	a, fromOrder := byName(from)
	b, toOrder := byName(to)
	c.compareEntries(a, b, at.item)
	// Tasks run in their order. The other lists are stored sorted.
	if !slices.Equal(among(fromOrder, b), among(toOrder, a)) {
		c.record(at, fromOrder, toOrder)
	}
}

// byName returns the items of a list without their names, and those in their order.
func byName(list value) (items object, order []string) {
	items = object{}
	all, _ := list.([]value)
	for _, item := range all {
		fields, _ := item.(object)
		name, _ := fields["name"].(string)
		delete(fields, "name")
		items[name], order = fields, append(order, name)
	}
	return items, order
}

func among(names []string, items object) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return items[name] == nil })
}

func kindOf(from, to value) Kind {
	switch {
	case from == nil:
		return Added
	case to == nil:
		return Removed
	}
	return Changed
}

func (c *comparison) record(at place, from, to value) {
	change := Change{Path: at.path, Kind: kindOf(from, to), Node: at.node}
	encoded := encodedContents.MatchString(at.shape)
	switch {
	case !encoded && !contents.MatchString(at.shape):
		shownFrom, shownTo := from, to
		if c.secrecy == Hide {
			shownFrom, shownTo = mask(from, at.secret), mask(to, at.secret)
		}
		change.From, change.To = encode(shownFrom), encode(shownTo)
		change.Hidden = !reflect.DeepEqual(from, shownFrom) || !reflect.DeepEqual(to, shownTo)
	case c.secrecy == Hide:
		change.Hidden = true
	default:
		change.Lines = compareLines(content(from, encoded), content(to, encoded))
	}
	c.changes = append(c.changes, change)
}

func encode(v value) json.RawMessage {
	if v == nil {
		return nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // it was decoded from JSON
	return bytes.TrimSpace(text.Bytes())
}

func content(v value, encoded bool) []byte {
	text, _ := v.(string)
	if !encoded {
		return []byte(text)
	}
	decoded, _ := base64.StdEncoding.DecodeString(text) // encoding/json wrote it
	return decoded
}

// compareLines returns the hunks of a unified diff, or nothing for what is not text.
func compareLines(from, to []byte) string {
	if !textfile.Valid(from) || !textfile.Valid(to) {
		return ""
	}
	unified := string(diff.Diff("from", from, "to", to))
	return unified[max(strings.Index(unified, "@@"), 0):]
}
