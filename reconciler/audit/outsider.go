package audit

import (
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/reckon/reckon/config"
)

// Compare lists how a spec differs from the one before it, without what may be a secret.
func Compare(from, to *config.Cluster) []Change {
	c := comparison{Hide, []Change{}}
	c.compare(place{}, treeOf(from), treeOf(to))
	return c.changes
}

// These go by a place's shape. What matches neither is private, and so is any key that the file gains later.
var (
	// settings say how the cluster is laid out, and cannot hold a secret.
	settings = regexp.MustCompile(`^(apiVersion|name|policy|certificates|prepare|hostAliases|artifacts|` +
		`nodes\[\]\.(address|internalAddress|roles|labels|taints|startupTaints)|etcd\.(version|dataDir|sans|backup\.(every|keep|hostDir|to|notContinuous|recipients))|` +
		`kubernetes\.(\w*[vV]ersion|endpoint|virtualAddress|sans|imageRepository|\w+Image|network|encryptSecrets|cloudProvider)|containerd\.(\w*[vV]ersion|pinned))$`)
	// sections hold both kinds.
	sections = regexp.MustCompile(`^(|nodes\[\]|etcd|etcd\.backup|kubernetes|containerd)$`)
)

// CompareForOutsider is [Compare] for someone who wrote the second spec, and may not read the first.
//
// Of the first it shows only settings and names. To say that one private value is unchanged would confirm a guess at
// it, so those are compared in wholes, like the digests that events hold: a task with the variables that it names, an
// addon with its files, and a section such as etcd.args.
func CompareForOutsider(from, to *config.Cluster) []Change {
	a, b := treeOf(from), treeOf(to)
	c := outsidersComparison{comparison: comparison{Hide, []Change{}}}
	restA, restB := bundle(a), bundle(b)
	c.compareSection(place{}, a, b)
	// Which variable or file differs stays unsaid, and so does whether one does while the rest is guessed wrong.
	if !c.privateDiffers && !reflect.DeepEqual(restA, restB) {
		c.changes = append(c.changes, Change{Path: "vars or files", Kind: Changed, Hidden: true})
	}
	return c.changes
}

type outsidersComparison struct {
	comparison
	privateDiffers bool
}

func (c *outsidersComparison) compareSection(at place, from, to value) {
	switch a, b := asObject(from), asObject(to); {
	case reflect.DeepEqual(from, to):
	case settings.MatchString(at.shape):
		c.compare(at, from, to)
	case namedLists.MatchString(at.shape):
		a, fromOrder := byName(from)
		b, toOrder := byName(to)
		for _, name := range keysOfBoth(a, b) {
			c.compareSection(at.item(name), a[name], b[name])
		}
		if !slices.Equal(among(fromOrder, b), among(toOrder, a)) {
			c.record(at, fromOrder, toOrder)
		}
	case at.shape == "nodes[]" && (from == nil || to == nil):
		c.privateDiffers = true // its variables come or go with it
		c.compare(at, settingsIn(at, from), settingsIn(at, to))
	case sections.MatchString(at.shape):
		for _, name := range keysOfBoth(a, b) {
			c.compareSection(at.key(name), a[name], b[name])
		}
	default:
		c.privateDiffers = true
		change := Change{Path: at.path, Kind: kindOf(from, to), Node: at.node, Hidden: true}
		if showsNewValue.MatchString(at.shape) {
			change.To = encode(mask(to, false))
		}
		c.changes = append(c.changes, change)
	}
}

// showsNewValue matches the private values that are short enough to print as the outsider gave them.
var showsNewValue = regexp.MustCompile(`\.(args|kubelet|kubeProxy)$`)

func asObject(v value) object {
	entries, _ := v.(object)
	return entries
}

func asList(v value) []value {
	items, _ := v.([]value)
	return items
}

func settingsIn(at place, v value) value {
	if v == nil {
		return nil
	}
	entries := maps.Clone(asObject(v))
	maps.DeleteFunc(entries, func(name string, _ value) bool { return !settings.MatchString(at.key(name).shape) })
	return entries
}

var wordPattern = regexp.MustCompile(`\w+`)

// bundle takes the variables and files out of a spec, and returns them. Each task and addon gets a copy of those that it names.
func bundle(spec object) value {
	files, scopes := asObject(spec["files"]), object{"": spec["vars"]}
	delete(spec, "files")
	delete(spec, "vars")
	for _, node := range asList(spec["nodes"]) {
		if name, _ := asObject(node)["name"].(string); asObject(node)["vars"] != nil {
			scopes[name] = asObject(node)["vars"]
			delete(asObject(node), "vars")
		}
	}
	for _, task := range asList(spec["tasks"]) {
		text := append(encode(task), content(asObject(asObject(task)["copy"])["content"], true)...)
		words, named := wordPattern.FindAllString(string(text), -1), object{}
		slices.Sort(words)
		for scope, vars := range scopes {
			for name, v := range asObject(vars) {
				if _, found := slices.BinarySearch(words, name); found {
					named[scope+"/"+name] = v
				}
			}
		}
		asObject(task)["named"] = named
	}
	for _, addon := range asList(spec["addons"]) {
		named := object{}
		replacePaths(place{shape: "addons[]"}, addon, func(path string) string {
			named[path] = files[path]
			return path
		})
		asObject(addon)["named"] = named
	}
	return []value{files, scopes}
}
