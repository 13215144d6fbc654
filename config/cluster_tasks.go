package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"
)

// Task is one of the operator's own steps. An include is replaced by its tasks,
// each of which holds all that the include laid on it.
type Task struct {
	// Name is unique. That of an included task has the include's and a slash before it.
	Name string `json:"name"`
	// At is when it runs.
	At Point `json:"at"`
	// Hosts holds lists of patterns for [Node.Matches]. A node must match one pattern of each list.
	Hosts [][]string `json:"hosts,omitempty"`
	// When holds CEL expressions, which must all be true.
	When []string `json:"when,omitempty"`

	// Script is the text of run, or of the file that script names. It is empty if Copy is set.
	Script string `json:"script,omitempty"`
	Copy   *Copy  `json:"copy,omitempty"`
	// Check holds commands that change nothing, and fail if the task must run.
	Check string `json:"check,omitempty"`

	// Disruptive is nil for the default. See [Task.Disrupts].
	Disruptive *bool `json:"disruptive,omitempty"`
	// Serial holds that of each include around the task, the outermost first, and then its own.
	Serial []Serial `json:"serial,omitempty"`
	// RunOnce has one host run it for all.
	RunOnce bool `json:"runOnce,omitempty"`
	// IgnoreErrors lets a host go on although it fails.
	IgnoreErrors bool `json:"ignoreErrors,omitempty"`
	// Retries is how many more tries follow a failure.
	Retries int `json:"retries,omitempty"`
	// Timeout bounds one try.
	Timeout Duration `json:"timeout"`
	// Tags are what reckon run picks tasks by.
	Tags []string `json:"tags,omitempty"`
	// Defaults give way to the vars of the file and of a node, and those to Vars.
	Defaults Vars `json:"defaults,omitempty"`
	Vars     Vars `json:"vars,omitempty"`
	// Register is the name under which later tasks find its result.
	Register string `json:"register,omitempty"`
}

// Disrupts reports whether the task may take its host's services down, so that a host that serves must pass the gate first.
func (t Task) Disrupts() bool { return t.Disruptive == nil || *t.Disruptive }

// Point is a moment in a node's life.
type Point string

// The points, in their order.
const (
	BeforeInstall Point = "before-install"
	AfterJoin     Point = "after-join"
	BeforeDrain   Point = "before-drain"
	AfterReady    Point = "after-ready"
	BeforeLeave   Point = "before-leave"
	Manual        Point = "manual"
)

// Copy is a file for a host.
type Copy struct {
	// Content is the file's, whether it was named or written out.
	Content []byte `json:"content"`
	// Template says that the content is a Go template.
	Template bool `json:"template,omitempty"`
	// To is its absolute path on the host.
	To string `json:"to"`
	// Owner is a user on the host.
	Owner string `json:"owner"`
	// Group is empty for the owner's own.
	Group string `json:"group,omitempty"`
	// Mode is in octal.
	Mode string `json:"mode"`
}

// Serial cuts the hosts of a task, or of all the tasks of an include, into batches.
type Serial struct {
	// Of is the name of that task or include.
	Of string `json:"of"`
	// Sizes are those of the batches. The last one repeats.
	Sizes []Amount `json:"sizes"`
}

// Vars holds the JSON of each variable's value.
type Vars map[string]json.RawMessage

// Secret returns where a variable's value lies, if it is a secret.
func (v Vars) Secret(name string) (secret Secret, ok bool) {
	var keys map[string]string
	if json.Unmarshal(v[name], &keys) != nil || len(keys) != 1 {
		return secret, false
	}
	secret = Secret{Env: keys["env"], File: keys["file"]}
	return secret, secret != Secret{}
}

// Matches reports whether a pattern is the node's name, a glob of that, one of its roles, or key=value for one of its labels.
func (n Node) Matches(pattern string) bool {
	if key, value, isLabel := strings.Cut(pattern, "="); isLabel {
		label, ok := n.Labels[key]
		return ok && label == value
	}
	pattern = strings.ToLower(pattern)
	matched, _ := path.Match(pattern, n.Name) // a malformed glob matches nothing
	return matched || n.Has(Role(pattern)) || n.Has(roleSpellings[Role(pattern)])
}

// Addon is some objects that are kept in Kubernetes, or gates alone.
type Addon struct {
	// Name is unique, and is also that of its Helm release.
	Name string `json:"name"`
	// Namespace is that of its release, and of its objects and gates that name none.
	Namespace string `json:"namespace"`
	// Manifests are keys of [Cluster.Files].
	Manifests []string `json:"manifests,omitempty"`
	// Chart is nil unless the objects come from one.
	Chart *Chart `json:"chart,omitempty"`
	// Needs names the addons that must be ready first.
	Needs []string `json:"needs,omitempty"`
	// Ready holds the gates, which must all be open.
	Ready []Gate `json:"ready,omitempty"`
	// Timeout is zero for the default. See [Addon.TimeLimit].
	Timeout Duration `json:"timeout,omitzero"`
}

const defaultAddonTimeout = 10 * time.Minute

// TimeLimit returns how long each of its chart's hooks may take, and how long its rollout.
func (a Addon) TimeLimit() time.Duration { return cmp.Or(a.Timeout.Duration, defaultAddonTimeout) }

// Chart is a Helm chart with its values. One of Files, Archive and Repository is set.
type Chart struct {
	// Files holds those of a chart's folder: the key in [Cluster.Files] of each, by its name in the chart.
	Files map[string]string `json:"files,omitempty"`
	// Archive is a key of [Cluster.Files].
	Archive string `json:"archive,omitempty"`

	// Repository is an http(s):// or oci:// URL, without a final slash.
	Repository string `json:"repository,omitempty"`
	// Name and Version are the chart's in the repository.
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Username and Password log in to the repository.
	Username string `json:"username,omitempty"`
	Password Secret `json:"password,omitzero"`
	// CAFile is a key of [Cluster.Files].
	CAFile string `json:"caFile,omitempty"`
	// PlainHTTP reaches an oci:// repository without TLS.
	PlainHTTP bool `json:"plainHttp,omitempty"`

	// ValuesFiles are keys of [Cluster.Files]. Values is laid over them, and SecretValues, by dotted path, over that.
	ValuesFiles  []string          `json:"valuesFiles,omitempty"`
	Values       Fields            `json:"values,omitempty"`
	SecretValues map[string]Secret `json:"secretValues,omitempty"`

	// ServerSide is nil for the default. See [Chart.ClientSide].
	ServerSide *bool `json:"serverSide,omitempty"`
}

// ClientSide reports whether Helm is to apply the chart's objects as Helm 3 did, and not on the server's side.
func (c Chart) ClientSide() bool { return c.ServerSide != nil && !*c.ServerSide }

// Gate is a condition for an addon to count as ready: enough pods, or an answer from the API.
type Gate struct {
	Namespace string   `json:"namespace,omitempty" doc:"The namespace of the pods; by default the addon's."`
	Selector  string   `json:"selector,omitempty" doc:"A label selector for pods, as in app=web."`
	MinReady  int      `json:"minReady,omitempty" doc:"How many of those pods must be ready; by default 1."`
	Path      string   `json:"path,omitempty" doc:"A path of the API that must answer, in place of a selector."`
	Timeout   Duration `json:"timeout,omitzero" doc:"How long to wait for this condition before the addon is reported as not ready; by default policy.readyTimeout."`
}

// String says in words what the gate waits for.
func (g Gate) String() string {
	if g.Path != "" {
		return "an answer from " + g.Path
	}
	return fmt.Sprintf("%d ready of the pods %s in %s", g.MinReady, g.Selector, g.Namespace)
}
