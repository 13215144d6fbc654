package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/template"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// Task is a task of the file, with what is the same for it on every host.
type Task struct {
	config.Task
	spec *config.Cluster
	// earlier are the tasks whose results it can see.
	earlier []*Task
	// text is the digest of its script or file, and words are those of its script.
	text  fsm.Digest
	words map[string]bool
}

var wordPattern = regexp.MustCompile(`\w+`)

// TasksOf returns those of a spec, in its order.
func TasksOf(spec *config.Cluster) []*Task {
	var tasks, registering []*Task
	for _, written := range spec.Tasks {
		task := &Task{Task: written, spec: spec, earlier: registering, words: map[string]bool{}}
		file, _ := json.Marshal(written.Copy) // it is plain data
		task.text = fsm.DigestOf(append(file, written.Script...))
		for _, word := range wordPattern.FindAllString(written.Script, -1) {
			task.words[word] = true
		}
		if tasks = append(tasks, task); written.Register != "" {
			registering = append(registering, task)
		}
	}
	return tasks
}

// Step is a task on one host. It shares nothing that changes.
type Step struct {
	*Task
	node config.Node
	seen *fsm.Observation
	// Values holds every variable, by precedence.
	Values config.Vars
}

// On returns the task for a host that has been seen with its facts.
func (t *Task) On(node config.Node, seen *fsm.Observation) Step {
	values := config.Vars{}
	for _, layer := range []config.Vars{t.Defaults, t.spec.Vars, node.Vars, t.Vars} {
		maps.Copy(values, layer)
	}
	return Step{t, node, seen, values}
}

// results holds that of each earlier task with register. One that has not run on the host counts as skipped.
func (s Step) results() map[string]fsm.TaskResult {
	results := map[string]fsm.TaskResult{}
	for _, task := range s.earlier {
		if receipt, ok := s.seen.Receipts[task.Name]; ok && task.Covers(s.node) {
			results[task.Register] = receipt.TaskResult
		} else if _, ok := results[task.Register]; !ok {
			results[task.Register] = fsm.TaskResult{Outcome: events.OutcomeSkipped}
		}
	}
	return results
}

// scope is what an expression or a template sees. Secrets stand in it as what they are given as.
func (s Step) scope(secrets map[string]string) map[string]any {
	vars, results, facts := map[string]any{}, map[string]any{}, s.seen.Facts
	for name, value := range s.Values {
		if _, secret := s.Values.Secret(name); secret {
			vars[name] = secrets[name]
		} else {
			vars[name] = decodeVar(value)
		}
	}
	for name, result := range s.results() {
		results[name] = map[string]any{
			"stdout": result.Stdout, "exitCode": result.ExitCode, "failed": result.Outcome == events.OutcomeIgnored, "skipped": result.Outcome == events.OutcomeSkipped,
		}
	}
	return map[string]any{
		"vars": vars, "results": results,
		"node": map[string]any{"name": s.node.Name, "address": s.node.InternalAddress, "roles": fsm.Strings(s.node.Roles), "labels": s.node.Labels},
		"facts": map[string]any{
			"system": facts.System, "distribution": facts.Distribution, "version": facts.Version, "kernel": facts.Kernel, "arch": s.seen.Arch,
			"hostname": facts.Hostname, "cpus": facts.CPUs, "memoryMiB": facts.MemoryMiB, "addresses": facts.Addresses,
		},
	}
}

func decodeVar(encoded json.RawMessage) (value any) {
	_ = json.Unmarshal(encoded, &value) // the file's reader made it
	return wholeNumbers(value)
}

func wholeNumbers(value any) any {
	switch value := value.(type) {
	case float64:
		return int64(value)
	case []any:
		for i, item := range value {
			value[i] = wholeNumbers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = wholeNumbers(item)
		}
	}
	return value
}

// mostCost bounds an expression, since the loop waits for it.
const mostCost = 100_000

var (
	celEnv = sync.OnceValues(func() (*cel.Env, error) { return cel.NewEnv(ext.Strings()) })
	// programs remembers each expression's cel.Program.
	programs sync.Map
)

func programOf(expression string) (cel.Program, error) {
	if program, ok := programs.Load(expression); ok {
		return program.(cel.Program), nil
	}
	env, err := celEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(expression)
	if issues.Err() != nil {
		return nil, issues.Err()
	}
	program, err := env.Program(parsed, cel.CostLimit(mostCost))
	if err == nil {
		programs.Store(expression, program)
	}
	return program, err
}

// Applies evaluates the task's when.
func (s Step) Applies() (bool, error) {
	for _, expression := range s.When {
		program, err := programOf(expression)
		if err != nil {
			return false, err
		}
		value, _, err := program.Eval(s.scope(nil))
		if err != nil {
			return false, fmt.Errorf("%s: %w", expression, err)
		}
		if holds, isBool := value.Value().(bool); !isBool {
			return false, fmt.Errorf("%s gives %v, and not true or false", expression, value)
		} else if !holds {
			return false, nil
		}
	}
	return true, nil
}

// File returns what the task copies, with the secrets by their variables' names.
func (s Step) File(secrets map[string]string) ([]byte, error) {
	if !s.Copy.Template {
		return s.Copy.Content, nil
	}
	var text bytes.Buffer
	parsed, err := template.New(s.Copy.To).Option("missingkey=error").Parse(string(s.Copy.Content))
	if err == nil {
		err = parsed.Execute(&text, s.scope(secrets))
	}
	return text.Bytes(), err
}

// Content is the digest of what the task does on the host. That is the file that it copies; or its script,
// its own vars, and the other vars and results that the script names. A secret counts by where it lies.
func (s Step) Content() (fsm.Digest, error) {
	places := map[string]string{}
	for name, value := range s.Values {
		if _, secret := s.Values.Secret(name); secret {
			places[name] = string(value)
		}
	}
	inputs := []string{string(s.text), s.Register}
	switch {
	case s.Copy != nil && s.Copy.Template:
		file, err := s.File(places)
		if err != nil {
			return "", err
		}
		inputs = append(inputs, string(file))
	case s.Copy == nil:
		for _, setting := range s.settings(places) {
			name, _, _ := strings.Cut(setting, "=")
			if s.words[name] || s.Vars[name] != nil {
				inputs = append(inputs, setting)
			}
		}
	}
	return fsm.DigestOf([]byte(strings.Join(inputs, "\x00"))), nil
}

// settings returns the vars and the results, each as NAME=value, sorted.
func (s Step) settings(secrets map[string]string) (settings []string) {
	for name, encoded := range s.Values {
		text := string(encoded)
		if _, secret := s.Values.Secret(name); secret {
			text = secrets[name]
		} else if plain, isText := decodeVar(encoded).(string); isText {
			text = plain
		}
		settings = append(settings, name+"="+text)
	}
	for name, result := range s.results() {
		settings = append(settings, "RECKON_RESULT_"+name+"="+result.Stdout)
	}
	slices.Sort(settings)
	return settings
}

// Environment returns what the task's script and its check get, each as NAME=value.
func (s Step) Environment(secrets map[string]string) []string {
	facts := s.seen.Facts
	return append(s.settings(secrets),
		"RECKON_CLUSTER="+s.spec.Name, "RECKON_TASK="+s.Name,
		"RECKON_NODE="+s.node.Name, "RECKON_ADDRESS="+s.node.InternalAddress, "RECKON_ROLES="+strings.Join(fsm.Strings(s.node.Roles), " "),
		"RECKON_SYSTEM="+facts.System, "RECKON_DISTRIBUTION="+facts.Distribution, "RECKON_VERSION="+facts.Version, "RECKON_KERNEL="+facts.Kernel,
		"RECKON_ARCH="+s.seen.Arch, "RECKON_HOSTNAME="+facts.Hostname, "RECKON_CPUS="+strconv.Itoa(facts.CPUs),
		"RECKON_MEMORY_MIB="+strconv.Itoa(facts.MemoryMiB), "RECKON_ADDRESSES="+strings.Join(facts.Addresses, " "))
}

// Watched reports whether an observation is to run the task's check: the task has done its work on the host, and is to keep
// it so; or it comes before the install and has yet to run, so that on a host that serves it may wait for approval.
func (s Step) Watched() bool {
	receipt, done := s.seen.Receipts[s.Name]
	if done = done && !receipt.Unmet; s.Check == "" || !done && s.At != config.BeforeInstall || receipt.RanOn != "" || receipt.Outcome == events.OutcomeIgnored ||
		!slices.Contains([]config.Point{config.BeforeInstall, config.AfterJoin, config.AfterReady}, s.At) || !s.Covers(s.node) {
		return false
	}
	applies, _ := s.Applies() // the planner reports it
	return applies
}
