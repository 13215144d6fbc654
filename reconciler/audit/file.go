package audit

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
)

// File is a revision as it would be written.
type File struct {
	Text []byte
	// Loose holds, by path, the files that Text names and whose own paths a revision does not keep: included
	// tasks, the files of components, and copies that are no text. Those in [config.Cluster.Files] keep theirs.
	Loose map[string][]byte
}

// WriteFile returns the file that loads to a spec, with its loose files in a folder. It knows only the keys whose
// stored form differs from the written one, so any other needs no word here.
func WriteFile(spec *config.Cluster, folder string) File {
	w, top := writer{folder, map[string][]byte{}}, treeOf(spec)
	delete(top, "files")
	shareSSH(top)
	if backup := spec.Etcd.Backup; backup != nil {
		negate(asObject(asObject(top["etcd"])["backup"]), "notContinuous", "continuous")
	} else if spec.Etcd.External == nil {
		asObject(top["etcd"])["backup"] = false
	}
	negate(asObject(top["prepare"]), "noPackages", "packages")
	negate(asObject(top["prepare"]), "noFirewall", "firewall")
	if spec.Kubernetes != nil {
		w.components(asObject(top["kubernetes"]))
		containerd := asObject(top["containerd"])
		if delete(containerd, "pinned"); !spec.StatesContainerd() {
			delete(containerd, "version")
		}
	}
	for _, addon := range asList(top["addons"]) {
		nameChart(asObject(asObject(addon)["chart"]))
	}
	if len(spec.Tasks) > 0 {
		top["tasks"] = w.tasks(spec.Tasks, config.Task{})
	}
	return File{toYAML(top), w.loose}
}

type writer struct {
	folder string
	loose  map[string][]byte
}

// keep adds a loose file, and returns its path.
func (w writer) keep(name string, content []byte) string {
	at := filepath.Join(w.folder, fmt.Sprintf("%d-%s", len(w.loose)+1, name))
	w.loose[at] = content
	return at
}

func negate(section object, stored, written string) {
	if section[stored] == true {
		delete(section, stored)
		section[written] = false
	}
}

// shareSSH moves the settings that all nodes have alike to the top.
func shareSSH(top object) {
	var all []object
	for _, node := range asList(top["nodes"]) {
		all = append(all, asObject(asObject(node)["ssh"]))
	}
	shared := common(all)
	for _, node := range asList(top["nodes"]) {
		node := asObject(node)
		if node["ssh"] = without(asObject(node["ssh"]), shared); len(asObject(node["ssh"])) == 0 {
			delete(node, "ssh")
		}
		if node["internalAddress"] == node["address"] {
			delete(node, "internalAddress")
		}
	}
	if len(shared) > 0 {
		top["ssh"] = shared
	}
}

// common returns the entries that all the maps have alike.
func common[M ~map[string]V, V any](all []M) M {
	if len(all) == 0 {
		return nil
	}
	shared := maps.Clone(all[0])
	for _, other := range all[1:] {
		maps.DeleteFunc(shared, func(key string, v V) bool { return !reflect.DeepEqual(other[key], v) })
	}
	return shared
}

// without returns the entries that the second map does not have alike.
func without[M ~map[string]V, V any](entries, others M) M {
	rest := maps.Clone(entries)
	maps.DeleteFunc(rest, func(key string, v V) bool { return reflect.DeepEqual(others[key], v) })
	return rest
}

func (w writer) components(kubernetes object) {
	for _, name := range []string{"apiServer", "controllerManager", "scheduler"} {
		files := asList(asObject(kubernetes[name])["files"])
		for i, file := range files {
			file := asObject(file)
			from := file["secret"]
			if to, _ := file["to"].(string); from == nil {
				// Under its own extension it might be checked as YAML, which it need not have been.
				from = w.keep(path.Base(to)+".file", content(file["content"], true))
			}
			files[i] = object{"from": from, "to": file["to"]}
		}
	}
}

// nameChart gives a local chart the path that it was read from.
func nameChart(chart object) {
	for name, file := range asObject(chart["files"]) {
		chart["path"] = strings.TrimSuffix(fmt.Sprint(file), "/"+name)
	}
	if archive := chart["archive"]; archive != nil {
		chart["path"] = archive
	}
	delete(chart, "files")
	delete(chart, "archive")
}

// Sources returns the files that a spec was read from and whose paths it keeps. That leaves out what kustomize built, which goes by its folder.
func Sources(spec *config.Cluster) map[string][]byte {
	files, paths := maps.Clone(spec.Files), slices.Collect(maps.Keys(spec.Files))
	for _, file := range paths {
		delete(files, filepath.Dir(file))
	}
	return files
}

// isPlainText reports whether content can stand in a file as it is.
func isPlainText(content []byte) bool {
	const largest = 64 << 10
	return len(content) <= largest && !bytes.ContainsFunc(content, func(c rune) bool { return c == '\uFFFD' || c < ' ' && c != '\n' && c != '\t' })
}
