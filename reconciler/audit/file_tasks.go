package audit

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
)

// tasks writes those that lie within an include, or within the file if outer is zero. Outer holds what the includes
// around them have said. A task's name is part of the revision, and only an include can put a slash in it.
func (w writer) tasks(tasks []config.Task, outer config.Task) (list []value) {
	for len(tasks) > 0 {
		prefix := strings.TrimPrefix(outer.Name+"/", "/")
		name, _, included := strings.Cut(strings.TrimPrefix(tasks[0].Name, prefix), "/")
		count := 1
		for included && count < len(tasks) && strings.HasPrefix(tasks[count].Name, prefix+name+"/") {
			count++
		}
		entry, own := inherited(tasks[:count], prefix+name, outer)
		if entry["name"] = name; included {
			file := object{"tasks": w.tasks(tasks[:count], own)}
			if defaults := commonVars(tasks[:count], func(task config.Task) config.Vars { return task.Defaults }); len(defaults) > 0 {
				file["vars"] = valueOf(defaults)
			}
			entry["include"] = w.keep("tasks.yaml", toYAML(file))
		} else {
			w.finishTask(entry, tasks[0])
		}
		list, tasks = append(list, entry), tasks[count:]
	}
	return list
}

// inherited writes the keys that add up from include to task. The name is that of a task, or of the include around the tasks.
func inherited(tasks []config.Task, name string, outer config.Task) (entry object, own config.Task) {
	entry, own = object{}, outer
	own.Name, own.Vars = name, commonVars(tasks, func(task config.Task) config.Vars { return task.Vars })
	if vars := without(own.Vars, outer.Vars); len(vars) > 0 {
		entry["vars"] = valueOf(vars)
	}
	if outer.Name == "" {
		entry["at"] = string(tasks[0].At)
	}
	for _, task := range tasks {
		// Each level holds one condition and one list of hosts. They go as deep as there is room, where most names are known.
		below := strings.Count(task.Name, "/") - strings.Count(name, "/")
		if next := len(outer.When); len(task.When)-next > below {
			entry["when"], own.When = task.When[next], task.When[:next+1]
		}
		if next := len(outer.Hosts); len(task.Hosts)-next > below {
			entry["hosts"], own.Hosts = valueOf(task.Hosts[next]), task.Hosts[:next+1]
		}
	}
	if i := slices.IndexFunc(tasks[0].Serial, func(serial config.Serial) bool { return serial.Of == name }); i >= 0 {
		entry["serial"] = valueOf(tasks[0].Serial[i].Sizes)
	}
	return entry, own
}

func commonVars(tasks []config.Task, of func(config.Task) config.Vars) config.Vars {
	var all []config.Vars
	for _, task := range tasks {
		all = append(all, of(task))
	}
	return common(all)
}

func (w writer) finishTask(entry object, task config.Task) {
	for key, v := range asObject(valueOf(task)) {
		switch key {
		case "name", "at", "hosts", "when", "serial", "vars", "defaults":
		case "script":
			entry["run"] = v
		default:
			entry[key] = v
		}
	}
	if task.Copy == nil {
		return
	}
	file := asObject(entry["copy"])
	if file["content"] = string(task.Copy.Content); !isPlainText(task.Copy.Content) {
		delete(file, "content")
		file["from"] = w.keep(path.Base(task.Copy.To), task.Copy.Content)
	}
	if delete(file, "group"); task.Copy.Group != "" {
		file["owner"] = task.Copy.Owner + ":" + task.Copy.Group
	}
}

// valueOf returns a part of a spec as it is stored.
func valueOf[T any](part T) value {
	encoded, _ := json.Marshal(map[string]T{"": part}) // it is plain data
	var tree object
	_ = decode(encoded, &tree)
	return tree[""]
}
