package config

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/yamldoc"
)

// ownVersionPattern finds our apiVersion at the top level of YAML, or anywhere in JSON.
var ownVersionPattern = regexp.MustCompile(`(?m)^\{?apiVersion:\s*["']?reckon/|"apiVersion"\s*:\s*"reckon/`)

// IsClusterFile reports whether the file at path is meant as a cluster file,
// valid or not. Tasks, manifests, values, schemas, and what editors leave
// beside a file, are not.
func IsClusterFile(path string) bool {
	name := filepath.Base(path)
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") {
		return false
	}
	content, err := readFile(path)
	if err != nil {
		// It may be one, and whoever reads it as one will say why that fails.
		return true
	}
	top := parseYAML(newReport(path), content)
	if top == nil {
		return ownVersionPattern.Match(yamldoc.Text(content))
	}
	keys := map[string]string{}
	for i := 0; top.Kind == yaml.MappingNode && i+1 < len(top.Content); i += 2 {
		keys[top.Content[i].Value] = top.Content[i+1].Value
	}
	has := func(key string) bool {
		_, ok := keys[key]
		return ok
	}
	return strings.HasPrefix(keys["apiVersion"], "reckon/") || has("name") && has("nodes") && has("etcd") && !has("kind")
}
