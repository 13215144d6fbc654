package importer

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func isAnsibleInventory(document *setting) bool {
	return document.at("kind") == nil && slices.ContainsFunc(document.entries(), func(group *setting) bool {
		return len(group.at("hosts").entries()) > 0 || len(group.at("children").entries()) > 0
	})
}

// addGroup reads a group of Ansible's, with those in it.
func (v *inventory) addGroup(entry *setting) error {
	g := v.group(entry.key)
	if g.name != "all" {
		v.nest(g.name, "all")
	}
	if vars := entry.at("vars"); vars != nil {
		vars.use() // so that each variable is listed by its name
		g.vars = append(g.vars, vars)
	}
	for _, member := range entry.at("hosts").entries() {
		pattern := member.key
		if match := hostPortPattern.FindStringSubmatch(pattern); match != nil && member.kind != yaml.SequenceNode && member.at("ansible_port") == nil {
			port := member.add("ansible_port", scalar(match[2], false))
			pattern, port.file, port.line = match[1], member.file, member.line
		} else if match != nil {
			pattern = match[1]
		}
		names, err := expandHosts(pattern)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", member.file, member.line, err)
		}
		for _, name := range names {
			h := v.host(name, member)
			h.groups, h.vars = joined(h.groups, g), append(h.vars, member)
		}
		if v.mentions += len(names); len(v.hosts) > maxHosts || v.mentions > maxMentions {
			return tooManyHosts(member.file)
		}
		if g.listed == nil {
			g.listed = member.parent
		}
	}
	for _, child := range entry.at("children").entries() {
		v.nest(child.key, g.name)
		if err := v.addGroup(child); err != nil {
			return err
		}
	}
	return nil
}

var (
	hostPortPattern  = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
	hostRangePattern = regexp.MustCompile(`^([^\[]*)\[(\d{0,9}|[a-zA-Z]):(\d{1,9}|[a-zA-Z])(?::(\d{1,9}))?\](.*)$`)
)

// expandHosts expands every range in a pattern: w[01:20], w[0:8:2] or rack[a:c].
func expandHosts(pattern string) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if !strings.Contains(pattern, "[") {
		return []string{pattern}, nil
	}
	invalid := errors.New("this is not a range of hosts; write it as in w[01:20], w[0:8:2] or rack[a:c]")
	match := hostRangePattern.FindStringSubmatch(pattern)
	if match == nil || len(pattern) > 255 {
		return nil, invalid
	}
	from, to, step := match[2], match[3], 1
	if match[4] != "" {
		step, _ = strconv.Atoi(match[4]) // the pattern admits only short digit runs
	}
	first, firstErr := strconv.Atoi("0" + from)
	last, lastErr := strconv.Atoi(to)
	name := func(i int) string { return fmt.Sprintf("%0*d", len(from), i) }
	if firstErr != nil && lastErr != nil {
		first, last = strings.Index(letters, from), strings.Index(letters, to)
		name = func(i int) string { return letters[i : i+1] }
	}
	if (firstErr == nil) != (lastErr == nil) || step == 0 || last < first {
		return nil, invalid
	}
	tails, err := expandHosts(match[5])
	if err != nil {
		return nil, err
	}
	if (last-first)/step+1 > maxHosts/len(tails) {
		return nil, fmt.Errorf("this range has more than the limit of %d hosts; check its ends", maxHosts)
	}
	var names []string
	for i := first; i <= last; i += step {
		for _, tail := range tails {
			names = append(names, match[1]+name(i)+tail)
		}
	}
	return names, nil
}

// layAnsibleVars gives each host its variables in Ansible's order: those of its
// groups in the inventory, then in group_vars; its own in the inventory, then in host_vars.
func (d *draft) layAnsibleVars(v *inventory, beside fs.FS, folder string) error {
	ofGroups, err := d.readVars(beside, folder, "group_vars", func(name string) bool { return v.groupsByName[name] != nil })
	if err != nil {
		return err
	}
	ofHosts, err := d.readVars(beside, folder, "host_vars", func(name string) bool { return v.hostsByName[name] != nil })
	if err != nil {
		return err
	}
	if len(ofGroups) == 0 {
		d.note("There are no group_vars beside the inventory, so this file has Kubespray's defaults where the inventory is silent.")
	}
	for _, h := range v.hosts {
		for _, g := range h.groups {
			h.layers = append(h.layers, g.vars...)
		}
		for _, g := range h.groups {
			h.layers = append(h.layers, ofGroups[g.name]...)
		}
		h.layers = slices.Concat(h.layers, h.vars, ofHosts[h.name])
	}
	return nil
}

// varsEndings are in the order in which Ansible tries them. It reads only the first that it finds.
var varsEndings = []string{"", ".yml", ".yaml", ".json"}

// readVars reads the files in group_vars or host_vars, by the name of whom they are for.
func (d *draft) readVars(beside fs.FS, folder, of string, exists func(name string) bool) (map[string][]*setting, error) {
	entries, err := fs.ReadDir(beside, of)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", filepath.Join(folder, of), err)
	}
	vars, taken := map[string][]*setting{}, map[string]bool{}
	for _, ending := range varsEndings {
		for _, entry := range entries {
			name, ends := strings.CutSuffix(entry.Name(), ending)
			if _, found := vars[name]; ends && exists(name) && !found {
				taken[entry.Name()] = true
				if vars[name], err = d.readVarsAt(beside, folder, path.Join(of, entry.Name()), 0); err != nil {
					return nil, err
				}
			}
		}
	}
	for _, entry := range entries {
		if !taken[entry.Name()] && !strings.HasPrefix(entry.Name(), ".") {
			d.sources = append(d.sources, &setting{file: filepath.Join(folder, of, entry.Name()), reason: "Ansible does not read it for this inventory"})
		}
	}
	return vars, nil
}

// readVarsAt reads a file, or those in a folder in the order of their names.
func (d *draft) readVarsAt(beside fs.FS, folder, name string, depth int) (layers []*setting, err error) {
	file := filepath.Join(folder, name)
	if entries, err := fs.ReadDir(beside, name); err == nil && depth < maxVarsDepth {
		for _, entry := range entries {
			if base := entry.Name(); base[0] == '.' || strings.HasSuffix(base, "~") || !slices.Contains(varsEndings, path.Ext(base)) {
				continue
			}
			inner, err := d.readVarsAt(beside, folder, path.Join(name, entry.Name()), depth+1)
			if err != nil {
				return nil, err
			}
			layers = append(layers, inner...)
		}
		return layers, nil
	}
	content, err := readFile(beside, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", file, err)
	case vaulted(content):
		d.sources = append(d.sources, &setting{file: file, reason: isVaulted})
		d.note("Some variables are in files that Ansible Vault encrypts, and were not read. If those set more than passwords, import a decrypted copy.")
		return nil, nil
	}
	layers, err = parseYAML(file, content)
	if len(layers) > 1 || len(layers) == 1 && layers[0].kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s is not one mapping of variables, so Ansible cannot read it either; fix it, or move it away", file)
	}
	d.sources = append(d.sources, layers...)
	return layers, err
}

// maxVarsDepth ends a circle of links.
const maxVarsDepth = 6
