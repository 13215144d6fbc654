package config

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/textfile"
	"github.com/reckon/reckon/config/yamldoc"
)

// Tail says what a cluster file, and the files that it names, end in. A file that
// is cut short is often valid, and can have lost only what would come after that.
type Tail struct {
	// Section is the cluster file's last key. It is empty for JSON, which no cut leaves valid.
	Section string `json:"section,omitempty"`
	// Keys are the cluster file's own keys, and the paths of those within Section, as in policy.approval.
	Keys []string `json:"keys,omitempty"`
	// Addon is the one in whose keys the cluster file ends, if it does.
	Addon string `json:"addon,omitempty"`
	// Receiver is likewise an entry of notifications.
	Receiver string `json:"receiver,omitempty"`
	// Tasks are the tasks and includes in whose keys the cluster file or an included one ends.
	Tasks []string `json:"tasks,omitempty"`
	// Named are the tasks whose script, or what they copy, is a file of its own.
	Named []string `json:"named,omitempty"`
	// MidValue says that the cluster file or an included one may end within a value.
	MidValue bool `json:"midValue,omitempty"`
}

// MayHaveLost reports whether a key, given by its path, is absent where a cut would have taken it.
func (t Tail) MayHaveLost(path string) bool {
	section, _, _ := strings.Cut(path, ".")
	return t.Section != "" && !slices.Contains(t.Keys, path) && (section == t.Section || !slices.Contains(t.Keys, section))
}

// EndsInKey reports whether the key with that path is the cluster file's last.
func (t Tail) EndsInKey(path string) bool { return len(t.Keys) > 0 && t.Keys[len(t.Keys)-1] == path }

// EndsIn reports whether a file ends in the keys of a task, or of an include around it.
func (t Tail) EndsIn(task string) bool {
	return slices.ContainsFunc(t.Tasks, func(name string) bool { return name == task || strings.HasPrefix(task, name+"/") })
}

func (t *Tail) noteClusterFile(content []byte, top *yaml.Node, doc document) {
	section, open := t.note(content, top)
	if t.Section = section; section == "" {
		return
	}
	for key := range slices.Chunk(top.Content, 2) {
		if t.Keys = append(t.Keys, key[0].Value); key[0].Value == section {
			t.Keys = append(t.Keys, keysWithin(section, key[1])...)
		}
	}
	switch {
	case open && section == "tasks" && len(doc.Tasks) > 0:
		t.Tasks = append(t.Tasks, doc.Tasks[len(doc.Tasks)-1].Name)
	case open && section == "addons" && len(doc.Addons) > 0:
		t.Addon = doc.Addons[len(doc.Addons)-1].Name
	case open && section == "notifications" && len(doc.Notifications) > 0:
		t.Receiver = doc.Notifications[len(doc.Notifications)-1].Name
	}
}

func (t *Tail) noteInclude(content []byte, top *yaml.Node, include string, tasks []taskSection) {
	if section, open := t.note(content, top); open && section == "tasks" && len(tasks) > 0 {
		t.Tasks = append(t.Tasks, include+"/"+tasks[len(tasks)-1].Name)
	}
}

// note returns a file's last key, and whether that is a list whose last item has no closing bracket.
func (t *Tail) note(content []byte, top *yaml.Node) (section string, open bool) {
	if top.Kind != yaml.MappingNode || isClosed(top) {
		return "", false
	}
	t.MidValue = t.MidValue || endingOf(content).MidLine
	value := top.Content[len(top.Content)-1]
	item := value // A list of one may be written as its item.
	if value.Kind == yaml.SequenceNode && !isClosed(value) {
		item = value.Content[len(value.Content)-1]
	}
	return top.Content[len(top.Content)-2].Value, item.Kind == yaml.MappingNode && !isClosed(item)
}

func keysWithin(path string, node *yaml.Node) (keys []string) {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key := path + "." + pair[0].Value
		keys = append(append(keys, key), keysWithin(key, pair[1])...)
	}
	return keys
}

// isClosed reports whether a value ends in a bracket or a quote.
func isClosed(node *yaml.Node) bool {
	return node.Style&(yaml.FlowStyle|yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

// Ending says how a text file ends.
type Ending struct {
	// MidLine says that no line break follows its last line, and that it is no YAML or JSON that ends in a bracket or a quote.
	MidLine bool `json:"midLine,omitempty"`
	// Line tells one last line from another. It is too short a digest to give a secret away.
	Line string `json:"line"`
}

func endingOf(content []byte) Ending {
	text := textfile.Decode(content)
	trimmed := bytes.TrimSpace(text)
	line := trimmed[bytes.LastIndexAny(trimmed, "\r\n")+1:]
	after := text[len(bytes.TrimRight(text, " \t\r\n")):]
	// An archive or a program has no lines.
	midLine := len(line) > 0 && !bytes.ContainsAny(after, "\r\n") && !bytes.ContainsRune(text, 0)
	return Ending{MidLine: midLine, Line: Digest(bytes.TrimSpace(line))[:4]}
}

// endings covers the cluster file and all that was read for it.
func (in *inputs) endings(path string, content []byte) map[string]Ending {
	files := map[string][]byte{path: content}
	for what, found := range in.found {
		if !what.folder && found.err == nil {
			files[what.path] = found.content
		}
	}
	endings := map[string]Ending{}
	for name, text := range files {
		ending := endingOf(text)
		if ending.MidLine && (name == path || hasPatchExtension(name)) {
			ending.MidLine = !endsClosed(text)
		}
		endings[name] = ending
	}
	return endings
}

func endsClosed(content []byte) bool {
	text := textfile.Decode(content)
	var node *yaml.Node
	// A chart's template may be no YAML.
	if !bytes.ContainsAny(text[len(text)-1:], `]}"'`) || yamldoc.Each(content, func(top *yaml.Node) { node = top }) != nil || node == nil {
		return false
	}
	for !isClosed(node) && len(node.Content) > 0 {
		node = node.Content[len(node.Content)-1]
	}
	return isClosed(node)
}
