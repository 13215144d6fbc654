package admit

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// edit is a change to a watched file. The file is read whenever it stops changing, even if its writer
// has stalled, crashed or filled the disk, and the first part of a file is often valid.
// So an edit is held if it does harm, and truncation could have produced it.
type edit struct {
	*fsm.State
	current, next *config.Cluster
	tail          config.Tail
}

// truncationReason names the harm in a watched edit that a truncated file would do too, or returns "".
func truncationReason(s *fsm.State, submission Submission) string {
	if !submission.Watched || s.Revision == nil {
		return ""
	}
	e := edit{s, s.Spec(), submission.Spec, submission.Tail}
	if submission.CutFile != "" && e.doesMoreThanAddNodes() {
		return fmt.Sprintf("%s now stops in the middle of a line, as if it were cut short; if it is whole, end it with a line break", submission.CutFile)
	}
	for _, loss := range []func() string{e.lostAddon, e.lostObject, e.lostOfAddon, e.lostEndOfFile, e.lostOfTask, e.lostVariable, e.lostLeaveTask, e.lostOfComponent, e.lostSafeguard, e.lostReceiver} {
		if what := loss(); what != "" {
			return what + ", as if a file were cut short"
		}
	}
	return ""
}

func (e edit) doesMoreThanAddNodes() bool {
	next := *e.next
	next.Nodes = slices.DeleteFunc(slices.Clone(next.Nodes), func(node config.Node) bool { return e.Host(fsm.IDOf(node)) == nil })
	return encode(&next) != encode(e.current)
}

func (e edit) lostOfTask() string {
	for _, task := range e.next.Tasks {
		was, ok := e.formerTask(task.Name)
		switch {
		case !ok:
		case textOf(was) == textOf(task)+"\n" && (slices.Contains(e.tail.Named, task.Name) || e.tail.EndsIn(task.Name)):
			return fmt.Sprintf("the task %s would run again only because its text has lost the final line break", task.Name)
		case slices.Contains(e.tail.Named, task.Name) && lostEnd(textOf(was), textOf(task)):
			return fmt.Sprintf("the file of the task %s has lost its end", task.Name)
		case e.tail.EndsIn(task.Name):
			if key := e.lostPath(asWritten(was), asWritten(task)); key != "" {
				return fmt.Sprintf("the task %s has lost all or part of its %s", was.Name, key)
			}
		}
	}
	return ""
}

// formerSpec returns the last that had a task. A file that is written slowly first drops a task, and then brings half of it back.
func (e edit) formerSpec(task string) *config.Cluster { return cmp.Or(e.Dropped[task], e.current) }

// formerTask also finds one whose name is what the file was cut in.
func (e edit) formerTask(name string) (config.Task, bool) {
	if task, ok := taskNamed(e.formerSpec(name), name); ok || !e.tail.MidValue {
		return task, ok
	}
	former := slices.Sorted(maps.Keys(e.Dropped))
	for _, task := range e.current.Tasks {
		former = append(former, task.Name)
	}
	for _, longer := range former {
		if _, stays := taskNamed(e.next, longer); !stays && strings.HasPrefix(longer, name) {
			return taskNamed(e.formerSpec(longer), longer)
		}
	}
	return config.Task{}, false
}

func taskNamed(spec *config.Cluster, name string) (config.Task, bool) {
	if i := slices.IndexFunc(spec.Tasks, func(task config.Task) bool { return task.Name == name }); i >= 0 {
		return spec.Tasks[i], true
	}
	return config.Task{}, false
}

func textOf(task config.Task) string {
	if task.Copy != nil {
		return string(task.Copy.Content)
	}
	return task.Script
}

// writtenTask is a task without what its absent keys default to, and with a copy as text.
type writtenTask struct {
	config.Task
	Copy map[string]string `json:"copy,omitempty"`
}

func asWritten(task config.Task) writtenTask {
	written := writtenTask{Task: task}
	written.Defaults = nil
	if task.At == config.AfterJoin {
		written.At = ""
	}
	if task.Timeout == config.DefaultTaskTimeout {
		written.Timeout = config.Duration{}
	}
	if file := task.Copy; file != nil {
		written.Copy = map[string]string{"content": string(file.Content), "to": file.To, "owner": file.Owner, "group": file.Group, "mode": strings.TrimLeft(file.Mode, "0")}
		if file.Template {
			written.Copy["template"] = "true"
		}
		maps.DeleteFunc(written.Copy, func(key, value string) bool { return key+"="+value == "owner=root" || key+"="+value == "mode=644" })
	}
	return written
}

var wordPattern = regexp.MustCompile(`\w+`)

// lostVariable looks for a task that would run without a value which it names.
func (e edit) lostVariable() string {
	ofNodes := e.lostOfNodes()
	for _, task := range e.next.Tasks {
		former := e.formerSpec(task.Name)
		was, _ := taskNamed(former, task.Name)
		lost := slices.Concat(ofNodes, e.lostVars(was.Defaults, task.Defaults))
		if e.tail.Section == "vars" || e.tail.MayHaveLost("vars") {
			lost = append(lost, e.lostVars(former.Vars, e.next.Vars)...)
		}
		for _, earlier := range former.Tasks {
			// Only an included file can end before a later task.
			if earlier.Register == "" || !strings.Contains(earlier.Name, "/") {
				continue
			}
			if _, stays := taskNamed(e.next, earlier.Name); !stays {
				lost = append(lost, earlier.Register, "RECKON_RESULT_"+earlier.Register)
			}
		}
		if len(lost) == 0 {
			continue
		}
		texts := slices.Concat([]string{task.Script, task.Check}, task.When)
		if task.Copy != nil && task.Copy.Template {
			texts = append(texts, string(task.Copy.Content))
		}
		for _, word := range wordPattern.FindAllString(strings.Join(texts, " "), -1) {
			if slices.Contains(lost, word) {
				return fmt.Sprintf("the task %s uses %s, all or part of which is gone", task.Name, word)
			}
		}
	}
	return ""
}

// lostOfNodes returns the names by which a task would refer to the values that nodes have lost.
func (e edit) lostOfNodes() (names []string) {
	if e.tail.Section != "nodes" {
		return nil
	}
	for _, node := range e.next.Nodes {
		// A host keeps its entry for a while after it is dropped.
		h := e.Host(fsm.IDOf(node))
		if h == nil || reflect.DeepEqual(h.Config, node) {
			continue
		}
		names = append(names, e.lostVars(h.Config.Vars, node.Vars)...)
		if e.lostPath(h.Config.Labels, node.Labels) != "" {
			names = append(names, "labels")
		}
		if len(node.Roles) < len(h.Config.Roles) {
			names = append(names, "roles")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (e edit) lostVars(was, is config.Vars) (names []string) {
	for name, value := range was {
		if e.lostPath(value, is[name]) != "" {
			names = append(names, name)
		}
	}
	return names
}

// lostLeaveTask looks for a host that would be removed without its before-drain or before-leave tasks.
func (e edit) lostLeaveTask() string {
	if e.tail.Section != "tasks" && !e.tail.MayHaveLost("tasks") {
		return ""
	}
	for _, task := range e.current.Tasks {
		if _, stays := taskNamed(e.next, task.Name); stays || task.At != config.BeforeDrain && task.At != config.BeforeLeave {
			continue
		}
		for _, role := range roles {
			if _, going := removals(e.State, e.next, role); slices.ContainsFunc(going, func(h *fsm.Host) bool { return task.Covers(h.Config) }) {
				return fmt.Sprintf("it takes away both %s and the %s task %s", fsm.Names(going), task.At, task.Name)
			}
		}
	}
	return ""
}

// safeguard is a key of the file, and whether the edit leaves the cluster worse off there.
type safeguard struct {
	key    string
	weaker bool
}

// kubernetesSafeguards are the keys without which clients lose the API, pods lose their network or their images, or every node is drained.
func (e edit) kubernetesSafeguards() []safeguard {
	was, is := e.current.Kubernetes, e.next.Kubernetes
	if was == nil || is == nil {
		return nil
	}
	return []safeguard{
		{"kubernetes.virtualAddress", is.VirtualAddress != was.VirtualAddress},
		{"kubernetes.endpoint", is.Endpoint != was.Endpoint},
		{"kubernetes.cloudProvider", is.CloudProvider != was.CloudProvider},
		{"kubernetes.network.policy", is.Network.Policy != was.Network.Policy},
		{"kubernetes.network.mtu", is.Network.MTU != was.Network.MTU},
		{"containerd.version", render.ContainerdVersion(e.next, e.Defaults) != render.ContainerdVersion(e.current, e.Defaults)},
		{"containerd.proxy", e.current.Containerd.Proxy != nil},
	}
}

// prepareSafeguards are the keys without which clients are shut out, or reckon changes what was the operator's.
func (e edit) prepareSafeguards() []safeguard {
	was, is := e.current.Prepare, e.next.Prepare
	return []safeguard{
		{"prepare.packages", was.NoPackages && !is.NoPackages},
		{"prepare.firewall", was.NoFirewall && !is.NoFirewall},
		{"prepare.allow.api", len(is.Allow.API) < len(was.Allow.API)},
		{"prepare.allow.etcd", len(is.Allow.Etcd) < len(was.Allow.Etcd)},
		{"prepare.allow.nodePorts", len(is.Allow.NodePorts) < len(was.Allow.NodePorts)},
	}
}

// lostSafeguard looks for a missing key whose default is less safe than the value that the file had.
func (e edit) lostSafeguard() string {
	was, is, hosts := e.current.Policy, e.next.Policy, len(e.next.Nodes)
	backups, nextBackups := e.current.Etcd.Backup, e.next.Etcd.Backup
	bothBackUp := backups != nil && nextBackups != nil
	for _, guard := range append([]safeguard{
		{"policy.approval", is.Approval != was.Approval},
		{"policy.maxRemovals", is.MaxRemovals > was.MaxRemovals},
		{"policy.maxUnavailable", is.MaxUnavailable.Of(hosts) > was.MaxUnavailable.Of(hosts)},
		{"policy.settle", is.SettleTime() < was.SettleTime()},
		{"policy.windows", len(was.Windows) > 0},
		{"policy.canary", was.Canary != nil},
		{"etcd.args.quota-backend-bytes", render.Quota(e.next.Etcd) < render.Quota(e.current.Etcd)},
		{"etcd.backup.keep", bothBackUp && nextBackups.Keep < backups.Keep},
		{"etcd.backup.to", bothBackUp && nextBackups.To != backups.To},
		{"etcd.backup.recipients", bothBackUp && backups.Recipients != nil && nextBackups.Recipients == nil},
	}, slices.Concat(e.kubernetesSafeguards(), e.prepareSafeguards())...) {
		if guard.weaker && e.tail.MayHaveLost(guard.key) {
			return guard.key + " is gone"
		}
		// A list at the file's end loses its last items.
		if guard.weaker && strings.HasPrefix(guard.key, "prepare.allow.") && e.tail.EndsInKey(guard.key) {
			return guard.key + " has lost some of its ranges"
		}
	}
	return e.lostOfSchedule()
}

// lostOfSchedule looks for a last window that would open at other times, and for fewer canaries.
func (e edit) lostOfSchedule() string {
	was, is := e.current.Policy, e.next.Policy
	switch last := len(is.Windows) - 1; {
	case e.tail.EndsInKey("policy.windows") && last >= 0 && last < len(was.Windows):
		if key := e.lostPath(was.Windows[last], is.Windows[last]); key != "" {
			return "the last of policy.windows has lost all or part of its " + key
		}
	case e.tail.EndsInKey("policy.canary.hosts") && was.Canary != nil && is.Canary != nil && len(is.Canary.Hosts) < len(was.Canary.Hosts):
		return "policy.canary has lost some of its hosts"
	}
	return ""
}
