package admit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config"
)

func installs(addon config.Addon) bool { return addon.Chart != nil || len(addon.Manifests) > 0 }

func addonOf(spec *config.Cluster, name string) config.Addon {
	if i := slices.IndexFunc(spec.Addons, func(addon config.Addon) bool { return addon.Name == name }); i >= 0 {
		return spec.Addons[i]
	}
	return config.Addon{}
}

// uninstalls says which addons an edit takes away, if any.
func uninstalls(current, next *config.Cluster) string {
	var gone []string
	for _, addon := range current.Addons {
		if installs(addon) && !installs(addonOf(next, addon.Name)) {
			gone = append(gone, addon.Name)
		}
	}
	switch len(gone) {
	case 0:
		return ""
	case 1:
		return "it uninstalls the addon " + gone[0]
	}
	return "it uninstalls the addons " + strings.Join(gone, ", ")
}

func (e edit) lostAddon() string { return uninstalls(e.current, e.next) }

// lostObject looks at the objects after the last that a manifest still has. No cut takes one from before that.
func (e edit) lostObject() string {
	if encode(e.current.Addons) == encode(e.next.Addons) && maps.EqualFunc(e.current.Files, e.next.Files, bytes.Equal) {
		return ""
	}
	kept := map[object]bool{}
	for _, addon := range e.next.Addons {
		for _, file := range addon.Manifests {
			for _, o := range objectsIn(e.next.Files[file], addon.Namespace) {
				kept[o] = true
			}
		}
	}
	for _, addon := range e.current.Addons {
		for _, file := range addon.Manifests {
			// An edit of the addon's namespace moves objects, and is for lostOfAddon to judge.
			namespace := addonOf(e.next, addon.Name).Namespace
			staying := objectsIn(e.next.Files[file], namespace)
			for _, o := range slices.Backward(objectsIn(e.current.Files[file], namespace)) {
				if slices.Contains(staying, o) && slices.Contains(addonOf(e.next, addon.Name).Manifests, file) {
					break
				}
				if !kept[o] {
					return fmt.Sprintf("it deletes the %s %s, with which %s ended", o.kind, o.name, file)
				}
			}
		}
	}
	return ""
}

type object struct{ kind, namespace, name string }

// manifestEntry is an object, or a list of them.
type manifestEntry struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Items    []manifestEntry
}

func objectsIn(manifest []byte, namespace string) (objects []object) {
	decoder := yaml.NewDecoder(bytes.NewReader(manifest))
	for {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return objects
		}
		var entry manifestEntry
		_ = document.Decode(&entry) // A custom resource may have items of another shape.
		entries := []manifestEntry{entry}
		if strings.HasSuffix(entry.Kind, "List") && entry.Metadata.Name == "" {
			entries = entry.Items
		}
		for _, entry := range entries {
			if entry.Kind != "" {
				objects = append(objects, object{entry.Kind, cmp.Or(entry.Metadata.Namespace, namespace), entry.Metadata.Name})
			}
		}
	}
}

// lostOfAddon checks the keys of the addon in which the file ends. Any value of a chart may produce an object.
func (e edit) lostOfAddon() string {
	written := func(spec *config.Cluster) config.Addon {
		addon := addonOf(spec, e.tail.Addon)
		addon.Manifests, addon.Needs, addon.Ready = nil, nil, nil
		if addon.Namespace == "default" {
			addon.Namespace = ""
		}
		if addon.Chart != nil {
			addon.Chart = new(*addon.Chart)
			if addon.Chart.Files = nil; addon.Chart.Name == addon.Name {
				addon.Chart.Name = ""
			}
		}
		return addon
	}
	if key := e.lostPath(written(e.current), written(e.next)); key != "" {
		return fmt.Sprintf("the addon %s has lost all or part of its %s", e.tail.Addon, key)
	}
	return ""
}

// lostEndOfFile looks at manifests, values, charts, certificates and patches.
func (e edit) lostEndOfFile() string {
	for _, name := range slices.Sorted(maps.Keys(e.current.Files)) {
		was := e.current.Files[name]
		is, kept := e.next.Files[name]
		if kept && !isDocumentation(name) && lostEndOfYAML(string(was), string(is)) && !e.lastObjectMoved(name) {
			return name + " has lost its end"
		}
	}
	for _, addon := range e.current.Addons {
		was, is := addon.Chart, addonOf(e.next, addon.Name).Chart
		if was == nil || is == nil || len(is.Files) == 0 {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(was.Files)) {
			if is.Files[name] == "" && !isDocumentation(name) && !e.holdsFile(e.current.Files[was.Files[name]]) {
				return fmt.Sprintf("the chart of the addon %s has lost %s", addon.Name, name)
			}
		}
	}
	if was, is := e.current.Kubernetes, e.next.Kubernetes; was != nil && is != nil {
		for _, name := range slices.Sorted(maps.Keys(is.Patches)) {
			if lostEndOfYAML(was.Patches[name], is.Patches[name]) {
				return "the patch " + name + " has lost its end"
			}
		}
	}
	return ""
}

// isDocumentation reports whether a chart's file is only for people to read.
func isDocumentation(name string) bool {
	return path.Ext(name) == ".md" || path.Base(name) == "NOTES.txt"
}

// lastObjectMoved reports whether a file is a manifest whose last object has left it. That is for lostObject to judge.
func (e edit) lastObjectMoved(file string) bool {
	if !slices.ContainsFunc(e.current.Addons, func(addon config.Addon) bool { return slices.Contains(addon.Manifests, file) }) {
		return false
	}
	before := objectsIn(e.current.Files[file], "")
	return len(before) > 0 && !slices.ContainsFunc(objectsIn(e.next.Files[file], ""), func(o object) bool {
		return o.kind == before[len(before)-1].kind && o.name == before[len(before)-1].name
	})
}

// holdsFile reports whether a file that is gone has only been renamed.
func (e edit) holdsFile(content []byte) bool {
	for name, other := range e.next.Files {
		if _, old := e.current.Files[name]; !old && bytes.Equal(content, other) {
			return true
		}
	}
	return false
}
