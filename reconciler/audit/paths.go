package audit

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/reckon/reckon/config"
)

// These go by a place's shape.
var (
	// localPaths are paths on the machine that has read the file. So is the file of any secret.
	localPaths = regexp.MustCompile(`^(nodes\[\]\.ssh\.\w+File|artifacts\.mirror|etcd\.backup\.to|(etcd\.(external|backup\.s3)|containerd\.registries\..+)\.\w+File|` +
		`addons\[\]\.(manifests\[\]|chart\.(archive|caFile|valuesFiles\[\]|files\..+)))$`)
	// foreign values are passed on as they are, whatever they look like.
	foreign = regexp.MustCompile(`^(addons\[\]\.chart\.values|.*\.(args|labels|kubelet|kubeProxy))$`)
)

// WithPaths returns a copy of a spec in which each path on reckon's own machine has been replaced.
func WithPaths(spec *config.Cluster, replace func(path string) string) *config.Cluster {
	tree := treeOf(spec)
	replacePaths(place{}, tree, replace)
	var moved config.Cluster
	_ = json.Unmarshal(encode(tree), &moved) // only strings have changed
	if spec.Files != nil {
		moved.Files = map[string][]byte{}
		for path, content := range spec.Files {
			moved.Files[replace(path)] = content
		}
	}
	return &moved
}

func treeOf(spec *config.Cluster) (tree object) {
	encoded, _ := json.Marshal(spec) // a spec is plain data
	_ = decode(encoded, &tree)
	return tree
}

func replacePaths(at place, v value, replace func(string) string) value {
	switch v := v.(type) {
	case string:
		if strings.HasPrefix(v, "/") && localPaths.MatchString(at.shape) {
			return replace(v)
		}
	case []value:
		for i, item := range v {
			v[i] = replacePaths(at.item(""), item, replace)
		}
	case object:
		switch path, _ := v["file"].(string); {
		case foreign.MatchString(at.shape):
		case isReference(v) && strings.HasPrefix(path, "/"):
			v["file"] = replace(path)
		default:
			for name, inner := range v {
				v[name] = replacePaths(at.key(name), inner, replace)
			}
		}
	}
	return v
}
