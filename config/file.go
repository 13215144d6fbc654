package config

import (
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/knadh/koanf/v2"
	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config/yamldoc"
)

// File is a valid cluster file.
type File struct {
	// Path is absolute.
	Path string
	// Digest changes with the file's bytes, and with those of the files that it
	// names and that are no secret. If there are none, it is the [Digest] of its own.
	Digest string
	// Cluster is what the file describes.
	Cluster *Cluster
	// Warnings are about what is allowed but unwise.
	Warnings []Problem
	// Tail and Endings, which is by absolute path, help to tell whether a file was cut short.
	Tail    Tail
	Endings map[string]Ending
}

// document is the file as it is written.
type document struct {
	APIVersion    string            `json:"apiVersion" jsonschema:"required,enum=reckon/v1" doc:"The format of this file."`
	Name          string            `json:"name" jsonschema:"required" doc:"The name of the cluster: up to 32 lower-case letters, digits and inner dashes. It cannot change once the cluster exists."`
	SSH           SSH               `json:"ssh" doc:"How to log in to the hosts. Anything unset comes from OpenSSH's configuration and agent."`
	Nodes         []Node            `json:"nodes" jsonschema:"required" doc:"The hosts, in any order."` // with their ranges
	Etcd          etcdSection       `json:"etcd" jsonschema:"required" doc:"The etcd that the hosts run, or use."`
	Kubernetes    kubernetesSection `json:"kubernetes" doc:"Kubernetes. Without this section, the file describes an etcd cluster alone."`
	Containerd    containerdSection `json:"containerd" doc:"The container runtime of every Kubernetes node."`
	HostAliases   map[string]string `json:"hostAliases" doc:"DNS names with their IP addresses, to write to /etc/hosts on every host."`
	Prepare       prepareSection    `json:"prepare" doc:"Whether reckon installs missing packages and opens firewalls, and to whom. false turns both off."`
	Certificates  Certificates      `json:"certificates" doc:"How long the hosts' certificates last."`
	Artifacts     Artifacts         `json:"artifacts" doc:"Where programs and images come from."`
	Policy        Policy            `json:"policy" doc:"Limits on what reckon does without approval, and how fast."`
	Notifications []Receiver        `json:"notifications" doc:"Webhooks that the daemon sends events to."`
	Vars          Vars              `json:"vars" doc:"Variables for every task. A value may be a secret."`
	Tasks         []taskSection     `json:"tasks" doc:"Your own scripts and files for the hosts. Tasks with the same value of at run in this order."`
	Addons        []addonSection    `json:"addons" doc:"Manifests and Helm charts to install and maintain in Kubernetes."`
}

// defaults returns a new layer each time, since koanf merges into it.
func defaults() layer {
	return layer{
		"ssh": map[string]any{"hostKeys": HostKeysStrict},
		"etcd": map[string]any{
			"dataDir": "/var/lib/etcd",
			"backup":  map[string]any{"enabled": true, "every": Duration{6 * time.Hour}, "keep": 28, "continuous": true, "hostDir": defaultHostDir},
		},
		"prepare":      map[string]any{"packages": true, "firewall": true},
		"certificates": map[string]any{"validity": Duration{8760 * time.Hour}},
		"policy": map[string]any{
			"concurrency":    50,
			"maxUnavailable": "10%",
			"maxRemovals":    3,
			"drainTimeout":   Duration{10 * time.Minute},
			"approval":       ApprovalLarge,
		},
	}
}

// Load reads the file at path and parses it as [Parse] does.
func Load(path string) (*File, error) {
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// Parse validates the content of the file at path, which it does not open.
// It reads the certificates, patches, scripts and charts that the content names, whose relative
// paths start at the file's folder.
// If the content is invalid, the error is of type [Problems].
func Parse(path string, content []byte) (*File, error) {
	return parse(path, content, newInputs())
}

// parse leaves in named what it found of other files, even if the content is invalid.
func parse(path string, content []byte, named *inputs) (*File, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("locate %s: %w", path, err)
	}
	r := newReport(path)
	top := parseYAML(r, content)
	if top == nil {
		if len(r.problems) == 0 {
			r.errorAt(position{1, 1}, `the file is empty; "reckon init" writes one to start from`)
		}
		return nil, r.err()
	}
	doc, err := merge[document](defaults(), readLayer[document](r, top))
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", path, err)
	}
	cluster := checker{r, filepath.Dir(absolute), named, map[string][]byte{}}.cluster(doc)
	if err := r.err(); err != nil {
		return nil, err
	}
	named.tail.noteClusterFile(content, top, doc)
	return &File{
		Path: absolute, Digest: named.digest(content), Cluster: cluster, Warnings: r.warnings,
		Tail: named.tail, Endings: named.endings(absolute, content),
	}, nil
}

// Digest returns the SHA-256 of content, in hexadecimal.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

//go:embed example.yaml
var example string

// Example returns a commented file to start from. It is valid as it stands.
func Example() []byte { return []byte(example) }

// merge lays each provider over those before it, and decodes the result.
func merge[T any](providers ...koanf.Provider) (merged T, err error) {
	k := koanf.New("::") // the keys of labels hold dots
	for _, provider := range providers {
		if err := k.Load(provider, nil); err != nil {
			return merged, err
		}
	}
	err = k.UnmarshalWithConf("", &merged, koanf.UnmarshalConf{Tag: "json"})
	return merged, err
}

// readFile reads just enough of a file that is too large for parsing to refuse it.
func readFile(path string) ([]byte, error) { return readUpTo(path, yamldoc.MaxSize) }

// readUpTo returns one byte more than the limit of a file that is larger.
func readUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, explainReadError(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("cannot read %s: it is a folder; name the YAML file in it", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, explainReadError(path, err)
	}
	return content, nil
}

func explainReadError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	fix := "check the path"
	if errors.Is(err, fs.ErrPermission) {
		fix = "let this user read it"
	}
	return fmt.Errorf("cannot read %s: %w; %s", path, err, fix)
}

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
