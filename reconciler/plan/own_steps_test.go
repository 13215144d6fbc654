package plan_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/render"
)

// entries is a list of a file, each with its name and its other keys in YAML.
type entries []struct{ name, keys string }

func (e entries) with(name, keys string) entries {
	for i := range e {
		if e[i].name == name {
			e[i].keys = keys
			return e
		}
	}
	return append(e, entries{{name, keys}}...)
}

func (e entries) section(key string) (text string) {
	for _, entry := range e {
		text += fmt.Sprintf("- {name: %s, %s}\n", entry.name, entry.keys)
	}
	if text == "" {
		return ""
	}
	return key + ":\n" + text
}

// runOwnSteps runs a scenario's command about tasks or addons.
func (s *scenario) runOwnSteps(command string, args []string) {
	rest := strings.Join(args[min(1, len(args)):], " ")
	switch command {
	case "task":
		if !strings.Contains(rest, "run:") && !strings.Contains(rest, "include:") {
			rest = "run: echo, " + rest
		}
		s.tasks = s.tasks.with(args[0], rest)
	case "addon":
		s.files[args[0]+".yaml"] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", args[0])
		s.addons = s.addons.with(args[0], fmt.Sprintf("manifests: [%s.yaml], %s", args[0], rest))
	case "no-addon":
		s.addons = slices.DeleteFunc(s.addons, func(entry struct{ name, keys string }) bool { return entry.name == args[0] })
	case "write":
		s.files[args[0]] = rest
	case "run":
		s.request(admit.Run(s.State, admit.Selector{Patterns: args}, admit.Tags{}, false, "someone"))
	case "patch":
		fact, err := admit.Run(s.State, admit.Selector{Patterns: args}, admit.Tags{}, false, "someone")
		if err == nil {
			fact.RunOptions = fsm.RunOptions{Drain: true, Reboot: fsm.RebootIfNeeded}
		}
		s.request(fact, err)
	case "see-rollout":
		system := *s.Kubernetes.System
		if system.Rollouts = nil; len(args) > 0 {
			updated, _ := strconv.Atoi(args[1])
			system.Rollouts = map[fsm.ManagedFile]fsm.Rollout{fsm.ManagedFile(args[0]): {Trouble: "a pod cannot pull its image", Updated: updated}}
		}
		s.ObserveSystem(s.Hosts[0], s.Sequence, system)
	case "see-policies":
		system := *s.Kubernetes.System
		system.Policies = &fsm.Policies{Names: args}
		s.ObserveSystem(s.Hosts[0], s.Sequence, system)
	case "no-policy-agent":
		system := *s.Kubernetes.System
		system.Files = system.Files.Without(fsm.FilePolicyAgent)
		s.ObserveSystem(s.Hosts[0], s.Sequence, system)
	case "deleted":
		system := *s.Kubernetes.System
		system.Files = system.Files.Without(fsm.ManagedFile(args[0]))
		s.ObserveSystem(s.Hosts[0], s.Sequence, system)
	case "cancel-run":
		s.accept(admit.CancelRun(s.State, "someone"))
	case "see-addon":
		s.seeAddon(args[0], args[1:])
	default:
		s.runUpkeep(command, args)
	}
}

func (s *scenario) withOwnSteps(file []byte) []byte {
	return append(file, s.tasks.section("tasks")+s.addons.section("addons")...)
}

// writeFiles returns the path of a cluster file that has them beside it.
func (s *scenario) writeFiles() string {
	if s.folder == "" {
		s.folder = s.t.TempDir()
	}
	for name, text := range s.files {
		if err := os.WriteFile(filepath.Join(s.folder, name), []byte(text), 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
	return filepath.Join(s.folder, "cluster.yaml")
}

func (s *scenario) addFacts(seen *fsm.Observation) {
	if len(s.tasks) > 0 {
		seen.Facts = &fsm.Facts{System: "linux"}
	}
}

func (s *scenario) seeAddon(name string, findings []string) {
	system := *s.Kubernetes.System
	system.Addons = map[string]fsm.AddonObservation{}
	maps.Copy(system.Addons, s.Kubernetes.System.Addons)
	seen := system.Addons[name]
	for _, finding := range findings {
		switch finding {
		case "shut":
			seen.Shut, seen.Trouble = 1, "a pod is not ready"
		case "open":
			seen.Shut, seen.Trouble = 0, ""
		case "rolling", "rolling-on-hosts":
			seen.Rolling, seen.OnHosts = "pod "+name+" cannot pull its image", finding == "rolling-on-hosts"
		case "rolled":
			seen.Rolling, seen.OnHosts = "", false
		case "applied":
			i := slices.IndexFunc(s.Spec().Addons, func(addon config.Addon) bool { return addon.Name == name })
			seen = fsm.AddonObservation{Recorded: true, Installed: true, Compared: true, Content: render.AddonContent(s.Spec(), s.Spec().Addons[i])}
		case "edited":
			seen.Edits = []string{"ConfigMap " + name + " .data.colour"}
		case "uncompared":
			seen.Compared = false
		case "new-secret":
			seen.Outdated = "the secret value password has changed"
		case "upgraded":
			seen.Outdated, seen.Overridden = "someone has upgraded its release", "release "+name
		case "foreign":
			seen.Foreign = "release " + name
		case "delete-hooks":
			seen.Hooks = "delete hooks of " + name
		case "deleted":
			seen.Missing = "ConfigMap " + name
		case "leftovers":
			seen.Leftovers = true
		case "left-namespace":
			seen.Protected = []string{"Namespace " + name}
		default:
			s.t.Fatalf("there is no finding %q", finding)
		}
	}
	system.Addons[name] = seen
	s.ObserveSystem(s.Hosts[0], s.Sequence, system)
}

func describeOwnStep(step fsm.Action) []string {
	if step.Task == nil && step.Addon == nil {
		return nil
	}
	return []string{"(" + step.Why + ")"}
}
